//! Holds an export's `rows.parquet` to its segments, and those to its ledger.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use futures::TryStreamExt;
use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::Time;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{Column, TableSchema, conform};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde::Deserialize;

use super::erasures::vouched_columns;
use super::staging::{SUMS, check_sums, read_part};
use crate::context::{Options, TableContext};
use crate::error::{Damage, Error, ErrorKind, Result, without_panic};
use crate::evidence::Anchor;
use crate::log::{Expected, NO_EVENT, POINT, Point};
use crate::output::{Format, RowsHasher, digest_of_file};
use crate::read::PinnedSnapshot;
use crate::scan::Scan;
use crate::segment::{Positions, positions_in};
use crate::store::Store;

pub const ANCHOR: &str = "anchor";
pub const TIMESTAMP: &str = "anchor.tsr";
pub const ROWS: &str = "rows.parquet";
pub const CHECKER: &str = "check.py";
pub const REPORT: &str = "report.html";
/// All that an export's folder may hold.
pub const EXPORTED: [&str; 9] =
    [ANCHOR, TIMESTAMP, ROWS, CHECKER, REPORT, POINT, SUMS, "_ledger", "data"];

/// What [`verify`](crate::TableBuilder::verify) found an export to hold.
///
/// [`AppendableTable::export`](crate::AppendableTable::export) has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExportCheck {
    /// The export's own anchor. It is evidence only as far as somebody else vouches for it.
    pub anchor: Anchor,
    /// The event that made the exported snapshot.
    pub event: u64,
    /// That snapshot.
    pub snapshot_id: Digest,
    /// How many rows `rows.parquet` has. They are the snapshot's, in order.
    pub rows: u64,
    /// The snapshot's columns that it leaves out.
    pub columns_left_out: Vec<String>,
    /// Those that are only vouched for in some segment, since cells are erased or left out there.
    pub vouched_columns: Vec<String>,
    /// How many rows lack cells, or are missing, by an erasure that the exported ledger doesn't have.
    pub rows_erased_later: u64,
}

/// What a folder says that it is an export of.
pub struct Claim {
    folder: PathBuf,
    pub anchor: Anchor,
    stated: Stated,
}

#[derive(Deserialize)]
struct Stated {
    point: StatedPoint,
    snapshot_id: Digest,
    rows: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum StatedPoint {
    Event(u64),
    Time(Time),
    Snapshot(String),
    Tag(String),
    Branch(String),
}

impl Claim {
    /// `None` if it is only a table, and no export `is_expected`.
    pub async fn find(store: &Store, is_expected: bool) -> Result<Option<Self>> {
        let folder = PathBuf::from(store.full_path(""));
        let has = |name| store.tuning().may_be_export && folder.join(name).is_file();
        if [POINT, ROWS, CHECKER].into_iter().filter(|&name| has(name)).count() < 2 {
            let problem = || {
                Damage::file(POINT, format!("is missing: {store} is no export in a local folder"))
            };
            return if is_expected { Err(problem().into()) } else { Ok(None) };
        }
        let malformed = |name, error: &dyn std::fmt::Display| {
            Damage::file(name, format!("is malformed: {error}"))
        };
        let anchor = String::from_utf8_lossy(&read_part(&folder, ANCHOR).await?).parse::<Anchor>();
        let mut anchor = anchor.map_err(|error| malformed(ANCHOR, &error))?;
        if has(TIMESTAMP) {
            anchor = anchor.with_timestamp(&read_part(&folder, TIMESTAMP).await?);
        }
        let stated = serde_json::from_slice(&read_part(&folder, POINT).await?);
        let stated = stated.map_err(|error| malformed(POINT, &error))?;
        Ok(Some(Self { folder, anchor, stated }))
    }

