//! A handle's operations.

use std::time::Duration;

use ledgerlake_core::schema::SchemaChange;

use super::AppendableTable;
use crate::context::whole_seconds;
use crate::error::Result;
use crate::evidence::PublicKey;
use crate::log::{EventInfo, Point};
use crate::ops::compact::{CompactOptions, Compacted};
use crate::ops::erase::{EraseOptions, Erased};
use crate::ops::expire::{ExpireOptions, Expired};
use crate::ops::upsert::UpsertOptions;
use crate::ops::{self, Replaced, Rows};
use crate::read::Filter;
use crate::transaction::expect_event;
use ledgerlake_core::event::RowCounts;

impl AppendableTable {
    /// Adds rows as one event, streaming them into segments of the target size.
    ///
    /// Columns are matched by name, in any order, and a nullable one that is
    /// missing is filled with nulls. Values of another type are converted only
    /// if none of them changes. A column of the type `Null` takes the type that the rows have for it.
    /// After an error of any kind but [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown), nothing has changed.
    /// If the future is dropped, all the rows are added or none.
    pub async fn append(&self, rows: impl Into<Rows>) -> Result<EventInfo> {
        expect_event(ops::append::append(&self.context, rows.into()).await?)
    }

    /// Takes out the rows for which `filter` is true and appends `rows`, as one event.
    ///
    /// Each of `rows` must pass the filter too, so doing it again gives the same table. With
    /// nothing to take out or to add, there is no event. To replace rows with none, or with rows
    /// that lack a column, is refused as a likely mistake: see [`Rows::strict`]. Otherwise it is like
    /// [`delete`](Self::delete) and [`append`](Self::append).
    ///
    /// ```
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, Location};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("day", Int64, [1, 2, 2]))?).await?;
    ///
    /// let event = trades.replace_where("day = 2", record_batch!(("day", Int64, [2]))?).await?;
    /// assert_eq!(event.and_then(|event| event.total_records), Some(2));
    /// assert!(trades.replace_where("day = 2", record_batch!(("day", Int64, [3]))?).await.is_err());
    /// # Ok(()) }
    /// ```
    pub async fn replace_where(
        &self,
        filter: impl Into<Filter>,
        rows: impl Into<Rows>,
    ) -> Result<Option<EventInfo>> {
        let rows = rows.into().replacing(Some(Replaced::Where(filter.into())));
        ops::append::append(&self.context, rows).await
    }

    /// Adds the rows, each in the place of any that has its primary key. It makes an event even if
    /// nothing differs.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// use ledgerlake::{AppendableTable, Location, UpsertOptions};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let accounts = AppendableTable::builder(Location::memory()).primary_key(["id"]).open_or_new().await?;
    /// accounts.append(record_batch!(("id", Int64, [1, 2, 3]), ("balance", Int64, [10, 20, 30]))?).await?;
    ///
    /// let extract = record_batch!(("id", Int64, [1, 2, 4]), ("balance", Int64, [10, 25, 40]))?;
    /// let event = accounts.upsert(extract, UpsertOptions::new().delete_missing(true)).await?;
    /// assert_eq!((event.added_records, event.updated_records, event.deleted_records), (1, 1, 1));
    /// # Ok(()) }
    /// ```
    pub async fn upsert(&self, rows: impl Into<Rows>, options: UpsertOptions) -> Result<EventInfo> {
        let rows = rows.into().replacing(Some(Replaced::SameKeys(options)));
        expect_event(ops::append::append(&self.context, rows).await?)
    }

    /// Takes out the rows for which `filter` is true, as one event. If there are none, there is no event.
    ///
    /// Earlier points keep the rows until they [expire](Self::expire). It catches up with other
    /// writers, and so takes out the matching rows that they have added too.
    ///
    /// ```
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, Location};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50, -1]))?).await?;
    ///
    /// assert_eq!(trades.delete("qty < 0").await?.map(|event| event.deleted_records), Some(1));
    /// assert_eq!(trades.delete("qty < 0").await?, None);
    /// # Ok(()) }
    /// ```
    pub async fn delete(&self, filter: impl Into<Filter>) -> Result<Option<EventInfo>> {
        ops::delete::delete(&self.context, filter.into()).await
    }

    /// Undoes a load or an edit, as one event: the rows that it brought go, and those that it took
    /// out come back. All others stay. It is refused if a later event has changed the same rows.
    ///
    /// ```
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, CompactOptions, Location};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
    /// let bad = trades.append(record_batch!(("qty", Int64, [-1, -2]))?).await?;
    /// trades.append(record_batch!(("qty", Int64, [70]))?).await?;
    /// trades.compact(CompactOptions::new()).await?;
    ///
    /// assert_eq!(trades.revert(bad.event).await?.total_records, Some(1));
    /// # Ok(()) }
    /// ```
    pub async fn revert(&self, event: u64) -> Result<EventInfo> {
        ops::revert::revert(&self.context, event).await
    }

    /// What [`revert`](Self::revert) would do to the rows, or its refusal. It changes nothing.
    pub async fn preview_revert(&self, event: u64) -> Result<RowCounts> {
        ops::revert::preview(&self.context, event).await
    }

    /// Makes the changes in order, as one event. Only [converting](SchemaChange::set_type) a column
    /// rewrites data. Earlier points keep their own names and types.
    ///
    /// ```
    /// use ledgerlake::arrow::datatypes::{DataType, Field, Schema};
    /// use ledgerlake::{AppendableTable, Location, SchemaChange};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let schema = Schema::new(vec![Field::new("qty", DataType::Int32, false)]);
    /// let trades = AppendableTable::create(Location::memory(), &schema).await?;
    /// trades.alter([SchemaChange::widen("qty", DataType::Int64), SchemaChange::rename("qty", "shares")]).await?;
    ///
    /// assert_eq!(trades.schema(0).await?.field(0).name(), "qty");
    /// assert_eq!(trades.schema(1).await?.field(0).name(), "shares");
    ///
    /// trades.alter([SchemaChange::make_nullable("shares")]).await?;
    /// assert!(trades.schema(2).await?.field(0).is_nullable());
    /// # Ok(()) }
    /// ```
    pub async fn alter(
        &self,
        changes: impl IntoIterator<Item = SchemaChange>,
    ) -> Result<EventInfo> {
        let changes = Vec::from_iter(changes);
        ops::alter::alter(&self.context, &changes, None).await
    }

    /// Streams each run of small neighbouring segments into large ones, as one
    /// event. The rows stay the same, and so does their order unless a sort is asked for
    /// or the table is clustered. Rows under deletion marks are left out.
    pub async fn compact(&self, options: CompactOptions) -> Result<Compacted> {
        ops::compact::compact(&self.context, options).await
    }

    /// Reclaims the files that no branch head, no tag and no recent state needs.
    ///
    /// The ledger is never shortened, and an expired point is refused. This also
    /// finishes deletes that were interrupted, and removes the stray files that hold no rows
    /// of their own. It deletes nothing if a segment that took the place of one is damaged.
    pub async fn expire(&self, options: ExpireOptions) -> Result<Expired> {
        ops::expire::expire(&self.context, options).await
    }

    /// Erases the rows for which `filter` is true, or some of their cells, from every stored version
    /// on every branch. Earlier versions of those rows go too. This can't be undone.
    ///
    /// Anchors, proofs and signatures still hold. A read of the past that needs what is erased is
    /// refused, unless it is [`without_erased`](Self::without_erased). If anything may be left
    /// under the table, the error says what. After any error it can be run again.
    ///
    /// ```
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, EraseOptions, ErrorKind, Location, ScanOptions};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let customers = AppendableTable::builder(Location::memory()).personal(["email"]).open_or_new().await?;
    /// customers.append(record_batch!(("id", Int64, [7, 8]), ("email", Utf8, ["a@example.org", "b@example.org"]))?).await?;
    ///
    /// assert_eq!(customers.erase("id = 7", EraseOptions::new().columns(["email"])).await?.rows, 1);
    /// assert_eq!(customers.verify().await?.erasures[0].proven_columns, ["id", "email"]);
    ///
    /// customers.scan_as_of(0, ScanOptions::new().filter("id = 8")).await?;
    /// let refusal = customers.scan_as_of(0, ScanOptions::new()).await.unwrap_err();
    /// assert_eq!((refusal.kind(), refusal.erased_by()), (ErrorKind::Erased, Some(1)));
    /// # Ok(()) }
    /// ```
    pub async fn erase(&self, filter: impl Into<Filter>, options: EraseOptions) -> Result<Erased> {
        Box::pin(ops::erase::erase(&self.context, filter.into(), options)).await
    }

    /// Points this handle's branch at any readable point, schema included.
    ///
    /// Nothing is lost. Earlier events and times read as before, and the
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
        ops::refs::rollback(&self.context, point.into()).await
    }

    /// What [`rollback`](Self::rollback) would do to the rows, or its refusal. It changes nothing.
    pub async fn preview_rollback(&self, point: impl Into<Point>) -> Result<RowCounts> {
        ops::refs::preview_rollback(&self.context, point.into()).await
    }

    /// Gives the snapshot at `point` a fixed name, which keeps its files from being
    /// reclaimed. The name can never be used for another snapshot, even once deleted.
    pub async fn create_tag(&self, name: &str, point: impl Into<Point>) -> Result<EventInfo> {
        ops::refs::create_tag(&self.context, name, point.into()).await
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
    /// assert!(trades.schema(ledgerlake::Point::Tag("draft".into())).await.is_err());
    /// # Ok(()) }
    /// ```
    pub async fn delete_tag(&self, name: &str) -> Result<EventInfo> {
        ops::refs::delete_tag(&self.context, name).await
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
        ops::refs::create_branch(&self.context, name, point.into()).await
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
        ops::refs::delete_branch(&self.context, name).await
    }

    /// Moves `main` forward to the head of `branch`, as this handle has seen it.
    ///
    /// It is a conflict if `main` has moved since the branch was made or last
    /// published, or if the branch has commits that this handle hasn't seen.
    pub async fn publish(&self, branch: &str) -> Result<EventInfo> {
        ops::refs::publish(&self.context, branch).await
    }

    /// Replaces the keys that may write, in an event signed by one of those that could.
    ///
    /// A table that wasn't signed is signed from this event on, and the handle's own key
    /// must then be among `keys`. It can never be made unsigned again.
    ///
    /// ```
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, Location, SigningKey};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let (old, new) = (SigningKey::generate("2025")?, SigningKey::generate("2026")?);
    /// let rows = record_batch!(("qty", Int64, [50]))?;
    /// let trades = AppendableTable::builder(Location::memory()).sign_key(old).open_or_new().await?;
    /// trades.append(rows.clone()).await?;
    ///
    /// trades.set_keys([new.public_key().clone()]).await?;
    /// assert_eq!(trades.keys(), [new.public_key().clone()]);
    /// assert!(trades.append(rows).await.is_err());
    /// # Ok(()) }
    /// ```
    pub async fn set_keys(&self, keys: impl IntoIterator<Item = PublicKey>) -> Result<EventInfo> {
        let keys = keys.into_iter().map(|key| key.0).collect();
        ops::settings::set_keys(&self.context, keys).await
    }

    /// Raises the [minimum retention](Self::min_retention). It can never be lowered again.
    ///
    /// ```
    /// use std::time::Duration;
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, ExpireOptions, Location};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50]))?).await?;
    ///
    /// trades.retain_at_least(Duration::from_secs(30 * 86_400)).await?;
    /// assert!(trades.expire(ExpireOptions::older_than(Duration::ZERO)).await.is_err());
    /// # Ok(()) }
    /// ```
    pub async fn retain_at_least(&self, age: Duration) -> Result<EventInfo> {
        ops::settings::set_retention(&self.context, whole_seconds(age)).await
    }

    /// Gives the handle's branch these [properties](Self::properties), beside those that it has.
    /// There is no event if it has them all.
    pub async fn set_properties(
        &self,
        properties: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Option<EventInfo>> {
        let changes = properties.into_iter().map(|(name, value)| (name.into(), Some(value.into())));
        ops::properties::set_properties(&self.context, changes.collect()).await
    }

    /// Takes these [properties](Self::properties) away. There is no event if it has none of them.
    pub async fn unset_properties(
        &self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Option<EventInfo>> {
        let changes = names.into_iter().map(|name| (name.into(), None));
        ops::properties::set_properties(&self.context, changes.collect()).await
    }
}
