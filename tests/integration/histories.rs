//! Random histories of every operation, under clocks that freeze and jump, against
//! a plain model. After each step, every earlier answer by event, time and id is
//! unchanged, or is refused as reclaimed where the model allows that. The changes
//! between two events lead from the rows of one to the rows of the other.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures::TryStreamExt;
use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::arrow::compute::cast;
use ledgerlake::chrono::{DateTime, TimeDelta, Utc};
use ledgerlake::datafusion::prelude::SessionConfig;
use ledgerlake::{
    AppendableTable, CompactOptions, Digest, ErrorKind, EventInfo, ExpireOptions, Operation, Point,
    Result, Verify,
};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};

use crate::support::clock::{Clock, hour};
use crate::support::model::Contents;
use crate::support::place::{anywhere, s3_server};
use crate::support::{cells, lines, query, scan, seeds, session, session_with, sized};

struct Snapshot {
    id: Digest,
    /// Its event, if that was an append.
    append: Option<u64>,
    parent: Option<usize>,
    contents: Contents,
    /// When it last stopped being a branch's head.
    left: Option<DateTime<Utc>>,
    may_be_reclaimed: bool,
}

#[derive(Default)]
struct Model {
    snapshots: Vec<Snapshot>,
    branches: BTreeMap<String, usize>,
    tags: BTreeMap<String, usize>,
    /// The branches that `main` hasn't moved from, and where they left it.
    publishable: BTreeMap<String, usize>,
    /// Each event's time, and `main` after it.
    events: Vec<(DateTime<Utc>, usize)>,
}

impl Model {
    /// Records an event that leaves `branch` at `head`.
    fn moved(&mut self, event: &EventInfo, branch: &str, head: Option<usize>) {
        let old = head.map_or(self.branches.get(branch).copied(), |head| {
            self.branches.insert(branch.to_owned(), head)
        });
        if head.is_none() {
            self.branches.remove(branch);
            self.publishable.remove(branch);
        }
        if let Some(old) = old.filter(|&old| Some(old) != head) {
            self.snapshots[old].left = Some(event.time);
            self.publishable.retain(|_, _| branch != "main");
        }
        self.happened(event);
    }

    fn made(&mut self, event: &EventInfo, branch: &str, contents: Contents) {
        let parent = self.branches.get(branch).copied();
        self.snapshots.push(Snapshot {
            id: event.hash,
            append: (event.operation == Operation::Append).then_some(event.event),
            parent,
            contents,
            left: None,
            may_be_reclaimed: false,
        });
        self.moved(event, branch, Some(self.snapshots.len() - 1));
    }

    fn happened(&mut self, event: &EventInfo) {
        assert_eq!(event.event, self.events.len() as u64);
        assert!(self.events.last().is_none_or(|&(time, _)| time < event.time));
        self.events.push((event.time, self.branches["main"]));
    }

    /// The snapshots that are named, or were current after `cutoff`.
    fn protected(&self, cutoff: DateTime<Utc>) -> HashSet<usize> {
        let recent = (0..self.snapshots.len()).filter(|&at| self.snapshots[at].left > Some(cutoff));
        self.branches.values().chain(self.tags.values()).copied().chain(recent).collect()
    }

    fn reclaimed(&mut self, event: &EventInfo, cutoff: DateTime<Utc>) {
        let protected = self.protected(cutoff);
        for (at, snapshot) in self.snapshots.iter_mut().enumerate() {
            snapshot.may_be_reclaimed |= !protected.contains(&at);
        }
        self.happened(event);
    }

    fn can_publish(&self, branch: &str) -> bool {
        let mut line =
            std::iter::successors(Some(self.branches[branch]), |&at| self.snapshots[at].parent);
        self.publishable
            .get(branch)
            .is_some_and(|&fork| fork == self.branches["main"] && line.any(|at| at == fork))
    }

    /// Every way to name every state.
    fn points(&self) -> Vec<(Point, usize)> {
        let mut points = Vec::new();
        for (event, &(time, main)) in self.events.iter().enumerate() {
            let until = self
                .events
                .get(event + 1)
                .map_or(hour(10_000), |&(next, _)| next - TimeDelta::nanoseconds(1));
            points.extend(
                [Point::Event(event as u64), time.into(), until.into()].map(|point| (point, main)),
            );
        }
        points.extend(
            self.snapshots
                .iter()
                .enumerate()
                .map(|(at, snapshot)| (Point::Snapshot(snapshot.id.to_string()), at)),
        );
        points.extend(self.tags.iter().map(|(name, &at)| (Point::Tag(name.clone()), at)));
        points.extend(self.branches.iter().map(|(name, &at)| (Point::Branch(name.clone()), at)));
        points
    }
}

