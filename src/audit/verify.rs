//! Checking everything that is on record, and listing all that is wrong.

use std::collections::{HashMap, HashSet};

use ledgerlake_core::digest::{Digest, Id};
use ledgerlake_core::event::{file_id_at, file_id_of};

use super::chain::{Audit, RecordedLoss, Seen};
use super::constraints::check_constraints;
use super::deep::{self, DeepCheck};
use super::erasures::{self, ErasureCheck};
use super::exported::{Claim, ExportCheck};
use crate::error::{Error, Result, Spoiled, Subject};
use crate::evidence::Attestation;
use crate::log::{Expected, Log, Trust, Windows, no_such_table};
use crate::segment::Files;
use crate::store::Store;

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
    /// Each erasure, with what is proven of the segments that it touched.
    pub erasures: Vec<ErasureCheck>,
    /// What the trusted authorities and witnesses say of the anchors, oldest first.
    pub attestations: Vec<Attestation>,
    /// The events that admit a loss of others.
    pub losses: Vec<RecordedLoss>,
    /// Set if the folder is an export. Only the files of that one version must then be there.
    pub export: Option<ExportCheck>,
    /// If the table has an Iceberg mirror that was checked, the newest event in that.
    pub mirrored_through: Option<u64>,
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
    let mut seen = Seen::default();
    if let Some(newest) = log.next_event().checked_sub(1) {
        log.at(newest).await?.with(|window| {
            seen = Seen {
                first: window.range().start,
                hashes: window.events().iter().map(|it| it.hash).collect(),
            }
        });
    }
    let sound = check(log.store(), seen, log.trust.expected.clone(), depth).await?;
    let anchored_through = sound.anchored_through.max(log.trust.anchored_through());
    Ok(Verified { anchored_through, ..sound })
}

pub async fn verify(store: &Store, expected: Expected, depth: Depth) -> Result<Verified> {
    check(store, Seen::default(), expected, depth).await
}

async fn check(store: &Store, seen: Seen, expected: Expected, depth: Depth) -> Result<Verified> {
    Box::pin(async move {
        let trust = Trust::new(expected);
        let pinned = trust.read_pin().await?;
        let mut audit = Audit::start(store, seen).await?;
        audit.read_ledger().await?;
        let damaged_copies = audit.copies.finish(audit.next).await?;
        audit.damage.extend(damaged_copies);
        let claim = Claim::find(store, trust.expected.is_export).await;
        let claim = claim.or_else(|error| audit.note(error).map(|()| None))?;
        audit.hold_against(&trust, &pinned, claim.as_ref().map(|it| &it.anchor.0)).await?;
        let may_lack = lacks_other_versions(&audit, &trust.expected, claim.as_ref()).await?;
        let (events, newest, signed_events) =
            (audit.next, audit.previous.clone(), audit.signed_events);
        audit.check_segments().await?;
        let (kept, mut outcomes) =
            (audit.segments.added.len(), std::mem::take(&mut audit.segments.outcomes));
        let (marks, mut deep) =
            (Vec::from_iter(audit.segments.marks.iter().map(|(_, it)| it.id)), None);
        let (stand_ins, mut erasures) =
            (audit.ledger.state(|state| state.stand_ins().clone()), Vec::new());
        if depth == Depth::Rows || audit.ledger.state(|state| state.last_erasure().is_some()) {
            let history = audit.ledger.into_history().await?;
            let files = Files::new(store.clone());
            audit.damage.extend(erasures::check_stand_ins(&files, &history, &mut outcomes).await);
            audit.damage.extend(erasures::check_settling(&files, &history, &outcomes).await?);
            let listed: HashSet<_> =
                store.list("data").await?.into_iter().map(|it| it.location.to_string()).collect();
            erasures = erasures::describe(&history, |path| listed.contains(path));
            if depth == Depth::Rows {
                deep = Some(deep::check(&files, &history, &mut outcomes).await);
                audit.damage.extend(check_constraints(&files, &history, &outcomes).await?);
            }
            audit.ledger = Windows::checking(store.clone(), history);
        }
        if outcomes.values().any(Result::is_err) {
            // Another writer may have reclaimed those files meanwhile.
            audit.read_ledger().await?;
        }
        let (mut segments, mut bytes) = (0, 0);
        let own = Vec::from_iter(audit.segments.added[..kept].iter().map(|&(_, id)| (id, id)));
        for (id, file) in own.into_iter().chain(stand_ins.iter().map(|(id, it)| (id, it.file.id))) {
            match outcomes.remove(&id) {
                Some(Ok(size)) => (segments, bytes) = (segments + 1, bytes + size),
                Some(Err(error)) if !audit.is_reclaimed()(file) && !may_lack(file) => {
                    audit.note(error)?
                }
                _ => {}
            }
        }
        for id in marks {
            match outcomes.remove(&id) {
                Some(Ok(size)) => bytes += size,
                Some(Err(error)) if !audit.is_reclaimed()(id) && !may_lack(id) => {
                    audit.note(error)?
                }
                _ => {}
            }
        }
        let mut export = None;
        if let Some(claim) = claim.filter(|_| audit.damage.is_empty()) {
            let checked = Box::pin(claim.check(store)).await;
            export = checked.map(Some).or_else(|error| audit.note(error).map(|()| None))?;
        }
        if !audit.damage.is_empty() {
            return Err(report(audit).await);
        }
        #[cfg(feature = "iceberg")]
        let mirrored_through = Box::pin(crate::mirror::check(store)).await?;
        #[cfg(not(feature = "iceberg"))]
        let mirrored_through = None;
        let head_hash = newest.ok_or_else(|| no_such_table(store))?.hash;
        if let Some(ahead) = trust.move_pin(&audit.ledger).await? {
            audit.read_ledger().await?;
            audit.ledger.check_extends(&ahead).await?;
        }
        Ok(Verified {
            events,
            head_hash,
            anchored_through: trust.anchored_through(),
            signed_events,
            packs: audit.copies.count,
            segments,
            bytes,
            // An export's own stand-ins are among them.
            unnamed_files: match export {
                Some(_) => Vec::new(),
                None => audit.segments.unnamed_files(),
            },
            attestations: trust.attestations().to_vec(),
            losses: audit.losses.into_iter().map(|it| it.0).collect(),
            export,
            erasures,
            mirrored_through,
            deep,
        })
    })
    .await
}

