//! Finds out how large a scan's rows are.

use std::sync::Arc;

use futures::{FutureExt, StreamExt};
use ledgerlake_core::history::LiveSegment;
use parquet::file::metadata::ParquetMetaData;

use super::Scan;
use crate::row_bytes::{large_row_bytes, recorded_row_bytes, widest};
use crate::store::CONCURRENT_REQUESTS;

/// A segment of format 1 that is this small isn't opened just to size its rows.
const SMALL_SEGMENT: (u64, u64) = (64, 1 << 20);

/// How large the rows of these segments are, as far as their records say.
pub fn row_bytes_on_record(segments: &[LiveSegment]) -> u64 {
    widest(segments.iter().filter_map(|live| Some((live.record.rows, live.record.row_bytes?))))
}

impl Scan {
    /// How large the rows of each segment are.
    pub(super) async fn row_bytes(&self) -> Vec<u64> {
        let size = async |live: &LiveSegment| {
            let is_small =
                live.record.rows <= SMALL_SEGMENT.0 && live.record.size <= SMALL_SEGMENT.1;
            match recorded_row_bytes(&live.record) {
                None if !is_small
                    && self.receipt_row_bytes.is_none()
                    && self.projection != Some(Vec::new()) =>
                {
                    self.footer_of(live).await.and_then(|footer| large_row_bytes(&footer))
                }
                known => known,
            }
        };
        let sizes = futures::stream::iter(Vec::from_iter(self.segments.iter().map(size)));
        sizes.buffered(CONCURRENT_REQUESTS).map(Option::unwrap_or_default).collect().boxed().await
    }

    /// A failure is left for the segment's own reader to meet.
    pub(super) async fn footer_of(&self, live: &LiveSegment) -> Option<Arc<ParquetMetaData>> {
        let mut reader = self.files.reader_of(live);
        let footer = reader.metadata().await.ok();
        self.work.note_verified(reader.take_bytes_hashed());
        footer
    }
}
