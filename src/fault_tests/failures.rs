//! Each call of each operation fails in turn. The table must then pass a deep check, be
//! in the old state or the new one as the caller was told, and take another try.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::future::join_all;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::disk::FaultyDisk;
use super::faults::{Fault, Faults};
use super::objects::Failing;
use super::operations::{Objects, State, Work, ids, in_memory, table_of, write_out, writer};
use crate::log::{list_bounds, list_checkpoints};
use crate::{ErrorKind, ExpireOptions, Location, Result};

#[derive(Clone, Copy, Debug)]
enum Kind {
    Objects,
    Folder,
}

/// A copy of a table in a store that fails by plan.
struct Site {
    location: Location,
    store: Failing,
    folder: Option<(Arc<FaultyDisk>, tempfile::TempDir)>,
}

impl Site {
    async fn new(kind: Kind, objects: &Objects) -> Self {
        let store = Failing { objects: in_memory(objects).await, ..Failing::default() };
        let Kind::Folder = kind else {
            return Self {
                location: Location::in_store(Arc::new(store.clone()), ""),
                store,
                folder: None,
            };
        };
        let (disk, folder) = (Arc::new(FaultyDisk::default()), tempfile::tempdir().unwrap());
        write_out(objects, &folder.path().join("t"));
        let location = Location::on_disk(folder.path().join("t"), disk.clone());
        Self { location, store, folder: Some((disk, folder)) }
    }

    fn faults(&self) -> &Faults {
        self.folder.as_ref().map_or(&self.store.faults, |(disk, _)| &disk.faults)
    }

    /// `None` if the work was given up. Afterwards the store is well again.
    async fn attempt<T>(
        &self,
        plan: (usize, Fault),
        work: impl Future<Output = Result<T>>,
    ) -> Option<Result<T>> {
        self.faults().plan(Some(plan));
        let outcome = tokio::select! {
            outcome = work => Some(outcome),
            () = self.store.hung.notified() => None,
        };
        self.faults().plan(None);
        // An upload that was dropped is aborted by a task of its own.
        for _ in 0..100 {
            tokio::task::yield_now().await;
        }
        assert_eq!(self.store.open_uploads.load(Ordering::Relaxed), 0, "{plan:?}");
        outcome
    }

    /// Without deletion marks, the copies of bounds and the checkpoints, which `verify` doesn't count.
    async fn file_count(&self) -> usize {
        let store = self.location.connect(None).await.unwrap();
        let all = store.list("").await.unwrap();
        all.iter().filter(|file| file.location.extension() != Some("marks")).count()
            - list_bounds(&store, 0).await.unwrap().len()
            - list_checkpoints(&store).await.unwrap().len()
    }
}

fn faults(kind: Kind) -> &'static [Fault] {
    use Fault::*;
    match kind {
        Kind::Objects => &[Before, After, OutageBefore, OutageAfter, Full, Abandoned],
        Kind::Folder => &[Before, After, OutageBefore, Full],
    }
}

/// Each call fails in one way, or with `LEDGERLAKE_EXHAUSTIVE` in every way.
fn plans(kind: Kind, calls: usize, seed: u64) -> impl Iterator<Item = (usize, Fault)> {
    let (faults, mut rng) = (faults(kind), StdRng::seed_from_u64(seed));
    let ways = std::env::var_os("LEDGERLAKE_EXHAUSTIVE").map_or(1, |_| faults.len());
    (0..calls).flat_map(move |call| {
        faults.choose_multiple(&mut rng, ways).map(move |&fault| (call, fault))
    })
}

struct Scenario {
    kind: Kind,
    work: Work,
    start: Objects,
    old: State,
    halfway: Option<State>,
    new: State,
}

/// The state after the work, and how many calls it took.
async fn undisturbed(kind: Kind, start: &Objects, work: Work) -> (State, usize) {
    let site = Site::new(kind, start).await;
    let table = writer(&site.location).open_or_new().await.unwrap();
    site.faults().plan(None);
    work.run(&site.location, &table).await.unwrap();
    let calls = site.faults().calls();
    (State::of(&site.location).await.unwrap(), calls)
}

