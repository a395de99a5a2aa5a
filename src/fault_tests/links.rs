//! A folder in which others make hard links too, and whose own links are misreported.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::log::{create_event, event_path};
use crate::store::{Disk, DiskOp, RealDisk};
use crate::{ErrorKind, Location};

#[derive(Debug)]
struct Linking(fn(&Path, &Path) -> io::Result<()>);

impl Disk for Linking {
    fn take(&self, step: DiskOp<'_>) -> io::Result<Option<File>> {
        match step {
            DiskOp::Link(file, name) => self.0(file, name).map(|()| None),
            step => RealDisk.take(step),
        }
    }
}

/// Whether the event was won, and what it then holds.
async fn claim(disk: Linking) -> (Result<bool, ErrorKind>, Option<String>) {
    let folder = tempfile::tempdir().unwrap();
    let store =
        Location::on_disk(folder.path().into(), Arc::new(disk)).connect(None).await.unwrap();
    let claim = create_event(&store, 1, "ours".into(), async { Ok(()) }).await;
    let won = claim.map_err(|error| error.kind());
    (won, fs::read_to_string(folder.path().join(event_path(1))).ok())
}

#[tokio::test]
async fn a_backups_hard_link_wins_no_commit() {
    let raced = Linking(|file, name| {
        fs::hard_link(file, file.with_extension("backup"))?;
        fs::write(name, "else")?;
        fs::hard_link(file, name)
    });
    assert_eq!(claim(raced).await, (Ok(false), Some("else".into())));
    let denied = Linking(|file, _| {
        fs::hard_link(file, file.with_extension("backup"))?;
        Err(io::ErrorKind::PermissionDenied.into())
    });
    assert_eq!(claim(denied).await, (Err(ErrorKind::Other), None));
}

#[tokio::test]
async fn a_link_over_a_network_may_be_made_twice_or_late() {
    let twice = Linking(|file, name| fs::hard_link(file, name).and(fs::hard_link(file, name)));
    assert_eq!(claim(twice).await, (Ok(true), Some("ours".into())));
    let unanswered = Linking(|_, _| Err(io::ErrorKind::TimedOut.into()));
    assert_eq!(claim(unanswered).await, (Err(ErrorKind::OutcomeUnknown), None));
}
