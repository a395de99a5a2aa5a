//! Puts chapters on a page, with the commands that check them again.

use std::time::SystemTime;

use ledgerlake_core::proof::Anchor;

use super::html::{Html, clip, time};
use super::verdict::{self, Facts};
use crate::audit::verify::Verified;
use crate::error::Result;
use crate::log::Expected;

/// The report on one table.
pub struct Chapter {
    pub name: String,
    /// As the commands at its end name it.
    pub place: String,
    pub verdict: Result<Verified>,
    pub(super) expected: Expected,
    pub(super) facts: Facts,
    /// Of the events that can be read.
    pub(super) anchor: Option<Anchor>,
    pub(super) findings: Html,
    pub(super) flags: Option<Vec<String>>,
}

/// As a POSIX shell takes it for one word.
fn quoted(word: &str) -> String {
    match !word.is_empty()
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+=:".contains(c))
    {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

fn frame(title: &str, body: impl FnOnce(&mut Html)) -> String {
    let mut page = Html::default();
    page.raw(concat!(
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n",
        "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n",
        "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n",
        "<style>\n",
        include_str!("style.css"),
        "</style>\n"
    ));
    page.element("title", &format!("Audit report: {title}")).raw("<main>\n");
    let (version, now) = (env!("CARGO_PKG_VERSION"), time(SystemTime::now().into()));
    page.element(
        "p class=kicker",
        &format!("Audit report, made by ledgerlake {version} at {now} UTC"),
    );
    body(page.element("h1", title));
    page.raw("</main>\n</html>\n");
    page.0
}

const NO_EVIDENCE: &str = "Anyone can edit a page, so this one is no evidence by itself.";

impl Chapter {
    pub fn page(&self) -> String {
        frame(&clip(&self.name), |page| {
            self.describe(page);
            let is_export = self.verdict.as_ref().is_ok_and(|it| it.export.is_some());
            let advice = if self.flags.is_some() {
                ""
            } else {
                " Use your own copies of the anchor, keys and certificates."
            };
            page.element("h2", "Check it again").element("p", &format!("{NO_EVIDENCE}{advice}"));
            let words =
                [self.place.clone()].into_iter().chain(is_export.then(|| "--export".to_owned()));
            let rest =
                Vec::from_iter(words.chain(self.trust_flags()).map(|it| quoted(&it))).join(" ");
            page.code(&format!(
                "ledgerlake verify {rest} --deep\nledgerlake report {rest} --output again.html"
            ));
            if let Some(anchor) = self.anchor.as_ref().filter(|_| self.verdict.is_ok()) {
                page.element("p", "This is the anchor of the events that were checked. Save it as a file, to check the next report against.");
                page.code(&anchor.to_string());
            }
        })
    }

    fn describe(&self, page: &mut Html) {
        match &self.verdict {
            Ok(sound) => verdict::sound(sound, &self.expected, &self.facts, page),
            Err(error) => verdict::damaged(error.damage(), &self.facts, page),
        }
        page.add(&self.findings);
    }

    /// Files go by the names that the program was given, or else by placeholders.
    fn trust_flags(&self) -> Vec<String> {
        let Expected { anchors, keys, attesters, is_export, .. } = &self.expected;
        let files = [
            ("--anchor", "ANCHOR", *is_export || !anchors.is_empty()),
            ("--trust-tsa", "CERTIFICATE", !attesters.authorities.is_empty()),
        ];
        let files =
            files.into_iter().filter(|it| it.2).flat_map(|it| [it.0, it.1].map(str::to_owned));
        let keys = keys.iter().map(|key| ("--trust-key", key.to_string()));
        let witnesses = attesters.witnesses.iter().map(|key| ("--trust-witness", key.to_string()));
        let quorum = attesters.quorum.map(|it| ("--witness-quorum", it.to_string()));
        let texts =
            keys.chain(witnesses).chain(quorum).flat_map(|(flag, value)| [flag.to_owned(), value]);
        self.flags.clone().unwrap_or_else(|| files.collect()).into_iter().chain(texts).collect()
    }
}

/// `facts` are about the `statement` and its result.
pub fn bundle_page(title: &str, statement: &str, facts: &[String], chapters: &[Chapter]) -> String {
    frame(&clip(title), |page| {
        page.raw("<section class=\"verdict good\">\n");
        page.element(
            "p class=headline",
            "The result follows from the query and the exported tables.",
        );
        page.list(facts.iter().map(|fact| format!("{fact:.1000}")))
            .code(&format!("{statement:.20000}"));
        page.element(
            "p",
            "That doesn't show that it is the right query. What is known of each table follows.",
        );
        page.raw("</section>\n");
        for chapter in chapters {
            chapter.describe(
                page.element("h1 class=chapter", &format!("The table {}", clip(&chapter.name))),
            );
        }
        let advice = "Run this in the bundle's folder, with your own copies of the anchors, keys and certificates that you have.";
        page.element("h1 class=chapter", "Check it again")
            .element("p", &format!("{NO_EVIDENCE} {advice}"));
        let anchors = chapters
            .iter()
            .map(|it| format!(" \\\n    --anchor {}", quoted(&format!("{}=ANCHOR", it.name))));
        let is_stamped = |it: &Chapter| {
            it.verdict.as_ref().is_ok_and(|it| {
                it.export.as_ref().is_some_and(|it| it.anchor.timestamp().is_some())
            })
        };
        let authority =
            if chapters.iter().any(is_stamped) { " --trust-tsa CERTIFICATE" } else { "" };
        page.code(&format!("ledgerlake check-bundle .{authority}{}", String::from_iter(anchors)));
    })
}