impl Scenario {
    /// Returns how many failures were tried.
    async fn hold(kind: Kind, work: Work) -> usize {
        let start = work.start().await;
        let old = State::of(&Site::new(kind, &start).await.location).await.unwrap();
        let (new, calls) = undisturbed(kind, &start, work).await;
        let halfway = match work.first_half() {
            Some(half) => Some(undisturbed(kind, &start, half).await.0),
            None => None,
        };
        assert_ne!(old, new, "{work:?}");
        let scenario = Self { kind, work, start, old, halfway, new };
        let failed =
            join_all(plans(kind, calls, work as u64).map(|plan| scenario.fail(plan))).await;
        let least = failed.len().div_ceil(faults(kind).len());
        assert!(failed.iter().filter(|&&failed| failed).count() >= least, "{work:?}");
        failed.len()
    }

    /// Returns whether the work failed.
    async fn fail(&self, plan: (usize, Fault)) -> bool {
        let (site, work) = (Site::new(self.kind, &self.start).await, self.work);
        let table = writer(&site.location).open_or_new().await.unwrap();
        let outcome = site.attempt(plan, work.run(&site.location, &table)).await;
        let case = format!("{:?}, {work:?}, {plan:?}: {outcome:?}", self.kind);
        let state = State::of(&site.location).await.expect(&case);
        let (is_new, is_halfway) = (state == self.new, Some(&state) == self.halfway.as_ref());
        assert!(state == self.old || is_halfway || is_new, "{case}: {state:?}");
        match &outcome {
            Some(Ok(())) => assert!(is_new, "{case}"),
            Some(Err(error)) if error.kind() != ErrorKind::OutcomeUnknown => {
                assert!(
                    matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Other),
                    "{case}"
                );
                let names_an_event = error.to_string().starts_with("event ");
                assert_eq!(state != self.old, names_an_event, "{case}");
            }
            _ => {}
        }

        // The handle that met the failure tries again, as a caller would: with a key, blindly.
        if work == Work::AppendWithKey || !is_new {
            if is_halfway {
                table.reload().await.unwrap();
            }
            work.run(&site.location, &table).await.expect(&case);
            // There is nothing left to compact, and the inputs wait for an expiry.
            let stays = is_halfway && work == Work::CompactAndReclaim;
            let expected = if stays { &state } else { &self.new };
            assert_eq!(&State::of(&site.location).await.expect(&case), expected, "{case}");
        }

        // An event's temporary file is kept until some event has its number.
        table.reload().await.unwrap();
        table.append(ids(0..0)).await.expect(&case);
        let litter = ExpireOptions::older_than(Duration::MAX).stray_grace(Duration::ZERO);
        writer(&site.location).open().await.unwrap().expire(litter).await.expect(&case);
        let sound = writer(&site.location).verify().await.expect(&case);
        assert_eq!(sound.unnamed_files, [""; 0], "{case}");
        assert_eq!(
            site.file_count().await as u64,
            sound.events + sound.packs + sound.segments,
            "{case}"
        );
        !matches!(outcome, Some(Ok(())))
    }
}

async fn hold_all(kind: Kind) {
    let mut tried = 0;
    for work in Work::ALL {
        tried += Scenario::hold(kind, work).await;
    }
    println!("{kind:?}: {tried} failures of {} operations", Work::ALL.len());
}

#[tokio::test]
async fn any_request_to_an_object_store_may_fail() {
    hold_all(Kind::Objects).await;
}

#[tokio::test]
async fn any_change_to_a_folder_may_fail() {
    hold_all(Kind::Folder).await;
}

#[tokio::test]
async fn an_erasure_that_fails_leaves_a_readable_table_and_a_second_run_finishes_it() {
    let (start, work) = (Work::Erase.start().await, Work::Erase);
    for kind in [Kind::Objects, Kind::Folder] {
        let old = State::of(&Site::new(kind, &start).await.location).await.unwrap();
        let (new, calls) = undisturbed(kind, &start, work).await;
        let fail = async |plan| {
            let site = Site::new(kind, &start).await;
            let open = async || writer(&site.location).open().await.unwrap();
            let outcome = site.attempt(plan, work.run(&site.location, &open().await)).await;
            let case = format!("{kind:?}, {plan:?}: {outcome:?}");
            let state = State::of(&site.location).await.expect(&case);
            assert!(state == old || state.branches == new.branches, "{case}: {state:?}");
            if !matches!(outcome, Some(Ok(()))) {
                work.run(&site.location, &open().await).await.expect(&case);
            }
            assert_eq!(State::of(&site.location).await.expect(&case).branches, new.branches);
            let store = site.location.connect(None).await.unwrap();
            for file in store.list("data").await.unwrap() {
                let object = store.get(file.location.as_ref()).await.unwrap().unwrap();
                let bytes = object.bytes().await.unwrap();
                let rows = ParquetRecordBatchReaderBuilder::try_new(bytes).into_iter();
                let mut rows = rows.flat_map(|it| it.build().unwrap()).map(Result::unwrap);
                let has_it = |rows: RecordBatch| {
                    rows.column(0).as_primitive::<Int64Type>().iter().any(|id| id == Some(3))
                };
                assert!(!rows.any(has_it), "{case}: {}", file.location);
            }
        };
        join_all(plans(kind, calls, 0).map(fail)).await;
    }
}

