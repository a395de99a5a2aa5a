//! A segment that fails its check may have been reclaimed, or had cells erased, by an event that the handle hasn't seen.

use std::sync::Arc;

use futures::FutureExt;
use ledgerlake_core::digest::Id;

use super::RowReader;
use crate::context::TableContext;
use crate::error::{Error, ErrorKind, Result};
use crate::log::{Log, POINT};

/// If it was, `refuse` gives the error.
pub async fn diagnose(
    log: &Log,
    segment: Id,
    error: Error,
    refuse: impl Fn(&Log, Id) -> Result<()>,
) -> Error {
    if error.kind() != ErrorKind::Integrity {
        return error;
    }
    let looked = log.catch_up().await;
    match (log.state(|state| state.deleted_by(segment)), looked) {
        (Some(event), _) => match (refuse(log, segment), log.event(event).await) {
            (Err(refusal), _) => refusal,
            (_, Ok(found)) if !found.body.erasures().is_empty() => Error::erased(
                event,
                format!("event {event} erased cells of a file that this was about to read; run it again"),
            ),
            _ => error,
        },
        (None, Err(unseen)) if unseen.kind() == ErrorKind::NewerFormat => unseen,
        (None, _) if matches!(log.store().head(POINT).await, Ok(Some(_))) => error.within(
            "this is an export, which has only what its point needs; read its rows.parquet, and check it with its check.py",
        ),
        (None, _) => error,
    }
}

/// For segments of any snapshots.
pub fn diagnosing_reader(
    table: &TableContext,
    refuse: impl Fn(&Log, Id) -> Result<()> + Send + Sync + 'static,
) -> RowReader {
    let shared = Arc::new((table.clone(), refuse));
    let on_error = move |segment, error| {
        let shared = shared.clone();
        async move { diagnose(shared.0.log(), segment, error, &shared.1).await }.boxed()
    };
    let mut reader =
        RowReader::new(table.files().clone(), table.log().stand_ins(), Some(Arc::new(on_error)));
    reader.is_for_receipt = table.is_for_receipt;
    reader
}
