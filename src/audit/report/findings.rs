//! What happened in the period, with what an auditor looks for ahead of the routine.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::{Action, Body, MAIN, RowCounts};

use super::events::{Kind, event_table, kind_of, section, who};
use super::html::{Html, MAX_ROWS, clip, counted, events, number, time};
use super::period::Period;
use super::{chart, definition, loads};
use crate::audit::erasures::ErasureCheck;

pub fn describe(
    period: &Period,
    erasures: &[ErasureCheck],
    digests: &HashMap<u64, Vec<Option<Digest>>>,
) -> Html {
    let mut page = Html::default();
    if period.end == 0 {
        return page;
    }
    overview(period, &mut page);
    corrections(period, &mut page);
    erased(period, erasures, &mut page);
    definition::describe(period, &mut page);
    loads::repeated(period, digests, &mut page);
    unreadable(period, &mut page);
    loads::routine(period, &mut page);
    page
}

fn overview(period: &Period, page: &mut Html) {
    let (range, words) = (&period.events, period.words.join(" and "));
    let words = if words.is_empty() {
        "the whole history".to_owned()
    } else {
        format!("the history {words}")
    };
    let extent = match range.is_empty() {
        true => "which has no events".to_owned(),
        false => events(range.start, range.end - 1),
    };
    page.element("h2", "Rows over time");
    page.element(
        "p",
        &format!("This page covers {words}, {extent}. An event is one commit. Times are in UTC."),
    );
    let mut counts = RowCounts::default();
    range.clone().for_each(|event| counts += period.history.counts(event));
    page.raw("<dl class=figures>\n");
    for (label, count) in [
        ("rows at the start", period.rows_before(MAIN, range.start)),
        ("added", counts.inserted),
        ("changed", counts.updated),
        ("deleted", counts.deleted),
        ("rows at the end", period.rows_before(MAIN, range.end)),
    ] {
        page.raw("<div>").element("dt", label).element("dd", &number(count)).raw("</div>");
    }
    page.raw("</dl>\n");
    if period
        .bodies()
        .any(|body| body.branch != MAIN || body.target().is_some() && body.changes_main())
    {
        page.element("p class=note", "Work on other branches counts as added, changed or deleted too, and so does work that was rolled back.");
    }
    chart::draw(period, page);
}

/// What a correction did, and how many rows that may concern.
fn deed(period: &Period, body: &Body) -> (String, u64) {
    let RowCounts { inserted, updated, deleted } = period.history.counts(body.event);
    let [before, after] = [0, 1].map(|later| period.rows_before(&body.branch, body.event + later));
    let on = if body.branch == MAIN {
        String::new()
    } else {
        format!(" on the branch {}", clip(&body.branch))
    };
    if let Some(target) = body.target() {
        let rows = format!("from {} to {}", counted(before, "row"), number(after));
        return (format!("Rolled back{on} to event {target}\n{rows}"), u64::MAX);
    }
    let counts = [(deleted, "deleted"), (updated, "changed"), (inserted, "added")].into_iter();
    let counts = counts
        .filter(|it| it.0 > 0)
        .map(|(count, verb)| format!("{} {verb}", counted(count, "row")));
    let how = match (body.reverted(), body.is_salvage()) {
        (Some(event), _) => format!("by undoing event {event}"),
        (_, true) => "lost to damage, in a salvage".to_owned(),
        _ => clip(body.info.statement.as_deref().unwrap_or(&body.operation.to_string())),
    };
    (format!("{}{on}\n{how}", Vec::from_iter(counts).join(", ")), deleted + updated)
}

fn corrections(period: &Period, page: &mut Html) {
    let is_listed =
        |body: &&Body| matches!(kind_of(period, body), Kind::Correction | Kind::Rollback);
    let mut all =
        Vec::from_iter(period.bodies().filter(is_listed).map(|body| (body, deed(period, body))));
    page.element("h2", "Who deleted or changed rows");
    if all.is_empty() {
        page.element("p class=none", "Nobody did.");
        return;
    }
    let mut people = BTreeMap::<String, (u64, u64, RowCounts)>::new();
    for (body, _) in &all {
        let totals = people.entry(who(body)).or_default();
        totals.0 += 1;
        totals.1 += u64::from(kind_of(period, body) == Kind::Rollback);
        totals.2 += period.history.counts(body.event);
    }
    let mut people = Vec::from_iter(people);
    people.sort_by_key(|(_, (.., counts))| Reverse(counts.deleted + counts.updated));
    let rows = people.iter().take(MAX_ROWS).map(|(who, (events, undone, counts))| {
        let [events, undone, deleted, updated] =
            [*events, *undone, counts.deleted, counts.updated].map(number);
        [who.clone(), events, undone, deleted, updated]
    });
    page.table(
        ["Who", "#Events", "#Rollbacks and reverts", "#Rows deleted", "#Rows changed"],
        rows,
    );
    page.note_cut(people.len(), "with the most rows");
    let count = all.len();
    all.sort_by_key(|(body, (_, rows))| Reverse((*rows, body.event)));
    all.truncate(MAX_ROWS);
    all.sort_by_key(|(body, _)| body.event);
    event_table(all.into_iter().map(|(body, (what, _))| (body, what)), page);
    page.note_cut(count, "largest");
}

