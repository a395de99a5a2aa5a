//! Event objects: their paths, and reading, listing and creating them.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::{ObjectStore, PutMode};

use super::Store;
use super::folder::{Folder, staged_for};
use crate::error::{Damage, Error, ErrorKind, Result};
use crate::foreign::proves_not_applied;
use crate::ledger::{Event, Pack, unlinked, unseal};

const LEDGER: &str = "_ledger";
const EVENTS_PER_FOLDER: u64 = 1000;

/// How often an event is sent while it is neither there nor surely absent, and the first wait.
const SENDS: u32 = 4;
const RESEND_AFTER: Duration = Duration::from_millis(25);

/// Events lie in folders of a thousand, so that finding the newest in a local
/// folder doesn't mean reading the names of all.
pub fn event_path(number: u64) -> String {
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

/// Whether a put-if-absent was told that the name is taken. Azure may call that a precondition.
pub fn is_taken(error: &object_store::Error) -> bool {
    use object_store::Error::{AlreadyExists, Precondition};
    matches!(error, AlreadyExists { .. } | Precondition { .. })
}

fn unknown(number: u64, cause: &Error) -> Error {
    let message = format!(
        "event {number} may or may not have been committed, and may yet be: repeat only an append \
         that has an idempotency key, or once the log shows who got event {number}: {cause}"
    );
    Error::new(ErrorKind::OutcomeUnknown, message)
}

impl Store {
    /// The numbers of the events from `first` on, in order. They are all durable.
    ///
    /// A listing that races with writers can skip a name, so only reading an
    /// event shows that it is missing.
    pub async fn list_events(&self, first: u64) -> Result<Vec<u64>> {
        // The event before `first` exists, so the listing starts there, to show that it works.
        let after = first.checked_sub(2).map(event_path);
        let has_known = |numbers: &[u64]| numbers.contains(&(first - 1));
        let mut numbers = self.pick_names_after(LEDGER, after, event_number, has_known).await?;
        numbers.retain(|&number| number >= first);
        numbers.sort_unstable();
        // Each of the others was durable before the next was made.
        if let (Some(folder), Some(&newest)) = (&self.folder, numbers.last()) {
            folder.settle(&event_path(newest).into()).await?;
        }
        Ok(numbers)
    }

    /// The temporary files that writers have left for packs, and for events before `end`.
    /// That of a later event may still have to show that the event isn't durable.
    pub async fn list_staged(&self, end: u64) -> Result<Vec<object_store::ObjectMeta>> {
        let mut files = Vec::new();
        let is_left = move |target: &str| {
            Pack::at(target).is_some() || event_number(target).is_some_and(|number| number < end)
        };
        let left = move |path: &str| staged_for(path).is_some_and(is_left).then(|| path.to_owned());
        for prefix in [LEDGER, super::packs::PACKS].into_iter().filter(|_| self.is_folder()) {
            for path in self.pick_names(prefix, None, left).await? {
                files.extend(self.head(&path).await?);
            }
        }
        Ok(files)
    }

    async fn find_event(&self, number: u64) -> Result<Option<Bytes>> {
        match self.get(&event_path(number)).await? {
            None => Ok(None),
            Some(object) => {
                Event::check_size(number, object.meta.size)?;
                self.bytes_of(object).await.map(Some)
            }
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
            let kept = stored.clone();
            match store.compute(stored.len() as u64, move || decode(number, stored)).await {
                Err(newer) if newer.kind() == ErrorKind::NewerFormat => {
                    store.check_linked_to(number, &kept).await.and(Err(newer))
                }
                decoded => decoded,
            }
        })
    }

    /// A forged event can claim a newer format too. The next one may show that it is forged.
    async fn check_linked_to(&self, number: u64, stored: &[u8]) -> Result<()> {
        let next = self.find_event(number + 1).await?;
        let linked = next.and_then(|next| Event::decode(number + 1, &next).ok()?.body.prev);
        match linked.zip(unseal(number, stored).ok()) {
            Some((linked, found)) if linked != found.hash => {
                Err(unlinked(number, linked, found.hash).into())
            }
            _ => Ok(()),
        }
    }

    /// Creates event `number` unless it exists, once `ready` has succeeded. After an error
    /// of any kind but [`ErrorKind::OutcomeUnknown`], the event was not and won't be created.
    ///
    /// A put that failed may have landed all the same, so the event is then read back.
    /// The commit id makes our bytes unlike any other writer's.
    pub async fn claim_event(
        &self,
        number: u64,
        stored: Bytes,
        ready: impl Future<Output = Result<()>>,
    ) -> Result<Claim> {
        match &self.folder {
            Some(folder) => self.link_event(folder, number, stored, ready).await,
            None => {
                ready.await?;
                self.put_event(number, stored).await
            }
        }
    }

    async fn link_event(
        &self,
        folder: &Folder,
        number: u64,
        stored: Bytes,
        ready: impl Future<Output = Result<()>>,
    ) -> Result<Claim> {
        let ready = async {
            ready.await?;
            if number == 0 { Ok(folder.sync_surroundings().await?) } else { Ok::<_, Error>(()) }
        };
        let path = event_path(number).into();
        let Err(failure) = folder.create_after(&path, stored.clone(), ready).await? else {
            return Ok(Claim::Won);
        };
        match self.find_event(number).await {
            Ok(Some(found)) if found != stored => Ok(Claim::Lost),
            Ok(None) if proves_not_applied(&failure) => Err(failure.into()),
            // Our own event is there but not synced, or a link over a network may yet be made.
            _ => Err(unknown(number, &failure.into())),
        }
    }

    /// A request that got no clear answer may still be on its way, and a client that sends
    /// one twice can be told that it conflicts with itself. So the same bytes are sent again
    /// until some event has the number: only then can none of ours land later.
    async fn put_event(&self, number: u64, stored: Bytes) -> Result<Claim> {
        let (path, mut sends) = (event_path(number).into(), 0);
        loop {
            let put = self.objects.put_opts(&path, stored.clone().into(), PutMode::Create.into());
            let Err(failure) = put.await else {
                return Ok(Claim::Won);
            };
            sends += 1;
            let is_refused = sends == 1 && proves_not_applied(&failure);
            let (taken, failure) = (is_taken(&failure), self.failure(failure));
            let is_lasting = !taken && failure.kind() != ErrorKind::Unavailable;
            match self.find_event(number).await {
                Ok(Some(found)) => {
                    return Ok(if found == stored { Claim::Won } else { Claim::Lost });
                }
                _ if is_refused => return Err(failure),
                _ if is_lasting || sends == SENDS => return Err(unknown(number, &failure)),
                _ => tokio::time::sleep(RESEND_AFTER * 4_u32.pow(sends - 1)).await,
            }
        }
    }
}
