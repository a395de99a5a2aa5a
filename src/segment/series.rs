//! Turns batches into a series of segments of a target size. No I/O.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;

use super::encoder::{Encoder, leaves_of, value_bytes};
use crate::error::Result;
use crate::ledger::{Id, Segment};
use crate::schema::{ColumnId, TableSchema, conform};

/// Rows are encoded in pieces of about this size at most, which are cut from large batches and
/// made up of small ones. Sizes are checked after each.
const PIECE_BYTES: u64 = 4 << 20;
const PIECE_ROWS: usize = 1 << 16;

/// Starting and ending a column takes about as long as encoding this much.
const COLUMN_WORK_BYTES: usize = 4 << 10;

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

#[derive(Default)]
struct Piece {
    slices: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

pub struct Series {
    options: Arc<WriteOptions>,
    pieces: VecDeque<Piece>,
    open: Option<(Id, Encoder)>,
}

impl Series {
    pub fn new(options: Arc<WriteOptions>) -> Self {
        Self { options, pieces: VecDeque::new(), open: None }
    }

    /// About how many bytes' worth of work it is to encode `batches`, and to end their segment.
    pub fn work_for(&self, batches: &[RecordBatch]) -> u64 {
        if self.open.is_some() || !self.is_idle() {
            return u64::MAX;
        }
        let bytes: usize = batches.iter().map(RecordBatch::get_array_memory_size).sum();
        (bytes + self.options.schema.walk().count() * COLUMN_WORK_BYTES) as u64
    }

    /// Whether all that was pushed is encoded.
    pub fn is_idle(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn push(&mut self, batches: Vec<RecordBatch>) -> Result<()> {
        let piece_bytes = self.options.piece_bytes();
        for batch in batches {
            let batch = conform(&batch, &self.options.schema)?;
            let (rows, bytes) = (batch.num_rows(), batch_bytes(&batch)?.max(1));
            let step = (rows.saturating_mul(piece_bytes) / bytes).clamp(1, PIECE_ROWS);
            for start in (0..rows).step_by(step) {
                let slice = batch.slice(start, step.min(rows - start));
                let bytes = bytes.saturating_mul(slice.num_rows()) / rows;
                let has_room = |last: &mut Piece| {
                    last.rows + slice.num_rows() <= PIECE_ROWS && last.bytes + bytes <= piece_bytes
                };
                let mut piece = self.pieces.pop_back_if(has_room).unwrap_or_default();
                (piece.rows, piece.bytes) = (piece.rows + slice.num_rows(), piece.bytes + bytes);
                piece.slices.push(slice);
                self.pieces.push_back(piece);
            }
        }
        Ok(())
    }

    /// Encodes until some bytes are final, or nothing is left. With `is_end`, the
    /// last piece ends its segment.
    pub fn advance(&mut self, is_end: bool) -> Result<Option<Output>> {
        while let Some(piece) = self.pieces.pop_front() {
            let is_last = is_end && self.pieces.is_empty();
            let (id, encoder) = match &mut self.open {
                Some(open) => open,
                None => {
                    let encoder = Encoder::new(
                        self.options.schema.clone(),
                        &self.options.bounded,
                        is_last.then_some(piece.rows),
                    )?;
                    self.open.insert((Id(rand::random()), encoder))
                }
            };
            encoder.write(&piece.slices)?;
            if is_last || encoder.reaches(self.options.target_bytes)? {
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
    Ok(leaves_of(batch)?.iter().map(value_bytes).sum())
}
