//! Writes that happen once however often they are tried, by idempotency key.

use std::sync::Arc;

use ledgerlake_core::event::{Event, Idempotency, check_key};

use crate::context::TableContext;
use crate::error::{Error, ErrorKind, Result};
use crate::log::{EventInfo, Repeat};

/// Whether any event in the store has this key.
pub async fn has_key(table: &TableContext, key: &str) -> Result<bool> {
    check_key(key).map_err(Error::bad_input)?;
    table.log().catch_up().await?;
    Ok(table.log().ask_state(|state| state.event_with_key(key)).await?.is_some())
}

/// Does `work`, whose one commit then has the key, unless some event has it already.
pub async fn idempotent<F: Future<Output = Result<Option<EventInfo>>>>(
    table: &TableContext,
    key: Option<Idempotency>,
    work: impl FnOnce(TableContext) -> F,
) -> Result<Option<EventInfo>> {
    let Some(key) = key else {
        return work(table.clone()).await;
    };
    if has_key(table, &key.key).await? {
        return repeat(table, &key).await;
    }
    let outcome = work(table.with_info(|info| info.idempotency = Some(key.clone().into()))).await;
    unless_repeated(table, outcome, &key).await
}

/// Another try of the same write may have got in first.
pub async fn unless_repeated(
    table: &TableContext,
    outcome: Result<Option<EventInfo>>,
    key: &Idempotency,
) -> Result<Option<EventInfo>> {
    match outcome {
        Err(lost) if matches!(lost.kind(), ErrorKind::Conflict | ErrorKind::BadInput) => {
            repeat(table, key).await?.map(Some).ok_or(lost)
        }
        outcome => outcome,
    }
}

/// The known event that this write would repeat. The handle moves on to it, as to a commit of its
/// own. It is a conflict if that event is another write.
pub async fn repeat(table: &TableContext, mine: &Idempotency) -> Result<Option<EventInfo>> {
    let log = table.log();
    let Some(event) = log.ask_state(|state| state.event_with_key(&mine.key)).await? else {
        return Ok(None);
    };
    let original = if event < log.next_event() { Some(log.event(event).await?) } else { None };
    let has_key =
        |it: &Arc<Event>| it.body.info.idempotency.as_ref().is_some_and(|it| it.key == mine.key);
    let Some(original) = original.filter(has_key) else {
        // A checkpoint has claimed that, and the replay names it.
        log.load_all().await?;
        return Box::pin(repeat(table, mine)).await;
    };
    let (branch, theirs) = (&original.body.branch, log.idempotency_of(event).await?);
    let (digest, bytes) = theirs.map_or((None, None), |it| (it.input_sha256, it.input_bytes));
    let other = match if digest.is_some() {
        digest == mine.input_sha256
    } else {
        bytes == mine.input_bytes
    } {
        true if **branch == *table.branch => None,
        true => Some(format!("on the branch {branch:?}")),
        false => Some("for other input".to_owned()),
    };
    if let Some(other) = other {
        return Err(Error::conflict(format!(
            "event {event} used the idempotency key {:?} {other}, and a key is used only once",
            mine.key
        )));
    }
    if digest.is_none() {
        tracing::warn!(
            "event {event} has this idempotency key, and is taken for the same write: its input had the same length, and its digest is no longer on record"
        );
    }
    log.advance_through(event + 1).await?;
    let repeat = Some(Repeat { undone_by: log.undone_by(&original).await? });
    Ok(Some(EventInfo { repeat, ..log.event_info(event).await? }))
}
