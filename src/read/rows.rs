//! Reads rows of segments outside any one snapshot, and finds those that an edit affected.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::physical_expr::PhysicalExpr;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::event::{RowSet, StandIns, file_id_of};
use ledgerlake_core::history::{LiveSegment, Part, SegmentEdit, Source};
use ledgerlake_core::schema::{TableSchema, encode_rows};

use super::erased::erasures_in;
use crate::error::{Error, Result};
use crate::scan::{Batches, Diagnose, Scan, ScanMetrics};
use crate::segment::{Files, Positions, positions_in, runs_of};

/// Stands for a row's values, under one [`RowReader`].
pub type RowHash = [u8; 16];

pub fn hash_rows(key: &[u8; 32], rows: &RecordBatch) -> Vec<RowHash> {
    let mut hashes = Vec::with_capacity(rows.num_rows());
    encode_rows(rows, |row| {
        let hash = blake3::keyed_hash(key, row);
        hashes.push(std::array::from_fn(|at| hash.as_bytes()[at]));
    });
    hashes
}

/// A scan, without dictionaries, of segments that need be in no snapshot.
pub fn whole_scan(files: &Files, schema: &TableSchema, segments: Vec<LiveSegment>) -> Result<Scan> {
    Ok(Scan::in_order(files.clone(), schema.unencoded()?.into(), segments))
}

#[derive(Clone)]
pub struct RowReader {
    files: Files,
    stand_ins: StandIns,
    diagnose: Option<Diagnose>,
    work: Arc<ScanMetrics>,
    pub is_for_receipt: bool,
    /// Secret and new, so that no one can choose two rows with one hash.
    key: [u8; 32],
}

impl RowReader {
    pub fn new(files: Files, stand_ins: StandIns, diagnose: Option<Diagnose>) -> Self {
        Self {
            files,
            stand_ins,
            diagnose,
            work: Arc::default(),
            is_for_receipt: false,
            key: rand::random(),
        }
    }

    /// Counts what it reads there.
    pub fn counting(self, work: Arc<ScanMetrics>) -> Self {
        Self { work, ..self }
    }

    /// Of the segments as they are stored, under columns that allow for their erased cells.
    pub fn scan(&self, schema: Arc<TableSchema>, segments: &[LiveSegment]) -> Scan {
        let segments = Vec::from_iter(segments.iter().map(|live| live.stored(&self.stand_ins)));
        let schema = schema.with_nulls_in(|id| erasures_in(&segments).any(|it| it.has_column(id)));
        let scan = Scan::in_order(self.files.clone(), schema, segments);
        let diagnose = self.diagnose.clone().unwrap_or(scan.diagnose.clone());
        let receipt_row_bytes = self.is_for_receipt.then_some(0);
        Scan { diagnose, work: self.work.clone(), receipt_row_bytes, ..scan }
    }

    /// The rows of `segments` in order, or only those at some positions, counted through all of them.
    /// A row that is erased whole keeps its place, as nulls.
    pub fn read(
        &self,
        schema: Arc<TableSchema>,
        segments: &[LiveSegment],
        only: Option<&RowSet>,
    ) -> Batches {
        let scan = Scan { keeps_blank_rows: true, ..self.scan(schema, segments) };
        only.into_iter().fold(scan, Scan::only).into_stream()
    }

    /// For an error in reading any file.
    pub async fn diagnose(&self, error: Error) -> Error {
        let named = error.damage().first().and_then(|piece| file_id_of(&piece.subject));
        match self.diagnose.as_ref().zip(named) {
            Some((diagnose, file)) => diagnose(file, error).await,
            None => error,
        }
    }

    pub async fn hidden_in(&self, live: &LiveSegment) -> Result<Arc<Positions>> {
        match self.files.hidden_in(live).await {
            Err(error) => Err(self.diagnose(error).await),
            hidden => hidden,
        }
    }