#[cfg(feature = "iceberg")]
#[tokio::test]
async fn a_mirror_that_fails_never_fails_its_commit_and_is_never_wrong() {
    let site = Site::new(Kind::Objects, &table_of(0).await).await;
    let open = async |site: &Site| writer(&site.location).open().await.unwrap();
    open(&site).await.set_properties([("mirror", "iceberg")]).await.unwrap();
    let (start, work) = (super::operations::objects_in(&site.store.objects).await, Work::Delete);
    let (new, calls) = undisturbed(Kind::Objects, &start, work).await;
    let fail = async |plan| {
        let site = Site::new(Kind::Objects, &start).await;
        let table = open(&site).await;
        let outcome = site.attempt(plan, work.run(&site.location, &table)).await;
        let case = format!("{plan:?}: {outcome:?}");
        // That verifies the mirror too.
        let is_new = State::of(&site.location).await.expect(&case) == new;
        if let Some(Err(error)) = &outcome {
            assert!(!is_new || error.kind() == ErrorKind::OutcomeUnknown, "{case}");
        }
        let through = async || writer(&site.location).verify().await.expect(&case).mirrored_through;
        let (before, table) = (through().await, open(&site).await);
        table.mirror().await.expect(&case);
        assert_eq!(through().await, table.head(), "{case}");
        matches!(outcome, Some(Ok(()))) && before < table.head()
    };
    assert!(join_all(plans(Kind::Objects, calls, 0).map(fail)).await.contains(&true));
}

#[cfg(feature = "delta")]
#[tokio::test]
async fn an_import_that_fails_keeps_whole_versions_and_a_second_run_finishes_it() {
    let import = async |site: &Site| {
        let table = writer(&site.location).open_or_new().await?;
        table.import_from("examples/delta", crate::SourceOptions::new()).await
    };
    for kind in [Kind::Objects, Kind::Folder] {
        let whole = Site::new(kind, &Objects::new()).await;
        assert_eq!(import(&whole).await.unwrap().versions, 3);
        let (calls, expected) = (whole.faults().calls(), State::of(&whole.location).await.unwrap());
        let fail = async |plan| {
            let site = Site::new(kind, &Objects::new()).await;
            let case = format!("{kind:?}, {plan:?}: {:?}", site.attempt(plan, import(&site)).await);
            State::of(&site.location).await.expect(&case);
            import(&site).await.expect(&case);
            assert_eq!(State::of(&site.location).await.expect(&case), expected, "{case}");
        };
        join_all(plans(kind, calls, 0).map(fail)).await;
    }
}

#[tokio::test]
async fn a_copy_that_fails_keeps_what_it_had_and_a_second_run_finishes_it() {
    let (earlier, none) = (table_of(0).await, Objects::new());
    let from = Site::new(Kind::Objects, &earlier).await;
    let table = &writer(&from.location).open().await.unwrap();
    table.append(ids(8..10)).await.unwrap();
    table.create_tag("new", 0).await.unwrap();
    let expected = State::of(&from.location).await.unwrap();
    for (kind, start) in [
        (Kind::Objects, &earlier),
        (Kind::Folder, &earlier),
        (Kind::Objects, &none),
        (Kind::Folder, &none),
    ] {
        let whole = Site::new(kind, start).await;
        table.copy(&whole.location).await.unwrap();
        let fail = async |plan| {
            let to = Site::new(kind, start).await;
            let case = format!(
                "{kind:?}, {plan:?}: {:?}",
                to.attempt(plan, table.copy(&to.location)).await
            );
            match State::of(&to.location).await {
                // An unfinished first copy never passes for a shorter table.
                Ok(state) if start.is_empty() => {
                    assert!(state == State::default() || state == expected, "{case}")
                }
                state => assert!(state.is_ok() || start.is_empty(), "{case}"),
            }
            table.copy(&to.location).await.expect(&case);
            assert_eq!(State::of(&to.location).await.expect(&case), expected, "{case}");
        };
        join_all(plans(kind, whole.faults().calls(), 0).map(fail)).await;
    }
}

