//! A quick reader for JSON as our writer usually spells it.
//!
//! Opening a long ledger is mostly parsing. This reads only what is plainly sound: no
//! escapes, spaces, signs, fractions or unknown fields. It never refuses, it only gives up,
//! and the full parser then decides. No repeated key gets through: a derived `Deserialize`
//! refuses a repeated field, and a map's keys must be in order here.

use std::fmt;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, Visitor};

const MAX_DEPTH: u8 = 16;

/// `None` unless `line` is plain JSON for a `T`, and a newline.
pub fn read_plain<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Option<T> {
    let json = line.strip_suffix(b"\n")?;
    // Without a branch for each byte, this is compiled to vector instructions.
    if json.iter().fold(false, |any, &byte| any | (byte < b' ') | (byte == b'\\')) {
        return None;
    }
    let mut reader = Plain { text: str::from_utf8(json).ok()?, at: 0, depth: 0 };
    T::deserialize(&mut reader).ok().filter(|_| reader.at == json.len())
}

#[derive(Debug)]
struct GaveUp;

impl fmt::Display for GaveUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("this isn't plain JSON")
    }
}

impl std::error::Error for GaveUp {}

impl de::Error for GaveUp {
    fn custom<T>(_: T) -> Self {
        Self
    }
}

type Result<T> = std::result::Result<T, GaveUp>;

struct Plain<'a> {
    text: &'a str,
    at: usize,
    depth: u8,
}

impl<'a> Plain<'a> {
    #[inline]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    #[inline]
    fn eat<const N: usize>(&mut self, token: &[u8; N]) -> bool {
        let is_next = self.rest().first_chunk() == Some(token);
        self.at += if is_next { N } else { 0 };
        is_next
    }

    #[inline]
    fn expect(&mut self, token: &[u8; 1]) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(GaveUp) }
    }

    #[inline]
    fn string(&mut self) -> Result<&'a str> {
        self.expect(b"\"")?;
        let (start, length) = (self.at, length_before_quote(self.rest()).ok_or(GaveUp)?);
        self.at += length + 1;
        self.text.get(start..start + length).ok_or(GaveUp)
    }

    /// Up to 19 digits, which always fit.
    #[inline]
    fn number(&mut self) -> Result<u64> {
        let digits = self.rest().iter().take(19).take_while(|byte| byte.is_ascii_digit());
        let (value, count) = digits.fold((0, 0), |(value, count), digit| {
            (value * 10 + u64::from(digit - b'0'), count + 1)
        });
        if count == 0 || (count > 1 && self.rest()[0] == b'0') {
            return Err(GaveUp);
        }
        self.at += count;
        Ok(value)
    }

    /// Reads what lies between a pair of brackets or braces.
    #[inline]
    fn inside<T>(
        &mut self,
        [open, close]: [u8; 2],
        is_map: bool,
        visit: impl FnOnce(Members<'_, 'a>) -> Result<T>,
    ) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(GaveUp);
        }
        self.expect(&[open])?;
        self.depth += 1;
        let value = visit(Members { reader: self, is_first: true, close, is_map, last_key: None })?;
        self.depth -= 1;
        self.expect(&[close]).map(|()| value)
    }
}

/// Eight bytes at a time. Most strings are too short for `memchr` to pay.
#[inline]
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

impl<'a> Deserializer<'a> for &mut Plain<'a> {
    type Error = GaveUp;

    #[inline]
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.rest().first() {
            Some(b'"') => visitor.visit_borrowed_str(self.string()?),
            Some(b'0'..=b'9') => visitor.visit_u64(self.number()?),
            _ if self.eat(b"true") => visitor.visit_bool(true),
            _ if self.eat(b"false") => visitor.visit_bool(false),
            _ => Err(GaveUp),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        if self.eat(b"null") { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.inside(*b"[]", false, |items| visitor.visit_seq(items))
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.inside(*b"{}", true, |entries| visitor.visit_map(entries))
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        self.inside(*b"{}", false, |fields| visitor.visit_map(fields))
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        visitor.visit_enum(BorrowedStrDeserializer::new(self.string()?))
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, _: V) -> Result<V::Value> {
        Err(GaveUp)
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf
        unit unit_struct tuple tuple_struct identifier
    }
}

