//! A receipt's statement while it runs: its rows go by, and are hashed on the way.

use std::collections::HashMap;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use futures::{Stream, StreamExt, TryStreamExt};
use ledgerlake_core::digest::Digest;

use super::Receipt;
use super::determinism::refusal;
use super::record::engine;
use crate::error::{Error, ErrorKind, Result};
use crate::log::Point;
use crate::ops::refs::check_new_tag;
use crate::output::RowsHasher;
use crate::read::{PinnedSnapshot, ScanStats};
use crate::table::AppendableTable;

/// A query that is being recorded or reproduced, as a stream of its rows.
///
/// A reproduction whose result differs ends in an error of the kind [`ErrorKind::OtherResult`],
/// so its rows are confirmed only once the stream has ended.
///
/// [`SqlSession::record`](crate::SqlSession::record) has an example.
#[must_use = "the query runs only as its rows, or its receipt, are asked for"]
pub struct Recording {
    batches: SendableRecordBatchStream,
    schema: DFSchemaRef,
    /// One for each of the receipt's points, unless it is reproduced.
    pub(in crate::sql) snapshots: Vec<PinnedSnapshot>,
    pub(in crate::sql) receipt: Receipt,
    pub(super) is_reproduction: bool,
    hasher: RowsHasher,
    rows: u64,
    /// Set once there are no more rows.
    outcome: Option<Result<()>>,
}

impl Recording {
    pub(super) fn new(
        (batches, schema, snapshots): (SendableRecordBatchStream, DFSchemaRef, Vec<PinnedSnapshot>),
        receipt: Receipt,
        is_reproduction: bool,
    ) -> Result<Self> {
        let hasher = RowsHasher::new(&batches.schema()).map_err(refusal)?;
        let (rows, outcome) = (0, None);
        Ok(Self { batches, schema, snapshots, receipt, is_reproduction, hasher, rows, outcome })
    }

    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        self.batches.schema()
    }

    /// The same columns, each with the table that it came from, which tells those of one name apart.
    pub fn planned_schema(&self) -> &DFSchema {
        &self.schema
    }

    /// One record for each point that the statement reads, with the work done so far.
    pub fn stats(&self) -> Vec<ScanStats> {
        self.snapshots.iter().map(PinnedSnapshot::stats).collect()
    }

    /// Has [`finish`](Self::finish) tag each snapshot that was read, so that it outlives `expire`.
    ///
    /// A table's first gets `name`, and any others `name-2`, `name-3` and so on. What would keep
    /// one of the tags from being made is refused here already.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// use ledgerlake::datafusion::{prelude::SessionContext, scalar::ScalarValue};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
    /// let session = ledgerlake::SqlSession::new(SessionContext::new());
    /// session.context().register_table("trades", trades.provider()?)?;
    /// let least = Some(vec![ScalarValue::from(60_i64)].into());
    /// let mut recording = session.record("SELECT qty FROM trades WHERE qty > $1", least).await?;
    /// assert_eq!(recording.planned_schema().field_names(), ["trades.qty"]);
    ///
    /// recording.tag_inputs("q1").await?;
    /// let receipt = recording.finish().await?;
    /// assert_eq!(receipt.parameters[0].data_type, "int64");
    /// assert_eq!(trades.tags().await?[0].name, "q1");
    /// # Ok(()) }
    /// ```
    pub async fn tag_inputs(&mut self, name: &str) -> Result<()> {
        if self.is_reproduction {
            return Err(Error::bad_input("inputs are tagged when a receipt is made"));
        }
        if self.snapshots.iter().any(|pinned| pinned.needs_older_files) {
            return Err(Error::bad_input(
                "tags can't keep the history that this query reads; a minimum retention can",
            ));
        }
        let (mut tables, mut tags) = (HashMap::<_, Vec<Digest>>::new(), Vec::new());
        for pinned in &self.snapshots {
            let (table, id) = (AppendableTable::of(pinned.table.unfixed()), pinned.snapshot.id);
            let seen = tables.entry(table.context.id()).or_default();
            seen.extend((!seen.contains(&id)).then_some(id));
            let tag = match seen.iter().position(|other| *other == id) {
                None | Some(0) => name.to_owned(),
                Some(earlier) => format!("{name}-{}", earlier + 1),
            };
            if !has_tag(&table, &tag, id).await? {
                check_new_tag(&table.context, &tag, pinned.resolved.made_by).await?;
            }
            tags.push(tag);
        }
        self.receipt.points.iter_mut().zip(tags).for_each(|(point, tag)| point.tag = Some(tag));
        Ok(())
    }

    /// Reads any rows that are left, and gives the receipt, now made or confirmed.
    pub async fn finish(mut self) -> Result<Receipt> {
        while self.try_next().await?.is_some() {}
        self.outcome.take().transpose()?;
        let points = self.snapshots.iter().zip(&self.receipt.points);
        for (pinned, point) in points.filter(|_| !self.is_reproduction) {
            let (table, id) = (AppendableTable::of(pinned.table.unfixed()), point.snapshot_id);
            let Some(tag) = &point.tag else {
                continue;
            };
            if has_tag(&table, tag, id).await? {
                continue;
            }
            // Another handle on the same table may just have made it.
            table.reload().await?;
            if !has_tag(&table, tag, id).await? {
                table.create_tag(tag, Point::Snapshot(id.to_string())).await?;
            }
        }
        Ok(self.receipt)
    }

    pub(super) fn check_unread(&self) -> Result<()> {
        let problem =
            || Error::bad_input("a file has all of a result, but some rows were read already");
        (self.rows == 0 && self.outcome.is_none()).then_some(()).ok_or_else(problem)
    }

    fn conclude(&mut self) -> Result<()> {
        let (receipt, found) = (&mut self.receipt, (self.rows, self.hasher.take()));
        if !self.is_reproduction {
            (receipt.rows, receipt.result_sha256) = found;
        }
        if found == (receipt.rows, receipt.result_sha256) {
            return Ok(());
        }
        let ours = engine();
        let changes = receipt.engine.iter().filter_map(|(part, then)| {
            let now = ours.get(part).filter(|now| *now != then)?;
            Some(format!("; {part} was {then}, and is {now}"))
        });
        Err(Error::new(
            ErrorKind::OtherResult,
            format!(
                "the inputs are the same, but the result differs: the receipt has {} rows with \
                 the digest {}, and this run {} with {}{}",
                receipt.rows,
                receipt.result_sha256,
                found.0,
                found.1,
                changes.collect::<String>()
            ),
        ))
    }
}

fn explained(error: DataFusionError) -> Error {
    let is_short = matches!(error.find_root(), DataFusionError::ResourcesExhausted(_));
    match Error::from(error) {
        error if is_short => {
            error.within("a query with a receipt can't spill, so it needs a higher memory limit")
        }
        error => error,
    }
}

async fn has_tag(table: &AppendableTable, name: &str, snapshot: Digest) -> Result<bool> {
    match table.resolve(Point::Tag(name.to_owned())).await {
        Err(error) if error.kind() == ErrorKind::NoSuchPoint => Ok(false),
        found => Ok(found?.snapshot_id == snapshot),
    }
}

impl Stream for Recording {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.outcome.is_some() {
            return None.into();
        }
        let outcome = match ready!(self.batches.poll_next_unpin(context)) {
            Some(Ok(batch)) => {
                self.rows += batch.num_rows() as u64;
                self.hasher.update(&batch);
                return Some(Ok(batch)).into();
            }
            Some(Err(error)) => Err(explained(error)),
            None => self.conclude(),
        };
        self.outcome.insert(outcome).clone().err().map(Err).into()
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recording").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
