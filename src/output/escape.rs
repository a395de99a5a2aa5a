//! Users' text stays text in a terminal and in a spreadsheet.

use std::borrow::Cow;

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

/// Text as it goes into a CSV cell: with `'` before it if a spreadsheet would run it as a formula.
///
/// That is text which starts with a tab or a line end, or after any spaces with `=`, `+`, `-` or
/// `@`, unless it is only a signed number. The program and `COPY` do this by default.
///
/// ```
/// assert_eq!(ledgerlake::escape_formula("-1+1"), "'-1+1");
/// assert_eq!(ledgerlake::escape_formula("-1,234.50"), "-1,234.50");
/// ```
pub fn escape_formula(text: &str) -> Cow<'_, str> {
    let (bare, signs) = (text.trim(), ['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let is_number = || {
        // Rust would also read `-inf` and `-nan`.
        bare.contains(|c: char| c.is_ascii_digit()) && bare.replace(',', "").parse::<f64>().is_ok()
    };
    match text.starts_with(['\t', '\r', '\n']) || (bare.starts_with(signs) && !is_number()) {
        true => format!("'{text}").into(),
        false => text.into(),
    }
}
