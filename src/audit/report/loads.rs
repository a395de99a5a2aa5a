//! Files that were loaded twice, and the routine loads.

use std::collections::{BTreeMap, HashMap};

use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::Body;

use super::events::{Kind, event_table, kind_of, section};
use super::html::{Html, MAX_ROWS, clip, counted, number};
use super::period::Period;

/// The newest loads are listed, and the others only summed up.
const LOADS_LISTED: usize = 10;

/// A digest is gone with its event's files. Then only the name and the number of rows can be compared.
pub fn repeated(period: &Period, digests: &HashMap<u64, Vec<Option<Digest>>>, page: &mut Html) {
    let (history, mut repeats) = (period.history, Vec::new());
    let (mut by_digest, mut by_name, mut unknown) =
        (HashMap::new(), HashMap::new(), HashMap::new());
    for body in (0..period.events.end).map(|event| history.body(event)) {
        let mut found = Vec::new();
        for (at, input) in body.info.inputs.iter().enumerate().filter(|it| it.1.rows > 0) {
            let digest = digests.get(&body.event).and_then(|all| *all.get(at)?);
            let name = (&input.name[..], input.rows);
            let same = digest.and_then(|it| by_digest.insert(it, body.event));
            let alike = by_name.insert(name, body.event);
            let alike = if digest.is_some() { unknown.get(&name).copied() } else { alike };
            unknown.extend(digest.is_none().then_some((name, body.event)));
            found.extend(same.map(|it| (input, it, true)).or(alike.map(|it| (input, it, false))));
        }
        // Replacing rows with the same file doubles nothing.
        if period.events.contains(&body.event) && !body.is_edit() && !found.is_empty() {
            repeats.push((body, found));
        }
    }
    let unlisted = repeats.len().saturating_sub(MAX_ROWS);
    let rows = repeats.into_iter().enumerate().map(|(at, (body, found))| {
        let (input, earlier, is_certain) = found[0];
        let more = (found.len() > 1)
            .then(|| format!(", and {}", counted(found.len() as u64 - 1, "more file")));
        let how = if is_certain {
            "has the same bytes as"
        } else {
            "has the same name and number of rows as"
        };
        let undone =
            [body.event, earlier].into_iter().filter(|_| at >= unlisted).find_map(|load| {
                let by = history.undone_by(load).filter(|&it| it < period.end)?;
                let later = history.body(by);
                Some(match later.target().or(later.reverted()) {
                    Some(_) => format!("Event {by} undid event {load}."),
                    None => {
                        format!("Event {by} deleted the rows of event {load}, or wrote them anew.")
                    }
                })
            });
        let (name, rows, more) =
            (clip(&input.name), counted(input.rows, "row"), more.unwrap_or_default());
        let undone = undone.unwrap_or("Neither load was undone as a whole.".to_owned());
        (body, format!("{name}, with {rows}{more}\nIt {how} a file of event {earlier}. {undone}"))
    });
    section(
        "Files that were loaded twice",
        "None was. Rows that came from a program and not a file aren't compared.",
        rows,
        page,
    );
}

pub fn routine(period: &Period, page: &mut Html) {
    let added = |body: &Body| period.history.counts(body.event).inserted;
    let loads = Vec::from_iter(
        period.bodies().filter(|it| kind_of(period, it) == Kind::Other && added(it) > 0),
    );
    page.element("h2", "Routine loads");
    let compactions = period.bodies().filter(|body| body.is_compaction()).count() as u64;
    let rows = counted(loads.iter().map(|body| added(body)).sum(), "row");
    let (count, compactions) =
        (counted(loads.len() as u64, "event"), counted(compactions, "compaction"));
    page.element(
        "p",
        &format!(
            "{count} only added rows, {rows} in all. {compactions} moved rows to other files."
        ),
    );
    if loads.len() > LOADS_LISTED {
        let by = |format: &str| {
            let mut totals = BTreeMap::<_, [u64; 2]>::new();
            for body in &loads {
                let total = totals.entry(body.time.utc().format(format).to_string()).or_default();
                *total = [total[0] + 1, total[1] + added(body)];
            }
            Some(totals).filter(|it| it.len() <= 40)
        };
        let totals = ["%Y-%m-%d", "%Y-%m", "%Y"].into_iter().find_map(by).unwrap_or_default();
        let rows =
            totals.into_iter().map(|(when, [loads, rows])| [when, number(loads), number(rows)]);
        page.table(["When", "#Loads", "#Rows added"], rows);
        page.element("p", &format!("The newest {LOADS_LISTED}:"));
    }
    let what = |body: &Body| {
        let files = Vec::from_iter(body.info.inputs.iter().take(10).map(|input| &input.name[..]));
        let from = (!files.is_empty()).then(|| format!("\nfrom {}", clip(&files.join(", "))));
        format!("{} added{}", counted(added(body), "row"), from.unwrap_or_default())
    };
    if !loads.is_empty() {
        let newest = &loads[loads.len().saturating_sub(LOADS_LISTED)..];
        event_table(newest.iter().map(|&body| (body, what(body))), page);
    }
}