/// Deletes, updates, overwrites or reverts on `branch`.
async fn edit(
    rng: &mut StdRng,
    table: &AppendableTable,
    model: &mut Model,
    branch: &str,
) -> Result<()> {
    let (head, next) = (model.branches[branch], model.events.len() as u64);
    let mut contents = model.snapshots[head].contents.clone();
    // A list's items can be reached only with the functions that the program brings.
    let usable = |(filter, _): &(String, _)| cfg!(feature = "cli") || !filter.starts_with("(l");
    let (filter, ids) = std::iter::repeat_with(|| contents.filter(rng)).find(usable).unwrap();
    let run = async |sql: String| {
        assert_eq!(query(&session(table), &sql).await.unwrap(), [ids.len().to_string()], "{sql}");
        !ids.is_empty()
    };
    let commits = match rng.random_range(0..4) {
        0 => {
            contents.rows.retain(|row| !ids.contains(&row.id.to_string()));
            run(format!("DELETE FROM t WHERE {filter}")).await
        }
        1 => run(format!("UPDATE t SET {} WHERE {filter}", contents.set(rng, &ids))).await,
        2 => {
            let from = rng.random_range(0..=next as i64 * 10);
            contents.rows.retain(|row| row.id < from || row.id % 10 == 1);
            let rows = contents.append(rng, next as i64 * 10);
            table
                .replace_where(format!("id >= {from} AND (id % 10 <> 1 OR id >= {next}0)"), rows)
                .await?;
            true
        }
        _ => {
            let line = std::iter::successors(Some(head), |&at| model.snapshots[at].parent);
            let Some(append) = line.filter_map(|at| model.snapshots[at].append).choose(rng) else {
                return Ok(());
            };
            let before = contents.rows.len();
            contents.rows.retain(|row| row.origin() != append);
            let may_refuse = contents.blurred.contains(&append) || contents.rows.len() == before;
            let refusal = table.revert(append).await.err();
            assert!(
                refusal
                    .as_ref()
                    .is_none_or(|error| may_refuse && error.kind() == ErrorKind::BadInput),
                "{refusal:?}"
            );
            refusal.is_none()
        }
    };
    assert_eq!(table.head(), Some(next - u64::from(!commits)));
    if commits {
        model.made(&table.log().await.unwrap()[next as usize], branch, contents);
    }
    Ok(())
}

/// Whether the changes could be read.
async fn check_changes(table: &AppendableTable, model: &Model, a: usize, b: usize) -> bool {
    let feed = match table.changes(a as u64, Some(b as u64)).await {
        Ok(feed) => feed,
        Err(error) => {
            let may_be_lost = |&(_, main): &(_, usize)| model.snapshots[main].may_be_reclaimed;
            assert!(
                error.kind() == ErrorKind::Reclaimed && model.events[a..=b].iter().any(may_be_lost),
                "{error}"
            );
            return false;
        }
    };
    let contents = |event: usize| &model.snapshots[model.events[event].1].contents;
    let schema = feed.schema();
    let rows_at = |event: usize| {
        let rows = contents(event).under(contents(b));
        let columns = rows.columns().iter().zip(schema.fields());
        let columns =
            columns.map(|(values, field)| (field.name(), cast(values, field.data_type()).unwrap()));
        let mut rows = cells(&[RecordBatch::try_from_iter(columns).unwrap()]);
        rows.sort();
        rows
    };
    let (mut rows, mut changes) =
        (rows_at(a), cells(&feed.try_collect::<Vec<_>>().await.unwrap()).into_iter().peekable());
    for event in a + 1..=b {
        let mut went = Vec::new();
        while let Some(mut row) = changes.next_if(|row| row.last() == Some(&event.to_string())) {
            if row.split_off(row.len() - 2)[0] == "insert" {
                let is_jump = matches!(
                    table.log().await.unwrap()[event].operation,
                    Operation::Rollback | Operation::Publish
                );
                assert!(!(is_jump && went.contains(&row)), "event {event} isn't net");
                rows.push(row);
            } else {
                went.push(rows.remove(rows.iter().position(|held| *held == row).unwrap()));
            }
        }
        rows.sort();
        assert_eq!(rows, rows_at(event), "at {event}, from {a} to {b}");
    }
    assert_eq!(changes.next(), None);
    true
}

