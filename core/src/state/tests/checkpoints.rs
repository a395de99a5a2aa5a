//! States that come from checkpoints, beside the one that has seen every event.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use chrono::DateTime;
use rand::prelude::*;

use crate::checkpoint::{Index, Objects, Timeline, Unloaded, root_path};
use crate::digest::{Digest, Id};
use crate::event::{
    Action, Body, Idempotency, InputInfo, MAIN, Replacement, Rewrite, Segment, Settings, Time,
};
use crate::history::Window;
use crate::proof::CompactRange;
use crate::state::refs::KeyedEvent;
use crate::state::{Restoring, SnapshotNode, StoredSnapshot, TableState};
use crate::testing::{Ledger, mark, segment};

/// Objects by path.
#[derive(Default)]
struct Stored(HashMap<String, Vec<u8>>);

impl Stored {
    fn keep(&mut self, objects: &Objects) {
        objects.superseded.iter().for_each(|path| assert!(self.0.remove(path).is_some()));
        self.0.extend(objects.written.clone());
    }

    /// Gives the answer, and how many parts it took.
    fn ask<T>(&self, question: impl Fn() -> Result<T, Unloaded>) -> (T, usize) {
        let mut loaded = 0;
        loop {
            match question() {
                Ok(answer) => return (answer, loaded),
                Err(Unloaded(parts)) => {
                    assert!(parts.iter().all(|part| part.load(&self.0[&part.path()])));
                    loaded += parts.len();
                }
            }
        }
    }

    fn restore(&self, body: &Body) -> TableState {
        let restoring = Restoring::parse(body, &self.0[&root_path(body.event)]).unwrap();
        self.ask(|| restoring.load(&TableState::default()));
        restoring.finish().unwrap()
    }
}

fn reparsed<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    serde_json::from_slice(&serde_json::to_vec(value).unwrap()).unwrap()
}

#[test]
fn an_index_finds_each_name_in_a_few_parts_and_keeps_no_garbage() {
    let (mut index, mut stored) = (Index::default(), Stored::default());
    let name = |number: u64| format!("{number:0>200}");
    for round in 0..12 {
        // Some names come again, and keep their first value.
        (round * 500..round * 500 + 600).for_each(|it| index.insert(&name(it), KeyedEvent(round)));
        let flush = || {
            let mut objects = Objects::default();
            index.flushed(&mut objects).map(|flushed| (flushed, objects))
        };
        let (flushed, objects) = stored.ask(flush).0;
        assert!(objects.written.len() < 150);
        stored.keep(&objects);
        index = reparsed(&flushed);
    }
    let mut most = 0;
    for number in (0..6_200).step_by(47) {
        let unloaded = reparsed(&index);
        let (found, parts) = stored.ask(|| unloaded.get(&name(number)));
        assert_eq!(
            found.map(|it| it.0),
            (number < 6_100).then(|| number.saturating_sub(100) / 500)
        );
        most = most.max(parts);
    }
    assert_eq!(most, 2);
    assert_eq!(stored.ask(|| index.all()).0.len(), 6_100);
    assert_eq!(stored.ask(|| index.paths()).0.len(), stored.0.len());
}

#[test]
fn a_timeline_ties_each_period_to_the_whole() {
    let (mut timeline, mut stored, mut trees) =
        (Timeline::default(), Stored::default(), vec![CompactRange::default()]);
    let time = |second| DateTime::from_timestamp(second, 0).unwrap();
    for period in 0..1_100 {
        let (mut events, mut objects) = (CompactRange::empty_at(3 * period), Objects::default());
        (0..3).for_each(|_| events.push(Digest::of(&events.leaves().end.to_be_bytes())));
        trees.push(trees[period as usize].joined([&events]).unwrap());
        timeline = timeline.extended(
            events,
            Time::after(None, time(period as i64)).unwrap(),
            &mut objects,
        );
        stored.keep(&objects);
    }
    for period in [0, 1, 31, 32, 1_023, 1_024, 1_087, 1_088, 1_099] {
        let timeline = reparsed(&timeline);
        let (found, parts) = stored.ask(|| timeline.with_event(3 * period + 2));
        let found = found.unwrap();
        assert_eq!(found.events, 3 * period..3 * period + 3);
        assert_eq!(trees[period as usize + 1].joined(&found.later).as_ref(), trees.last());
        assert_eq!(parts, usize::from(period < 1_024) + usize::from(period < 1_088));
        let by_time = timeline.ending_after(time(period as i64 - 1)).ok().flatten().unwrap();
        assert_eq!(by_time.events, found.events);
    }
    assert!(timeline.with_event(3_300).is_ok_and(|found| found.is_none()));
}