    /// The scan of its rows, under its own columns.
    pub async fn scan_of(&self, part: &Part) -> Result<Scan> {
        let schema = Arc::new(part.schema.unencoded()?);
        let at = |live: &LiveSegment, rows: Positions| {
            self.scan(schema.clone(), &[live.with_marks(None)]).only(&runs_of(&rows).collect())
        };
        Ok(match &part.source {
            Source::Whole(_) => self.scan(schema.clone(), part.holders()),
            Source::Hidden(live, marks) => {
                let hidden = self.hidden_in(&live.with_marks(Some(marks.clone()))).await?;
                at(live, &*hidden - &*self.hidden_in(live).await?)
            }
            Source::Before(edit) | Source::After(edit) => {
                self.scan(schema.clone(), part.holders()).only(&self.affected(edit).await?)
            }
            Source::Erased(live, rows) => {
                let shown = positions_in(rows.runs()) - &*self.hidden_in(live).await?;
                Scan { keeps_blank_rows: true, ..at(live, shown) }
            }
        })
    }

    /// Its rows under `columns`, which can hold them. Any that fail the `hint` may be left out.
    pub async fn part(
        self,
        part: Part,
        columns: Arc<TableSchema>,
        hint: Option<Arc<dyn PhysicalExpr>>,
    ) -> Result<Batches> {
        let scan = self.scan_of(&part).await?;
        let schema = scan.schema.clone();
        let rows = Scan { hint: hint.filter(|_| schema == columns), ..scan }.into_stream();
        let reshape = move |rows: Result<RecordBatch>| {
            Ok(RecordBatch::try_new(
                columns.declared().clone(),
                columns.reshaped(&rows?, &schema)?,
            )?)
        };
        Ok(rows.map(reshape).boxed())
    }

    pub async fn hash(&self, rows: RecordBatch) -> Result<Vec<RowHash>> {
        let (key, bytes) = (self.key, rows.get_array_memory_size() as u64);
        self.files.store().compute(bytes, move || Ok(hash_rows(&key, &rows))).await
    }

    pub fn hashes(&self, batches: Batches) -> BoxStream<'static, Result<RowHash>> {
        let reader = self.clone();
        let hashed = batches.and_then(move |rows| {
            let reader = reader.clone();
            async move { Ok(futures::stream::iter(reader.hash(rows).await?).map(Ok::<_, Error>)) }
        });
        hashed.try_flatten().boxed()
    }

    fn side(
        &self,
        step: &SegmentEdit,
        segments: &[LiveSegment],
        only: Option<&RowSet>,
    ) -> Result<BoxStream<'static, Result<RowHash>>> {
        Ok(self.hashes(self.read(Arc::new(step.schema.unencoded()?), segments, only)))
    }

    /// The rows of the old segment that were taken out or changed.
    pub async fn affected(&self, step: &SegmentEdit) -> Result<RowSet> {
        if step.listed.is_empty() { self.compare(step).await } else { Ok(step.listed.clone()) }
    }

    /// Reads both sides, and refuses them unless all rows but the affected ones were kept in order.
    /// If those aren't listed, they are the ones that differ. Of equal rows the first count as kept.
    pub async fn compare(&self, step: &SegmentEdit) -> Result<RowSet> {
        let mut old = self.side(step, std::slice::from_ref(&step.old), None)?;
        let mut new = self.side(step, &step.new, None)?;
        let (mut affected, mut position, mut next) = (RowSet::default(), 0, new.try_next().await?);
        let mut is_sound = true;
        while let Some(row) = old.try_next().await? {
            let is_same = next == Some(row);
            let is_affected =
                if step.listed.is_empty() { !is_same } else { step.listed.contains(position) };
            is_sound &= is_same || is_affected;
            if is_affected {
                affected.push(position..position + 1);
            }
            if step.is_update || !is_affected {
                next = new.try_next().await?;
            }
            position += 1;
        }
        if is_sound && next.is_none() {
            return Ok(affected);
        }
        let problem = format!("doesn't hold the rows that event {} kept", step.event);
        Err(step.new.first().unwrap_or(&step.old).record.damage(problem).into())
    }

    /// Whether a row that was taken out has an equal that was kept. Which was which is then unknown.
    pub async fn has_twins(&self, step: &SegmentEdit, gone: &RowSet) -> Result<bool> {
        let gone = self.side(step, std::slice::from_ref(&step.old), Some(gone))?;
        let (gone, mut kept): (HashSet<_>, _) =
            (gone.try_collect().await?, self.side(step, &step.new, None)?);
        while let Some(row) = kept.try_next().await? {
            if gone.contains(&row) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
