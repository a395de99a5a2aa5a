//! A disk whose steps fail by plan, and are recorded in order.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;

use super::faults::{Call, Faults, Verdict};
use crate::store::{Disk, DiskOp, RealDisk};

/// A step that took effect. A file is known by the path that it was created under.
#[derive(Clone, Debug)]
pub enum Record {
    MakeFolder(PathBuf),
    Create(PathBuf),
    Write(PathBuf, usize, Bytes),
    Sync(PathBuf),
    Link(PathBuf, PathBuf),
    Rename(PathBuf, PathBuf),
    Remove(PathBuf),
    SyncFolder(PathBuf),
    /// No step: a caller was told that the ledger has this many events.
    Acknowledged(u64),
}

#[derive(Debug, Default)]
pub struct FaultyDisk {
    pub faults: Faults,
    pub records: Mutex<Vec<Record>>,
    /// Whether the writer that next links an event gets no further than that.
    pub stalls: AtomicBool,
    /// Whether there is never room to link an event.
    pub refuses_events: AtomicBool,
}

fn record(step: DiskOp<'_>) -> Record {
    match step {
        DiskOp::MakeFolder(path) => Record::MakeFolder(path.into()),
        DiskOp::Create(path) => Record::Create(path.into()),
        DiskOp::Write(open, offset, payload) => {
            Record::Write(open.path.clone(), offset as usize, payload.clone().into())
        }
        DiskOp::Sync(open) => Record::Sync(open.path.clone()),
        DiskOp::Link(file, name) => Record::Link(file.into(), name.into()),
        DiskOp::Rename(file, name) => Record::Rename(file.into(), name.into()),
        DiskOp::Remove(path) => Record::Remove(path.into()),
        DiskOp::SyncFolder(path) => Record::SyncFolder(path.into()),
    }
}

impl Disk for FaultyDisk {
    fn take(&self, step: DiskOp<'_>) -> io::Result<Option<File>> {
        // Held throughout, so that the order of the records is that of the effects.
        let mut records = self.records.lock().unwrap();
        let is_after_link = matches!(records.last(), Some(Record::Link(_, name)) if name.extension() == Some("json".as_ref()));
        if is_after_link && self.stalls.swap(false, Ordering::Relaxed) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let links_event =
            matches!(step, DiskOp::Link(_, name) if name.extension() == Some("json".as_ref()));
        if links_event && self.refuses_events.load(Ordering::Relaxed) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let mut apply = |step| {
            let is_sync = matches!(step, DiskOp::Sync(_) | DiskOp::SyncFolder(_));
            let file = if is_sync { None } else { RealDisk.take(step)? };
            records.push(record(step));
            Ok(file)
        };
        let call = if matches!(step, DiskOp::Remove(_)) { Call::Delete } else { Call::Write };
        if matches!(step, DiskOp::Remove(path) if path.extension() == Some("parquet".as_ref())) {
            self.faults.make_room();
        }
        match (self.faults.next(call), step) {
            (Verdict::Pass, _) => apply(step),
            (Verdict::NoRoom, DiskOp::Write(open, offset, payload)) => {
                let bytes = Bytes::from(payload.clone());
                RealDisk.take(DiskOp::Write(
                    open,
                    offset,
                    &bytes.slice(..bytes.len() / 2).into(),
                ))?;
                Err(io::ErrorKind::StorageFull.into())
            }
            (Verdict::NoRoom, _) => Err(io::ErrorKind::StorageFull.into()),
            (Verdict::FailAfter, _) => apply(step).and(Err(io::ErrorKind::TimedOut.into())),
            (Verdict::FailBefore | Verdict::Hang, _) => Err(io::ErrorKind::TimedOut.into()),
        }
    }
}