/// One in sixteen ends a manifest.
fn random_segment(random: &mut StdRng) -> Arc<Segment> {
    let mut id: [u8; 16] = random.random();
    if random.random_bool(1.0 / 16.0) {
        id[14..].fill(0);
    }
    Arc::new(Segment { id: Id(id), ..segment(0, 10).without_bounds() })
}

/// Some event, which the rules may refuse.
fn random_body(ledger: &Ledger, random: &mut StdRng, grows: bool) -> Body {
    let (branch, next) = (*[MAIN, MAIN, "b"].choose(random).unwrap(), ledger.history.next_event());
    let back = *[3, 30, next].choose(random).unwrap();
    let (target, name) = (
        next - 1 - random.random_range(0..back.min(next)),
        format!("{:0>250}", random.random_range(0..400)),
    );
    let held = ledger.state().branch(branch).map_or(Vec::new(), |head| head.segments());
    let some = Vec::from_iter(held.choose_multiple(random, 2).map(|live| live.record.id));
    let replace = |rewrite, add| {
        Action::Replace(rewrite, vec![Replacement::of(some[..some.len().min(1)].to_vec(), add)])
    };
    let action = match random.random_range(0..if grows { 40 } else { 20 }) {
        0 => Action::Rollback {
            target: if grows { target.max(next.saturating_sub(30)) } else { target },
        },
        1 => Action::CreateBranch { target },
        2 => Action::Publish {
            name: "b".into(),
            target: ledger.state().branch("b").map_or(0, |head| head.event),
        },
        3 => Action::DeleteBranch {},
        4..7 => Action::CreateTag { name, target },
        7 => Action::DeleteTag { name },
        8 => Action::reclaim(ledger.history.body(target).added().map(|it| it.id).collect(), false),
        9 => replace(
            Rewrite::Revert {
                event: target,
                inputs: ledger.history.body(target).info.input_settings(),
            },
            Vec::new(),
        ),
        10..12 => replace(Rewrite::Update { rows: 1 }, vec![random_segment(random)]),
        12 => Action::Replace(Rewrite::Delete, Vec::new()),
        13..17 => Action::Replace(Rewrite::Delete, vec![Replacement::of(some.clone(), Vec::new())]),
        _ => Action::Add(vec![random_segment(random)]),
    };
    let mut body = ledger.next(branch, action);
    if let Some(live) =
        held.choose(random).filter(|_| body.is_edit() && body.replacements().is_empty())
    {
        body.actions.push(mark(live.record.id, Id(random.random()), live.hidden_rows() + 1));
    }
    if body.is_append() {
        let key = format!("{next:0>200}");
        body.info.idempotency =
            Some(Idempotency { key, input_sha256: None, input_bytes: None }.into());
        let mut input = InputInfo::new("a.csv".into(), Digest::of(b""), 10);
        input.options.push(format!("null={}", next / 100));
        body.info.inputs.push(input);
    }
    body
}

fn contents(node: &SnapshotNode) -> impl PartialEq + std::fmt::Debug + use<> {
    let segments = Vec::from_iter(
        node.segments().into_iter().map(|live| (live.record, live.added_by, live.marks)),
    );
    (node.id, node.rows, segments, Vec::from_iter(node.input_settings()))
}

