//! An export opens as a table, but some of its segments may have stand-ins that no event names.
//!
//! Nothing in the chain vouches for those. So only their columns that can be proven are read, and
//! nothing is ever written to such a table.

use std::sync::Arc;

use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{ErasedCells, RowSet, Segment, StandIn, StandIns};
use ledgerlake_core::schema::ColumnId;
use serde::{Deserialize, Serialize};

use super::packs::read_copy;
use crate::error::Result;
use crate::store::Store;

pub const POINT: &str = "point.json";

/// Stands for the event of an erasure that isn't in the ledger.
pub const NO_EVENT: u64 = u64::MAX;

/// As `point.json` has it.
#[derive(Serialize, Deserialize)]
pub struct ExportedStandIn {
    segment: Id,
    file: Arc<Segment>,
    erasures: Vec<Loss>,
}

#[derive(Serialize, Deserialize)]
struct Loss {
    /// `None` for what the export itself leaves out.
    event: Option<u64>,
    rows: RowSet,
    columns: Option<Vec<ColumnId>>,
}

impl ExportedStandIn {
    pub fn of(segment: Id, StandIn { file, erasures }: StandIn) -> Self {
        let loss = |ErasedCells { event, rows, columns, .. }| Loss {
            event: Some(event).filter(|&it| it != NO_EVENT),
            rows,
            columns,
        };
        Self { segment, file, erasures: erasures.into_iter().map(loss).collect() }
    }
}

/// Those of an export, with the `recorded` ones. `None` if it has no others, or is no export.
pub async fn read_exported(store: &Store, recorded: &StandIns) -> Result<Option<StandIns>> {
    #[derive(Deserialize)]
    struct Point {
        stand_ins: Vec<ExportedStandIn>,
    }
    let text = if store.tuning().may_be_export { read_copy(store, POINT).await? } else { None };
    let point = text.and_then(|text| serde_json::from_slice::<Point>(&text).ok());
    let mut all = recorded.clone();
    for ExportedStandIn { segment, file, erasures } in point.into_iter().flat_map(|it| it.stand_ins)
    {
        let known = recorded.get(segment).map_or(&[][..], |it| &it.erasures);
        let more = erasures.into_iter().skip(known.len());
        let more = more.map(|Loss { rows, columns, .. }| ErasedCells {
            event: NO_EVENT,
            guarded: false,
            rows,
            columns,
        });
        let stand_in = StandIn { file, erasures: known.iter().cloned().chain(more).collect() };
        // In a table that has the file on record, anyone could have planted this one.
        let on_record = recorded.get(segment).map_or(segment, |it| it.file.id);
        if stand_in.last_event() == NO_EVENT
            && stand_in.check_alone().is_ok()
            && store.head(&Segment::path_of(on_record)).await?.is_none()
        {
            all.insert(segment, stand_in);
        }
    }
    Ok((!all.is_same(recorded)).then_some(all))
}