async fn step(
    rng: &mut StdRng,
    table: &AppendableTable,
    model: &mut Model,
    now: DateTime<Utc>,
) -> Result<()> {
    let any_branch = model.branches.keys().choose(rng).unwrap().clone();
    let branch = if rng.random_bool(0.2) { "main" } else { &any_branch };
    let (writer, mut contents) =
        (table.on_branch(branch), model.snapshots[model.branches[branch]].contents.clone());
    let (point, target) = model.points().choose(rng).unwrap().clone();
    let (new_branch, new_tag) =
        (*["x", "y"].choose(rng).unwrap(), format!("tag {}", model.events.len()));
    // Left to chance, `main` would nearly always move before a branch is published.
    let publishes = model.can_publish(&any_branch) && rng.random_bool(0.4);
    match if publishes { 20 } else { rng.random_range(0..34) } {
        24.. => edit(rng, &writer, model, branch).await?,
        0..=6 => {
            let event = writer.append(contents.append(rng, model.events.len() as i64 * 10)).await?;
            model.made(&event, branch, contents);
        }
        7..=11 => {
            let changes: Vec<_> =
                (0..rng.random_range(1..4)).map(|_| contents.alter(rng)).collect();
            model.made(&writer.alter(changes).await?, branch, contents);
        }
        12..=14 => {
            let mut options = CompactOptions::new().reclaim(rng.random_bool(0.3));
            if rng.random_bool(0.3) {
                options = options.sort_by_descending("id");
                contents.rows.sort_by_key(|row| -row.id);
                contents.blurred.extend(contents.rows.iter().map(|row| row.origin()));
            }
            let done = writer.compact(options).await?;
            done.event.inspect(|event| model.made(event, branch, contents));
            done.reclaimed.event.inspect(|event| model.reclaimed(event, DateTime::<Utc>::MAX_UTC));
        }
        15 | 16 => model.moved(&writer.rollback(point).await?, branch, Some(target)),
        17 | 18 if !model.branches.contains_key(new_branch) => {
            let (point, target) = if rng.random_bool(0.7) {
                (Point::Latest, model.branches["main"])
            } else {
                (point, target)
            };
            model.moved(&table.create_branch(new_branch, point).await?, new_branch, Some(target));
            model.publishable.insert(new_branch.to_owned(), target);
        }
        17..=20 if any_branch != "main" => match table.publish(&any_branch).await {
            Ok(event) => {
                assert!(model.can_publish(&any_branch));
                model.moved(&event, "main", Some(model.branches[&any_branch]));
                model.publishable.insert(any_branch.clone(), model.branches["main"]);
            }
            Err(error) => {
                assert!(
                    error.kind() == ErrorKind::Conflict && !model.can_publish(&any_branch),
                    "{error}"
                );
                model.moved(&table.delete_branch(&any_branch).await?, &any_branch, None);
            }
        },
        21 => {
            model.happened(&table.create_tag(&new_tag, point).await?);
            model.tags.insert(new_tag, target);
        }
        22 if !model.tags.is_empty() => {
            let (name, _) = model.tags.pop_first().unwrap();
            model.happened(&table.delete_tag(&name).await?);
        }
        _ => {
            let hours = *[0, 1, 3].choose(rng).unwrap();
            let done =
                table.expire(ExpireOptions::older_than(Duration::from_secs(hours * 3600))).await?;
            let cutoff = if hours == 0 {
                DateTime::<Utc>::MAX_UTC
            } else {
                now - TimeDelta::hours(hours as i64)
            };
            done.reclaimed.event.inspect(|event| model.reclaimed(event, cutoff));
            // Exactly the files of the named and the recent states are left.
            let mut needed = HashSet::new();
            for at in model.protected(cutoff) {
                let files =
                    table.segments_as_of(Point::Snapshot(model.snapshots[at].id.to_string())).await;
                // A longer age than last time can take in a state that is lost already.
                let Ok(files) = files else { return Ok(()) };
                needed.extend(files.into_iter().map(|file| file.path));
            }
            assert_eq!(table.verify().await?.segments, needed.len() as u64);
        }
    }
    Ok(())
}

