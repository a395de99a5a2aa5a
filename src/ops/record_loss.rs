//! Admitting that events which an anchor covers are gone, as after a restore from an older backup.

use ledgerlake_core::event::{Action, MAIN, Operation};
use ledgerlake_core::proof::Anchor;

use crate::context::TableContext;
use crate::error::{Error, Mismatch, Result, Subject};
use crate::log::EventInfo;
use crate::transaction::Transaction;

pub async fn record_loss(table: &TableContext, anchor: &Anchor) -> Result<EventInfo> {
    let transaction = Transaction::new(table, Some(table.head()?), Operation::RecordLoss, MAIN);
    let Err(error) = table.log().check_reaches(anchor).await else {
        return Err(Error::bad_input(
            "the ledger has all the events of that anchor, so none is lost",
        ));
    };
    match error.damage().first().map(|it| &it.subject) {
        Some(Subject::Ledger(Mismatch::CutOff | Mismatch::Forked)) => {}
        _ => return Err(error),
    }
    let (events, root) = (anchor.last_event() + 1, anchor.root());
    transaction.with(Action::RecordLoss { events, root }).commit().await
}
