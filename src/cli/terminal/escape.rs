//! Text that is harmless whatever it quotes, and in colour only where that is wanted.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self};

use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::Style;

/// Whether a terminal would act on it, or would show the text around it in another order.
pub fn is_harmful(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text with its control characters spelled out, so that it can't drive a terminal.
pub fn harmless(text: &str) -> Cow<'_, str> {
    if !text.contains(is_harmful) {
        return text.into();
    }
    let spell =
        |c: char| if is_harmful(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spell).collect::<String>().into()
}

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
