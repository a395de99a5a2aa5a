//! Hashing a snapshot's segments whole on the executors, as a job that ends before the query starts.
//!
//! What has been hashed is remembered by the client's handle alone, as without a cluster.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt};

use super::job::Job;
use super::scans::Scans;
use super::{Cluster, wire};
use crate::error::{Error, ErrorKind, Result};
use crate::ledger::Id;
use crate::scan::Leaf;
use crate::segment::{Files, Recheck};
use crate::table::{Reading, Verify};

const ROWS_PER_BATCH: usize = 8 << 10;
/// For this many segments, the client asks the store what has changed sooner than a job would.
const FEW_SEGMENTS: usize = 256;

/// A row for each sound segment: its id, what the store reported for it, and the bytes hashed.
pub fn schema() -> SchemaRef {
    let columns = [("id", DataType::Utf8), ("stamp", DataType::Utf8), ("bytes", DataType::UInt64)];
    Schema::new(Vec::from(columns.map(|(name, of)| Field::new(name, of, false)))).into()
}

pub async fn on_executors(
    cluster: &Cluster,
    state: &SessionState,
    reading: &Reading,
) -> Result<()> {
    if reading.level() != Verify::Full {
        return reading.check().await;
    }
    let scan = Arc::new(reading.clone()).scan(reading.snapshot.segments.clone());
    let (files, work) = (scan.files.clone(), scan.work.clone());
    let Some(url) = files.store().url() else {
        return reading.check().await;
    };
    reading.check_unreclaimed()?;
    let mut due: Vec<_> = scan.segments.iter().map(|live| live.record.clone()).collect();
    if due.len() <= FEW_SEGMENTS {
        due = files.touched(due).await;
    }
    if due.is_empty() {
        return Ok(());
    }
    let mut unheard: HashSet<_> = due.iter().map(|record| record.id).collect();
    let mut scans = Scans::new();
    let shipment = provider_as_source(Arc::new(scans.ship_to_hash(scan, &due, url)?));
    let plan = LogicalPlanBuilder::scan("segments", shipment, None)?.build()?;
    let mut reports = Arc::new(Job::new(cluster, state, plan, scans.into())).run();
    while let Some(report) = reports.try_next().await? {
        let [ids, stamps] = [0, 1].map(|column| report.column(column).as_string::<i32>());
        for (id, stamp) in ids.iter().zip(stamps) {
            if let Some(id) = id.and_then(Id::parse).filter(|id| unheard.remove(id)) {
                files.note_hashed(id, stamp.unwrap_or_default().to_owned());
            }
        }
        work.note_verified(report.column(2).as_primitive::<UInt64Type>().values().iter().sum());
    }
    match unheard.len() {
        0 => Ok(()),
        lost => Err(Error::new(
            ErrorKind::Unavailable,
            format!("the cluster at {cluster} left {lost} segments unhashed"),
        )),
    }
}

/// The executor's side. Its one partition hashes on all the cores.
pub fn plan(files: Files, segments: &[wire::Segment]) -> Result<Arc<dyn ExecutionPlan>> {
    let records: Vec<_> = segments.iter().map(wire::Segment::record).collect::<Result<_>>()?;
    for (record, stamp) in records.iter().zip(segments.iter().map(|sent| sent.stamp.clone())) {
        stamp.into_iter().for_each(|stamp| files.note_hashed(record.id, stamp));
    }
    Ok(Leaf::plan("LedgerHashes".to_owned(), (schema(), ""), records.len() as u64, move |_| {
        let (checks, files) =
            (files.check_whole(records.clone(), Recheck::IfTouched), files.clone());
        let sound = checks.map(|(id, hashed)| Ok((id, hashed?))).try_chunks(ROWS_PER_BATCH);
        let report = move |sound: Vec<(Id, u64)>| {
            let ids = sound.iter().map(|(id, _)| id.to_string());
            let stamps = sound.iter().map(|&(id, _)| files.stamp(id).unwrap_or_default());
            let columns = vec![
                Arc::new(StringArray::from_iter_values(ids)) as _,
                Arc::new(StringArray::from_iter_values(stamps)) as _,
                Arc::new(UInt64Array::from_iter_values(sound.iter().map(|&(_, bytes)| bytes))) as _,
            ];
            Ok(RecordBatch::try_new(schema(), columns)?)
        };
        Ok(sound.map(move |sound| report(sound.map_err(|failed| -> Error { failed.1 })?)).boxed())
    }))
}
