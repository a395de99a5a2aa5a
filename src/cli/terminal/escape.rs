//! Text that is harmless whatever it quotes, and in colour only where that is wanted.

use std::fmt::Display;
use std::io::{self};

use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::Style;
pub use ledgerlake::output::{harmless, is_harmful};

pub fn harmless_lines(words: &str) -> String {
    words.split('\n').map(|line| format!("{}\n", harmless(line))).collect()
}

/// Whether a stream gets colours. That follows `NO_COLOR`, `CLICOLOR_FORCE` and `TERM`.
#[derive(Clone, Copy)]
pub struct Palette(bool);

impl Palette {
    pub const PLAIN: Self = Self(false);

    pub fn of_stdout() -> Self {
        Self(AutoStream::choice(&io::stdout()) != ColorChoice::Never)
    }

    pub fn of_stderr() -> Self {
        Self(AutoStream::choice(&io::stderr()) != ColorChoice::Never)
    }

    pub fn paint(self, style: Style, text: impl Display) -> String {
        let style = if self.0 { style } else { Style::new() };
        format!("{style}{}{style:#}", harmless(&text.to_string()))
    }
}
