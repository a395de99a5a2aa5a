//! Event objects: their paths, and reading, listing and creating them.

use std::future::ready;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, PutMode};

use super::folder::read_file;
use super::{CONCURRENT_REQUESTS, Store};
use crate::error::{Damage, Error, ErrorKind, Result};

const LEDGER: &str = "_ledger";
const EVENTS_PER_FOLDER: u64 = 1000;

/// An event is read whole, so its size is limited.
const MAX_EVENT_BYTES: u64 = 1 << 30;

/// Events lie in folders of a thousand, so that finding the newest in a local
/// folder doesn't mean reading the names of all.
fn event_path(number: u64) -> String {
    format!("{LEDGER}/{:09}/{number:012}.json", number / EVENTS_PER_FOLDER)
}

fn event_number(path: &Path) -> Option<u64> {
    let number = path.filename()?.strip_suffix(".json")?.parse().ok()?;
    (number < 10_u64.pow(12) && event_path(number) == path.as_ref()).then_some(number)
}

fn check_size(number: u64, size: u64) -> Result<()> {
    if size > MAX_EVENT_BYTES {
        return Err(Damage::event(number, "is larger than any event can be").into());
    }
    Ok(())
}

/// Handing each small file to a blocking thread costs more than reading it, so
/// they go in runs.
fn find_in_folder(
    folder: Arc<std::path::Path>,
    numbers: Range<u64>,
) -> BoxStream<'static, (u64, Result<Option<Bytes>>)> {
    let read_run = move |run: Vec<u64>| {
        let (folder, first) = (folder.clone(), run[0]);
        let read = move |number| {
            (number, read_file(&folder.join(event_path(number)), |size| check_size(number, size)))
        };
        let task = tokio::task::spawn_blocking(move || run.into_iter().map(read).collect());
        task.map(move |found| {
            stream::iter(found.unwrap_or_else(|error| vec![(first, Err(error.into()))]))
        })
    };
    stream::iter(numbers).chunks(CONCURRENT_REQUESTS).map(read_run).buffered(4).flatten().boxed()
}

/// What came of trying to create an event.
pub enum Claim {
    /// The event is durable.
    Won,
    /// Another writer has that number.
    Lost,
}

impl Store {
    /// The numbers of the events from `first` on, in order.
    ///
    /// A listing that races with writers can skip a name, so only reading an
    /// event shows that it is missing.
    pub async fn list_events(&self, first: u64) -> Result<Vec<u64>> {
        let prefix = Path::from(LEDGER);
        let listing = match first.checked_sub(1) {
            Some(known) => self.objects.list_with_offset(Some(&prefix), &event_path(known).into()),
            None => self.objects.list(Some(&prefix)),
        };
        let number =
            |object: ObjectMeta| event_number(&object.location).filter(|&number| number >= first);
        let mut numbers: Vec<u64> =
            listing.try_filter_map(|object| ready(Ok(number(object)))).try_collect().await?;
        numbers.sort_unstable();
        Ok(numbers)
    }

    async fn find_event(&self, number: u64) -> Result<Option<Bytes>> {
        let Some(object) = self.get(&event_path(number)).await? else {
            return Ok(None);
        };
        check_size(number, object.meta.size)?;
        Ok(Some(object.bytes().await?))
    }

    /// Reads events that ought to exist from their own objects, several at a time,
    /// and yields them in order.
    pub fn read_events(&self, numbers: Range<u64>) -> BoxStream<'_, (u64, Result<Bytes>)> {
        let found = match &self.folder {
            Some(folder) => find_in_folder(folder.clone(), numbers),
            None => {
                let find = move |number| async move { (number, self.find_event(number).await) };
                stream::iter(numbers).map(find).buffered(CONCURRENT_REQUESTS).boxed()
            }
        };
        let missing = |number| Damage::event(number, "is missing from the ledger").into();
        found
            .map(move |(number, found)| {
                (number, found.and_then(|found| found.ok_or_else(|| missing(number))))
            })
            .boxed()
    }

    /// Creates event `number` unless it exists. After an error of any kind but
    /// [`ErrorKind::OutcomeUnknown`], the event was not created.
    pub async fn claim_event(&self, number: u64, stored: Bytes) -> Result<Claim> {
        if stored.len() as u64 > MAX_EVENT_BYTES {
            return Err(Error::bad_input(format!(
                "the event would be larger than {MAX_EVENT_BYTES} bytes; commit less at a time"
            )));
        }
        let path = event_path(number).into();
        let put = self.objects.put_opts(&path, stored.clone().into(), PutMode::Create.into());
        let Err(failure) = put.await else {
            return Ok(Claim::Won);
        };
        let taken = matches!(failure, object_store::Error::AlreadyExists { .. });
        let failure = Error::from(failure);
        // A put that failed may have landed all the same, and a store's client
        // that sends it twice is told that the event exists. The commit id makes
        // our bytes unlike any other writer's.
        match self.find_event(number).await {
            Ok(Some(found)) if found != stored => Ok(Claim::Lost),
            // In a folder, our event is there after a failure only if its sync failed.
            Ok(Some(_)) if self.folder.is_none() => Ok(Claim::Won),
            Ok(None) if taken => Ok(Claim::Lost),
            Ok(None) if self.folder.is_some() || failure.kind() != ErrorKind::Unavailable => {
                Err(failure)
            }
            _ => Err(Error::new(
                ErrorKind::OutcomeUnknown,
                format!(
                    "event {number} may or may not have been committed; \
                     look at the log before trying again: {failure}"
                ),
            )),
        }
    }
}
