//! Finds out how large a scan's rows are.

use std::sync::Arc;

use arrow::datatypes::Schema;
use futures::{FutureExt, StreamExt};
use ledgerlake_core::history::LiveSegment;
use parquet::file::metadata::ParquetMetaData;

use super::Scan;
use super::large_rows::fitting_rows;
use crate::row_bytes::{large_row_bytes, recorded_row_bytes, widest};
use crate::store::CONCURRENT_REQUESTS;

const USUAL_BATCH_ROWS: u64 = 8192;
/// A segment of format 1 that is this small isn't opened just to size its rows.
const SMALL_SEGMENT: (u64, u64) = (64, 1 << 20);

/// How large the rows of these segments are, as far as their records say.
pub fn row_bytes_on_record(segments: &[LiveSegment]) -> u64 {
    widest(segments.iter().filter_map(|live| Some((live.record.rows, live.record.row_bytes?))))
}

/// How a scan keeps its batches small.
pub(super) struct Sizing {
    /// For each segment, how many of its rows fit in a batch.
    pub batch_rows: Vec<usize>,
    /// How large the rows are, for the steps above.
    pub row_bytes: u64,
    /// Whether the batches of some segment are smaller than usual.
    pub has_large_rows: bool,
}

impl Scan {
    pub(super) async fn sizing(&self) -> Sizing {
        let all = self.schema.declared();
        let read = self.projection.as_ref().map_or(all.clone(), |positions| {
            let fields = positions.iter().filter_map(|&at| all.fields().get(at).cloned());
            Schema::new(Vec::from_iter(fields)).into()
        });
        let may_open = self.receipt_row_bytes.is_none() && !read.fields().is_empty();
        let needs_footer = |LiveSegment { record, .. }: &LiveSegment| {
            let is_small = record.rows <= SMALL_SEGMENT.0 && record.size <= SMALL_SEGMENT.1;
            may_open && !is_small && recorded_row_bytes(record).is_none()
        };
        let mut sizes = Vec::from_iter(self.segments.iter().map(|live| live.record.row_bytes));
        let unsized_ones = self.segments.iter().zip(&mut sizes).filter(|it| needs_footer(it.0));
        let (opened, unknown): (Vec<_>, Vec<_>) = unsized_ones.unzip();
        for (size, found) in unknown.into_iter().zip(self.footers(opened, large_row_bytes).await) {
            *size = found.flatten();
        }
        let rows = self.segments.iter().map(|live| live.record.rows);
        let fitting = |size: &Option<u64>| size.map_or(usize::MAX, |it| fitting_rows(it, &read));
        let batch_rows = Vec::from_iter(sizes.iter().map(fitting));
        let parts = rows.clone().zip(sizes.into_iter().map(Option::unwrap_or_default));
        Sizing {
            row_bytes: self.receipt_row_bytes.unwrap_or_else(|| widest(parts)),
            has_large_rows: (rows.zip(&batch_rows))
                .any(|(rows, &fitting)| (fitting as u64) < rows.min(USUAL_BATCH_ROWS)),
            batch_rows,
        }
    }

    /// What the footer of each says, if it can be read.
    pub(super) async fn footers<T: Send>(
        &self,
        segments: Vec<&LiveSegment>,
        ask: fn(&ParquetMetaData) -> T,
    ) -> Vec<Option<T>> {
        let look = async |live| Some(ask(&*self.footer_of(live).await?));
        let looks = futures::stream::iter(Vec::from_iter(segments.into_iter().map(look)));
        looks.buffered(CONCURRENT_REQUESTS).collect().boxed().await
    }

    /// A failure is left for the segment's own reader to meet.
    pub(super) async fn footer_of(&self, live: &LiveSegment) -> Option<Arc<ParquetMetaData>> {
        let mut reader = self.files.reader_of(live);
        let footer = reader.metadata().await.ok();
        self.work.note_verified(reader.take_bytes_hashed());
        footer
    }
}
