//! Opening and making tables.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow::datatypes::Schema;
use chrono::{DateTime, Utc};
use datafusion::execution::runtime_env::RuntimeEnv;

use super::audit::{Depth, audit, salvage};
use super::fitness::Fitness;
use super::ledger::Ledger;
use super::retention::whole_seconds;
use super::trust::{Expected, Trust};
use super::{AppendableTable, Note, Salvaged, Shared, Verified};
use crate::error::{Error, Result};
use crate::history::History;
use crate::ledger::{Body, MAIN, Operation, PublicKey, Settings, SigningKey};
use crate::proof::Anchor;
use crate::schema::{BoundsPolicy, TableSchema};
use crate::segment::Files;
use crate::store::{Location, Store};

const DEFAULT_SEGMENT_BYTES: u64 = 128 << 20;
const DEFAULT_MAX_CLOCK_SKEW: Duration = Duration::from_secs(5 * 60);

/// How much a read checks before its first row.
///
/// Neither level can give a wrong answer, because each byte is hashed before it
/// is decoded. They differ in how much damage a read will notice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verify {
    /// Reads every event from its own object, and hashes every segment of the
    /// snapshot whole, also those that a filter skips. Any damage to the history or
    /// the snapshot is a refusal.
    #[default]
    Full,
    /// Reads the chain from packs, and hashes only the blocks that a query reads,
    /// so a query may fail part-way.
    OnRead,
}

impl FromStr for Verify {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "full" => Ok(Self::Full),
            "on-read" => Ok(Self::OnRead),
            _ => Err(Error::bad_input(format!(
                "{text:?} is no verification level; use full or on-read"
            ))),
        }
    }
}

impl fmt::Display for Verify {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Full => "full",
            Self::OnRead => "on-read",
        })
    }
}

#[derive(Clone)]
pub(super) struct Clock(Arc<dyn Fn() -> DateTime<Utc> + Send + Sync>);

impl Clock {
    pub fn now(&self) -> DateTime<Utc> {
        self.0()
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Clock")
    }
}

#[derive(Clone, Debug)]
pub(super) struct Options {
    pub clock: Clock,
    pub level: Verify,
    pub segment_bytes: u64,
    pub key: Option<SigningKey>,
    max_clock_skew: Duration,
    bounds: Option<Vec<String>>,
    append_only: bool,
    retention_seconds: u64,
}

impl Options {
    /// The settings for a table that this handle makes.
    pub fn settings(&self, schema: &TableSchema) -> Result<Settings> {
        let chosen = self.bounds.as_ref().map(|names| BoundsPolicy::for_names(names, schema));
        let (append_only, retention_seconds) = (self.append_only, self.retention_seconds);
        Ok(Settings {
            bounds: chosen.transpose()?.unwrap_or_default(),
            append_only,
            retention_seconds,
        })
    }

    /// Whether this handle would have given the table these bounds, or doesn't mind.
    pub fn accepts(&self, settings: &Settings, schema: &TableSchema) -> bool {
        self.bounds.is_none()
            || self.settings(schema).is_ok_and(|own| own.bounds == settings.bounds)
    }

    /// Refuses a table that lacks a guard which this handle asks for.
    pub fn check_guards(&self, history: &History) -> Result<()> {
        let problem = match history.len() {
            0 => return Ok(()),
            _ if self.append_only && !history.is_append_only() => {
                "isn't append-only, which is fixed when a table is made"
            }
            _ if self.retention_seconds > history.retention_after(u64::MAX) => {
                "has a lower minimum retention; raise that first"
            }
            _ => return Ok(()),
        };
        Err(Error::bad_input(format!("the table exists, and {problem}")))
    }
}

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
    note: Note,
    expected: Expected,
    runtime: Option<Arc<RuntimeEnv>>,
}

impl<L: Into<Location>> From<L> for TableBuilder {
    fn from(location: L) -> Self {
        Self::new(location.into())
    }
}

