//! Event objects: their paths, and reading, listing and creating them.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::checkpoint::{CHECKPOINTS, digest_at, root_at};
use ledgerlake_core::event::{Event, Pack, unlinked, unseal};

use super::packs::{BOUNDS, PACKS};
use super::recent::RECENT;
use crate::error::{Damage, Error, ErrorKind, Result};
use crate::store::{Claim, Store, staged_for};
use object_store::ObjectMeta;

const LEDGER: &str = "_ledger";
const EVENTS_PER_FOLDER: u64 = 1000;

/// An event with its bytes.
pub type StoredEvent = (Arc<Event>, Bytes);

/// Events lie in folders of a thousand, so that finding the newest in a local
/// folder doesn't mean reading the names of all.
pub fn event_path(number: u64) -> String {
    format!("{LEDGER}/{:09}/{number:012}.json", number / EVENTS_PER_FOLDER)
}

fn event_number(path: &str) -> Option<u64> {
    let number = path.rsplit_once('/')?.1.strip_suffix(".json")?.parse().ok()?;
    (number < 10_u64.pow(12) && event_path(number) == path).then_some(number)
}

/// The numbers of the events from `first` on, in order. They are all durable.
///
/// A listing that races with writers can skip a name, so only reading an
/// event shows that it is missing.
pub async fn list_events(store: &Store, first: u64) -> Result<Vec<u64>> {
    // The event before `first` exists, so the listing starts there, to show that it works.
    let after = first.checked_sub(2).map(event_path);
    let has_known = |numbers: &[u64]| numbers.contains(&(first - 1));
    let mut numbers = store.list_after(LEDGER, after, event_number, has_known).await?;
    numbers.retain(|&number| number >= first);
    numbers.sort_unstable();
    // Each of the others was durable before the next was made.
    if let Some(&newest) = numbers.last() {
        store.settle(&event_path(newest)).await?;
    }
    Ok(numbers)
}

/// The temporary files that writers have left for copies, and for events before `end`.
/// That of a later event may still have to show that the event isn't durable.
pub async fn list_staged(store: &Store, end: u64) -> Result<Vec<ObjectMeta>> {
    let is_left = |target: &str| {
        Pack::at(target).or(Pack::of_bounds_at(target)).is_some()
            || RECENT.contains(&target)
            || root_at(target).is_some()
            || digest_at(target).is_some()
            || event_number(target).is_some_and(|number| number < end)
    };
    let mut files = Vec::new();
    for prefix in [LEDGER, PACKS, BOUNDS, CHECKPOINTS] {
        for path in store.list_staged(prefix).await? {
            if staged_for(&path).is_some_and(is_left) {
                files.extend(store.head(&path).await?);
            }
        }
    }
    Ok(files)
}

/// The names of the places one level down that have a first event. None of them is read.
pub async fn list_tables(store: &Store) -> Result<Vec<String>> {
    let names = store.children().await?;
    let has_event = |store: Store, name: String| async move {
        let Some(child) = store.child(&name) else {
            return Ok(false);
        };
        match child.head(&event_path(0)).await {
            // Such as a folder that only its owner may enter. A query that names it is told.
            Err(error) if error.kind() != ErrorKind::Unavailable => Ok(false),
            found => Ok(found?.is_some()),
        }
    };
    let found = store.each(names.into_iter().map(|name| (name, 0)), has_event);
    let tables = found.filter_map(|(name, has_event)| async move {
        has_event.map(|has_event| has_event.then_some(name)).transpose()
    });
    tables.try_collect().await
}

async fn find_event(store: &Store, number: u64) -> Result<Option<Bytes>> {
    let Some(object) = store.get(&event_path(number)).await? else {
        return Ok(None);
    };
    Event::check_size(number, object.meta.size)?;
    store.bytes_of(object).await.map(Some)
}

/// Reads events that ought to exist from their own objects, many at a time,
/// and yields in order what `decode` makes of them.
pub fn read_events<T: Send + 'static>(
    store: &Store,
    numbers: Range<u64>,
    decode: fn(u64, Bytes) -> Result<T>,
) -> BoxStream<'static, (u64, Result<T>)> {
    store.each(numbers.map(|number| (number, 0)), move |store, number| async move {
        let missing = || Damage::event(number, "is missing from the ledger");
        let stored = find_event(&store, number).await?.ok_or_else(missing)?;
        let kept = stored.clone();
        match store.compute(stored.len() as u64, move || decode(number, stored)).await {
            Err(newer) if newer.kind() == ErrorKind::NewerFormat => {
                check_linked_to(&store, number, &kept).await.and(Err(newer))
            }
            decoded => decoded,
        }
    })
}

pub fn decode_events(
    store: &Store,
    numbers: Range<u64>,
) -> BoxStream<'static, (u64, Result<StoredEvent>)> {
    read_events(store, numbers, |number, stored| Ok((Event::decode(number, &stored)?, stored)))
}

/// A forged event can claim a newer format too. The next one may show that it is forged.
async fn check_linked_to(store: &Store, number: u64, stored: &[u8]) -> Result<()> {
    let next = find_event(store, number + 1).await?;
    let linked = next.and_then(|next| Event::decode(number + 1, &next).ok()?.body.prev);
    match linked.zip(unseal(number, stored).ok()) {
        Some((linked, found)) if linked != found.hash => {
            Err(unlinked(number, linked, found.hash).into())
        }
        _ => Ok(()),
    }
}

/// Creates event `number` unless it exists, once `ready` has succeeded, and says whether it did.
/// After an error of any kind but [`ErrorKind::OutcomeUnknown`], it was not and won't be created.
/// The commit id makes our bytes unlike any other writer's.
pub async fn create_event(
    store: &Store,
    number: u64,
    stored: Bytes,
    ready: impl Future<Output = Result<()>> + Send,
) -> Result<bool> {
    let ready = async {
        ready.await?;
        if number == 0 { store.settle_root().await } else { Ok(()) }
    };
    match store.put_if_absent(&event_path(number), stored, ready).await? {
        Claim::Won => Ok(true),
        Claim::Lost => Ok(false),
        Claim::Unknown(cause) => Err(Error::new(
            ErrorKind::OutcomeUnknown,
            format!(
                "event {number} may or may not have been committed, and may yet be: repeat only an append \
                 that has an idempotency key, or once the log shows who got event {number}: {cause}"
            ),
        )),
    }
}
