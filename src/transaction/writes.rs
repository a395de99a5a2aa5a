//! The files of a transaction. New rows pass the table's constraints here, whoever brings them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{Marks, Segment};
use ledgerlake_core::schema::{conform, conform_rewritten};

use super::Transaction;
use crate::constraints::{Ascending, RowChecks};
use crate::error::Result;
use crate::scan::Batches;
use crate::segment::{BloomUse, Positions, WriteOptions, Written};

/// The batch as it will be written.
fn conformed(batch: &RecordBatch, options: &WriteOptions) -> Result<RecordBatch> {
    Ok(if options.is_rewrite { conform_rewritten } else { conform }(batch, &options.schema)?)
}

impl Transaction {
    /// Writes new or changed rows as segments, for an action to name, in the table's clustering order.
    pub async fn write(
        &mut self,
        rows: Batches,
        options: &WriteOptions,
    ) -> Result<Vec<Arc<Segment>>> {
        let cluster_by = self.properties(&options.schema)?.cluster_by;
        if cluster_by.is_empty() {
            return self.write_in_order(rows, options).await;
        }
        let form = options.clone();
        let rows = rows.map(move |batch| conformed(&batch?, &form)).boxed();
        self.write_in_order(self.table.executor().sort(rows, cluster_by), options).await
    }

    /// The same, in the order in which they come.
    pub async fn write_in_order(
        &mut self,
        rows: BoxStream<'_, Result<RecordBatch>>,
        options: &WriteOptions,
    ) -> Result<Vec<Arc<Segment>>> {
        let properties = self.properties(&options.schema)?;
        let checks = RowChecks::new(&properties, &options.schema)?;
        if checks.is_empty() {
            return self.write_moved(rows, options).await;
        }
        let (mut order, mut ascends) = (Ascending::default(), true);
        let checked = rows.and_then(|batch| {
            std::future::ready(conformed(&batch, options).and_then(|batch| {
                checks.check(&batch)?;
                let key = Vec::from_iter(properties.key.iter().map(|&at| batch.column(at).clone()));
                ascends = ascends && order.next(&key)?.is_none();
                Ok(batch)
            }))
        });
        let segments = self.write_moved(checked.boxed(), options).await?;
        if !properties.key.is_empty() {
            self.keys.note_written(&segments, ascends);
        }
        Ok(segments)
    }

    /// Writes rows that the table has already, and that need no checks.
    pub async fn write_moved(
        &mut self,
        rows: BoxStream<'_, Result<RecordBatch>>,
        options: &WriteOptions,
    ) -> Result<Vec<Arc<Segment>>> {
        let options = self.complete(options)?;
        self.finish_writing().await?;
        let Written { segments, last } = self.table.files().write(rows, &options.into()).await?;
        self.written.extend(segments.iter().map(|segment| segment.path()));
        self.last_upload = last;
        Ok(segments)
    }

    /// With what the properties ask of new segments.
    pub fn complete(&self, options: &WriteOptions) -> Result<WriteOptions> {
        let (properties, mut options) = (self.properties(&options.schema)?, options.clone());
        // Without bounds, neither would spare any reading.
        let ordering = properties.key.iter().chain(&properties.cluster_by);
        options.bounded.extend(ordering.map(|&at| options.schema.columns()[at].id));
        let personal = properties.personal.iter().map(|&at| options.schema.columns()[at].id);
        options.personal = personal.filter(|id| !options.ordinary.contains(id)).collect();
        let of_key = properties.bloom_key.map(|id| (id, BloomUse::UnlessSorted));
        let asked = properties.bloom.iter().map(|&id| (id, BloomUse::Always));
        options.bloom = of_key.into_iter().chain(asked).collect();
        Ok(options)
    }

    /// Lets all its segments be read.
    pub async fn finish_writing(&mut self) -> Result<()> {
        std::mem::take(&mut self.last_upload).finish().await
    }

    /// For each segment, all the rows that are to be hidden.
    pub async fn write_marks(&mut self, all: Vec<(Id, Positions)>) -> Result<Vec<Arc<Marks>>> {
        let last = std::mem::take(&mut self.last_upload);
        let (stored, marks) =
            futures::join!(last.finish(), self.table.files().write_marks(all, &mut self.written));
        stored.and(marks)
    }
}
