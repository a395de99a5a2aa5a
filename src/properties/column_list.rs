//! Lists of columns as flags and options spell them: `id, "a,b", unit price`.
//!
//! A name stands as it is, or in double quotes as in SQL. Only a quote that starts an item and
//! is closed is special.

/// The items, trimmed, and still with their quotes.
pub fn split(mut list: &str) -> Vec<&str> {
    let mut items = Vec::new();
    loop {
        list = list.trim_start();
        let quoted = quoted_length(list).unwrap_or(0);
        let end = list[quoted..].find(',').map_or(list.len(), |comma| quoted + comma);
        items.push(list[..end].trim_end());
        match list.get(end + 1..) {
            Some(rest) => list = rest,
            None => return items,
        }
    }
}

/// The name that an item stands for.
pub fn name(item: &str) -> String {
    match quoted_length(item) {
        Some(length) if length == item.trim_end().len() => {
            item[1..length - 1].replace("\"\"", "\"")
        }
        _ => item.to_owned(),
    }
}

/// The names in the list. The bare word `none` is a list of none.
pub fn names(list: &str) -> Vec<String> {
    if list == "none" { Vec::new() } else { split(list).into_iter().map(name).collect() }
}

/// The list that has these [`names`].
pub fn join(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let spell = |name: &str| {
        let is_plain =
            !["none", "all"].contains(&name) && name == name.trim() && !name.contains([',', '"']);
        if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
    };
    Vec::from_iter(names.into_iter().map(|name| spell(name.as_ref()))).join(",")
}

/// The length of the quoted name that the text starts with.
fn quoted_length(text: &str) -> Option<usize> {
    let mut rest = text;
    while let Some(inside) = rest.strip_prefix('"') {
        rest = inside.split_once('"')?.1;
    }
    Some(text.len() - rest.len()).filter(|&length| length > 0)
}

#[cfg(test)]
mod tests {
    use super::{join, names};

    #[test]
    fn only_a_whole_item_in_quotes_loses_them() {
        for (list, expected) in [
            ("a, unit price ,é", &["a", "unit price", "é"][..]),
            (r#"x, "a,b" ," c ""#, &["x", "a,b", " c "]),
            (r#""say ""a,b""","none""#, &[r#"say "a,b""#, "none"]),
            (r#"5",7""#, &["5\"", "7\""]),
            (r#""a" b,"c,d"#, &["\"a\" b", "\"c", "d"]),
            ("a,", &["a", ""]),
            ("none", &[]),
        ] {
            assert_eq!(names(list), expected, "{list}");
            assert!(expected.is_empty() || names(&join(expected)) == expected, "{list}");
        }
    }
}