/// Returns how many points were refused.
async fn check(rng: &mut StdRng, table: &AppendableTable, model: &Model) -> usize {
    let (listed, mut read, mut refusals) = (table.snapshots().await.unwrap(), HashSet::new(), 0);
    let ids = |at: Option<usize>| at.map(|at| model.snapshots[at].id);
    let expected = model
        .snapshots
        .iter()
        .map(|snapshot| (snapshot.id, ids(snapshot.parent), snapshot.contents.rows.len() as u64));
    assert!(
        listed
            .iter()
            .map(|found| (found.snapshot_id, found.parent_snapshot_id, found.total_records))
            .eq(expected)
    );
    for (point, at) in model.points() {
        let snapshot = &model.snapshots[at];
        let expected = snapshot.contents.batch();
        assert_eq!(table.schema(point.clone()).await.unwrap(), expected.schema(), "{point}");
        if !listed[at].readable {
            assert!(snapshot.may_be_reclaimed, "{point}");
            assert_eq!(scan(table, point).await.unwrap_err().kind(), ErrorKind::Reclaimed);
            refusals += 1;
        } else if read.insert(at) {
            assert_eq!(
                lines(&scan(table, point.clone()).await.unwrap()),
                lines(&[expected]),
                "{point}"
            );
        } else {
            // The rows of this snapshot have just been compared, so its files are enough.
            let by_id = Point::Snapshot(snapshot.id.to_string());
            assert_eq!(
                table.segments_as_of(point).await.unwrap(),
                table.segments_as_of(by_id).await.unwrap()
            );
        }
    }
    let config = SessionConfig::new()
        .set_bool("datafusion.execution.parquet.pushdown_filters", rng.random());
    let session = session_with(table, config);
    let mut read: Vec<_> = read.into_iter().collect();
    read.sort_unstable();
    for snapshot in
        read.iter().rev().take(2).chain(read.choose(rng)).map(|&at| &model.snapshots[at])
    {
        let (filter, expected) = snapshot.contents.filter(rng);
        // A list's items can be reached only with the functions that the program brings.
        if cfg!(feature = "cli") || !filter.starts_with("(l") {
            let sql = format!(
                "SELECT id FROM t AS OF SNAPSHOT '{}' WHERE {filter} ORDER BY id",
                snapshot.id
            );
            assert_eq!(query(&session, &sql).await.unwrap(), expected, "{sql}");
        }
    }
    refusals
}

#[tokio::test(flavor = "multi_thread")]
async fn no_operation_changes_an_earlier_answer() {
    let (mut operations, mut refusals, mut feeds) = (HashSet::<Operation>::new(), 0, 0);
    // Each step reads all of the past again, which takes minutes. A server only ever gets a sample.
    let is_sample = sized(true, s3_server().is_some());
    for seed in seeds(0..if is_sample { 2 } else { 8 }) {
        println!("seed {seed}");
        let (rng, location, clock) =
            (&mut StdRng::seed_from_u64(seed), anywhere(), Clock::at(hour(0)));
        let builder = clock.builder(&location).verification(Verify::OnRead);
        let (table, mut model) = (
            builder.clone().create(&Contents::new().batch().schema()).await.unwrap(),
            Model::default(),
        );
        model.made(&table.log().await.unwrap()[0], "main", Contents::new());
        for _ in 0..40 {
            clock.set(
                clock.now() + TimeDelta::minutes(*[0, 0, -90, 20, 60, 120].choose(rng).unwrap()),
            );
            if let Err(error) = step(rng, &table, &mut model, clock.now()).await {
                assert_eq!(error.kind(), ErrorKind::Reclaimed, "{error}");
            }
            let reader =
                if rng.random() { table.clone() } else { builder.clone().open().await.unwrap() };
            refusals += check(rng, &reader, &model).await;
        }
        for b in 0..model.events.len() {
            for a in [0, b.saturating_sub(1), rng.random_range(0..=b)] {
                feeds += usize::from(check_changes(&table, &model, a, b).await);
            }
        }
        table.verify_deep().await.unwrap();
        operations.extend(table.log().await.unwrap().iter().map(|event| event.operation));
    }
    let (least_operations, least_feeds) = if is_sample { (10, 50) } else { (15, 200) };
    assert!(
        operations.len() >= least_operations && refusals > 0 && feeds > least_feeds,
        "the seeds reach only {operations:?}, and {feeds} feeds"
    );
}
