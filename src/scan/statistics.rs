//! What the optimiser is told about a set of segments.
//!
//! DataFusion answers `count`, `min` and `max` from exact statistics, and turns a
//! column whose exact minimum equals its maximum into a constant. So nothing is
//! called exact unless it is.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::TableSchema;

use super::bounds::ColumnBounds;
use crate::error::Result;

/// The statistics of all `segments` together, for every column.
pub fn table_statistics(schema: &TableSchema, segments: &[LiveSegment]) -> Result<Statistics> {
    let mut total = sizes(schema, segments);
    for (position, statistics) in total.column_statistics.iter_mut().enumerate() {
        *statistics = merge(&column_statistics(schema, position, segments)?, segments);
    }
    Ok(total)
}

/// The statistics of all `segments` together and of each, for the projected columns.
pub fn scan_statistics(
    schema: &TableSchema,
    segments: &[LiveSegment],
    projection: Option<&[usize]>,
) -> Result<(Statistics, Vec<Statistics>)> {
    // The files' size says little about some of their columns in memory, and would keep
    // DataFusion from choosing a join by its rows.
    let mut total = sizes(schema, segments).with_total_byte_size(Precision::Absent);
    let mut each: Vec<_> = segments.chunks(1).map(|one| sizes(schema, one)).collect();
    let all: Vec<_> = (0..schema.columns().len()).collect();
    for &position in projection.unwrap_or(&all).iter().filter(|&&position| position < all.len()) {
        let columns = column_statistics(schema, position, segments)?;
        total.column_statistics[position] = merge(&columns, segments);
        for (file, column) in each.iter_mut().zip(columns) {
            file.column_statistics[position] = column;
        }
    }
    Ok((total, each))
}

/// Turns the minima and maxima into mere estimates, or drops them.
///
/// DataFusion carries them through any cast, so that `max(CAST(n AS TEXT))` would
/// be "10" beside a 9. What is left helps to estimate filters on numbers and
/// dates, and a cast between those keeps their order.
pub fn as_estimates(mut statistics: Statistics) -> Statistics {
    let estimate = |bound: &mut Precision<ScalarValue>| {
        let helps = bound.get_value().map(ScalarValue::data_type).is_some_and(|of| {
            of.is_integer()
                || of.is_decimal()
                || matches!(of, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..))
        });
        *bound = if helps { bound.clone().to_inexact() } else { Precision::Absent };
    };
    for column in &mut statistics.column_statistics {
        estimate(&mut column.min_value);
        estimate(&mut column.max_value);
    }
    statistics
}

fn sizes(schema: &TableSchema, segments: &[LiveSegment]) -> Statistics {
    let sum =
        |of: fn(&LiveSegment) -> u64| segments.iter().map(of).fold(0, u64::saturating_add) as usize;
    Statistics::new_unknown(schema.declared())
        .with_num_rows(Precision::Exact(sum(LiveSegment::rows)))
        .with_total_byte_size(Precision::Inexact(sum(|live| live.record.size)))
}

/// One column's statistics in each segment.
fn column_statistics(
    schema: &TableSchema,
    position: usize,
    segments: &[LiveSegment],
) -> Result<Vec<ColumnStatistics>> {
    let column = &schema.columns()[position];
    // Bounds are plain values, which can't stand in for an encoded column.
    let bounds = ColumnBounds::of(column, segments)?
        .filter(|bounds| column.leaf_type() == Some(bounds.min.data_type()));
    let Some(bounds) = bounds else {
        return Ok(vec![ColumnStatistics::new_unknown(); segments.len()]);
    };
    let value = |values: &ArrayRef, at: usize| -> Result<_> {
        let value = ScalarValue::try_from_array(values, at)?;
        // DataFusion fails `-x` outright if it knows that x can be the least integer.
        let overflows = value.data_type().is_signed_integer() && value.arithmetic_negate().is_err();
        Ok(match (value.is_null() || overflows, bounds.exact[at]) {
            (true, _) => Precision::Absent,
            (false, true) => Precision::Exact(value),
            (false, false) => Precision::Inexact(value),
        })
    };
    let one = |(at, nulls): (usize, Option<u64>)| {
        Ok(ColumnStatistics::new_unknown()
            .with_null_count(
                nulls.map_or(Precision::Absent, |nulls| Precision::Exact(nulls as usize)),
            )
            .with_min_value(value(&bounds.min, at)?)
            .with_max_value(value(&bounds.max, at)?))
    };
    // Bounds take in the rows that are hidden.
    let shown = |(column, live): (Result<ColumnStatistics>, &LiveSegment)| {
        column.map(|column| if live.marks.is_some() { column.to_inexact() } else { column })
    };
    bounds.nulls.iter().enumerate().map(one).zip(segments).map(shown).collect()
}

fn merge(columns: &[ColumnStatistics], segments: &[LiveSegment]) -> ColumnStatistics {
    let with_values = || {
        let all_null = |column: &ColumnStatistics, live: &LiveSegment| {
            column.null_count == Precision::Exact(live.record.rows as usize)
        };
        columns
            .iter()
            .zip(segments)
            .filter_map(move |(column, live)| (!all_null(column, live)).then_some(column))
    };
    let nulls = columns.iter().fold(Precision::Exact(0), |sum, column| sum.add(&column.null_count));
    ColumnStatistics::new_unknown()
        .with_null_count(nulls)
        .with_min_value(extreme(with_values().map(|column| &column.min_value), Ordering::Less))
        .with_max_value(extreme(with_values().map(|column| &column.max_value), Ordering::Greater))
}

/// Unknown if any bound is, and exact only if all are.
fn extreme<'a>(
    bounds: impl Iterator<Item = &'a Precision<ScalarValue>>,
    beyond: Ordering,
) -> Precision<ScalarValue> {
    let (mut furthest, mut exact) = (None, true);
    for bound in bounds {
        let Some(value) = bound.get_value() else {
            return Precision::Absent;
        };
        exact &= bound.is_exact() == Some(true);
        if furthest.is_none_or(|furthest| value.partial_cmp(furthest) == Some(beyond)) {
            furthest = Some(value);
        }
    }
    furthest
        .cloned()
        .map_or(Precision::Absent, if exact { Precision::Exact } else { Precision::Inexact })
}
