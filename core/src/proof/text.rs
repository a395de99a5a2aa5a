//! The lines that anchors and proofs are made of.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::digest::Digest;

/// Room for many cosignatures of the largest kind.
pub const MAX_TEXT_BYTES: usize = 1 << 20;

/// Undoes what mail programs, editors and shells do to a text file.
pub fn normalised(text: &str) -> Result<String, String> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(format!("it is past the limit of {MAX_TEXT_BYTES} bytes"));
    }
    let text = text.trim_start_matches('\u{feff}').trim().lines().map(str::trim_end);
    let text = text.collect::<Vec<_>>().join("\n");
    match text {
        _ if text.is_empty() => Err("it is empty".to_owned()),
        _ if text.contains(|c| c < ' ' && c != '\n') => {
            Err("it has a control character".to_owned())
        }
        _ => Ok(text + "\n"),
    }
}

/// Takes one spelling: no sign, and no leading zero.
pub fn number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|number: &u64| number.to_string() == text)
}

pub fn hash(text: &str) -> Option<Digest> {
    BASE64_STANDARD.decode(text).ok()?.try_into().ok().map(Digest)
}

pub fn spell(hash: Digest) -> String {
    BASE64_STANDARD.encode(hash.0)
}
