//! Checking everything that is on record, and listing all that is wrong.

use std::collections::{HashMap, HashSet};

use futures::StreamExt;
use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::Segment;

use super::chain::Audit;
use super::deep::{self, DeepCheck, Outcomes};
use crate::error::{Error, Result, Spoiled, Subject};
use crate::log::{
    Expected, Log, Trust, list_bounds, list_packs, no_such_table, read_bounds, read_packs,
};
use crate::segment::{Files, Recheck};
use crate::store::{Store, is_temporary};

/// What [`AppendableTable::verify`](crate::AppendableTable::verify) checked and found sound.
///
/// The table is then self-consistent. That doesn't show that no events were cut
/// off the end, or that it wasn't rewritten whole. An [`Anchor`](crate::Anchor) does.
///
/// ```
/// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
/// # use ledgerlake::arrow::datatypes as arrow_schema;
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
/// let sound = trades.verify_deep().await?;
/// assert_eq!((sound.events, sound.deep.map(|deep| deep.rows)), (1, Some(2)));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verified {
    /// How many events the ledger has.
    pub events: u64,
    /// The hash of the newest.
    pub head_hash: Digest,
    /// The newest event that an anchor vouches for.
    pub anchored_through: Option<u64>,
    /// How many of the events are signed. They are the newest.
    pub signed_events: u64,
    /// How many packs were compared with them.
    pub packs: u64,
    /// How many segments were hashed: all that weren't reclaimed.
    pub segments: u64,
    /// Their size in bytes.
    pub bytes: u64,
    /// The paths of the files in `data` that no event names. A write that is under way or was
    /// killed leaves such files, but they can also show that the newest events are lost.
    pub unnamed_files: Vec<String>,
    /// What [`AppendableTable::verify_deep`](crate::AppendableTable::verify_deep) checked beyond that.
    pub deep: Option<DeepCheck>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Digests,
    Rows,
}

/// Also refuses a ledger that no longer starts with the events that `log` knows.
pub async fn verify_open(log: &Log, depth: Depth) -> Result<Verified> {
    let seen: Vec<_> =
        log.history(|history| history.events().iter().map(|it| it.hash).collect()).await?;
    let sound = verify(log.store(), &seen, log.trust.expected.clone(), depth).await?;
    let anchored_through = sound.anchored_through.max(log.trust.anchored_through());
    Ok(Verified { anchored_through, ..sound })
}

/// `seen` are the hashes that the ledger must start with.
pub async fn verify(
    store: &Store,
    seen: &[Digest],
    expected: Expected,
    depth: Depth,
) -> Result<Verified> {
    let trust = Trust::new(expected);
    let pinned = trust.read_pin().await?;
    let (mut audit, files) = (Audit::default(), Files::new(store.clone()));
    // Packs first: each is made after its events, so a later listing has those.
    let packs = list_packs(store).await?;
    let bounds = list_bounds(store).await?;
    let listed = store.list("data").await?;
    audit.read_ledger(store, seen).await?;
    let mut copies = read_packs(store, packs.clone());
    while let Some((pack, events)) = copies.next().await {
        let checked = events.and_then(|events| audit.check_copies(pack, &events));
        checked.or_else(|error| audit.note(error))?;
    }
    for run in bounds {
        let copy = read_bounds(store, run).await?;
        copy.map_or(Ok(()), |copy| audit.check_bounds(run, &copy))
            .or_else(|error| audit.note(error))?;
    }
    audit.hold_against(&trust, &pinned)?;
    let history = &audit.history;
    let signed_events =
        history.events().iter().filter(|event| event.signature.is_some()).count() as u64;
    let (events, newest, kept) = (audit.next, audit.previous.clone(), audit.unreclaimed());
    let mut outcomes: Outcomes = files.check_whole(kept.clone(), Recheck::WithTail).collect().await;
    let deep = match depth {
        Depth::Digests => None,
        Depth::Rows => Some(deep::check(&files, &audit.history, &mut outcomes).await),
    };
    if outcomes.values().any(Result::is_err) {
        // Another writer may have reclaimed those files meanwhile.
        audit.read_ledger(store, seen).await?;
    }
    let (mut segments, mut bytes) = (0, 0);
    for segment in kept {
        match outcomes.remove(&segment.id) {
            Some(Ok(size)) => (segments, bytes) = (segments + 1, bytes + size),
            Some(Err(error)) if !audit.reclaimed.contains(&segment.id) => audit.note(error)?,
            _ => {}
        }
    }
    if !audit.damage.is_empty() {
        return Err(report(audit));
    }
    let head_hash = newest.ok_or_else(|| no_such_table(store))?.hash;
    let history = &audit.history;
    let check = |anchor: &_| trust.check_extends(history, anchor);
    if let Some(ahead) = trust.move_pin(|| trust.newest_anchor(history), check).await? {
        audit.read_ledger(store, seen).await?;
        trust.check_extends(&audit.history, &ahead)?;
    }
    let (anchored_through, packs) = (trust.anchored_through(), packs.len() as u64);
    let named: HashSet<_> = audit.segments.iter().map(|(_, segment)| segment.id).collect();
    let is_named = |id| named.contains(&id) || audit.reclaimed.contains(&id);
    let mut unnamed_files: Vec<_> = listed.into_iter().map(|file| file.location.into()).collect();
    unnamed_files
        .retain(|path: &String| !is_temporary(path) && !Segment::id_at(path).is_some_and(is_named));
    unnamed_files.sort_unstable();
    Ok(Verified {
        events,
        head_hash,
        anchored_through,
        signed_events,
        packs,
        segments,
        bytes,
        unnamed_files,
        deep,
    })
}

/// All the damage, each piece with the points that it spoils.
fn report(audit: Audit) -> Error {
    let held = audit
        .history
        .spoiled_by(audit.damage.iter().filter_map(|piece| Segment::id_of(&piece.subject)));
    // Past a break in the chain, nothing tells which points hold a segment.
    let from = |event: u64| {
        let mut spoiled = Spoiled::default();
        spoiled.events.push(event..=audit.next.saturating_sub(1).max(event));
        spoiled
    };
    let added: HashMap<_, _> =
        audit.segments.iter().map(|(event, segment)| (segment.id, *event)).collect();
    let spoiled = |subject: &Subject| match (subject, Segment::id_of(subject)) {
        (Subject::Event(event), _) => Some(from(*event)),
        (_, Some(id)) => held.get(&id).cloned().or_else(|| added.get(&id).copied().map(from)),
        (_, None) => None,
    };
    let damage = audit.damage.iter().cloned().map(|piece| match piece.subject {
        // Which events differ from an anchor's can't be told from its root.
        Subject::Ledger(_) | Subject::Anchor => piece,
        _ => piece.clone().spoiling(spoiled(&piece.subject).unwrap_or_default()),
    });
    Error::damaged(damage.collect())
}