struct Members<'r, 'a> {
    reader: &'r mut Plain<'a>,
    is_first: bool,
    close: u8,
    /// Whether the keys are the writer's own, and not a struct's fields.
    is_map: bool,
    last_key: Option<&'a str>,
}

impl Members<'_, '_> {
    #[inline]
    fn has_next(&mut self) -> bool {
        match std::mem::take(&mut self.is_first) {
            true => self.reader.rest().first() != Some(&self.close),
            false => self.reader.eat(b","),
        }
    }
}

impl<'a> de::SeqAccess<'a> for Members<'_, 'a> {
    type Error = GaveUp;

    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.has_next().then(|| seed.deserialize(&mut *self.reader)).transpose()
    }
}

impl<'a> de::MapAccess<'a> for Members<'_, 'a> {
    type Error = GaveUp;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_next() {
            return Ok(None);
        }
        let key = self.reader.string()?;
        if self.is_map && self.last_key.replace(key) >= Some(key) {
            return Err(GaveUp);
        }
        self.reader.expect(b":")?;
        seed.deserialize(BorrowedStrDeserializer::new(key)).map(Some)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.reader)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::read_plain;
    use crate::ledger::Body;
    use crate::ledger::json::refuse_repeated_keys;

    fn body() -> String {
        let (id, digest) = ("0".repeat(32), "a".repeat(64));
        format!(
            r#"{{"format":1,"table":"{id}","event":10,"prev":null,"commit":"{id}",
            "time":"2026-03-01T08:30:00.000000Z","operation":"append","branch":"é","message":"",
            "metadata":{{"a":"{{","b":"1"}},"schema":[{{"id":1,"name":"n","type":"int8","nullable":false}}],
            "add":[{{"id":"{id}","size":9999999999999999999,"rows":1,"sha256":"{digest}","block_size":1024,
            "tail_offset":0,"tail_sha256":"{digest}","bounds":[{{"id":1,"nulls":0,"min":"0","nan":true}},
            {{"id":2,"nulls":0}}]}}],"reclaim":[]}}"#
        )
        .replace([' ', '\n'], "")
            + "\n"
    }

    /// Whether it was read, after checking that the full parser agrees.
    fn is_read(line: &[u8]) -> bool {
        let Some(quick) = read_plain::<Body>(line) else {
            return false;
        };
        let full = refuse_repeated_keys(line).and_then(|()| serde_json::from_slice::<Body>(line));
        let spelled = |body| serde_json::to_string(&body).unwrap();
        assert_eq!(full.ok().map(spelled), Some(spelled(quick)), "{}", line.escape_ascii());
        true
    }

    #[test]
    fn whatever_it_reads_the_full_parser_reads_alike() {
        let (original, rng) = (body().into_bytes(), &mut StdRng::seed_from_u64(0));
        assert!(is_read(&original));
        let marks: Vec<_> =
            (0..original.len()).filter(|&at| b"{[,]}".contains(&original[at])).collect();
        let mut read = 0;
        for _ in 0..20_000 {
            let (mut line, at) = (original.clone(), rng.random_range(0..original.len()));
            let byte = b"019ae-.,:\"{}[] \t\\\xff"[rng.random_range(0..18)];
            let [from, to, place] = [(); 3].map(|()| marks[rng.random_range(0..marks.len())]);
            match rng.random_range(0..5) {
                0 => line[at] = byte,
                1 => line.insert(at, byte),
                2 => drop(line.remove(at)),
                3 => drop(line.drain(from.min(to)..to)),
                _ => drop(line.splice(place..place, original[from.min(to)..to].to_vec())),
            }
            read += u32::from(is_read(&line));
        }
        assert!(read > 2_000, "{read}");
    }

    #[test]
    fn it_gives_up_on_a_repeated_key_of_any_kind() {
        for (once, twice) in [
            (r#""b":"1""#, r#""b":"1","b":"2""#),
            (r#""b":"1""#, r#""b":"1","a":"2""#),
            (r#""prev":null"#, r#""prev":null,"prev":null"#),
            (r#""nan":true"#, r#""nan":true,"x":1,"x":2"#),
        ] {
            assert!(!is_read(body().replace(once, twice).as_bytes()), "{twice}");
        }
    }
}
