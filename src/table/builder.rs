//! Opening and making tables.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::Schema;
use chrono::{DateTime, Utc};
use datafusion::execution::runtime_env::RuntimeEnv;
use ledgerlake_core::event::CommitInfo;
use ledgerlake_core::schema::TableSchema;

use super::AppendableTable;
use crate::audit::{Depth, Report, ReportOptions, Salvaged, Verified, report, salvage, verify};
use crate::context::{Clock, Options, TableContext, whole_seconds};
use crate::error::{Error, Result};
use crate::evidence::{Anchor, PublicKey, SigningKey, TsaCertificate, WitnessKey};
use crate::log::{Expected, Trust, Verify};
use crate::ops;
use crate::properties::{PERSONAL, PRIMARY_KEY, column_list};
use crate::store::{Location, Store};

/// Options for opening or making a table.
///
/// ```
/// use ledgerlake::arrow::datatypes::{DataType, Field, Schema};
/// use ledgerlake::{AppendableTable, Location, Verify};
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// let schema = Schema::new(vec![
///     Field::new("id", DataType::Int64, false),
///     Field::new("email", DataType::Utf8, true),
/// ]);
/// let users = AppendableTable::builder(Location::memory())
///     .verification(Verify::OnRead)
///     .bounds(["id"])
///     .create(&schema)
///     .await?;
/// assert_eq!(users.head(), Some(0));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct TableBuilder {
    location: Location,
    options: Options,
    info: CommitInfo,
    expected: Expected,
    runtime: Option<Arc<RuntimeEnv>>,
}

impl AppendableTable {
    /// Opens the table and checks its chain. Reads are verified at [`Verify::Full`].
    pub async fn open(location: impl Into<Location>) -> Result<Self> {
        Self::builder(location).open().await
    }

    /// Makes an empty table, as its event 0.
    pub async fn create(location: impl Into<Location>, schema: &Schema) -> Result<Self> {
        Self::builder(location).create(schema).await
    }

    /// Opens or makes a table with other than the default options.
    pub fn builder(location: impl Into<Location>) -> TableBuilder {
        TableBuilder::from(location)
    }
}

impl<L: Into<Location>> From<L> for TableBuilder {
    fn from(location: L) -> Self {
        Self::new(location.into())
    }
}

impl TableBuilder {
    fn new(location: Location) -> Self {
        Self {
            location,
            options: Options::default(),
            info: CommitInfo {
                author: std::env::var("LEDGERLAKE_AUTHOR").ok().filter(|name| !name.is_empty()),
                ..CommitInfo::default()
            },
            expected: Expected::default(),
            runtime: None,
        }
    }

    /// How much this handle's reads check. The default is [`Verify::Full`].
    pub fn verification(mut self, level: Verify) -> Self {
        self.options.level = level;
        self
    }

    /// The size at which this handle's writes start another segment. The default is 128 MiB.
    pub fn target_size(mut self, bytes: u64) -> Self {
        self.options.segment_bytes = bytes;
        self
    }

    /// The columns whose least and greatest values each segment records, so that
    /// filters can skip it. The default is the
    /// first 32. The choice is fixed when the table is made, and an append that
    /// asks for another is refused.
    pub fn bounds(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.bounds = Some(columns.into_iter().map(Into::into).collect());
        self
    }

    /// Makes a table that refuses deletes, updates, overwrites, reverts, rollbacks and dropping
    /// columns, for good. A table that exists and isn't append-only is refused.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// use ledgerlake::{AppendableTable, Location};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let year = std::time::Duration::from_secs(365 * 24 * 60 * 60);
    /// let trades = AppendableTable::builder(Location::memory())
    ///     .append_only(true)
    ///     .min_retention(7 * year)
    ///     .author("back office")
    ///     .message("daily trades")
    ///     .open_or_new()
    ///     .await?;
    /// trades.append(record_batch!(("qty", Int64, [50]))?).await?;
    /// assert_eq!((trades.is_append_only(), trades.min_retention()), (true, 7 * year));
    /// # Ok(()) }
    /// ```
    pub fn append_only(mut self, append_only: bool) -> Self {
        self.options.append_only = append_only;
        self
    }

