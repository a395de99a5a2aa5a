//! Holds each erasure to what it says it did, and tells what of the rest is proven.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::StreamExt;
use ledgerlake_core::event::{Assurance, Event, MAIN};
use ledgerlake_core::history::{History, LiveSegment};
use ledgerlake_core::schema::{ColumnId, TableSchema};

use super::deep::Outcomes;
use crate::error::{Damage, Result};
use crate::segment::{Files, Positions, Recheck, positions_in};

/// An erasure as [`verify`](crate::AppendableTable::verify) found it.
///
/// [`AppendableTable::erase`](crate::AppendableTable::erase) has an example.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct ErasureCheck {
    /// The event that made it.
    pub event: u64,
    /// How many stored rows it touched.
    pub rows: u64,
    /// How many segments have them.
    pub segments: u64,
    /// How many of those have been reclaimed since. The rest of this is about the others.
    pub segments_reclaimed: u64,
    /// Whether it erased whole rows.
    pub whole_rows: bool,
    /// The columns that it erased cells of.
    pub erased_columns: Vec<String>,
    /// Those in which every cell that is left is the one that was first committed.
    pub proven_columns: Vec<String>,
    /// Those for which there is only an erasure's writer's word, in some of the segments.
    pub vouched_columns: Vec<String>,
    /// The paths of the files that it replaced, and that are still there. Running it again deletes them.
    pub undeleted_files: Vec<String>,
}

/// Hashes and proves each stand-in. Its outcome stands for its segment's.
pub async fn check_stand_ins(
    files: &Files,
    history: &History,
    outcomes: &mut Outcomes,
) -> Vec<Damage> {
    let (mut erased, mut damage) = (Vec::new(), Vec::new());
    for (id, stand_in) in history.state().stand_ins().iter() {
        let no_segment =
            || Damage::event(stand_in.last_event(), format!("erases in {id}, which is no segment"));
        history
            .stored_segment(id)
            .map_or_else(|| damage.push(no_segment()), |live| erased.push(live));
    }
    let records = erased.iter().map(|live| live.file().clone()).collect();
    let mut checked: HashMap<_, _> = files.check_whole(records, Recheck::WithTail).collect().await;
    let whole =
        Vec::from_iter(erased.iter().filter(|live| checked[&live.file().id].is_ok()).cloned());
    let proofs: Vec<_> = files.prove_all(&whole).collect().await;
    checked.extend(proofs.into_iter().filter(|(_, proven)| proven.is_err()));
    outcomes.extend(
        erased.iter().filter_map(|live| Some((live.record.id, checked.remove(&live.file().id)?))),
    );
    damage
}

/// An event that settles a branch must hide the rows that are erased whole by then, and no others.
pub async fn check_settling(
    files: &Files,
    history: &History,
    outcomes: &Outcomes,
) -> Result<Vec<Damage>> {
    let mut damage = Vec::new();
    for body in history.events().iter().map(|event| &event.body).filter(|body| body.settles()) {
        let marks: HashMap<_, _> =
            body.marks().iter().map(|marks| (marks.segment, marks)).collect();
        for before in body.changed().filter_map(|id| history.segment_before(body.event, id)) {
            let id = before.record.id;
            let after = marks.get(&id).map(|&marks| before.with_marks(Some(marks.clone())));
            let mut needed = before.files().chain(after.iter().flat_map(LiveSegment::files));
            let Some(stand_in) = history
                .state()
                .stand_ins()
                .get(id)
                .filter(|_| needed.all(|id| matches!(outcomes.get(&id), Some(Ok(_)))))
            else {
                continue;
            };
            let blank = stand_in.rows_of(|it| it.columns.is_none() && it.event <= body.event);
            let hidden = match &after {
                Some(after) => Positions::clone(&*files.hidden_in(after).await?),
                None => positions_in(std::iter::once(0..before.record.rows)),
            };
            if hidden != positions_in(blank.runs()) | &*files.hidden_in(&before).await? {
                damage.push(Damage::event(
                    body.event,
                    format!("hides other rows of segment {id} than are erased"),
                ));
            }
        }
    }
    Ok(damage)
}

/// `is_listed` says whether a path was in the store.
pub fn describe(history: &History, is_listed: impl Fn(&str) -> bool) -> Vec<ErasureCheck> {
    let today = history.state().branch(MAIN).map(|head| &head.schema);
    let mut replaced = HashMap::new();
    let describe = |event: &Arc<Event>| {
        let erasures = Some(event.body.erasures()).filter(|it| !it.is_empty())?;
        let ([mut erased, mut proven, mut vouched], mut undeleted_files) =
            ([const { BTreeSet::new() }; 3], Vec::new());
        let mut segments_reclaimed = 0;
        for erasure in erasures {
            let old = replaced.insert(erasure.segment, erasure.file.id).unwrap_or(erasure.segment);
            undeleted_files.extend(
                Some(ledgerlake_core::event::Segment::path_of(old)).filter(|it| is_listed(it)),
            );
            let live = history.stored_segment(erasure.segment)?;
            segments_reclaimed += u64::from(live.stand_in.is_none());
            for column in live.schema.columns() {
                let name = (
                    column.id,
                    today.and_then(|it| it.column(column.id)).unwrap_or(column).name.clone(),
                );
                erased.extend(
                    erasure
                        .columns
                        .as_ref()
                        .is_none_or(|ids| ids.contains(&column.id))
                        .then(|| name.clone()),
                );
                match live.stand_in.as_ref().map(|it| it.assurance(&live.record, column.id)) {
                    Some(Assurance::Vouched) => vouched.insert(name),
                    Some(_) => proven.insert(name),
                    None => false,
                };
            }
        }
        Some(ErasureCheck {
            event: event.body.event,
            rows: erasures.iter().map(|erasure| erasure.rows.count()).sum(),
            segments: erasures.len() as u64,
            segments_reclaimed,
            whole_rows: erasures.iter().any(|erasure| erasure.columns.is_none()),
            erased_columns: names(erased),
            proven_columns: names(&proven - &vouched),
            vouched_columns: names(vouched),
            undeleted_files,
        })
    };
    history.events().iter().filter_map(describe).collect()
}

/// The names of the columns of `schema` for which some stand-in has no proof.
pub fn vouched_columns(schema: &TableSchema, copies: &[LiveSegment]) -> Vec<String> {
    let mut vouched = BTreeSet::new();
    for (live, stand_in) in copies.iter().filter_map(|live| Some((live, live.stand_in.as_ref()?))) {
        let own = live.schema.columns().iter().filter_map(|column| schema.column(column.id));
        let own = own.filter(|it| stand_in.assurance(&live.record, it.id) == Assurance::Vouched);
        vouched.extend(own.map(|column| (column.id, column.name.clone())));
    }
    names(vouched)
}

/// Each once, though a column that was converted or added again has another id.
fn names(columns: BTreeSet<(ColumnId, String)>) -> Vec<String> {
    let mut seen = HashSet::new();
    columns.into_iter().map(|(_, name)| name).filter(|name| seen.insert(name.clone())).collect()
}
