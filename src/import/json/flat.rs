//! A quick way through the objects that most files have: single values, and no escapes.
//!
//! It never refuses. It only gives up, and the general way then decides.

use std::borrow::Cow;

/// The length of the object that `text` starts with, if it ends a line and has nothing nested and no
/// bare constant. It may yet be malformed.
pub fn length(text: &[u8]) -> Option<usize> {
    let end = 1 + memchr::memchr3(b'}', b'{', b'[', text.get(1..)?)?;
    let is_constant = |at| text[at..].starts_with(b"NaN") || text[at..].starts_with(b"Inf");
    let is_flat = matches!(text[end..], [b'}', b'\n' | b'\r', ..])
        && !memchr::memchr2_iter(b'N', b'I', &text[..end]).any(is_constant);
    is_flat.then_some(end + 1)
}

/// Adds each key, with its value as written. With `None`, only some may have been added.
pub fn split<'a>(object: &'a str, entries: &mut Vec<(Cow<'a, str>, &'a str)>) -> Option<()> {
    let text = object.as_bytes();
    let mut at = after(text, 0, b'{')?;
    loop {
        let key_end = string_end(text, at)?;
        let start = after(text, key_end, b':')?;
        let end = match text[start..] {
            [b'"', ..] => string_end(text, start)?,
            [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => start + 4,
            [b'f', b'a', b'l', b's', b'e', ..] => start + 5,
            [b'-', ..] => number_end(text, start + 1)?,
            _ => number_end(text, start)?,
        };
        entries.push((object[at + 1..key_end - 1].into(), &object[start..end]));
        if text[end..] == *b"}" {
            return Some(());
        }
        at = after(text, end, b',')?;
    }
}

/// Past that sign, and one space.
#[inline]
fn after(text: &[u8], at: usize, sign: u8) -> Option<usize> {
    (*text.get(at)? == sign).then(|| at + 1 + usize::from(text.get(at + 1) == Some(&b' ')))
}

#[inline]
fn string_end(text: &[u8], start: usize) -> Option<usize> {
    let inside = text[start..].strip_prefix(b"\"")?;
    let length = inside.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
    (inside[length] == b'"').then_some(start + length + 2)
}

#[inline]
fn number_end(text: &[u8], start: usize) -> Option<usize> {
    let digits_end = |from: usize| {
        let count = text[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(from + count)
    };
    let end = digits_end(start).filter(|&end| text[start] != b'0' || end == start + 1)?;
    if text.get(end) == Some(&b'.') { digits_end(end + 1) } else { Some(end) }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};

    use super::super::observer::Entries;

    #[test]
    fn it_gives_up_or_agrees_with_serde() {
        let model = r#"{"a": -10.05,"é":"x y", "":0, "t": true,"f":false, "n": null, "s": ""}"#;
        let faults = Vec::from_iter("{}[]\":,\\ \t\n-.01eü".chars());
        let (rng, mut compared) = (&mut StdRng::seed_from_u64(0), 0);
        for _ in 0..20_000 {
            let spell = |own| match rng.random_range(0..120) {
                0 => vec![],
                1 => vec![*faults.choose(rng).unwrap()],
                2 => vec![own, *faults.choose(rng).unwrap()],
                _ => vec![own],
            };
            let (object, mut quick) =
                (String::from_iter(model.chars().flat_map(spell)), Vec::new());
            if super::split(&object, &mut quick).is_some() {
                let Entries(all) = serde_json::from_str(&object).expect(&object);
                assert_eq!(quick, Vec::from_iter(all.into_iter().map(|it| (it.0.0, it.1.get()))));
                compared += usize::from(object != model);
            }
        }
        assert!(compared > 500, "{compared}");
    }
}
