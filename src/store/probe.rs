//! Tries a store out with an object of no worth, before any event depends on it.

use std::time::Instant;

use chrono::{DateTime, Utc};
use object_store::path::Path;
use object_store::{ObjectStore, PutMode};

use super::Store;
use super::events::is_taken;
use super::retry::persist;
use crate::error::{Error, ErrorKind, Result};
use crate::foreign::http_status;
use crate::ledger::Id;

const TRIES: usize = 3;

/// What a store that honours put-if-absent showed of its clock.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub store_time: DateTime<Utc>,
    /// About when it was that time.
    pub taken: Instant,
}

pub fn is_probe(path: &str) -> bool {
    path.strip_prefix("data/").and_then(|name| Id::parse(name.strip_suffix(".probe")?)).is_some()
}

impl Store {
    /// Creates one object twice, and refuses the store unless the second try fails.
    /// `leave` is told of each object that is still to be deleted.
    pub async fn probe(&self, leave: impl Fn(String)) -> Result<Probe> {
        // An expiry with no grace for stray files can delete the object between the two.
        for _ in 0..TRIES {
            if let Some(probe) = self.probe_once(&leave).await? {
                return Ok(probe);
            }
        }
        Err(self.unfit("the store ignores it, or doesn't keep what is put"))
    }

    async fn probe_once(&self, leave: impl Fn(String)) -> Result<Option<Probe>> {
        let name = format!("data/{}.probe", Id(rand::random()));
        let path = Path::from(&*name);
        if let Some(folder) = &self.folder {
            return match folder.probe(&path).await? {
                (true, time) => Ok(Some(Probe { store_time: time.into(), taken: Instant::now() })),
                (false, _) => Err(self
                    .unfit("its file system can't make a hard link, or replaces a file with one")),
            };
        }
        leave(name.clone());
        let create =
            || persist(|| self.objects.put_opts(&path, "probe".into(), PutMode::Create.into()));
        match create().await {
            Err(error) if is_unsupported(&error) => return Err(self.unfit("the store lacks it")),
            // A client that sends a put twice is told that the object exists.
            Err(error) if !is_taken(&error) => return Err(self.failure(error)),
            _ => {}
        }
        let taken = Instant::now();
        match futures::join!(create(), self.head(&name)) {
            (Ok(_), _) => Ok(None),
            (Err(error), _) if !is_taken(&error) => Err(self.failure(error)),
            (Err(_), found) => {
                Ok(found?.map(|found| Probe { store_time: found.last_modified, taken }))
            }
        }
    }

    fn unfit(&self, why: &str) -> Error {
        Error::new(
            ErrorKind::Other,
            format!(
                "can't write to {self}: without put-if-absent, one writer could erase \
                 another's commit, and {why}; the table can still be read there"
            ),
        )
    }
}

fn is_unsupported(error: &object_store::Error) -> bool {
    use object_store::Error::{NotImplemented, NotSupported};
    matches!(error, NotImplemented { .. } | NotSupported { .. }) || http_status(error) == Some(501)
}