#[test]
fn a_state_from_a_checkpoint_goes_on_as_the_whole_one_does() {
    for (seed, grows) in [(0, true), (1, false)] {
        let (mut ledger, mut random) =
            (Ledger::new(Settings::default()), StdRng::seed_from_u64(seed));
        let mut stored = Stored::default();
        let mut light: Option<Window> = None;
        while ledger.history.next_event() <= 3_000 {
            let body = random_body(&ledger, &mut random, grows);
            let (number, checkpoint) = (
                body.event,
                body.checkpoint.and_then(|_| ledger.state().checkpoint().ok().cloned()),
            );
            if ledger.push(body).is_err() {
                continue;
            }
            let (whole, event) = (&ledger.history, ledger.history.event(number).clone());
            if let Some(checkpoint) = checkpoint {
                // It comes to the same bytes from the parts that it loads.
                light.iter().for_each(|light| {
                    assert_eq!(
                        stored.ask(|| light.state().checkpoint()).0.digest,
                        checkpoint.digest
                    )
                });
                stored.keep(&checkpoint.objects);
                light = Some(Window::after(stored.restore(&event.body)));
            }
            let Some(light) = &mut light else { continue };
            let source = light.lacks_source(&event.body).and_then(|source| {
                stored.keep(&StoredSnapshot::of(whole.made_by(source).unwrap()).1);
                let named = StoredSnapshot::named(event.body.snapshot.unwrap());
                stored.ask(|| named.load(light.state())).0
            });
            light.push(event, source).unwrap();
            if number % 50 == 0 {
                let heads = |state: &TableState| {
                    BTreeMap::from_iter(
                        state.branches().map(|(name, head)| (name.to_owned(), contents(head))),
                    )
                };
                assert_eq!(
                    heads(light.state()),
                    heads(whole.state()),
                    "seed {seed}, event {number}"
                );
                assert_eq!(
                    Some(stored.ask(|| light.tags_at(number)).0),
                    whole.tags_at(number).ok()
                );
                assert!(
                    (0..number)
                        .all(|it| light.state().is_readable(it) == whole.state().is_readable(it))
                );
            }
        }
        let mut made_again = Stored::default();
        ledger.history.stored_objects(|objects| made_again.keep(objects)).unwrap();
        assert!(stored.0.iter().all(|(path, bytes)| made_again.0.get(path) == Some(bytes)));
        let count = |folder| stored.0.keys().filter(|path| path.contains(folder)).count();
        assert!(!grows || ["manifests", "keys", "tags"].map(count).iter().all(|&count| count > 1));
    }
}

#[test]
fn every_thousandth_event_and_no_other_names_the_true_checkpoint() {
    let mut ledger = Ledger::new(Settings::default());
    let refusal = |ledger: &mut Ledger, checkpoint| {
        let body = Body { checkpoint, ..ledger.next(MAIN, Action::Add(Vec::new())) };
        ledger.push(body).unwrap_err().to_string()
    };
    assert!(refusal(&mut ledger, Some(Digest::of(b""))).contains("and no other"));
    (1..1_000).for_each(|number| ledger.append(number));
    assert!(refusal(&mut ledger, None).contains("every 1000th event"));
    assert!(refusal(&mut ledger, Some(Digest::of(b""))).contains("isn't the table's state"));
    ledger.append(1_000);

    let back = |ledger: &Ledger, target| ledger.next(MAIN, Action::Rollback { target });
    for (snapshot, words) in [(None, "and only then"), (back(&ledger, 6).snapshot, "misdescribes")]
    {
        let forged = Body { snapshot, ..back(&ledger, 5) };
        assert!(ledger.push(forged).unwrap_err().to_string().contains(words));
    }
    ledger.push(back(&ledger, 5)).unwrap();
}

#[test]
fn no_changed_byte_of_a_checkpoint_is_believed() {
    let mut ledger = Ledger::new(Settings::default());
    ledger
        .commit(MAIN, Action::Add(Vec::from_iter((1..34).map(|number| segment(number, 1)))))
        .unwrap();
    (2..1_000).for_each(|_| ledger.commit(MAIN, Action::Add(Vec::new())).unwrap());
    let (body, checkpoint) =
        (ledger.next(MAIN, Action::Add(Vec::new())), ledger.state().checkpoint().ok().unwrap());
    let flips = |bytes: &[u8]| {
        let bytes = bytes.to_vec();
        (0..bytes.len()).map(move |at| [&bytes[..at], &[bytes[at] ^ 1], &bytes[at + 1..]].concat())
    };
    let root = &checkpoint.objects.written[&root_path(1_000)];
    assert!(flips(root).all(|changed| Restoring::parse(&body, &changed).is_none()));
    let restoring = Restoring::parse(&body, root).unwrap();
    let Unloaded(parts) = restoring.load(&TableState::default()).unwrap_err();
    let manifest = &checkpoint.objects.written[&parts[0].path()];
    assert!(flips(manifest).all(|changed| !parts[0].load(&changed)) && parts[0].load(manifest));
}