    /// Makes a table with this [minimum retention](AppendableTable::min_retention). A table
    /// that exists with a lower one is refused.
    pub fn min_retention(mut self, age: Duration) -> Self {
        self.options.retention_seconds = whole_seconds(age);
        self
    }

    /// Makes a table with this [property](AppendableTable::properties). A table that exists without
    /// it is refused.
    pub fn property(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.properties.insert(name.into(), value.into());
        self
    }

    /// The columns whose values no two rows may share, for a table that this handle makes. An
    /// existing table must have that key. [`upsert`](AppendableTable::upsert) has an example.
    pub fn primary_key(self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.property(PRIMARY_KEY, column_list::join(columns))
    }

    /// The columns that may have to be [erased](AppendableTable::erase), for a table that this handle
    /// makes. Their other cells then stay provable. The property `personal` with the value `all`
    /// stands for every column.
    pub fn personal(self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.property(PERSONAL, column_list::join(columns))
    }

    /// See [`AppendableTable::without_erased`].
    pub fn without_erased(mut self, without_erased: bool) -> Self {
        self.options.without_erased = without_erased;
        self
    }

    pub(crate) fn with_info(
        mut self,
        change: impl FnOnce(&mut CommitInfo) -> Result<()>,
    ) -> Result<Self> {
        change(&mut self.info).map(|()| self)
    }

    /// A name and a value from SQL's `CREATE`.
    pub(crate) fn setting_or_property(self, name: &str, value: &str) -> Result<Self> {
        let wrong = |wanted| Error::bad_input(format!("the option {name} takes {wanted}"));
        Ok(match name {
            "bounds" => self.bounds(column_list::names(value)),
            "append_only" => self.append_only(value.parse().map_err(|_| wrong("true or false"))?),
            "min_retention" => self.min_retention(
                humantime::parse_duration(value).map_err(|_| wrong("an age such as '90d'"))?,
            ),
            _ => self.property(name, value),
        })
    }

    /// See [`Location::with_storage_option`].
    ///
    /// ```
    /// let builder = ledgerlake::AppendableTable::builder("s3://lake/trades").storage_option("region", "eu-west-1");
    /// ```
    pub fn storage_option(mut self, name: impl AsRef<str>, value: impl Into<String>) -> Self {
        self.location = self.location.with_storage_option(name, value);
        self
    }

    /// Where commit times, and the present for [`AppendableTable::expire`], come from.
    /// Commit times increase whatever the clock says. One that isn't meant to tell
    /// the real time also needs a wider [`max_clock_skew`](Self::max_clock_skew).
    ///
    /// ```
    /// use std::time::Duration;
    /// use ledgerlake::chrono::{TimeDelta, Utc};
    /// use ledgerlake::{AppendableTable, Location};
    ///
    /// let an_hour_ago = AppendableTable::builder(Location::memory())
    ///     .clock(|| Utc::now() - TimeDelta::hours(1))
    ///     .max_clock_skew(Duration::from_secs(2 * 60 * 60));
    /// ```
    pub fn clock(mut self, now: impl Fn() -> DateTime<Utc> + Send + Sync + 'static) -> Self {
        self.options.clock = Clock(Arc::new(now));
        self
    }

    /// How far the clock may be from the store's before this handle refuses to commit
    /// or expire. The default is 5 minutes.
    pub fn max_clock_skew(mut self, skew: Duration) -> Self {
        self.options.max_clock_skew = skew;
        self
    }

