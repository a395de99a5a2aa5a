//! Rollback, branches and tags: events that point a name at a snapshot and make none.

use super::{AppendableTable, EventInfo, NameInfo};
use crate::error::{Error, Result};
use crate::history::{History, Names, NodeId, Point};
use crate::ledger::{Body, MAIN, Operation};

impl AppendableTable {
    /// Points this handle's branch at any readable point, schema included.
    ///
    /// Nothing is erased. Earlier events and times read as before, and the
    /// abandoned snapshots can still be read by id.
    ///
    /// ```
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, Location};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
    /// let good = trades.append(record_batch!(("qty", Int64, [50]))?).await?;
    /// trades.append(record_batch!(("qty", Int64, [-1]))?).await?;
    ///
    /// let rollback = trades.rollback(good.event).await?;
    /// assert_eq!((rollback.event, rollback.snapshot_id), (2, good.snapshot_id));
    /// # Ok(()) }
    /// ```
    pub async fn rollback(&self, point: impl Into<Point>) -> Result<EventInfo> {
        self.resolved(Point::Latest)?;
        self.check_may_do(Operation::Rollback)?;
        self.point_at(point.into(), Body::draft(Operation::Rollback, &self.branch)).await
    }

    /// Gives the snapshot at `point` a fixed name, which keeps its files from being
    /// reclaimed. The name can never be used for another snapshot, even once deleted.
    pub async fn create_tag(&self, name: &str, point: impl Into<Point>) -> Result<EventInfo> {
        self.point_at(point.into(), naming(Operation::CreateTag, name)).await
    }

    /// Refuses what [`create_tag`](Self::create_tag) would, as far as this handle knows.
    pub(crate) fn check_new_tag(&self, name: &str, node: NodeId) -> Result<()> {
        self.shared.ledger.with(|history| {
            let target = Some(history.maker(node).body.event);
            let body = Body { target, ..naming(Operation::CreateTag, name) };
            self.stamp(body, history, history.len().checked_sub(1), self.now()).map(drop)
        })
    }

    /// Takes a tag away, so that its files may be reclaimed.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// # trades.append(record_batch!(("qty", Int64, [50]))?).await?;
    /// trades.create_tag("draft", 0).await?;
    /// trades.delete_tag("draft").await?;
    /// assert!(trades.schema(ledgerlake::Point::Tag("draft".into())).is_err());
    /// # Ok(()) }
    /// ```
    pub async fn delete_tag(&self, name: &str) -> Result<EventInfo> {
        let seen = self.resolved(Point::Tag(name.to_owned()))?.ledger_head;
        self.commit(Some(seen), |_| Ok(naming(Operation::DeleteTag, name))).await
    }

    /// Starts a branch at `point`. Write to it with [`on_branch`](Self::on_branch).
    ///
    /// ```
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, Location, Point};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50]))?).await?;
    ///
    /// trades.create_branch("staging", Point::Latest).await?;
    /// trades.on_branch("staging").append(record_batch!(("qty", Int64, [70]))?).await?;
    /// // Audit `Point::Branch("staging".into())` here.
    /// assert_eq!(trades.publish("staging").await?.total_records, Some(2));
    /// # Ok(()) }
    /// ```
    pub async fn create_branch(&self, name: &str, point: impl Into<Point>) -> Result<EventInfo> {
        self.point_at(point.into(), Body::draft(Operation::CreateBranch, name)).await
    }

    /// Ends a branch. Its snapshots can be read by id until they expire.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// # trades.append(record_batch!(("qty", Int64, [50]))?).await?;
    /// trades.create_branch("trial", 0).await?;
    /// let trial = trades.on_branch("trial");
    /// trades.delete_branch(trial.branch()).await?;
    /// assert!(trial.append(record_batch!(("qty", Int64, [70]))?).await.is_err());
    /// # Ok(()) }
    /// ```
    pub async fn delete_branch(&self, name: &str) -> Result<EventInfo> {
        let seen = self.resolved(Point::Branch(name.to_owned()))?.ledger_head;
        self.commit(Some(seen), |_| Ok(Body::draft(Operation::DeleteBranch, name))).await
    }

    /// Moves `main` forward to the head of `branch`, as this handle has seen it.
    ///
    /// It is a conflict if `main` has moved since the branch was made or last
    /// published, or if the branch has commits that this handle hasn't seen.
    pub async fn publish(&self, branch: &str) -> Result<EventInfo> {
        if branch == MAIN {
            return Err(Error::bad_input(format!(
                "{MAIN} is what other branches are published to"
            )));
        }
        let head = self.resolved(Point::Branch(branch.to_owned()))?;
        let draft = |history: &History| {
            history
                .check_publish(branch, Some(head.node))
                .map_err(|broken| Error::conflict(format!("can't publish: {broken}")))?;
            Ok(Body {
                target: Some(history.maker(head.node).body.event),
                ..naming(Operation::Publish, branch)
            })
        };
        self.commit(Some(head.ledger_head), draft).await
    }

    /// The branches, by name. `main` is always one.
    pub fn branches(&self) -> Vec<NameInfo> {
        self.list_names(History::branches)
    }

    /// The tags, by name.
    pub fn tags(&self) -> Vec<NameInfo> {
        self.list_names(History::tags)
    }

    fn list_names(&self, names: fn(&History) -> &Names) -> Vec<NameInfo> {
        let head = self.head();
        self.shared.ledger.with(|history| {
            let current = head.into_iter().flat_map(|head| names(history).all_at(head));
            current.map(|(name, node)| NameInfo::of(history, name, node)).collect()
        })
    }

    async fn point_at(&self, point: Point, body: Body) -> Result<EventInfo> {
        let (seen, reading) = (self.newest()?, self.fresh_reading(point).await?);
        reading.check().await?;
        let draft = |history: &History| {
            history.check_readable(&reading.resolved, &reading.snapshot)?;
            Ok(Body {
                target: Some(history.maker(reading.resolved.node).body.event),
                ..body.clone()
            })
        };
        self.commit(Some(seen), draft).await
    }
}

fn naming(operation: Operation, name: &str) -> Body {
    Body { name: Some(name.to_owned()), ..Body::draft(operation, MAIN) }
}
