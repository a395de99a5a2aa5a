//! Decodes one file, and holds its rows to what is on record about them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{BoundsCollector, TableSchema, conform};

use crate::error::Result;
use crate::read::{erasures_in, whole_scan};
use crate::scan::Scan;
use crate::segment::BloomCheck;
use crate::segment::{Files, leaves_of};

/// What is wrong with some files, in words.
pub type Finding = Result<Option<String>>;

/// Folds the rows of `segments`, in written form under `schema`, away from the async threads.
pub async fn fold_rows<T: Send + 'static>(
    files: &Files,
    schema: &TableSchema,
    segments: Vec<LiveSegment>,
    mut total: T,
    add: fn(&mut T, &RecordBatch) -> Result<()>,
) -> Result<T> {
    let schema = Arc::new(schema.unencoded()?);
    let scan = Scan::in_order(
        files.clone(),
        schema.clone(),
        segments.iter().map(LiveSegment::without_bounds).collect(),
    );
    let mut batches = Scan { keeps_blank_rows: true, ..scan }.into_stream();
    while let Some(batch) = batches.try_next().await? {
        let (schema, bytes) = (schema.clone(), batch.get_array_memory_size() as u64);
        let work = move || add(&mut total, &conform(&batch, &schema)?).map(|()| total);
        total = files.store().compute(bytes, work).await?;
    }
    Ok(total)
}

pub async fn check_segment(files: Files, live: LiveSegment) -> Finding {
    let (record, schema) = (live.file().clone(), live.file_schema());
    let (mut reader, stand_in) = (files.reader_of(&live), live.stand_in.clone());
    reader.load_bounds().await?;
    let has_values_left = has_values_in_erased_cells(&files, &live).await?;
    let leaves: Vec<_> = schema.walk().filter(|column| column.leaf_type().is_some()).collect();
    let collectors: Vec<_> = leaves
        .iter()
        .map(|leaf| {
            let is_bounded = record.bounds_of(leaf.id).is_some() && schema.can_have_bounds(leaf);
            is_bounded.then(|| BoundsCollector::new(leaf.id))
        })
        .collect();
    let leaf_of = |check: &BloomCheck| leaves.iter().position(|leaf| leaf.id == check.column);
    let filters = reader.bloom_checks().await?.into_iter();
    let filters = Vec::from_iter(filters.filter_map(|check| Some((leaf_of(&check)?, check))));
    let start = (0, collectors, filters);
    let (rows, collectors, filters) =
        fold_rows(&files, &schema, vec![live], start, |(rows, collectors, filters), batch| {
            *rows += batch.num_rows() as u64;
            let values = leaves_of(batch)?;
            filters.iter_mut().for_each(|(leaf, check)| check.update(&values[*leaf]));
            collectors.iter_mut().zip(values).try_for_each(|(collector, leaf)| {
                collector.as_mut().map_or(Ok(()), |bounds| Ok(bounds.update(&leaf)?))
            })
        })
        .await?;
    let mut problems = Vec::new();
    problems.extend(
        has_values_left.then(|| "has values in cells that are said to be erased".to_owned()),
    );
    if stand_in.is_none() && !reader.keeps_commitments(&schema).await? {
        problems.push("has other columns than its event commits to".to_owned());
    }
    for (_, check) in filters.iter().filter(|(_, check)| !check.is_sound) {
        let name = schema.dotted_name(check.column);
        problems.push(format!("has a Bloom filter that lacks a value of column {name:?}"));
    }
    if rows != record.rows {
        problems.push(format!("has {rows} rows, but {} are on record", record.rows));
    }
    for (leaf, collector) in leaves.into_iter().zip(collectors) {
        if let (Some(found), Some(recorded), Some(data_type)) =
            (collector, record.bounds_of(leaf.id), leaf.leaf_type())
            && let Some(problem) = found.contradiction(recorded, data_type)?
        {
            problems.push(format!("has {problem} in column {:?}", schema.dotted_name(leaf.id)));
        }
    }
    Ok((!problems.is_empty()).then(|| problems.join(", and ")))
}

async fn has_values_in_erased_cells(files: &Files, live: &LiveSegment) -> Result<bool> {
    for cells in erasures_in(std::slice::from_ref(live)) {
        let columns =
            live.schema.columns().iter().enumerate().filter(|(_, it)| cells.has_column(it.id));
        let scan =
            whole_scan(files, &live.file_schema(), vec![live.without_bounds()])?.only(&cells.rows);
        let scan = Scan {
            projection: Some(columns.map(|(at, _)| at).collect()),
            keeps_blank_rows: true,
            ..scan
        };
        let mut batches = scan.into_stream();
        while let Some(batch) = batches.try_next().await? {
            if batch.columns().iter().any(|values| values.logical_null_count() < values.len()) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
