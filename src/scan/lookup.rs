//! Speeds up filters that ask for a few values of a column: by Bloom filters, and by decoding that
//! column before the others.

use arrow::array::ArrayRef;
use arrow::compute::cast;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use futures::{FutureExt, StreamExt, TryStreamExt};
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{ColumnId, Form, cast_losslessly, decoded_type};
use parquet::basic::Encoding;
use parquet::file::metadata::ParquetMetaData;

use super::Scan;
use crate::error::Result;
use crate::properties::can_have_bloom;
use crate::segment::{Positions, can_skip_rows, column_index, has_sorted_pages, leaf_with_id};
use crate::store::CONCURRENT_REQUESTS;

/// With more, most stripes would seem to hold one of them.
const MAX_VALUES: usize = 256;

/// A condition that only these values of a column pass.
pub struct Lookup {
    pub column: ColumnId,
    /// Without a dictionary.
    values: ArrayRef,
}

/// The column and the values of `a = 1` or `a IN (1, 2)`.
fn wanted(condition: &Expr) -> Option<(&str, Vec<&Expr>)> {
    let (column, values) = match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => match **left {
            Expr::Literal(..) => (right, vec![&**left]),
            _ => (left, vec![&**right]),
        },
        Expr::InList(list) if !list.negated => (&list.expr, list.list.iter().collect()),
        _ => return None,
    };
    Some((&column.try_as_col()?.name, values))
}

impl Scan {
    /// Those among filters that all its rows must pass.
    pub fn lookups(&self, filters: &[Expr]) -> Vec<Lookup> {
        let lookup = |condition: &Expr| {
            let ways = split_binary(condition, Operator::Or).into_iter().map(wanted);
            let ways: Vec<_> = ways.collect::<Option<_>>()?;
            let name = ways.iter().all(|way| way.0 == ways[0].0).then_some(ways[0].0)?;
            let values = ways.iter().flat_map(|way| &way.1).map(|it| it.as_literal().cloned());
            let values = values.collect::<Option<Vec<_>>>().filter(|it| it.len() <= MAX_VALUES)?;
            let values = ScalarValue::iter_to_array(values).ok()?;
            Some(Lookup {
                column: self.schema.columns().iter().find(|it| it.name == name)?.id,
                values: cast(&values, decoded_type(values.data_type())).ok()?,
            })
        };
        filters.iter().flat_map(split_conjunction).filter_map(lookup).collect()
    }

    /// Leaves out the rows, and the whole segments, that Bloom filters rule out.
    pub async fn narrow_by_bloom(&mut self, lookup: &Lookup) -> Result<()> {
        let probes = Vec::from_iter(self.segments.iter().map(|live| self.ruled_out(live, lookup)));
        let probes = futures::stream::iter(probes).buffered(CONCURRENT_REQUESTS);
        let ruled_out: Vec<_> = probes.try_collect().boxed().await?;
        for (live, rows) in std::mem::take(&mut self.segments).into_iter().zip(ruled_out) {
            if rows.len() == live.record.rows {
                self.skipped += 1;
                continue;
            } else if !rows.is_empty() {
                *self.left_out.entry(live.record.id).or_default() |= rows;
            }
            self.segments.push(live);
        }
        for (_, skipped) in self.description.iter_mut().filter(|it| it.0 == "segments_skipped") {
            *skipped = self.skipped.to_string();
        }
        Ok(())
    }

    async fn ruled_out(&self, live: &LiveSegment, lookup: &Lookup) -> Result<Positions> {
        let id = lookup.column;
        // No commitment covers a filter in a stand-in, so its writer could hide rows by one.
        let written = live.schema.column(id).filter(|_| live.stand_in.is_none());
        let written = written.map(|it| it.data_type(Form::Written)).filter(can_have_bloom);
        let Some(values) = written.and_then(|it| cast_losslessly(&lookup.values, &it).ok()) else {
            return Ok(Positions::new());
        };
        let mut reader = self.files.reader_of(live);
        let rows = reader.rows_without(id, &values).await;
        self.work.note_verified(reader.take_bytes_hashed());
        match rows {
            Err(error) => Err((self.diagnose)(live.record.id, error).await),
            rows => rows,
        }
    }

    /// Whether it pays to decode a lookup's column first, and the others only for the rows that pass.
    /// The largest segment speaks for all.
    pub async fn gains_from_early_filters(&self, lookups: &[Lookup]) -> bool {
        let columns = self.projection.as_ref().map_or(self.schema.columns().len(), Vec::len);
        let largest = || self.segments.iter().max_by_key(|live| live.record.rows);
        let Some(live) = (!lookups.is_empty() && columns > lookups.len()).then(largest).flatten()
        else {
            return false;
        };
        let footer = self.footer_of(live).await;
        let of_format_1 = self.segments.iter().filter(|live| live.record.bounds_sha256.is_none());
        let of_format_1 = Vec::from_iter(of_format_1);
        footer.is_some_and(|it| lookups.iter().any(|lookup| is_scattered(&it, lookup.column)))
            && self.footers(of_format_1, can_skip_rows).await.iter().all(|&it| it == Some(true))
    }
}

/// Whether a column's values are mostly distinct, and in no order.
fn is_scattered(footer: &ParquetMetaData, column: ColumnId) -> bool {
    let Some((group, leaf)) = footer.row_groups().first().zip(leaf_with_id(footer, column)) else {
        return false;
    };
    let chunk = group.column(leaf);
    let is_mostly_dictionary = chunk.dictionary_page_offset().is_none_or(|start| {
        chunk.data_page_offset().saturating_sub(start) > chunk.compressed_size() / 2
    });
    let outgrew_dictionary = chunk
        .page_encoding_stats_mask()
        .is_some_and(|pages| !pages.is_only(Encoding::RLE_DICTIONARY));
    (is_mostly_dictionary || outgrew_dictionary)
        && !column_index(footer, 0, leaf).is_some_and(has_sorted_pages)
}
