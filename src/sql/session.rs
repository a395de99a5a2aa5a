//! A DataFusion session with what our statements need beside it.

use std::fmt;
use std::sync::Arc;

use datafusion::execution::context::SQLOptions;
use datafusion::prelude::SessionContext;

use super::prepared::PreparedStatements;
use super::remote::Remote;
use super::transaction::TransactionSlot;
use crate::error::{Error, Result};
use crate::provider::{Catalog, SessionOptions, TableDirectory, TableFactory};

/// Runs SQL that may say `AS OF`, in a `SessionContext` of your own.
///
/// The context keeps its tables, functions, object stores, memory pool and
/// settings. DataFusion's parser can't be replaced, so `AS OF` needs this entry
/// point. Don't send it to `SessionContext::sql`: under some dialects that
/// drops the clause and returns today's rows.
///
/// ```
/// use ledgerlake::arrow::datatypes::{DataType, Field, Schema};
/// use ledgerlake::datafusion::prelude::SessionContext;
/// use ledgerlake::{AppendableTable, Location, SqlSession};
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// let schema = Schema::new(vec![Field::new("qty", DataType::Int64, false)]);
/// let trades = AppendableTable::create(Location::memory(), &schema).await?;
/// let context = SessionContext::new();
/// context.register_table("trades", trades.provider()?)?;
///
/// let session = SqlSession::new(context);
/// session.sql("INSERT INTO trades VALUES (50), (200)").await?.collect().await?;
/// session.sql("INSERT INTO trades VALUES (300)").await?.collect().await?;
///
/// let query = session.sql("SELECT * FROM trades AS OF EVENT 1 WHERE qty > 100").await?;
/// assert_eq!(query.collect().await?[0].num_rows(), 1);
/// assert_eq!(query.stats()[0].as_of_event, Some(1));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SqlSession {
    pub(super) context: SessionContext,
    pub(super) allowed: SQLOptions,
    pub(super) prepared: Arc<PreparedStatements>,
    pub(super) transaction: Arc<TransactionSlot>,
    pub(super) remote: Option<Arc<dyn Remote>>,
}

impl SqlSession {
    /// A session over `context`, which it shares rather than copies. It gives the
    /// context a [`TableFactory`], unless it has one, and the settings `ledgerlake.message`,
    /// `ledgerlake.author`, `ledgerlake.metadata`, `ledgerlake.idempotency_key` and `ledgerlake.escape_formulas`.
    pub fn new(context: SessionContext) -> Self {
        let state = context.state_ref();
        let factory = || Arc::new(TableFactory::default()) as _;
        state
            .write()
            .table_factories_mut()
            .entry(TableFactory::FILE_TYPE.into())
            .or_insert_with(factory);
        let mut state = state.write();
        let extensions = &mut state.config_mut().options_mut().extensions;
        if extensions.get::<SessionOptions>().is_none() {
            extensions.insert(SessionOptions::default());
        }
        drop(state);
        Self {
            context,
            allowed: SQLOptions::new(),
            prepared: Arc::default(),
            transaction: Arc::default(),
            remote: None,
        }
    }

    /// Limits the kinds of statement, as `SessionContext::sql_with_options` does.
    #[must_use]
    pub fn with_options(mut self, allowed: SQLOptions) -> Self {
        self.allowed = allowed;
        self
    }

    /// Lets every table in `directory` go by its name, and has `CREATE TABLE` make its tables
    /// there. What is registered in the context's default schema stays, and comes first.
    ///
    /// ```
    /// use ledgerlake::datafusion::prelude::SessionContext;
    /// use ledgerlake::{AppendableTable, SqlSession, TableDirectory};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let scratch = tempfile::tempdir()?;
    /// # let lake = scratch.path().join("lake");
    /// let tables = TableDirectory::open_or_new(&lake).await?.on_branch("main");
    /// let session = SqlSession::new(SessionContext::new()).with_catalog(tables)?;
    /// session.sql("CREATE TABLE trades AS SELECT 50 AS qty").await?.collect().await?;
    /// assert_eq!(AppendableTable::open(lake.join("trades")).await?.head(), Some(0));
    /// # Ok(()) }
    /// ```
    pub fn with_catalog(self, directory: TableDirectory) -> Result<Self> {
        let state = self.context.state();
        let names = &state.config_options().catalog;
        let catalog = self.context.catalog(&names.default_catalog);
        let (session, catalog) = catalog
            .and_then(|catalog| Some((catalog.schema(&names.default_schema)?, catalog)))
            .ok_or_else(|| Error::bad_input("the context has no default schema"))?;
        if session.is::<Catalog>() {
            return Err(Error::bad_input("the context has a catalog of ledger tables already"));
        }
        catalog.register_schema(&names.default_schema, Arc::new(Catalog { session, directory }))?;
        Ok(self)
    }

    #[cfg(feature = "cluster")]
    pub(crate) fn with_remote(self, remote: Arc<dyn Remote>) -> Self {
        Self { remote: Some(remote), ..self }
    }

    /// Whether a `BEGIN` is waiting for its `COMMIT`. If the session ends so, nothing of it is changed.
    pub fn in_transaction(&self) -> bool {
        self.transaction.open().is_some()
    }

    /// The context that statements run in.
    pub fn context(&self) -> &SessionContext {
        &self.context
    }
}

impl fmt::Debug for SqlSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlSession").field("id", &self.context.session_id()).finish_non_exhaustive()
    }
}
