//! Hashing a snapshot's segments whole on the executors, as a job that ends before the query starts.
//!
//! What has been hashed is remembered by the client's handle alone, as without a cluster.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlanBuilder;
use futures::TryStreamExt;
use ledgerlake_core::digest::Id;

use super::Cluster;
use super::job::Job;
use super::scans::Scans;
use crate::error::{Error, ErrorKind, Result};
use crate::log::Verify;
use crate::read::PinnedSnapshot;

/// For this many segments, the client asks the store what has changed sooner than a job would.
const FEW_SEGMENTS: usize = 256;

pub async fn on_executors(
    cluster: &Cluster,
    state: &SessionState,
    pinned: &PinnedSnapshot,
) -> Result<()> {
    // Plans are cut for the cluster where nothing can be awaited.
    pinned.table.log().load_bounds(&pinned.snapshot.segments).await;
    if pinned.level() != Verify::Full {
        return pinned.check().await;
    }
    let scan = Arc::new(pinned.clone()).scan(pinned.snapshot.segments.clone());
    let (files, work) = (scan.files.clone(), scan.work.clone());
    let Some(url) = files.store().url() else {
        return pinned.check().await;
    };
    pinned.check_unreclaimed()?;
    pinned.check_marks().await?;
    pinned.prove_stand_ins().await?;
    let mut due: Vec<_> = scan.segments.iter().map(|live| live.file().clone()).collect();
    if due.len() <= FEW_SEGMENTS {
        due = files.touched(due).await;
    }
    if due.is_empty() {
        return Ok(());
    }
    let mut unheard: HashSet<_> = due.iter().map(|record| record.id).collect();
    let mut scans = Scans::new();
    let remote = provider_as_source(Arc::new(scans.ship_to_hash(scan, &due, url)?));
    let plan = LogicalPlanBuilder::scan("segments", remote, None)?.build()?;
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