    /// The message for this handle's commits, [`create`](Self::create) included.
    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.info.message = Some(message.into());
        self
    }

    /// The author to name in this handle's commits. The default is the environment's `LEDGERLAKE_AUTHOR`.
    pub fn author(mut self, author: impl Into<String>) -> Self {
        self.info.author = Some(author.into());
        self
    }

    /// A key and value to keep in each of this handle's commits.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.info.metadata.insert(key.into(), value.into());
        self
    }

    /// Refuses a ledger that doesn't extend this anchor, or any other that was given.
    /// The error's [subject](crate::Subject::Ledger) says how it differs.
    pub fn anchor(mut self, anchor: Anchor) -> Self {
        self.expected.anchors.push(anchor.0);
        self
    }

    /// Like [`anchor`](Self::anchor), with the anchor in this local file. The file is made if
    /// it is missing, and moved forward on opening, reloading and committing. Processes may share it.
    ///
    /// ```
    /// use ledgerlake::arrow::datatypes::{DataType, Field, Schema};
    /// use ledgerlake::{AppendableTable, Location};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let home = tempfile::tempdir()?;
    /// let schema = Schema::new(vec![Field::new("qty", DataType::Int64, false)]);
    /// let (place, other, pin) = (Location::memory(), Location::memory(), home.path().join("pin"));
    /// AppendableTable::builder(&place).pin(&pin).create(&schema).await?;
    /// AppendableTable::builder(&other).create(&schema).await?;
    ///
    /// assert!(AppendableTable::builder(&place).pin(&pin).open().await.is_ok());
    /// assert!(AppendableTable::builder(&other).pin(&pin).open().await.is_err());
    /// # Ok(()) }
    /// ```
    pub fn pin(mut self, file: impl Into<PathBuf>) -> Self {
        self.expected.pin = Some(file.into());
        self
    }

    /// Refuses a table unless its keys descend from this one, or from another that was given.
    /// So that key must have signed some event. A signed anchor then needs a signature by a
    /// trusted key, or by one of the table's.
    ///
    /// ```
    /// use ledgerlake::arrow::datatypes::{DataType, Field, Schema};
    /// use ledgerlake::{AppendableTable, Location, SigningKey};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let schema = Schema::new(vec![Field::new("qty", DataType::Int64, false)]);
    /// let (ours, theirs) = (SigningKey::generate("ours")?, SigningKey::generate("theirs")?);
    /// let table = AppendableTable::builder(Location::memory());
    /// table.clone().sign_key(ours.clone()).create(&schema).await?;
    ///
    /// assert!(table.clone().trust_key(ours.public_key().clone()).open().await.is_ok());
    /// assert!(table.trust_key(theirs.public_key().clone()).open().await.is_err());
    /// # Ok(()) }
    /// ```
    pub fn trust_key(mut self, key: PublicKey) -> Self {
        self.expected.keys.push(key.0);
        self
    }

    /// Refuses a table unless one of its [anchors](Self::anchor) has a timestamp that goes back to this
    /// certificate, or to another that was given. The events' times must then fit each timestamp.
    pub fn trust_tsa(mut self, certificate: TsaCertificate) -> Self {
        self.expected.attesters.authorities.push(certificate);
        self
    }

    /// Refuses a table unless this witness, and each other that was given, has cosigned one of its anchors.
    pub fn trust_witness(mut self, key: WitnessKey) -> Self {
        self.expected.attesters.witnesses.push(key);
        self
    }

    /// How many of the [witnesses](Self::trust_witness) are enough.
    pub fn witness_quorum(mut self, quorum: usize) -> Self {
        self.expected.attesters.quorum = Some(quorum);
        self
    }

    /// Has [`verify`](Self::verify) take the folder for an export, which lacks the files of other versions.
    /// It sees that by itself, except for a signed table that is held to an anchor or a key.
    pub fn expect_export(mut self, is_export: bool) -> Self {
        self.expected.is_export = is_export;
        self
    }

    /// For an export that has been verified, and whose reader is told what is only vouched for.
    pub(crate) fn reading_vouched(mut self) -> Self {
        self.options.reads_vouched = true;
        self
    }

    /// Signs this handle's commits and anchors. A table that it makes accepts only this key,
    /// until [`AppendableTable::set_keys`] lists others.
    pub fn sign_key(mut self, key: SigningKey) -> Self {
        self.options.key = Some(key.0);
        self
    }

    /// Works within your engine's resources, such as `SessionContext::runtime_env`.
    ///
    /// A URL without options goes to the object store that is registered for it. Writes and sorting
    /// compactions reserve from the memory pool, and the sorts spill through the disk manager.
    /// A query uses the pool of its own session, whatever is given here.
    ///
    /// ```
    /// use ledgerlake::datafusion::prelude::SessionContext;
    ///
    /// let context = SessionContext::new();
    /// let builder = ledgerlake::AppendableTable::builder("trades").runtime_env(context.runtime_env());
    /// ```
    pub fn runtime_env(mut self, runtime: Arc<RuntimeEnv>) -> Self {
        self.runtime = Some(runtime);
        self
    }

    pub(crate) async fn connect(&self) -> Result<Store> {
        self.location.connect(self.runtime.as_deref()).await
    }

    /// The same options, for a table in another place.
    pub(crate) fn in_store(&self, store: Store) -> Self {
        Self { location: Location::connected(store), ..self.clone() }
    }

    /// Whether it has options that only one table can satisfy.
    pub(crate) fn is_anchored(&self) -> bool {
        !self.expected.anchors.is_empty() || self.expected.pin.is_some()
    }

    /// Opens the table and checks its chain.
    pub async fn open(self) -> Result<AppendableTable> {
        let table = self.open_or_new().await?;
        table.context.head()?;
        Ok(table)
    }

    /// Like [`open`](Self::open), but where there is no table yet, gives a handle
    /// whose first append makes it. Nothing is written until then.
    pub async fn open_or_new(self) -> Result<AppendableTable> {
        let mut context =
            TableContext::open(self.connect().await?, self.options, self.expected).await?;
        (context.info, context.runtime) = (self.info.into(), self.runtime);
        Ok(AppendableTable::of(context))
    }

    /// Makes an empty table, as its event 0.
    pub async fn create(self, schema: &Schema) -> Result<AppendableTable> {
        let schema = TableSchema::from_arrow(schema)?;
        let settings = self.options.settings(&schema)?;
        let table = self.open_or_new().await?;
        ops::create::create(&table.context, schema, settings).await.map(|()| table)
    }

    /// Like [`AppendableTable::verify`], for a table that may be too damaged to open.
    pub async fn verify(self) -> Result<Verified> {
        verify(&self.connect().await?, self.expected, Depth::Digests).await
    }

    /// Like [`AppendableTable::verify_deep`], for a table that may be too damaged to open.
    pub async fn verify_deep(self) -> Result<Verified> {
        verify(&self.connect().await?, self.expected, Depth::Rows).await
    }

    /// Like [`AppendableTable::report`], for a table that may be too damaged to open.
    pub async fn report(self, options: ReportOptions) -> Result<Report> {
        Box::pin(report(&self.connect().await?, self.expected, options)).await
    }

    /// Copies all that is sound in a damaged table to an empty place, and changes nothing here.
    ///
    /// The copy is a sound table. It has the events up to the first that is lost, and each
    /// of their points reads as it did or is refused as reclaimed. Its branches keep all
    /// the rows that can still be read. Events of its own put the loss on record.
    /// The events that are kept must satisfy any anchor or trusted key that was given.
    ///
    /// ```
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, Location};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let folder = tempfile::tempdir()?;
    /// # let damaged = folder.path();
    /// let trades = AppendableTable::builder(damaged).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50]))?).await?;
    /// trades.append(record_batch!(("qty", Int64, [70, 90]))?).await?;
    /// std::fs::remove_file(&trades.segments_as_of(0).await?[0].path)?;
    ///
    /// let saved = AppendableTable::builder(damaged).salvage(Location::memory()).await?;
    /// assert_eq!((saved.segments_copied, saved.rows_lost), (1, 1));
    /// # Ok(()) }
    /// ```
    pub async fn salvage(mut self, to: impl Into<Location>) -> Result<Salvaged> {
        let from = self.connect().await?;
        self.location = to.into();
        let to = self.connect().await?;
        if to.lies_in(&from) {
            return Err(Error::bad_input(format!(
                "{to} lies inside the table; salvage to a new place"
            )));
        }
        if !to.is_empty().await? {
            return Err(Error::bad_input(format!("{to} isn't empty; salvage to a new place")));
        }
        let trust = Trust::new(std::mem::take(&mut self.expected));
        salvage(&from, &trust, &self.verification(Verify::OnRead).open_or_new().await?.context)
            .await
    }
}