#[tokio::test]
async fn an_expiry_makes_its_own_room_on_a_full_disk() {
    let start = Work::Expire.start().await;
    let expected = undisturbed(Kind::Folder, &start, Work::Expire).await.0;
    let site = Site::new(Kind::Folder, &start).await;
    let table = writer(&site.location).open().await.unwrap();
    let work = Work::Expire.run(&site.location, &table);
    site.attempt((0, Fault::Full), work).await.unwrap().unwrap();
    assert_eq!(State::of(&site.location).await.unwrap(), expected);
}

#[tokio::test]
async fn files_that_made_room_come_back_if_no_event_reclaims_them() {
    let start = Work::Expire.start().await;
    let site = Site::new(Kind::Folder, &start).await;
    let before = State::of(&site.location).await.unwrap();
    let table = writer(&site.location).open().await.unwrap();
    let disk = &site.folder.as_ref().unwrap().0;
    disk.refuses_events.store(true, std::sync::atomic::Ordering::Relaxed);
    let work = Work::Expire.run(&site.location, &table);
    site.attempt((0, Fault::Full), work).await.unwrap().unwrap_err();
    assert!(format!("{:?}", disk.records).contains(".parquet"));
    assert_eq!(State::of(&site.location).await.unwrap(), before);
}

#[tokio::test]
async fn a_write_or_a_delete_on_a_broken_connection_is_sent_again() {
    let start = table_of(0).await;
    // Reads are the clients' own to retry: one confirms the newest event, one reads the probe.
    let (calls, mut failed) = (undisturbed(Kind::Objects, &start, Work::CreateTag).await.1, 0);
    for plan in (0..calls).map(|call| (call, Fault::Before)) {
        let site = Site::new(Kind::Objects, &start).await;
        let table = writer(&site.location).open().await.unwrap();
        let tagged = site.attempt(plan, table.create_tag("new", 0)).await.unwrap().is_ok();
        assert_eq!(site.file_count().await, start.len() + usize::from(tagged), "{plan:?}");
        failed += usize::from(!tagged);
    }
    assert_eq!(failed, 2);
}

#[tokio::test]
async fn a_read_that_meets_a_failure_is_right_or_says_to_try_again() {
    let site = Site::new(Kind::Objects, &table_of(26).await).await;
    let expected = State::of(&site.location).await.unwrap();
    for plan in (0..site.faults().calls()).map(|call| (call, Fault::Before)) {
        match site.attempt(plan, State::of(&site.location)).await.unwrap() {
            Ok(state) => assert_eq!(state, expected, "{plan:?}"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Unavailable, "{plan:?}: {error}"),
        }
    }
}

#[tokio::test]
async fn a_salvage_that_fails_leaves_the_whole_copy_or_no_table() {
    let mut damaged = table_of(0).await;
    let lost = damaged.keys().find(|path| path.starts_with("data")).unwrap().clone();
    damaged.remove(&lost);
    let from = Site::new(Kind::Objects, &damaged).await;
    for kind in [Kind::Objects, Kind::Folder] {
        let whole = Site::new(kind, &Objects::new()).await;
        writer(&from.location).salvage(&whole.location).await.unwrap();
        let (calls, expected) = (whole.faults().calls(), State::of(&whole.location).await.unwrap());
        let fail = async |plan| {
            let to = Site::new(kind, &Objects::new()).await;
            let outcome = to.attempt(plan, writer(&from.location).salvage(&to.location)).await;
            match writer(&to.location).open().await {
                Ok(_) => assert_eq!(State::of(&to.location).await.unwrap(), expected, "{plan:?}"),
                Err(_) => assert!(!matches!(outcome, Some(Ok(_))), "{plan:?}"),
            }
        };
        join_all(plans(kind, calls, 0).filter(|plan| plan.1 != Fault::OutageAfter).map(fail)).await;
    }
    // Nor is a file that couldn't be read taken for lost.
    let expected = writer(&from.location).salvage(Location::memory()).await.unwrap().damage;
    from.faults().plan(None);
    writer(&from.location).salvage(Location::memory()).await.unwrap();
    for plan in (0..from.faults().calls()).map(|call| (call, Fault::Before)) {
        match from.attempt(plan, writer(&from.location).salvage(Location::memory())).await.unwrap()
        {
            Ok(saved) => assert_eq!((saved.damage, saved.events_left_out), (expected.clone(), 0)),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Unavailable, "{plan:?}: {error}"),
        }
    }
}
