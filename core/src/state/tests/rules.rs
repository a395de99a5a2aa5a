//! Each rule, with an event that breaks it and one that just keeps it.

use std::sync::Arc;

use crate::digest::Digest;
use crate::error::ErrorKind;
use crate::event::{
    Action, Body, Event, Idempotency, MAIN, Operation, Properties, Rewrite, RowCounts, Settings,
};
use crate::testing::{Ledger, id, mark, replace, segment};

/// Events 1 to 3 append the segments 1 to 3.
fn three(settings: Settings) -> Ledger {
    let mut ledger = Ledger::new(settings);
    (1..=3).for_each(|number| ledger.append(number));
    ledger
}

#[track_caller]
fn refuses_body(ledger: &mut Ledger, body: Body, words: &str) {
    let newest = ledger.state().newest();
    let error = ledger.push(body).unwrap_err();
    assert!(error.to_string().contains(words), "{error}");
    assert_eq!((error.kind(), ledger.state().newest()), (ErrorKind::Integrity, newest));
}

#[track_caller]
fn refuses(ledger: &mut Ledger, branch: &str, action: Action, words: &str) {
    refuses_body(ledger, ledger.next(branch, action), words);
}

fn compact() -> Rewrite {
    Rewrite::Compact { sorted_by: Vec::new(), target_size: None }
}

fn reclaim(number: u64) -> Action {
    Action::reclaim(vec![id(number)], false)
}

#[test]
fn an_event_links_to_the_one_before_it() {
    let mut ledger = three(Settings::default());
    let sound = ledger.next(MAIN, Action::Add(Vec::new()));
    let time = ledger.state().newest().unwrap().time;
    for (body, words) in [
        (Body { prev: None, ..sound.clone() }, "doesn't link"),
        (Body { prev: Some(Digest::of(b"")), ..sound.clone() }, "that event 4 links to"),
        (Body { table: id(9), ..sound.clone() }, "another table"),
        (Body { time, ..sound.clone() }, "isn't later"),
    ] {
        refuses_body(&mut ledger, body, words);
    }
    ledger.push(sound).unwrap();
}

#[test]
fn no_changed_byte_of_an_event_is_believed() {
    let ledger = three(Settings::default());
    for (number, stored) in (0..).zip(&ledger.stored) {
        for at in 0..stored.len() {
            let mut changed = stored.clone();
            changed[at] ^= 1;
            assert!(Event::decode(number, &changed).is_err(), "byte {at} of event {number}");
        }
    }
}

#[test]
fn an_event_has_each_kind_of_action_once() {
    let ledger = three(Settings::default());
    let mut body = ledger.next(MAIN, Action::Add(vec![segment(4, 1)]));
    ledger.state().check(&body).unwrap();
    body.actions.push(Action::Add(vec![segment(5, 1)]));
    assert_eq!(ledger.state().check(&body).unwrap_err(), "it has two actions of one kind");
}

#[test]
fn the_rules_go_by_actions_and_not_by_the_label() {
    let mut ledger = three(Settings { append_only: true, ..Settings::default() });
    let delete = ledger.next(MAIN, replace(Rewrite::Delete, &[1], (4, 0)));
    refuses_body(&mut ledger, Body { operation: Operation::Append, ..delete }, "append-only");
    let mut both = ledger.next(MAIN, Action::Add(Vec::new()));
    both.actions.push(Action::CreateTag { name: "q1".into(), target: 1 });
    refuses_body(&mut ledger, both, "must stand alone");
}

#[test]
fn properties_belong_to_a_snapshot() {
    let mut ledger = three(Settings::default());
    let owned = Arc::new(Properties::from([("owner".into(), "finance".into())]));
    let at_head = |ledger: &Ledger| ledger.state().branch(MAIN).unwrap().properties().clone();
    ledger.commit(MAIN, Action::SetProperties(owned.clone())).unwrap();
    ledger.append(5);
    assert_eq!(at_head(&ledger), *owned);
    ledger.commit(MAIN, Action::Rollback { target: 3 }).unwrap();
    assert!(at_head(&ledger).is_empty());
}

