//! SQL with `AS OF`, over a DataFusion session that the user built.
//!
//! A statement goes through four steps. `clause` takes the version clauses out
//! of its tokens, and `parse` hangs each on its table in the syntax tree.
//! `relation` plans those tables as scans of one point. `bind` then pins every
//! ledger table in the plan and makes the checks that come before the first row. A
//! statement that writes also goes through `edit`, `insert` or `copy`, and `write`.

mod bind;
mod clause;
mod command;
mod copy;
mod create;
mod edit;
mod first_values;
mod functions;
mod insert;
mod overtaken;
mod parse;
mod plan;
mod prepared;
mod query;
mod receipt;
mod relation;
mod reload;
mod remote;
mod rewrite;
mod script;
mod tokens;
mod value;
mod write;

use std::fmt;
use std::sync::Arc;

use datafusion::common::ParamValues;
use datafusion::execution::context::SQLOptions;
use datafusion::prelude::SessionContext;

pub use copy::escape_formula;
pub use query::Query;
pub use receipt::{Receipt, ReceiptParameter, ReceiptPoint, ReceiptTable, Recording};
pub(crate) use remote::Remote;
pub use rewrite::{NamedPoint, Rewritten};

use crate::error::{Error, Result};
use crate::provider::{Catalog, Notes, TableDirectory, TableFactory};
use parse::{Kind, Parsed};
use prepared::PreparedStatements;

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
    context: SessionContext,
    allowed: SQLOptions,
    prepared: Arc<PreparedStatements>,
    remote: Option<Arc<dyn Remote>>,
}

impl SqlSession {
    /// A session over `context`, which it shares rather than copies. It gives the
    /// context a [`TableFactory`], unless it has one, and the settings `ledgerlake.message`,
    /// `ledgerlake.author`, `ledgerlake.idempotency_key` and `ledgerlake.escape_formulas`.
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
        if extensions.get::<Notes>().is_none() {
            extensions.insert(Notes::default());
        }
        drop(state);
        Self { context, allowed: SQLOptions::new(), prepared: Arc::default(), remote: None }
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

    /// The context that statements run in.
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// Cuts a script at the semicolons that end its statements. It is refused if any of them
    /// can't be parsed, so that a slip in the last doesn't show only once the first has committed.
    ///
    /// ```
    /// # use ledgerlake::datafusion::prelude::SessionContext;
    /// let session = ledgerlake::SqlSession::new(SessionContext::new());
    /// assert_eq!(session.split("SELECT ';'; SELECT 2")?, ["SELECT ';'", "SELECT 2"]);
    /// assert!(session.split("SELECT 1; SELEC 2").is_err());
    /// # Ok::<_, ledgerlake::Error>(())
    /// ```
    pub fn split<'a>(&self, script: &'a str) -> Result<Vec<&'a str>> {
        script::split(crate::engine::protected(self.context.state()), script)
    }

    /// Plans one statement, and refuses it here if a point that it reads is
    /// unknown, reclaimed, or at [`Verify::Full`](crate::Verify::Full) damaged.
    ///
    /// As in DataFusion, `CREATE`, `ALTER` and `SET` take effect now, while a query, an
    /// `INSERT`, a `DELETE` or an `UPDATE` runs when its rows are asked for.
    pub async fn sql(&self, sql: &str) -> Result<Query> {
        self.run(sql, None).await
    }

    /// Like [`sql`](Self::sql), with values for `$1` or `$name`, in `AS OF` too.
    pub async fn sql_with_params(
        &self,
        sql: &str,
        params: impl Into<ParamValues>,
    ) -> Result<Query> {
        self.run(sql, Some(params.into())).await
    }

    async fn run(&self, sql: &str, params: Option<ParamValues>) -> Result<Query> {
        let state = crate::engine::protected(self.context.state());
        let parsed = match Parsed::read(&state, sql)? {
            Kind::Ours(command) => {
                command.run(&state, self.allowed, write::digest(sql, None)?).await?;
                return Query::without_rows(state);
            }
            Kind::Theirs(parsed) => *parsed,
        };
        let Some((mut parsed, params)) =
            self.prepared.intercept(&state, parsed, params, self.allowed).await?
        else {
            return Query::without_rows(state);
        };
        create::check_drop(&state, &parsed.statement).await?;
        match create::lasting_table(&mut parsed.statement)? {
            Some(table) => self.create(state, table, parsed, params).await,
            None => self.plan_afresh(state, parsed, params, sql).await,
        }
    }
}

impl fmt::Debug for SqlSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlSession").field("id", &self.context.session_id()).finish_non_exhaustive()
    }
}
