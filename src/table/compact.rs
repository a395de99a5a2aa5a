//! Rewriting small segments as large ones.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};

use super::{AppendableTable, EventInfo, Reading, Reclaimed};
use crate::error::{Error, Result};
use crate::history::{LiveSegment, Point, Premise};
use crate::ledger::{Body, Operation, Replacement};
use crate::segment::WriteOptions;

/// How to compact.
///
/// ```
/// let options = ledgerlake::CompactOptions::new().target_bytes(512 << 20).reclaim(true);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CompactOptions {
    target_bytes: Option<u64>,
    reclaim: bool,
}

impl CompactOptions {
    /// The handle's target size, and the past kept readable.
    pub fn new() -> Self {
        Self::default()
    }

    /// The size of the segments to make. Those of half this size or more are left alone.
    pub fn target_bytes(mut self, bytes: u64) -> Self {
        self.target_bytes = Some(bytes);
        self
    }

    /// Whether to delete the inputs afterwards, as a second event. The points
    /// that read them are then refused as reclaimed, for good.
    pub fn reclaim(mut self, reclaim: bool) -> Self {
        self.reclaim = reclaim;
        self
    }
}

/// What a compaction did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Compaction {
    /// `None` if no two small segments were neighbours.
    pub event: Option<EventInfo>,
    /// The files deleted afterwards, if that was asked for.
    pub reclaimed: Reclaimed,
}

impl AppendableTable {
    /// Streams each run of small neighbouring segments into large ones, as one
    /// event. The rows and their order stay the same.
    pub async fn compact(&self, options: CompactOptions) -> Result<Compaction> {
        let reading = Arc::new(self.reading(Point::Latest)?);
        let mut body = Body::draft(Operation::Compact);
        let target_bytes = options.target_bytes.unwrap_or(self.shared.options.segment_bytes);
        if let Err(error) = self.rewrite_small_runs(&reading, target_bytes, &mut body.replace).await
        {
            self.shared.files.discard(body.added().map(|segment| segment.id).collect()).await;
            return Err(error);
        }
        if body.replace.is_empty() {
            return Ok(Compaction::default());
        }
        let premise = Premise::Schema(reading.snapshot.schema.clone());
        let written: Vec<_> = body.added().cloned().collect();
        let commit = self.commit_segments(&written, |history| {
            history.check_premise(&body.branch, &premise).map(|()| body.clone())
        });
        let event = commit.await?;
        let mut reclaimed = Reclaimed::default();
        if options.reclaim {
            let inputs: Vec<_> = body.removed().collect();
            reclaimed = self.reclaim(|_| inputs.clone()).await.map_err(|error| {
                error.within(format_args!(
                    "event {} compacted the table, but reclaiming failed",
                    event.event
                ))
            })?;
        }
        Ok(Compaction { event: Some(event), reclaimed })
    }

    async fn rewrite_small_runs(
        &self,
        reading: &Arc<Reading>,
        target_bytes: u64,
        done: &mut Vec<Replacement>,
    ) -> Result<()> {
        let schema = &reading.snapshot.schema;
        let settings = self
            .shared
            .ledger
            .with(|history| history.check_writable().map(|()| history.settings().cloned()))?;
        let options = WriteOptions {
            bounded: settings.map(|settings| settings.bounds.select(schema)).unwrap_or_default(),
            schema: schema.clone(),
            target_bytes,
        };
        let is_small = |live: &LiveSegment| live.record.size < target_bytes / 2;
        let runs = reading.snapshot.segments.chunk_by(|a, b| is_small(a) && is_small(b));
        for run in runs.filter(|run| run.len() > 1).collect::<Vec<_>>() {
            let rows =
                reading.scan(run.to_vec()).into_plan()?.execute(0, self.engine().task_ctx())?;
            done.push(Replacement {
                add: self.shared.files.write(rows.map_err(Error::from).boxed(), &options).await?,
                remove: run.iter().map(|live| live.record.id).collect(),
            });
        }
        Ok(())
    }
}
