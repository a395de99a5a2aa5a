//! Reads rows of segments outside any one snapshot, and finds those that an edit affected.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::event::RowSet;
use ledgerlake_core::history::{LiveSegment, SegmentEdit};
use ledgerlake_core::schema::{TableSchema, encode_rows};

use crate::error::{Error, Result};
use crate::scan::{Batches, Diagnose, Scan};
use crate::segment::Files;

/// Stands for a row's values, under one [`RowReader`].
pub type RowHash = [u8; 16];

#[derive(Clone)]
pub struct RowReader {
    files: Files,
    diagnose: Option<Diagnose>,
    /// Secret and new, so that no one can choose two rows with one hash.
    key: [u8; 32],
}

impl RowReader {
    pub fn new(files: Files, diagnose: Option<Diagnose>) -> Self {
        Self { files, diagnose, key: rand::random() }
    }

    /// The rows of `segments` in order, or only those at some positions, counted through all of them.
    pub fn read(
        &self,
        schema: Arc<TableSchema>,
        segments: &[LiveSegment],
        only: Option<&RowSet>,
    ) -> Result<Batches> {
        let mut scan = Scan::in_order(self.files.clone(), schema, segments.to_vec());
        scan.diagnose = self.diagnose.clone().unwrap_or(scan.diagnose);
        only.into_iter().fold(scan, Scan::only).into_stream()
    }

    pub async fn hash(&self, rows: RecordBatch) -> Result<Vec<RowHash>> {
        let (key, bytes) = (self.key, rows.get_array_memory_size() as u64);
        let hash = move || {
            let mut hashes = Vec::with_capacity(rows.num_rows());
            encode_rows(&rows, |row| {
                let hash = blake3::keyed_hash(&key, row);
                hashes.push(std::array::from_fn(|at| hash.as_bytes()[at]));
            });
            Ok(hashes)
        };
        self.files.store().compute(bytes, hash).await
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
        Ok(self.hashes(self.read(Arc::new(step.schema.unencoded()?), segments, only)?))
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