fn erased(period: &Period, checks: &[ErasureCheck], page: &mut Html) {
    let checks: HashMap<_, _> = checks.iter().map(|it| (it.event, it)).collect();
    let what = |body: &Body| {
        let rows = counted(body.erasures().iter().map(|it| it.rows.count()).sum(), "stored row");
        let Some(check) = checks.get(&body.event) else {
            return format!("Erased data in {rows}");
        };
        let cells = if check.whole_rows {
            String::new()
        } else {
            format!("{} in ", clip(&check.erased_columns.join(", ")))
        };
        let rest = match &check.vouched_columns[..] {
            _ if check.segments_reclaimed == check.segments => {
                "Those files have expired since.".to_owned()
            }
            [] => "All that is left in those files is proven to be unchanged.".to_owned(),
            vouched => format!(
                "Only the writer vouches for the other cells of {} in those files.",
                clip(&vouched.join(", "))
            ),
        };
        let undeleted = if check.undeleted_files.is_empty() {
            ""
        } else {
            "\nThe old files aren't deleted yet."
        };
        format!("Erased {cells}{rows}\n{rest}{undeleted}")
    };
    let all = period.bodies().filter(|body| kind_of(period, body) == Kind::Erasure);
    section(
        "Erasures of personal data",
        "There were none.",
        all.map(|body| (body, what(body))),
        page,
    );
}

fn unreadable(period: &Period, page: &mut Html) {
    let (history, mut lost) = (period.history, HashMap::<u64, Vec<[u64; 2]>>::new());
    let moves = history.branches().log(MAIN).windows(2);
    for (snapshot, [first, last]) in moves.filter_map(|it| Some((it[0].1?, [it[0].0, it[1].0 - 1])))
    {
        let Some(runs) = history.state().lost_to(snapshot).map(|it| lost.entry(it).or_default())
        else {
            continue;
        };
        match runs.last_mut().filter(|run| run[1] + 1 == first) {
            Some(run) => run[1] = last,
            None => runs.push([first, last]),
        }
    }
    let what = |body: &Body| {
        if let Some(from) = body.info.source.as_ref().and_then(|it| it.gap_from) {
            return Some(format!(
                "The table from {} until this event\nThe import has no version for that time.",
                time(from.utc())
            ));
        }
        if let Some((last, _)) = body.lost_anchor() {
            return Some(format!(
                "Events that an anchor through event {last} covered\nThey are lost, and others have their numbers."
            ));
        }
        let is_damage =
            body.actions.iter().any(|it| matches!(it, Action::Reclaim { lost: true, .. }));
        let files = counted(Some(body.reclaimed().len() as u64).filter(|&it| it > 0)?, "file");
        let cause = if is_damage {
            format!("Damage cost {files}.")
        } else {
            format!("It expired {files}.")
        };
        let Some(runs @ [[first, _], ..]) = lost.get(&body.event).map(Vec::as_slice) else {
            return Some(format!("No further version of the branch main\n{cause}"));
        };
        let [from, until] =
            [*first, runs[runs.len() - 1][1] + 1].map(|it| time(history.body(it).time.utc()));
        let runs = clip(&Vec::from_iter(runs.iter().map(|run| events(run[0], run[1]))).join(", "));
        Some(format!("The table as of {runs}\nBetween {from} and {until}. {cause}"))
    };
    // A later event can cost the period's versions too.
    let concerns = |event: &u64| {
        let runs = lost.get(event).into_iter().flatten();
        period.events.contains(event)
            || runs
                .clone()
                .any(|run| run[0] < period.events.end && run[1] + 1 >= period.events.start)
    };
    let bodies = (0..period.end).filter(concerns).map(|event| history.body(event));
    let all = bodies.filter_map(|body| Some((body, what(body)?)));
    let none = "No version of this period has expired. Any damage is in the verdict above.";
    section("What can no longer be read", none, all, page);
    if (period.events.start..period.end).any(|event| !history.body(event).erasures().is_empty()) {
        page.element("p class=note", "A read of the past that needs erased data is refused too.");
    }
}
