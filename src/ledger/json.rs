//! The stricter JSON that events are read with.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Error, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

/// A JSON string, borrowed from the input unless it holds escapes.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Reads a JSON string through `parse`.
pub fn parse_text<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T, D::Error> {
    let Text(text) = Text::deserialize(deserializer)?;
    parse(&text).ok_or_else(|| {
        let shown: String = text.chars().take(80).collect();
        D::Error::invalid_value(Unexpected::Str(&shown), &expected)
    })
}

/// Whether a quick look shows that no object repeats a key, provided that this is JSON at all.
/// It gives up on escapes and on large or deep objects, which few events have.
pub fn is_plainly_unrepeated(json: &[u8]) -> bool {
    const MAX_OPEN: usize = 48;
    /// Stands in `open` where an object starts. No key can hold a quote without an escape.
    const BRACE: &[u8] = b"\"";
    if memchr::memchr(b'\\', json).is_some() {
        return false;
    }
    // The keys of the objects that have begun and not yet ended.
    let (mut open, mut count, mut first) = ([BRACE; MAX_OPEN], 0, 0);
    let (mut at, mut text) = (0, BRACE);
    while let Some(&byte) = json.get(at) {
        at += 1;
        match byte {
            b'"' => {
                let Some(length) = length_before_quote(&json[at..]) else {
                    return false;
                };
                text = &json[at..at + length];
                at += length + 1;
            }
            b'{' | b':' if count == MAX_OPEN => return false,
            b'{' => (open[count], first, count) = (BRACE, count + 1, count + 1),
            b':' if open[first..count].contains(&text) => return false,
            b':' => (open[count], count) = (text, count + 1),
            b'}' => {
                count = first.saturating_sub(1);
                first = open[..count].iter().rposition(|&key| key == BRACE).map_or(0, |at| at + 1);
            }
            _ => {}
        }
    }
    true
}

/// Eight bytes at a time. Most strings are too short for `memchr` to pay.
fn length_before_quote(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let (words, rest) = bytes.as_chunks::<8>();
    for (number, word) in words.iter().enumerate() {
        let others = u64::from_le_bytes(*word) ^ (ONES * u64::from(b'"'));
        let quotes = others.wrapping_sub(ONES) & !others & (ONES << 7);
        if quotes != 0 {
            return Some(number * 8 + quotes.trailing_zeros() as usize / 8);
        }
    }
    Some(words.len() * 8 + rest.iter().position(|&byte| byte == b'"')?)
}

/// Refuses JSON in which any object repeats a key. Parsers disagree on which
/// value wins, so two readers could take different answers from one event.
pub fn refuse_repeated_keys(json: &[u8]) -> serde_json::Result<()> {
    serde_json::from_slice(json).map(|Unrepeated| ())
}

struct Unrepeated;

impl<'de> Deserialize<'de> for Unrepeated {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($value:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        })*
    };
}

impl<'de> Visitor<'de> for Unrepeated {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let mut keys = Vec::new();
        while let Some((key, Self)) = entries.next_entry::<Text<'_>, Self>()? {
            keys.push(key);
        }
        keys.sort_unstable();
        match keys.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(A::Error::custom(format!("the key {:?} is repeated", pair[0].0))),
            None => Ok(self),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn random_json(rng: &mut StdRng, depth: u32) -> String {
        let texts = ["", "a", "b", "id", ":", "{", "}", "é#", "a key of over eight bytes"];
        let text = |rng: &mut StdRng| format!("{:?}", texts.choose(rng).unwrap());
        let (kind, members) =
            (rng.random_range(0..2 + 2 * depth.min(2)), 0..rng.random_range(0..4));
        let mut each = |member: &dyn Fn(&mut StdRng) -> String| {
            members.clone().map(|_| member(rng)).collect::<Vec<_>>().join(",")
        };
        match kind {
            0 => "-1.5".to_owned(),
            1 => text(rng),
            2 => format!("[{}]", each(&|rng| random_json(rng, depth - 1))),
            _ => format!(
                "{{{}}}",
                each(&|rng| format!("{} :{}", text(rng), random_json(rng, depth - 1)))
            ),
        }
    }

    #[test]
    fn the_quick_look_agrees_with_the_parser() {
        let rng = &mut StdRng::seed_from_u64(0);
        let mut refused = 0;
        for _ in 0..5_000 {
            let json = random_json(rng, 4);
            let is_sound = refuse_repeated_keys(json.as_bytes()).is_ok();
            assert_eq!(is_plainly_unrepeated(json.as_bytes()), is_sound, "{json}");
            refused += u32::from(!is_sound);
            // What isn't JSON has no right answer, but gets one.
            is_plainly_unrepeated(&json.as_bytes()[rng.random_range(0..json.len())..]);
        }
        assert!((500..4_500).contains(&refused), "{refused}");
    }

    #[test]
    fn the_quick_look_vouches_for_nothing_that_it_cannot_follow() {
        let many: String = (0..100).map(|key| format!(r#""{key}":0,"#)).collect();
        for json in [r#"{"a":1,"\u0061":2}"#.to_owned(), format!(r#"{{{many}"99":0}}"#)] {
            assert!(!is_plainly_unrepeated(json.as_bytes()));
        }
    }
}