#[test]
fn a_segment_comes_once_and_goes_once() {
    let mut ledger = three(Settings::default());
    refuses(&mut ledger, MAIN, Action::Add(vec![segment(2, 10)]), "added a second time");
    refuses(&mut ledger, MAIN, Action::Add(vec![segment(4, 0)]), "impossible row count");
    refuses(&mut ledger, MAIN, replace(compact(), &[1, 1], (4, 20)), "removed twice");
    refuses(&mut ledger, MAIN, replace(Rewrite::Delete, &[9], (4, 0)), "doesn't hold it");
    ledger.commit(MAIN, replace(Rewrite::Delete, &[2], (4, 0))).unwrap();
    refuses(&mut ledger, MAIN, replace(Rewrite::Delete, &[2], (4, 0)), "doesn't hold it");
    refuses(&mut ledger, MAIN, Action::Add(vec![segment(2, 10)]), "added a second time");
}

#[test]
fn a_rewrite_has_the_rows_that_its_kind_allows() {
    for (rewrite, wrong, words, right) in [
        (compact(), 9, "compacts 10 rows into 9", 10),
        (Rewrite::Salvage, 11, "salvages 11 rows of 10", 10),
        (Rewrite::Delete, 10, "wrong number of rows", 9),
        (Rewrite::Update { rows: 1 }, 9, "wrong number of rows", 10),
        (Rewrite::Revert { event: 1, inputs: Vec::new() }, 10, "wrong number of rows", 0),
    ] {
        let mut ledger = three(Settings::default());
        refuses(&mut ledger, MAIN, replace(rewrite.clone(), &[1], (4, wrong)), words);
        ledger.commit(MAIN, replace(rewrite, &[1], (4, right))).unwrap();
    }
    let mut ledger = three(Settings::default());
    let too_many = replace(Rewrite::Update { rows: 11 }, &[1], (4, 10));
    refuses(&mut ledger, MAIN, too_many, "can't have updated 11 rows");
    let no_append = replace(Rewrite::Revert { event: 0, inputs: Vec::new() }, &[1], (4, 0));
    refuses(&mut ledger, MAIN, no_append, "nothing to revert");
}

fn marking(ledger: &Ledger, rewrite: Rewrite, (segment, file): (u64, u64), rows: u64) -> Body {
    let mut body = ledger.next(MAIN, Action::Replace(rewrite, Vec::new()));
    body.actions.push(mark(id(segment), id(file), rows));
    body
}

#[test]
fn marks_only_ever_hide_more_of_a_segment_that_stays() {
    let mut ledger = three(Settings::default());
    ledger.push(marking(&ledger, Rewrite::Delete, (1, 4), 3)).unwrap();
    for (rewrite, ids, rows, words) in [
        (Rewrite::Delete, (1, 5), 3, "no more rows than before"),
        (Rewrite::Delete, (1, 5), 10, "impossible deletion marks"),
        (Rewrite::Delete, (9, 5), 1, "doesn't hold it"),
        (Rewrite::Delete, (2, 4), 1, "added a second time"),
        (Rewrite::Delete, (2, 3), 1, "added a second time"),
        (Rewrite::Update { rows: 1 }, (2, 5), 1, "no edit that takes rows out"),
        (compact(), (2, 5), 1, "must stand alone"),
        (
            Rewrite::Merge(RowCounts { inserted: 0, updated: 1, deleted: 0 }),
            (2, 5),
            1,
            "don't add up",
        ),
    ] {
        let body = marking(&ledger, rewrite, ids, rows);
        refuses_body(&mut ledger, body, words);
    }
    refuses(&mut ledger, MAIN, mark(id(2), id(5), 1), "no edit that takes rows out");
    ledger.push(marking(&ledger, Rewrite::Delete, (1, 5), 4)).unwrap();
    assert_eq!(
        (ledger.state().branch(MAIN).unwrap().rows, ledger.history.counts(5).deleted),
        (26, 1)
    );

    // The older file is needed by no head, and the newer goes with its segment.
    let expirable =
        |ledger: &Ledger| ledger.history.expirable(chrono::DateTime::<chrono::Utc>::MAX_UTC);
    assert_eq!(expirable(&ledger), [id(4)]);
    refuses(&mut ledger, MAIN, Action::reclaim(vec![id(5)], false), "still in use");
    refuses(&mut ledger, MAIN, replace(compact(), &[1], (6, 10)), "compacts 6 rows into 10");
    ledger.commit(MAIN, replace(compact(), &[1], (6, 6))).unwrap();
    assert_eq!(expirable(&ledger), [id(1), id(4), id(5)]);
    ledger.commit(MAIN, Action::reclaim(vec![id(4)], false)).unwrap();
    assert_eq!([3, 4, 5].map(|event| ledger.state().is_readable(event)), [true, false, true]);

    let mut append_only = three(Settings { append_only: true, ..Settings::default() });
    let body = marking(&append_only, Rewrite::Delete, (1, 4), 1);
    refuses_body(&mut append_only, body, "append-only");
}

