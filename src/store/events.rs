//! Event objects: their paths, and reading, listing and creating them.

use std::future::ready;
use std::ops::Range;

use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use object_store::path::Path;
use object_store::{ObjectStore, PutMode};

use super::Store;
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

fn event_number(path: &str) -> Option<u64> {
    let number = path.rsplit_once('/')?.1.strip_suffix(".json")?.parse().ok()?;
    (number < 10_u64.pow(12) && event_path(number) == path).then_some(number)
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
        let after = first.checked_sub(1).map(event_path);
        let number = move |path: &str| event_number(path).filter(|&number| number >= first);
        let mut numbers: Vec<u64> = match &self.folder {
            Some(folder) => folder.pick_names(LEDGER, after.unwrap_or_default(), number).await?,
            None => {
                let prefix = Path::from(LEDGER);
                let listing = match after {
                    Some(after) => self.objects.list_with_offset(Some(&prefix), &after.into()),
                    None => self.objects.list(Some(&prefix)),
                };
                let numbers =
                    listing.try_filter_map(|object| ready(Ok(number(object.location.as_ref()))));
                numbers.try_collect().await?
            }
        };
        numbers.sort_unstable();
        Ok(numbers)
    }

    async fn find_event(&self, number: u64) -> Result<Option<Bytes>> {
        match self.get(&event_path(number)).await? {
            None => Ok(None),
            Some(object) if object.meta.size > MAX_EVENT_BYTES => {
                Err(Damage::event(number, "is larger than any event can be").into())
            }
            Some(object) => self.bytes_of(object).await.map(Some),
        }
    }

    /// Reads events that ought to exist from their own objects, many at a time,
    /// and yields in order what `decode` makes of them.
    pub fn read_events<T: Send + 'static>(
        &self,
        numbers: Range<u64>,
        decode: fn(u64, Bytes) -> Result<T>,
    ) -> BoxStream<'static, (u64, Result<T>)> {
        self.each(numbers.map(|number| (number, 0)), move |store, number| async move {
            let missing = || Damage::event(number, "is missing from the ledger");
            let stored = store.find_event(number).await?.ok_or_else(missing)?;
            store.compute(stored.len() as u64, move || decode(number, stored)).await
        })
    }

    /// Creates event `number` unless it exists, once `ready` has succeeded. After an error of any kind but
    /// [`ErrorKind::OutcomeUnknown`], the event was not created.
    pub async fn claim_event(
        &self,
        number: u64,
        stored: Bytes,
        ready: impl Future<Output = Result<()>>,
    ) -> Result<Claim> {
        if stored.len() as u64 > MAX_EVENT_BYTES {
            return Err(Error::bad_input(format!(
                "the event would be larger than {MAX_EVENT_BYTES} bytes; commit less at a time"
            )));
        }
        let path = event_path(number).into();
        let put = match &self.folder {
            Some(folder) => folder.create_after(&path, stored.clone(), ready).await?,
            None => {
                ready.await?;
                self.objects
                    .put_opts(&path, stored.clone().into(), PutMode::Create.into())
                    .await
                    .map(drop)
            }
        };
        let Err(failure) = put else {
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
