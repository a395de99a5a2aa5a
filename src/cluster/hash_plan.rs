//! An executor's side of the `full` level: hashing segments whole.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::digest::Id;

use super::wire;
use crate::error::{Error, Result};
use crate::scan::StreamExec;
use crate::segment::{Files, Recheck};

pub const ROWS_PER_BATCH: usize = 8 << 10;

/// A row for each sound segment: its id, what the store reported for it, and the bytes hashed.
pub fn schema() -> SchemaRef {
    let columns = [("id", DataType::Utf8), ("stamp", DataType::Utf8), ("bytes", DataType::UInt64)];
    Schema::new(Vec::from(columns.map(|(name, of)| Field::new(name, of, false)))).into()
}

/// The executor's side. Its one partition hashes on all the cores.
pub fn plan(files: Files, segments: &[wire::Segment]) -> Result<Arc<dyn ExecutionPlan>> {
    let records: Vec<_> = segments.iter().map(wire::Segment::record).collect::<Result<_>>()?;
    for (record, stamp) in records.iter().zip(segments.iter().map(|sent| sent.stamp.clone())) {
        stamp.into_iter().for_each(|stamp| files.note_hashed(record.id, stamp));
    }
    Ok(StreamExec::plan(
        "LedgerHashes".to_owned(),
        (schema(), None),
        (records.len() as u64, 0),
        move |_| {
            let (checks, files) =
                (files.check_whole(records.clone(), Recheck::IfTouched), files.clone());
            let sound = checks.map(|(id, hashed)| Ok((id, hashed?))).try_chunks(ROWS_PER_BATCH);
            let report = move |sound: Vec<(Id, u64)>| {
                let ids = sound.iter().map(|(id, _)| id.to_string());
                let stamps = sound.iter().map(|&(id, _)| files.stamp(id).unwrap_or_default());
                let columns = vec![
                    Arc::new(StringArray::from_iter_values(ids)) as _,
                    Arc::new(StringArray::from_iter_values(stamps)) as _,
                    Arc::new(UInt64Array::from_iter_values(sound.iter().map(|&(_, bytes)| bytes)))
                        as _,
                ];
                Ok(RecordBatch::try_new(schema(), columns)?)
            };
            Ok(sound
                .map(move |sound| report(sound.map_err(|failed| -> Error { failed.1 })?))
                .boxed())
        },
    ))
}
