//! Turns batches into a series of segments of a target size. No I/O.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use bytes::Bytes;

use super::encoder::{Encoder, value_bytes};
use crate::error::Result;
use crate::ledger::{Id, Segment};
use crate::schema::{ColumnId, TableSchema, conform, leaf_arrays};

/// Sizes are checked after each piece of a batch, and a piece is about this large at most.
const PIECE_BYTES: u64 = 4 << 20;
const PIECE_ROWS: usize = 1 << 16;

/// Batches below this are joined, so that there is enough to share among the cores.
const SMALL_BATCH_BYTES: usize = 512 << 10;

pub struct WriteOptions {
    pub schema: Arc<TableSchema>,
    /// The columns that get bounds.
    pub bounded: HashSet<ColumnId>,
    pub target_bytes: u64,
}

impl WriteOptions {
    pub(super) fn piece_bytes(&self) -> usize {
        self.target_bytes.min(PIECE_BYTES) as usize
    }
}

/// The next bytes of a segment.
pub struct Output {
    pub id: Id,
    pub bytes: Vec<Bytes>,
    /// Set if they are its last.
    pub record: Option<Segment>,
}

pub struct Series {
    options: Arc<WriteOptions>,
    pieces: VecDeque<RecordBatch>,
    open: Option<(Id, Encoder)>,
}

impl Series {
    pub fn new(options: Arc<WriteOptions>) -> Self {
        Self { options, pieces: VecDeque::new(), open: None }
    }

    /// Whether all that was pushed is encoded.
    pub fn is_idle(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn push(&mut self, batches: Vec<RecordBatch>) -> Result<()> {
        let schema = &self.options.schema;
        let measure =
            |batch| conform(&batch, schema).and_then(|batch| Ok((batch_bytes(&batch)?, batch)));
        let batches = batches.into_iter().map(measure).collect::<Result<Vec<_>>>()?;
        for run in batches.chunk_by(|(a, _), (b, _)| *a.max(b) < SMALL_BATCH_BYTES) {
            let batch = match run {
                [(_, batch)] => batch.clone(),
                _ => concat_batches(schema.written(), run.iter().map(|(_, batch)| batch))?,
            };
            let (rows, bytes) =
                (batch.num_rows(), run.iter().map(|(bytes, _)| bytes).sum::<usize>());
            let step = (rows.saturating_mul(self.options.piece_bytes()) / bytes.max(1))
                .clamp(1, PIECE_ROWS);
            self.pieces.extend(
                (0..rows).step_by(step).map(|start| batch.slice(start, step.min(rows - start))),
            );
        }
        Ok(())
    }

    /// Encodes until some bytes are final, or nothing is left. With `is_end`, the
    /// last piece ends its segment.
    pub fn advance(&mut self, is_end: bool) -> Result<Option<Output>> {
        while let Some(piece) = self.pieces.pop_front() {
            let (id, encoder) = match &mut self.open {
                Some(open) => open,
                None => {
                    let encoder = Encoder::new(self.options.schema.clone(), &self.options.bounded)?;
                    self.open.insert((Id(rand::random()), encoder))
                }
            };
            encoder.write(&piece)?;
            if (is_end && self.pieces.is_empty()) || encoder.reaches(self.options.target_bytes)? {
                return self.close();
            }
            let bytes = encoder.take_bytes();
            if !bytes.is_empty() {
                return Ok(Some(Output { id: *id, bytes, record: None }));
            }
        }
        if is_end { self.close() } else { Ok(None) }
    }

    fn close(&mut self) -> Result<Option<Output>> {
        let Some((id, encoder)) = self.open.take() else {
            return Ok(None);
        };
        let (bytes, record) = encoder.finish(id)?;
        Ok(Some(Output { id, bytes, record: Some(record) }))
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