/// Tells the files that are absent from an export, and may be.
///
/// Anyone who can delete a table's files can dress it up as one. That gains them nothing unless it is signed
/// and held to an anchor or a key, since they could otherwise add a `reclaim`. Then the reader must expect it.
async fn lacks_other_versions(
    audit: &Audit,
    expected: &Expected,
    claim: Option<&Claim>,
) -> Result<impl Fn(Id) -> bool + use<>> {
    let is_held = !expected.anchors.is_empty() || !expected.keys.is_empty();
    let is_guarded = expected.pin.is_some() || (is_held && audit.signed_events > 0);
    let is_export = claim.is_some_and(|it| it.anchor.last_event() + 1 == audit.next)
        && (expected.is_export || !is_guarded);
    let listed = if is_export { audit.ledger.store().list("data").await? } else { Vec::new() };
    let listed: HashSet<_> =
        listed.iter().filter_map(|it| file_id_at(it.location.as_ref())).collect();
    Ok(move |id| is_export && !listed.contains(&id))
}

/// All the damage, each piece with the points that it spoils.
async fn report(audit: Audit) -> Error {
    let stand_ins = audit.ledger.state(|state| state.stand_ins().clone());
    let segments: HashMap<_, _> = stand_ins.iter().map(|(id, it)| (it.file.id, id)).collect();
    let file_id_of =
        |subject: &Subject| file_id_of(subject).map(|id| segments.get(&id).copied().unwrap_or(id));
    let damaged =
        Vec::from_iter(audit.damage.iter().filter_map(|piece| file_id_of(&piece.subject)));
    let held = match damaged.is_empty() {
        true => HashMap::new(),
        false => {
            audit.ledger.history(|history| history.spoiled_by(damaged)).await.unwrap_or_default()
        }
    };
    // Past a break in the chain, nothing tells which points hold a segment.
    let from = |event: u64| {
        let mut spoiled = Spoiled::default();
        spoiled.events.push(event..=audit.next.saturating_sub(1).max(event));
        spoiled
    };
    let marks = audit.segments.marks.iter().map(|(event, marks)| (marks.id, *event));
    let added: HashMap<_, _> =
        audit.segments.added.iter().map(|&(event, id)| (id, event)).chain(marks).collect();
    let spoiled = |subject: &Subject| match (subject, file_id_of(subject)) {
        (Subject::Event(event), _) => Some(from(*event)),
        (_, Some(id)) => held.get(&id).cloned().or_else(|| added.get(&id).copied().map(from)),
        (_, None) => None,
    };
    let damage = audit.damage.iter().cloned().map(|piece| match piece.subject {
        // Which events differ from an anchor's can't be told from its root.
        Subject::Ledger(_) | Subject::Anchor | Subject::File(_) => piece,
        _ => piece.clone().spoiling(spoiled(&piece.subject).unwrap_or_default()),
    });
    Error::damaged(damage.collect())
}