#[test]
fn a_tags_name_stays_with_one_snapshot() {
    let mut ledger = three(Settings::default());
    let tag = |target| Action::CreateTag { name: "q1".into(), target };
    refuses(&mut ledger, MAIN, Action::DeleteTag { name: "q1".into() }, "doesn't exist");
    ledger.commit(MAIN, tag(1)).unwrap();
    refuses(&mut ledger, MAIN, tag(1), "already exists");
    refuses(&mut ledger, MAIN, Action::Rollback { target: 4 }, "made no snapshot");
    ledger.commit(MAIN, Action::DeleteTag { name: "q1".into() }).unwrap();
    refuses(&mut ledger, MAIN, tag(2), "never reused");
    ledger.commit(MAIN, tag(1)).unwrap();
}

#[test]
fn a_branch_is_published_only_if_main_has_not_moved() {
    for has_moved in [false, true] {
        let mut ledger = three(Settings::default());
        ledger.commit("work", Action::CreateBranch { target: 3 }).unwrap();
        ledger.commit("work", Action::Add(vec![segment(4, 1)])).unwrap();
        let publish = |target| Action::Publish { name: "work".into(), target };
        refuses(&mut ledger, MAIN, publish(2), "isn't the head");
        if has_moved {
            ledger.append(5);
            ledger.commit(MAIN, Action::Rollback { target: 3 }).unwrap();
            refuses(&mut ledger, MAIN, publish(5), "main moved at event 7");
        } else {
            ledger.commit(MAIN, publish(5)).unwrap();
            assert_eq!(ledger.state().branch(MAIN).unwrap().event, 5);
        }
    }
}

#[test]
fn an_idempotency_key_is_used_once() {
    let mut ledger = three(Settings::default());
    let keyed = |ledger: &Ledger| {
        let mut body = ledger.next(MAIN, Action::Add(Vec::new()));
        let key = Idempotency { key: "day 1".into(), input_sha256: None, input_bytes: None };
        body.info.idempotency = Some(key.into());
        body
    };
    ledger.push(keyed(&ledger)).unwrap();
    let again = keyed(&ledger);
    refuses_body(&mut ledger, again, "event 4 has the same idempotency key");
}

#[test]
fn an_append_only_table_keeps_its_rows() {
    let mut ledger = three(Settings { append_only: true, ..Settings::default() });
    refuses(&mut ledger, MAIN, replace(Rewrite::Delete, &[1], (4, 0)), "append-only");
    refuses(&mut ledger, MAIN, Action::Rollback { target: 1 }, "append-only");
    ledger.commit(MAIN, replace(compact(), &[1, 2], (4, 20))).unwrap();
}

#[test]
fn retention_counts_from_when_a_state_ended() {
    for end in [replace(Rewrite::Delete, &[3], (4, 0)), Action::Rollback { target: 2 }] {
        let mut ledger = three(Settings { retention_seconds: 2, ..Settings::default() });
        ledger.commit(MAIN, end).unwrap();
        refuses(&mut ledger, MAIN, Action::SetRetention { seconds: 2 }, "can only be raised");
        refuses(&mut ledger, MAIN, reclaim(3), "at least 2 seconds");
        ledger.append(5);
        ledger.commit(MAIN, reclaim(3)).unwrap();
    }
}
