//! Streams rows into segment files of a target size.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::task::spawn_blocking;

use super::Files;
use super::encoder::{Encoder, value_bytes};
use crate::error::Result;
use crate::ledger::{Id, Segment};
use crate::schema::{ColumnId, TableSchema, conform, leaf_arrays};
use crate::store::{CONCURRENT_REQUESTS, Upload};

/// Sizes are checked after each piece of a batch, and a piece is about this large at most.
const PIECE_BYTES: u64 = 4 << 20;
const PIECE_ROWS: usize = 1 << 16;

pub struct WriteOptions {
    pub schema: Arc<TableSchema>,
    /// The columns that get bounds.
    pub bounded: HashSet<ColumnId>,
    pub target_bytes: u64,
}

struct Writer<'a> {
    files: &'a Files,
    options: &'a WriteOptions,
    /// The segment being written.
    upload: Option<(Id, Upload)>,
    /// Every file that may exist, finished or not.
    started: Vec<Id>,
    finished: Vec<Arc<Segment>>,
}

impl Files {
    /// Writes the rows, in order, as durable segments. After an error none are left.
    pub async fn write(
        &self,
        batches: BoxStream<'_, Result<RecordBatch>>,
        options: &WriteOptions,
    ) -> Result<Vec<Arc<Segment>>> {
        let mut writer = Writer {
            files: self,
            options,
            upload: None,
            started: Vec::new(),
            finished: Vec::new(),
        };
        let Err(error) = writer.run(batches).await else {
            return Ok(writer.finished);
        };
        if let Some((_, upload)) = writer.upload {
            upload.abort().await;
        }
        self.discard(writer.started).await;
        Err(error)
    }

    /// Deletes files that no event names. A failure only leaves litter, so it is logged.
    pub async fn discard(&self, ids: Vec<Id>) {
        if let Err(error) = self.delete(ids).await {
            tracing::warn!(%error, "couldn't delete a segment that was never committed");
        }
    }

    pub async fn delete(&self, ids: Vec<Id>) -> Result<()> {
        let delete = |id| async move { self.store.delete(&Segment::path_of(id)).await };
        futures::stream::iter(ids)
            .map(Ok)
            .try_for_each_concurrent(CONCURRENT_REQUESTS, delete)
            .await
    }
}

impl Writer<'_> {
    async fn run(&mut self, mut batches: BoxStream<'_, Result<RecordBatch>>) -> Result<()> {
        let mut open = None;
        while let Some(batch) = batches.try_next().await? {
            let (schema, piece_bytes) =
                (self.options.schema.clone(), self.options.target_bytes.min(PIECE_BYTES));
            for piece in
                spawn_blocking(move || cut(&conform(&batch, &schema)?, piece_bytes)).await??
            {
                let (encoder, is_full) = self.encode(open.take(), piece).await?;
                if is_full {
                    self.finish(encoder).await?;
                } else {
                    open = Some(encoder);
                }
            }
        }
        match open {
            Some(encoder) => self.finish(encoder).await,
            None => Ok(()),
        }
    }

    /// Also returns whether the segment has reached its size.
    async fn encode(
        &mut self,
        open: Option<Encoder>,
        piece: RecordBatch,
    ) -> Result<(Encoder, bool)> {
        let mut encoder = match open {
            Some(encoder) => encoder,
            None => Encoder::new(self.options.schema.clone(), &self.options.bounded)?,
        };
        let target_bytes = self.options.target_bytes;
        let write = move || {
            encoder
                .write(&piece)
                .and_then(|()| encoder.reaches(target_bytes))
                .map(|is_full| (encoder, is_full))
        };
        let (mut encoder, is_full) = spawn_blocking(write).await??;
        let bytes = encoder.take_bytes();
        if !bytes.is_empty() {
            self.upload().1.write(bytes).await?;
        }
        Ok((encoder, is_full))
    }

    async fn finish(&mut self, encoder: Encoder) -> Result<()> {
        let id = self.upload().0;
        let (bytes, record) = spawn_blocking(move || encoder.finish(id)).await??;
        self.upload().1.write(bytes).await?;
        if let Some((_, upload)) = self.upload.take() {
            upload.finish().await?;
        }
        self.finished.push(Arc::new(record));
        Ok(())
    }

    fn upload(&mut self) -> &mut (Id, Upload) {
        self.upload.get_or_insert_with(|| {
            let id = Id(rand::random());
            self.started.push(id);
            (id, self.files.store.upload(&Segment::path_of(id)))
        })
    }
}

/// The size of a batch's own values, however large the buffers that it shares.
pub fn batch_bytes(batch: &RecordBatch) -> Result<usize> {
    batch
        .columns()
        .iter()
        .map(|column| Ok(leaf_arrays(column)?.iter().map(value_bytes).sum::<usize>()))
        .sum()
}

/// Slices a batch into pieces of about `piece_bytes` of values.
fn cut(batch: &RecordBatch, piece_bytes: u64) -> Result<Vec<RecordBatch>> {
    let rows = batch.num_rows();
    let bytes = batch_bytes(batch)?.max(1);
    let step = (rows.saturating_mul(piece_bytes as usize) / bytes).clamp(1, PIECE_ROWS);
    let starts = (0..rows).step_by(step);
    Ok(starts.map(|start| batch.slice(start, step.min(rows - start))).collect())
}
