//! Turns batches into a series of segments of a target size. No I/O.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::Segment;
use ledgerlake_core::schema::{conform, conform_rewritten};

use super::encoder::Encoder;
use super::layout::LastLayout;
use super::leaf::{leaves_of, value_bytes};
use super::memory::Reservation;
use super::options::WriteOptions;
use crate::error::Result;
use crate::runtime::in_parallel;

/// Rows are encoded in pieces, which are cut from large batches and made up of small ones.
/// The cores wait for each other after each, and sizes are checked.
const PIECE_BYTES: RangeInclusive<u64> = (4 << 20)..=(32 << 20);
/// A scan that feeds the writer holds memory of its own.
const REWRITE_PIECE_BYTES: u64 = 16 << 20;
const PIECE_ROWS: usize = 1 << 17;
/// With less of each column, a wide table's encoders would mostly wait for memory.
const PIECE_COLUMN_BYTES: u64 = 4 << 10;

/// Starting and ending a column takes about as long as encoding this much.
const COLUMN_WORK_BYTES: usize = 4 << 10;

impl WriteOptions {
    pub(super) fn piece_bytes(&self) -> usize {
        let most = if self.is_rewrite { REWRITE_PIECE_BYTES } else { *PIECE_BYTES.end() };
        let usual = (self.target_bytes / 4).clamp(*PIECE_BYTES.start(), most);
        let wide = self.schema.columns().len() as u64 * PIECE_COLUMN_BYTES;
        usual.max(wide).min(self.target_bytes) as usize
    }
}

/// The next bytes of a segment.
pub struct Output {
    pub id: Id,
    pub bytes: Vec<Bytes>,
    /// Set if they are its last. It lacks the digest of the whole file.
    pub record: Option<Segment>,
}

pub struct RollingEncoder {
    options: Arc<WriteOptions>,
    /// Asked only while encoding: working out a wide schema's layout would hold up an async thread.
    layout: Arc<LastLayout>,
    /// As they came. Conforming can make a batch far larger, so that waits for its turn.
    batches: VecDeque<RecordBatch>,
    /// What is left of the conformed batches, with the size of each slice.
    slices: VecDeque<(RecordBatch, usize)>,
    open: Option<(Id, Encoder)>,
    /// For the open row group.
    memory: Reservation,
}

impl RollingEncoder {
    pub fn new(options: Arc<WriteOptions>, layout: Arc<LastLayout>, memory: Reservation) -> Self {
        Self {
            options,
            layout,
            batches: VecDeque::new(),
            slices: VecDeque::new(),
            open: None,
            memory,
        }
    }

    pub fn push(&mut self, batches: Vec<RecordBatch>) {
        self.batches.extend(batches);
    }

    /// Whether all that was pushed is encoded.
    pub fn is_idle(&self) -> bool {
        self.batches.is_empty() && self.slices.is_empty()
    }

    /// About how many bytes' worth of work [`advance`](Self::advance) has before it at most.
    pub fn work_bytes(&self) -> u64 {
        if self.open.is_some() || !self.slices.is_empty() {
            return u64::MAX;
        }
        let bytes: usize = self.batches.iter().map(RecordBatch::get_array_memory_size).sum();
        let rows: usize = self.batches.iter().map(RecordBatch::num_rows).sum();
        // A column that the rows lack is filled in.
        let column = COLUMN_WORK_BYTES.saturating_add(rows.saturating_mul(size_of::<u64>()));
        bytes.saturating_add(column.saturating_mul(self.options.schema.walk().count())) as u64
    }

    /// Conforms and slices the next batch, and on the other cores those after it that won't grow.
    fn prepare(&mut self) -> Result<()> {
        let written = self.options.schema.written().fields();
        let keeps_its_size = |batch: &&RecordBatch| {
            let given = batch.schema_ref().fields().iter().map(|field| field.data_type());
            given.eq(written.iter().map(|field| field.data_type()))
        };
        let count = 1 + self.batches.iter().skip(1).take_while(keeps_its_size).count();
        let job = |batch: RecordBatch| {
            let cells = batch.num_rows() * batch.num_columns();
            ((batch, self.options.clone()), cells)
        };
        let jobs = self.batches.drain(..count).map(job).collect();
        let slices = in_parallel(jobs, |(batch, options)| slices_of(&batch, &options))?;
        self.slices.extend(slices.into_iter().flatten());
        Ok(())
    }

    /// The next slices that fit in a piece. `None` if there are no more.
    fn next_piece(&mut self) -> Result<Option<Vec<RecordBatch>>> {
        let (mut piece, mut rows, mut bytes, room) = (Vec::new(), 0, 0, self.options.piece_bytes());
        loop {
            while self.slices.is_empty() && !self.batches.is_empty() {
                self.prepare()?;
            }
            let fits = |(slice, size): &mut (RecordBatch, usize)| {
                rows == 0 || (rows + slice.num_rows() <= PIECE_ROWS && bytes + *size <= room)
            };
            let Some((slice, size)) = self.slices.pop_front_if(fits) else {
                return Ok((rows > 0).then_some(piece));
            };
            (rows, bytes) = (rows + slice.num_rows(), bytes + size);
            piece.push(slice);
        }
    }

    /// Encodes until some bytes are final, or nothing is left. With `is_end`, the
    /// last piece ends its segment.
    pub fn advance(&mut self, is_end: bool) -> Result<Option<Output>> {
        while let Some(piece) = self.next_piece()? {
            let is_last = is_end && self.is_idle();
            let (id, encoder) = match &mut self.open {
                Some(open) => open,
                None => {
                    let layout = self.layout.of(&self.options.schema)?;
                    let encoder = Encoder::new(&layout, &self.options, &piece, is_last)?;
                    self.open.insert((Id(rand::random()), encoder))
                }
            };
            encoder.write(&piece)?;
            if !self.memory.may_hold(encoder.held_bytes()) {
                encoder.close_group()?;
                self.memory.free();
            }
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
        let (bytes, record) = encoder.finish(id, &self.options.omitted)?;
        Ok(Some(Output { id, bytes, record: Some(record) }))
    }
}

/// The batch in the table's shape, cut to fit pieces, with the size of each slice.
fn slices_of(batch: &RecordBatch, options: &WriteOptions) -> Result<Vec<(RecordBatch, usize)>> {
    let conform = if options.is_rewrite { conform_rewritten } else { conform };
    let batch = conform(batch, &options.schema)?;
    let (rows, bytes) = (batch.num_rows(), batch_bytes(&batch)?.max(1));
    let step = (rows.saturating_mul(options.piece_bytes()) / bytes).clamp(1, PIECE_ROWS);
    let slices = (0..rows).step_by(step).map(|start| batch.slice(start, step.min(rows - start)));
    Ok(slices.map(|slice| (slice.clone(), bytes.saturating_mul(slice.num_rows()) / rows)).collect())
}

/// The size of a batch's own values, however large the buffers that it shares.
pub fn batch_bytes(batch: &RecordBatch) -> Result<usize> {
    Ok(leaves_of(batch)?.iter().map(value_bytes).sum())
}
