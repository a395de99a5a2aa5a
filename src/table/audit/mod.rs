//! Checking everything that is on record, listing all that is wrong, and saving the rest.

mod chain;
mod deep;
mod recover;
mod repair;
mod salvage;

use std::collections::{HashMap, HashSet};

use futures::StreamExt;

pub use deep::DeepCheck;
pub use salvage::Salvaged;
pub(super) use salvage::salvage;

use super::AppendableTable;
use super::ledger::no_such_table;
use super::opening::read_packs;
use super::trust::{Expected, Trust};
use crate::error::{Error, Result, Spoiled, Subject};
use crate::ledger::{Digest, Id, Segment};
use crate::segment::{Files, Recheck};
use crate::store::{Store, is_temporary};
use chain::Audit;

/// What [`AppendableTable::verify`] checked and found sound.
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
    /// What [`AppendableTable::verify_deep`] checked beyond that.
    pub deep: Option<DeepCheck>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    Digests,
    Rows,
}

/// For each segment that was checked, its size or what is wrong with it.
type Outcomes = HashMap<Id, Result<u64>>;

impl AppendableTable {
    /// Reads and hashes every event, pack and unreclaimed segment in the store,
    /// also those of commits that this handle hasn't seen.
    ///
    /// Any damage is an error. [`Error::damage`] lists all of it, and the points
    /// that each piece [spoils](crate::Damage::spoils).
    pub async fn verify(&self) -> Result<Verified> {
        self.audit(Depth::Digests).await
    }

    /// Like [`verify`](Self::verify), and also decodes every segment. That shows a
    /// writer that recorded wrong counts or bounds, and a rewrite that changed other rows
    /// than it says.
    pub async fn verify_deep(&self) -> Result<Verified> {
        self.audit(Depth::Rows).await
    }

    async fn audit(&self, depth: Depth) -> Result<Verified> {
        let ledger = &self.shared.ledger;
        let seen: Vec<_> =
            ledger.with(|history| history.events().iter().map(|event| event.hash).collect());
        let sound = audit(ledger.store(), &seen, ledger.trust.expected.clone(), depth).await?;
        let anchored_through = sound.anchored_through.max(ledger.trust.anchored_through());
        Ok(Verified { anchored_through, ..sound })
    }
}

/// `seen` are the hashes that the ledger must start with.
pub(super) async fn audit(
    store: &Store,
    seen: &[Digest],
    expected: Expected,
    depth: Depth,
) -> Result<Verified> {
    let trust = Trust::new(expected);
    let pinned = trust.read_pin().await?;
    let (mut audit, files) = (Audit::default(), Files::new(store.clone()));
    // Packs first: each is made after its events, so a later listing has those.
    let packs = store.list_packs().await?;
    let listed = store.list("data").await?;
    audit.read_ledger(store, seen).await?;
    let mut copies = read_packs(store, packs.clone());
    while let Some((pack, events)) = copies.next().await {
        let checked = events.and_then(|events| audit.check_copies(pack, &events));
        checked.or_else(|error| audit.note(error))?;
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
    let from = |event: u64| Spoiled {
        events: vec![event..=audit.next.saturating_sub(1).max(event)],
        ..Spoiled::default()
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