impl TableBuilder {
    fn new(location: Location) -> Self {
        let options = Options {
            level: Verify::default(),
            segment_bytes: DEFAULT_SEGMENT_BYTES,
            max_clock_skew: DEFAULT_MAX_CLOCK_SKEW,
            bounds: None,
            append_only: false,
            retention_seconds: 0,
            key: None,
            clock: Clock(Arc::new(|| SystemTime::now().into())),
        };
        Self {
            location,
            options,
            note: Note::default(),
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
    pub fn target_segment_bytes(mut self, bytes: u64) -> Self {
        self.options.segment_bytes = bytes;
        self
    }

    /// The columns whose least and greatest values go into the ledger, where
    /// they let filters skip segments but can never be erased. The default is the
    /// first 32. The choice is fixed when the table is made, and an append that
    /// asks for another is refused.
    pub fn bounds(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.bounds = Some(columns.into_iter().map(Into::into).collect());
        self
    }

    /// Makes a table that refuses deletes, updates, overwrites, reverts, rollbacks and dropping
    /// columns, for good. A table that exists and isn't append-only is refused.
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

    /// Where commit times, and the present for [`AppendableTable::expire`], come from.
    /// Commit times increase whatever the clock says. One that isn't meant to tell
    /// the real time also needs a wider [`max_clock_skew`](Self::max_clock_skew).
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
        self.note.message = Some(message.into());
        self
    }

    /// The author to name in this handle's commits.
    pub fn author(mut self, author: impl Into<String>) -> Self {
        self.note.author = Some(author.into());
        self
    }

    /// A key and value to keep in each of this handle's commits.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.note.metadata.insert(key.into(), value.into());
        self
    }

    /// Refuses a ledger that doesn't extend this anchor, or any other that was given.
    /// The error's [subject](crate::Subject::Ledger) says how it differs.
    pub fn anchor(mut self, anchor: Anchor) -> Self {
        self.expected.anchors.push(anchor);
        self
    }

    /// Like [`anchor`](Self::anchor), with the anchor in this local file. The file is made if
    /// it is missing, and moved forward on opening, reloading and committing. Processes may share it.
    pub fn pin(mut self, file: impl Into<PathBuf>) -> Self {
        self.expected.pin = Some(file.into());
        self
    }

    /// Refuses a table unless its keys descend from this one, or from another that was given.
    /// So that key must have signed some event. A signed anchor then needs a signature by a
    /// trusted key, or by one of the table's.
    pub fn trust_key(mut self, key: PublicKey) -> Self {
        self.expected.keys.push(key);
        self
    }

    /// Signs this handle's commits and anchors. A table that it makes accepts only this key,
    /// until [`AppendableTable::set_keys`] lists others.
    pub fn sign_key(mut self, key: SigningKey) -> Self {
        self.options.key = Some(key);
        self
    }

    /// Works within your engine's resources, such as `SessionContext::runtime_env`.
    ///
    /// A URL without options goes to the object store that is registered for it. Writes and sorting
    /// compactions reserve from the memory pool, and the sorts spill through the disk manager.
    /// A query uses the pool of its own session, whatever is given here.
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

    /// Opens the table and checks its whole chain.
    pub async fn open(self) -> Result<AppendableTable> {
        let table = self.open_or_new().await?;
        table.shared.ledger.head()?;
        Ok(table)
    }

    /// Like [`open`](Self::open), but where there is no table yet, gives a handle
    /// whose first append makes it. Nothing is written until then.
    pub async fn open_or_new(self) -> Result<AppendableTable> {
        let store = self.connect().await?;
        let shared = Shared {
            files: Files::new(store.clone()),
            fitness: Fitness::new(store.clone(), self.options.max_clock_skew),
            ledger: Ledger::open(store, self.options.level, self.expected).await?,
            options: self.options,
            engine: std::sync::OnceLock::new(),
        };
        shared.ledger.with(|history| shared.options.check_guards(history))?;
        let (table, head) = (shared.ledger.store(), shared.ledger.head().ok());
        tracing::debug!(target: "ledgerlake::open", %table, head, verify = %shared.options.level);
        Ok(AppendableTable {
            runtime: self.runtime,
            shared: Arc::new(shared),
            note: Arc::new(self.note),
            branch: MAIN.into(),
            fixed_head: None,
        })
    }

    /// Makes an empty table, as its event 0.
    pub async fn create(self, schema: &Schema) -> Result<AppendableTable> {
        let schema = TableSchema::from_arrow(schema)?;
        let mut body = Body::draft(Operation::Create, MAIN);
        body.settings = Some(self.options.settings(&schema)?);
        body.schema = Some(Arc::new(schema));
        let table = self.open_or_new().await?;
        let place = table.shared.ledger.store();
        let create = table.commit(None, |history| match history.len() {
            0 => Ok(body.clone()),
            _ => Err(Error::bad_input(format!("there is already a table at {place}"))),
        });
        create.await?;
        Ok(table)
    }

    /// Like [`AppendableTable::verify`], for a table that may be too damaged to open.
    pub async fn verify(self) -> Result<Verified> {
        audit(&self.connect().await?, &[], self.expected, Depth::Digests).await
    }

    /// Like [`AppendableTable::verify_deep`], for a table that may be too damaged to open.
    pub async fn verify_deep(self) -> Result<Verified> {
        audit(&self.connect().await?, &[], self.expected, Depth::Rows).await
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
        salvage(&from, &trust, &self.verification(Verify::OnRead).open_or_new().await?).await
    }
}
