//! What was checked, against what, and what that does and doesn't show.

use ledgerlake_core::history::History;

use super::events::key_name;
use super::html::{Html, clip, counted, events, time};
use crate::audit::chain::RecordedLoss;
use crate::audit::exported::ExportCheck;
use crate::audit::verify::Verified;
use crate::error::{Damage, Subject};
use crate::log::Expected;
use crate::output::size;

const MAX_LISTED: usize = 50;

/// What the verdict needs of the events.
pub struct Facts {
    /// How many can be read.
    events: u64,
    losses: Vec<RecordedLoss>,
    /// The newest that was imported, with when that was.
    imported: Option<(u64, String)>,
    keys: Vec<String>,
}

impl Facts {
    pub fn of(history: &History, end: u64) -> Self {
        let bodies = || history.events()[..end as usize].iter().map(|event| &event.body);
        let imported = bodies()
            .rev()
            .find_map(|it| Some((it.event, time(it.info.source.as_ref()?.imported_at.utc()))));
        let keys = end.checked_sub(1).map_or(&[][..], |last| history.keys_after(last));
        let keys = keys.iter().map(|key| key_name(key.as_str())).collect();
        Self {
            events: end,
            losses: bodies().filter_map(RecordedLoss::of).collect(),
            imported,
            keys,
        }
    }

    fn losses(&self, page: &mut Html) {
        let told =
            |RecordedLoss { event, time: at, lost_through, author, message }: &RecordedLoss| {
                let (who, why) = (
                    author.as_deref().map_or("its writer".to_owned(), clip),
                    message.as_deref().map(clip),
                );
                format!(
                    "In event {event}, at {}, {who} put on record that events are lost which an anchor through event {lost_through} covered. Reason given: {}",
                    time(*at),
                    why.as_deref().unwrap_or("none")
                )
            };
        if !self.losses.is_empty() {
            page.element("h3", "Losses on record")
                .list(self.losses.iter().rev().take(MAX_LISTED).map(told));
            page.element("p", "That is the writer's own word. Only an anchor from before the loss shows that the earlier events are unchanged.");
        }
    }
}

pub fn damaged(damage: &[Damage], facts: &Facts, page: &mut Html) {
    let is_about_trust = |it: &Damage| matches!(it.subject, Subject::Ledger(_) | Subject::Anchor);
    let headline = match damage.iter().all(is_about_trust) {
        true => "The table doesn't match the evidence that it was checked against.",
        false => "The table is damaged.",
    };
    page.raw("<section class=\"verdict bad\">\n")
        .element("p class=headline", &format!("Failed. {headline}"));
    page.list(damage.iter().take(MAX_LISTED).map(|piece| format!("{:.1000}", piece.to_string())));
    if let Some(more) = damage.len().checked_sub(MAX_LISTED).filter(|&more| more > 0) {
        page.element(
            "p",
            &format!(
                "There are {}, which ledgerlake verify lists.",
                counted(more as u64, "more finding")
            ),
        );
    }
    facts.losses(page);
    let rest = match facts.events {
        0 => "No event can be read.".to_owned(),
        end => format!(
            "The rest of this page is taken from {}, unchecked. Don't rely on it until the failure is explained.",
            events(0, end - 1)
        ),
    };
    page.element("p", &rest).raw("</section>\n");
}