    pub async fn check(self, store: &Store) -> Result<ExportCheck> {
        let pinned = Arc::new(self.pin(store).await?);
        let segments = pinned.snapshot.segments.clone();
        pinned.check().await?;
        let files = pinned.table.files();
        futures::StreamExt::map(files.prove_all(&segments), |it| it.1.map(drop))
            .try_collect::<()>()
            .await?;

        let names = self.names_in_rows().await?;
        let columns = pinned.resolved.schema.columns().iter().cloned();
        let (kept, left_out): (Vec<_>, Vec<_>) = columns.partition(|it| names.contains(&it.name));
        let wrong = || Damage::file(ROWS, "doesn't hold the rows of the exported snapshot");
        if kept.is_empty()
            || !left_out.iter().all(|column| segments.iter().all(|it| lacks(it, column)))
        {
            return Err(wrong().into());
        }
        let schema = Arc::new(TableSchema::try_from(kept)?.unencoded()?).with_nulls_in(|_| true);
        let (mut hasher, mut rows) = (RowsHasher::new(schema.written())?, 0);
        let mut batches =
            Scan::in_order(files.clone(), schema.clone(), segments.clone()).into_stream();
        while let Some(batch) = batches.try_next().await? {
            hasher.update(&conform(&batch, &schema)?);
            rows += batch.num_rows() as u64;
        }
        if digest_of_file(&self.folder.join(ROWS), Some(Format::Parquet)).await?
            != Some(hasher.take())
        {
            return Err(wrong().into());
        }
        check_sums(&self.folder, &[ROWS, CHECKER, REPORT, TIMESTAMP]).await?;
        Ok(ExportCheck {
            anchor: self.anchor,
            event: pinned.resolved.made_by,
            snapshot_id: pinned.snapshot.id,
            rows,
            columns_left_out: left_out.into_iter().map(|it| it.name).collect(),
            vouched_columns: vouched_columns(&schema, &segments),
            rows_erased_later: erased_later(&pinned, &schema).await?,
        })
    }

    async fn pin(&self, store: &Store) -> Result<PinnedSnapshot> {
        let table =
            TableContext::open(store.clone(), Options::default(), Expected::default()).await?;
        let point = match &self.stated.point {
            &StatedPoint::Event(event) => Point::Event(event),
            StatedPoint::Time(time) => Point::Time(time.utc()),
            StatedPoint::Snapshot(id) => Point::Snapshot(id.clone()),
            StatedPoint::Tag(name) => Point::Tag(name.clone()),
            StatedPoint::Branch(name) => Point::Branch(name.clone()),
        };
        let false_claim = || Error::from(Damage::file(POINT, "doesn't say what the ledger does"));
        let pinned = match PinnedSnapshot::at(&table.as_at(&self.anchor.0).await?, point).await {
            Err(error) if matches!(error.kind(), ErrorKind::NoSuchPoint | ErrorKind::Reclaimed) => {
                Err(false_claim())
            }
            pinned => pinned,
        }?;
        let (node, stated) = (&pinned.resolved.node, &self.stated);
        let holds =
            pinned.resolved.settled && (node.id, node.rows) == (stated.snapshot_id, stated.rows);
        holds.then_some(pinned).ok_or_else(false_claim)
    }

    /// None if it doesn't decode.
    async fn names_in_rows(&self) -> Result<Vec<String>> {
        let path = self.folder.join(ROWS);
        let read = move || {
            let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path).ok()?).ok()?;
            Some(reader.schema().fields().iter().map(|field| field.name().clone()).collect())
        };
        let names = tokio::task::spawn_blocking(move || without_panic(read)).await?;
        Ok(names.ok().flatten().unwrap_or_default())
    }
}

/// Whether the exported segment has no cell of this column.
fn lacks(live: &LiveSegment, column: &Column) -> bool {
    let erased = live.stand_in.as_ref().map_or(0, |it| it.erased_in(column.id).count());
    live.schema.column(column.id).is_none() || erased == live.record.rows
}

async fn erased_later(pinned: &PinnedSnapshot, schema: &TableSchema) -> Result<u64> {
    let mut rows = 0;
    for live in &pinned.snapshot.segments {
        let Some(stand_in) = &live.stand_in else {
            continue;
        };
        let lacking = stand_in.rows_of(|it| {
            it.event == NO_EVENT && schema.columns().iter().any(|column| it.has_column(column.id))
        });
        let lacking: Positions = positions_in(lacking.runs());
        rows += (lacking - &*pinned.hidden_in(live).await?).len();
    }
    Ok(rows)
}
