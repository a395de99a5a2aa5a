//! Errors, warnings and notes, on standard error.

use std::io::{self, Write};

use clap::builder::styling::AnsiColor;

use super::escape::{Palette, harmless_lines};
use super::progress;

/// Writes words to standard error. If that fails, there is nowhere left to say so.
pub fn note(words: &str) {
    let labels =
        [("error:", AnsiColor::Red), ("warning:", AnsiColor::Yellow), ("note:", AnsiColor::Cyan)];
    let labelled = labels.iter().find_map(|(label, colour)| {
        let rest = harmless_lines(words.strip_prefix(label)?);
        Some(Palette::of_stderr().paint(colour.on_default().bold(), label) + &rest)
    });
    let text = labelled.unwrap_or_else(|| harmless_lines(words));
    let _ = progress::above(|| io::stderr().write_all(text.as_bytes()));
}
