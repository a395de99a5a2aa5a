//! Markup in which all text is escaped. Only literals get in as they are.

use chrono::{DateTime, Utc};

use crate::output::harmless;

/// With [`clip`], this keeps a page under 5 MB whatever the ledger holds.
pub const MAX_ROWS: usize = 200;
const MAX_CHARS: usize = 160;

#[derive(Clone, Default)]
pub struct Html(pub String);

impl Html {
    pub fn raw(&mut self, markup: &'static str) -> &mut Self {
        self.0.push_str(markup);
        self
    }

    pub fn add(&mut self, more: &Self) -> &mut Self {
        self.0.push_str(&more.0);
        self
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        for c in harmless(text).chars() {
            match c {
                '&' => self.0.push_str("&amp;"),
                '<' => self.0.push_str("&lt;"),
                '>' => self.0.push_str("&gt;"),
                '"' => self.0.push_str("&quot;"),
                _ => self.0.push(c),
            }
        }
        self
    }

    /// `tag` may have attributes.
    pub fn element(&mut self, tag: &'static str, text: &str) -> &mut Self {
        let name = tag.split(' ').next().unwrap_or(tag);
        self.raw("<").raw(tag).raw(">").text(text).raw("</").raw(name).raw(">\n")
    }

    pub fn list(&mut self, items: impl IntoIterator<Item = impl AsRef<str>>) -> &mut Self {
        self.raw("<ul>\n");
        items.into_iter().for_each(|item| _ = self.element("li", item.as_ref()));
        self.raw("</ul>\n")
    }

    pub fn code(&mut self, text: &str) -> &mut Self {
        self.raw("<pre>");
        text.lines().for_each(|line| _ = self.text(line).raw("\n"));
        self.raw("</pre>\n")
    }

    /// A heading that starts with `#` is over numbers. A cell's later lines are notes.
    pub fn table<const N: usize>(
        &mut self,
        headings: [&'static str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> &mut Self {
        let class = |heading: &str| if heading.starts_with('#') { " class=number" } else { "" };
        self.raw("<table>\n<thead><tr>");
        for heading in headings {
            self.raw("<th")
                .raw(class(heading))
                .raw(">")
                .raw(heading.trim_start_matches('#'))
                .raw("</th>");
        }
        self.raw("</tr></thead>\n<tbody>\n");
        for row in rows {
            self.raw("<tr>");
            for (heading, cell) in headings.into_iter().zip(row) {
                let (label, mut lines) = (heading.trim_start_matches('#'), cell.split('\n'));
                self.raw("<td")
                    .raw(class(heading))
                    .raw(" data-label=\"")
                    .raw(label)
                    .raw("\"><div>");
                self.text(lines.next().unwrap_or_default());
                lines.for_each(|note| _ = self.raw("<small>").text(note).raw("</small>"));
                self.raw("</div></td>");
            }
            self.raw("</tr>\n");
        }
        self.raw("</tbody>\n</table>\n")
    }

    /// Says so if there were more than [`MAX_ROWS`].
    pub fn note_cut(&mut self, all: usize, which: &str) -> &mut Self {
        if all > MAX_ROWS {
            let all = number(all as u64);
            let note = format!(
                "These are the {MAX_ROWS} {which} of {all}. A shorter period, or the log, shows the others."
            );
            self.element("p class=note", &note);
        }
        self
    }
}

/// A user's text, on one line and of a bounded length.
pub fn clip(text: &str) -> String {
    let line = Vec::from_iter(text.split_whitespace().take(MAX_CHARS)).join(" ");
    let line = harmless(&line);
    match line.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.into_owned(),
    }
}

/// Such as `1,200`.
pub fn number(count: u64) -> String {
    match count {
        ..1_000 => count.to_string(),
        _ => format!("{},{:03}", number(count / 1_000), count % 1_000),
    }
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub fn time(time: DateTime<Utc>) -> String {
    time.format("%Y-%m-%d %H:%M:%S").to_string()
}

/// `event 3`, or `events 3 to 9`.
pub fn events(first: u64, last: u64) -> String {
    if first == last { format!("event {first}") } else { format!("events {first} to {last}") }
}
