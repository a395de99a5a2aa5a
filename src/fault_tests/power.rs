//! The power is cut after each step that an operation takes in a folder.
//!
//! The disk here promises only what POSIX does. A file's bytes last once it is synced, and
//! a name once its folder is. Of the rest any part may last, in any order.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::disk::{FaultyDisk, Record};
use super::operations::{Objects, Work, ids, in_memory, table_of, write_out, writer};
use crate::{ErrorKind, ExpireOptions, Location};

const RANDOM_CUTS: usize = 8;

/// From here on a name is that of the file that was created under this path, or of nothing.
struct Naming {
    name: PathBuf,
    file: Option<PathBuf>,
    is_durable: bool,
}

#[derive(Default)]
struct Contents {
    written: Vec<u8>,
    synced: Vec<u8>,
}

/// What the steps so far have done. A folder is a name without contents.
#[derive(Default)]
struct Model {
    namings: Vec<Naming>,
    files: HashMap<PathBuf, Contents>,
    acknowledged: u64,
}

impl Model {
    fn take(&mut self, record: Record) {
        let mut name = |name: &Path, file: Option<&Path>| {
            self.namings.push(Naming {
                name: name.into(),
                file: file.map(Into::into),
                is_durable: false,
            });
        };
        match record {
            Record::MakeFolder(path) => name(&path, Some(&path)),
            Record::Create(path) => {
                name(&path, Some(&path));
                self.files.insert(path, Contents::default());
            }
            Record::Link(file, new) => name(&new, Some(&file)),
            Record::Rename(file, new) => {
                name(&new, Some(&file));
                name(&file, None);
            }
            Record::Remove(path) => name(&path, None),
            Record::Write(file, offset, bytes) => {
                let written = &mut self.files.get_mut(&file).unwrap().written;
                written.resize(written.len().max(offset + bytes.len()), 0);
                written[offset..][..bytes.len()].copy_from_slice(&bytes);
            }
            Record::Sync(file) => {
                let contents = self.files.get_mut(&file).unwrap();
                contents.synced = contents.written.clone();
            }
            Record::SyncFolder(folder) => {
                let inside =
                    self.namings.iter_mut().filter(|naming| naming.name.parent() == Some(&folder));
                inside.for_each(|naming| naming.is_durable = true);
            }
            Record::Acknowledged(events) => self.acknowledged = events,
        }
    }

    /// The table that a power cut leaves of `start`, if `lasts` picks among what isn't synced.
    fn cut(&self, start: &Objects, root: &Path, mut lasts: impl FnMut() -> bool) -> Objects {
        let mut names = BTreeMap::new();
        for naming in &self.namings {
            let before = names.entry(&*naming.name).or_insert(None);
            if naming.is_durable || lasts() {
                *before = Some(naming.file.as_ref());
            }
        }
        let mut objects = start.clone();
        for (name, file) in &names {
            let is_reached =
                name.ancestors().skip(1).all(|folder| names.get(folder) != Some(&None));
            let (Ok(path), Some(file), true) = (name.strip_prefix(root), file, is_reached) else {
                continue;
            };
            let path = path.to_str().unwrap().replace('\\', "/");
            match file.and_then(|file| self.files.get(file)) {
                // No reader looks at other names.
                Some(_) if path.ends_with(".tmp") || path.ends_with(".probe") => None,
                Some(contents) => {
                    let bytes = if lasts() { &contents.written } else { &contents.synced };
                    objects.insert(path, bytes.clone().into())
                }
                None => objects.remove(&path),
            };
        }
        objects
    }
}

/// Does the work, and then what others do with its event. Returns how many cuts were tried.
///
/// If it `stalls`, its writer stops just after linking its event, and the others come upon
/// an event that isn't durable.
async fn cut_everywhere(work: Work, start: Objects, stalls: bool) -> usize {
    let (folder, disk) = (tempfile::tempdir().unwrap(), Arc::new(FaultyDisk::default()));
    let root = folder.path().join("lake/2026/t");
    write_out(&start, &root);
    let location = Location::on_disk(root.clone(), disk.clone());
    let open = async || writer(&location).open_or_new().await.unwrap();
    let acknowledge = |head: Option<u64>| {
        disk.records.lock().unwrap().push(Record::Acknowledged(head.unwrap() + 1));
    };
    let (table, behind) = (open().await, open().await);
    disk.stalls.store(stalls, Ordering::Relaxed);
    match work.run(&location, &table).await {
        Ok(()) if !stalls => acknowledge(table.head().or(Some(0))),
        outcome => assert_eq!(outcome.unwrap_err().kind(), ErrorKind::OutcomeUnknown),
    }
    match work {
        Work::AppendWithKey => work.run(&location, &behind).await.unwrap(),
        Work::Append => drop(behind.append(ids(20..21)).await.unwrap()),
        Work::Expire => {
            drop(behind.expire(ExpireOptions::older_than(Duration::ZERO)).await.unwrap())
        }
        _ => {}
    }
    acknowledge(open().await.head());

    let (mut model, mut known) = (Model::default(), BTreeMap::new());
    let (records, rng) = (disk.records.lock().unwrap().clone(), &mut StdRng::seed_from_u64(5));
    for (step, record) in records.iter().enumerate() {
        model.take(record.clone());
        for odds in [0.0, 1.0].into_iter().chain([0.5; RANDOM_CUTS]) {
            let left = model.cut(&start, &root, || rng.random_bool(odds));
            let case = || format!("{work:?}, stalls: {stalls}, after step {step}: {record:?}");
            let sizes: Vec<_> =
                left.iter().map(|(path, bytes)| (path.clone(), bytes.len())).collect();
            if !known.contains_key(&sizes) {
                let events =
                    match writer(&Location::in_store(in_memory(&left).await, "")).verify().await {
                        Err(error) if error.kind() == ErrorKind::NoSuchTable => 0,
                        verified => {
                            verified.unwrap_or_else(|error| panic!("{}: {error}", case())).events
                        }
                    };
                known.insert(sizes.clone(), events);
            }
            assert!(known[&sizes] >= model.acknowledged, "{}: a commit is lost", case());
        }
    }
    records.len() * (2 + RANDOM_CUTS)
}

#[tokio::test]
async fn a_power_cut_loses_nothing_that_was_acknowledged_or_read() {
    let (mut cuts, long) = (0, table_of(999).await);
    for stalls in [false, true] {
        for work in Work::ALL.into_iter().chain([Work::Erase]) {
            cuts += cut_everywhere(work, work.start().await, stalls).await;
        }
        // Event 999 makes a pack.
        cuts += cut_everywhere(Work::Append, long.clone(), stalls).await;
    }
    println!("{cuts} power cuts");
}