pub fn sound(sound: &Verified, expected: &Expected, facts: &Facts, page: &mut Html) {
    let attested = sound.attestations.iter().map(|it| it.last_event).max();
    let (last, fixed) = (sound.events - 1, sound.anchored_through.max(attested));
    let (mut checked, mut shown, mut open) = (Vec::new(), Vec::new(), Vec::new());
    let chain = format!("The ledger has {}, in an unbroken chain.", counted(sound.events, "event"));
    match &sound.export {
        Some(export) => exported(export, chain, (&mut checked, &mut open), attested.is_some()),
        None => checked.push(format!(
            "{chain} Its {} ({}) match their fingerprints there.",
            counted(sound.segments, "data file"),
            size(sound.bytes)
        )),
    }
    for anchor in expected.anchors.iter().take(MAX_LISTED) {
        let (covered, root) = (events(0, anchor.last_event()), anchor.to_string());
        checked.push(format!(
            "The ledger matches the given anchor for {covered}, with the root {}",
            root.lines().nth(2).unwrap_or_default()
        ));
    }
    checked.extend(
        expected.pin.as_ref().map(|_| "The ledger matches the reader's pinned anchor.".to_owned()),
    );
    match fixed {
        Some(event) => shown.push(format!(
            "The record of {} is as it was when the anchor was made.{}",
            events(0, event),
            if sound.export.is_some() {
                ""
            } else {
                " No data has gone, except by expiries and erasures on record."
            }
        )),
        None => {
            shown.push("No file was damaged by accident, or edited on its own.".to_owned());
            open.push("That the history wasn't cut short or made anew. That takes an anchor which you got earlier, or a timestamp.".to_owned());
        }
    }
    let unfixed = fixed.filter(|&event| event < last).map(|event| events(event + 1, last));
    open.extend(
        unfixed
            .map(|later| format!("That nothing was replaced in {later}, which no anchor covers.")),
    );

    let signed = events(sound.events - sound.signed_events.max(1), last);
    let trusted =
        Vec::from_iter(expected.keys.iter().map(|key| key_name(key.as_str()))).join(" or ");
    match (sound.signed_events, trusted.is_empty()) {
        (0, _) => open.push("Who wrote the events. They aren't signed, so an author's name is the writer's own word.".to_owned()),
        (_, true) => {
            checked.push(format!("The signatures of {signed} hold. The ledger lists the keys {}.", clip(&facts.keys.join(", "))));
            open.push("Whose those keys are. No key was given to compare them with.".to_owned());
        }
        (_, false) => {
            checked.push(format!("The signatures of {signed} hold, and go back to the given key {trusted}."));
            shown.push("Those events were written with that key, or with keys that it let in.".to_owned());
        }
    }
    for attested in sound.attestations.iter().take(MAX_LISTED) {
        let (covered, at) = (events(0, attested.last_event), time(attested.existed_by));
        checked.push(match &attested.authority {
            Some(name) => format!("The anchor for {covered} has a timestamp from {}, which goes back to the given certificate.", clip(name)),
            None => format!("The anchor for {covered} is cosigned by the witnesses {}.", clip(&attested.witnesses.join(", "))),
        });
        shown.push(format!("E{} existed by {at} UTC.", &covered[1..]));
    }
    open.push(match attested {
        Some(_) => "That each event was made at the very time that it states. Those times fit the timestamps, and are otherwise the writer's word.",
        None => "When the events were made. Without a checked timestamp, their times are the writer's word.",
    }.to_owned());
    open.extend(facts.imported.iter().map(|(event, at)| {
        format!("What the table held before {at}, when event {event} and others before it say that they were imported.")
    }));
    if sound.erasures.iter().any(|it| !it.vouched_columns.is_empty()) {
        open.push("That erasures changed nothing else. For some columns there is only the writer's word; see below.".to_owned());
    }
    open.push("That the rows are true or complete, or that each file holds what its writer said. The deep check at the end tests the latter.".to_owned());

    let (class, headline) = headline(sound, facts);
    page.raw("<section class=\"verdict ")
        .raw(class)
        .raw("\">\n")
        .element("p class=headline", &headline);
    facts.losses(page);
    page.element("h3", "What was checked").list(checked);
    page.element("h3", "What that shows").list(shown);
    page.element("h3", "What it doesn't show").list(open).raw("</section>\n");
}

/// With its class in the style sheet.
fn headline(sound: &Verified, facts: &Facts) -> (&'static str, String) {
    let last = sound.events - 1;
    let through = |event| {
        if event < last { format!(" through event {event} of {last}") } else { String::new() }
    };
    let evidence = match (sound.anchored_through, sound.attestations.last()) {
        (Some(event), _) => Some(format!("matches the given anchor{}", through(event))),
        (_, Some(it)) => {
            Some(format!("existed by {} UTC{}", time(it.existed_by), through(it.last_event)))
        }
        _ => None,
    };
    let is_vouched = sound.erasures.iter().any(|it| !it.vouched_columns.is_empty())
        || sound.export.as_ref().is_some_and(|it| !it.vouched_columns.is_empty());
    let missing = sound.export.as_ref().map_or(0, |it| it.rows_erased_later);
    match evidence {
        _ if !facts.losses.is_empty() => {
            ("unsure", "The table is consistent, but it admits that events were lost.".to_owned())
        }
        None => (
            "unsure",
            "The table is consistent, but it wasn't checked against any outside evidence."
                .to_owned(),
        ),
        Some(evidence) if missing > 0 => (
            "unsure",
            format!(
                "The history {evidence}, but the export lacks data of {}.",
                counted(missing, "row")
            ),
        ),
        Some(evidence) if is_vouched => {
            ("unsure", format!("The history {evidence}, but some cells are only vouched for."))
        }
        Some(evidence) => ("good", format!("Passed. The history is intact, and {evidence}.")),
    }
}

fn exported(
    export: &ExportCheck,
    chain: String,
    (checked, open): (&mut Vec<String>, &mut Vec<String>),
    is_attested: bool,
) {
    checked.push(format!(
        "{chain} This is an export of the version that event {} made, without the files of other versions. Its data files match their fingerprints, and rows.parquet has just their {}.",
        export.event,
        counted(export.rows, "row")
    ));
    let listed = |names: &[String]| (!names.is_empty()).then(|| clip(&names.join(", ")));
    open.extend(
        listed(&export.columns_left_out)
            .map(|it| format!("Anything about the columns that are left out: {it}.")),
    );
    open.extend(listed(&export.vouched_columns).map(|it| {
        format!("That the cells of {it} are unchanged, in files from which rows or cells were taken. Only the exporter vouches for those.")
    }));
    open.extend((export.rows_erased_later > 0).then(|| {
        format!(
            "Why data of {} is missing. The exported ledger has no such erasure.",
            counted(export.rows_erased_later, "row")
        )
    }));
    if export.anchor.timestamp().is_some() && !is_attested {
        open.push(
            "That the export's timestamp is genuine. No certificate was given to check it with."
                .to_owned(),
        );
    }
}
