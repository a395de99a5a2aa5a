//! Gives a draft its place after the newest event, and checks that it may stand there.

use std::sync::Arc;

use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{Action, Body, Operation, PublicKey, SigningKey, Time, check_limits};
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::state::{SnapshotNode, TableState};

use crate::context::{Now, TableContext};
use crate::error::{Error, Result};

fn own_key(table: &TableContext) -> Option<&PublicKey> {
    table.options().key.as_ref().map(SigningKey::public_key)
}

/// Refuses a handle that may not add an event with these `keys` to `state`.
pub fn check_writer(table: &TableContext, state: &TableState, keys: &[PublicKey]) -> Result<()> {
    let (trusted, own) = (&table.log().trust.expected.keys, own_key(table));
    state.check_writable()?;
    if table.log().exported.is_some() {
        return Err(Error::bad_input(
            "this is an export that leaves cells out, as its point.json says, so it can only be read",
        ));
    }
    let allowed = match state.next_event() {
        0 if trusted.is_empty() || own.is_some_and(|own| trusted.contains(own)) => Ok(()),
        0 => Err("the new table wouldn't be signed by a trusted key".to_owned()),
        _ => state.check_signer(own.map(PublicKey::as_str), keys),
    };
    allowed.map_err(|why| Error::bad_input(format!("this commit is refused: {why}")))
}

/// Refuses, before any file is written or deleted, what this table or this handle can never commit.
pub fn check_may_do(table: &TableContext, operation: Operation) -> Result<()> {
    table.check_outside_transaction(operation)?;
    table.log().check_trusted()?;
    table.log().state(|state| {
        check_writer(table, state, &[])?;
        state.check_allowed(operation).map_err(Error::bad_input)
    })
}

/// The table's rules are left to [`TableState::check`]. A table that a handle with a key makes is signed.
pub fn stamp(
    table: &TableContext,
    mut body: Body,
    state: &TableState,
    source: Option<&Arc<SnapshotNode>>,
    now: Now,
) -> Result<Body> {
    let (previous, key) = (state.newest(), own_key(table));
    body.signer = key.map(|key| key.as_str().into());
    body.actions
        .extend(key.filter(|_| previous.is_none()).map(|key| Action::SetKeys(vec![key.clone()])));
    check_limits(&body).map_err(Error::bad_input)?;
    check_writer(table, state, body.keys())?;
    body.table = previous.map_or_else(|| Id(rand::random()), |previous| previous.table);
    state.place(&mut body, source);
    body.commit = Id(rand::random());
    let old = state.masking(&body);
    let files = old.iter().map(LiveSegment::file).chain(body.added());
    body.info = body.toggle_mask(files.map(|file| file.salt()));
    let time = body.info.source.as_ref().map_or(now.time, |source| source.time.utc());
    body.time = Time::after(previous.map(|previous| previous.time), time)
        .ok_or_else(|| Error::bad_input("the commit's time would lie past the year 9999"))?;
    Ok(body)
}
