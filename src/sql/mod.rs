//! SQL with `AS OF`, over a DataFusion session that the user built.
//!
//! A statement goes through four steps. `clause` takes the version clauses out
//! of its tokens, and `parse` hangs each on its table in the syntax tree.
//! `relation` plans those tables as scans of one point. `bind` then pins every
//! ledger table in the plan and makes the checks that come before the first row.

mod bind;
mod clause;
mod parse;
mod prepared;
mod query;
mod relation;
mod tokens;
mod value;

use std::fmt;
use std::sync::Arc;

use datafusion::common::ParamValues;
use datafusion::execution::SessionState;
use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, Statement};
use datafusion::prelude::{DataFrame, SessionContext};

pub use query::Query;

use crate::error::Result;
use parse::Parsed;
use prepared::{Action, PreparedStatements};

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
}

impl SqlSession {
    /// A session over `context`, which it shares rather than copies.
    pub fn new(context: SessionContext) -> Self {
        Self { context, allowed: SQLOptions::new(), prepared: Arc::default() }
    }

    /// Limits the kinds of statement, as `SessionContext::sql_with_options` does.
    #[must_use]
    pub fn with_options(mut self, allowed: SQLOptions) -> Self {
        self.allowed = allowed;
        self
    }

    /// The context that statements run in.
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// Cuts a script at the semicolons that end its statements.
    pub fn split<'a>(&self, script: &'a str) -> Result<Vec<&'a str>> {
        tokens::split(&self.context.state(), script)
    }

    /// Plans one statement, and refuses it here if a point that it reads is
    /// unknown, reclaimed, or at [`Verify::Full`](crate::Verify::Full) damaged.
    ///
    /// As in DataFusion, `CREATE` and `SET` take effect now, while a query or an
    /// `INSERT` runs when its rows are asked for.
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
        let state = self.context.state();
        let parsed = Parsed::new(&state, sql)?;
        let mut plan = match self.prepared.intercept(&state, parsed, params, self.allowed)? {
            Action::Plan(parsed, params) => {
                relation::plan(&state, *parsed, params.as_ref()).await?
            }
            Action::Done => return Ok(Query::new(self.nothing(state)?, Vec::new())),
        };
        self.allowed.verify_plan(&plan)?;
        if let LogicalPlan::Statement(Statement::Execute(_)) = plan {
            plan = self.context.execute_logical_plan(plan).await?.into_unoptimized_plan();
        }
        let mut readings = Vec::new();
        match &mut plan {
            // These keep their tables unpinned, to be bound each time they run.
            LogicalPlan::Ddl(DdlStatement::CreateView(view)) => {
                view.definition = Some(sql.trim().to_owned())
            }
            LogicalPlan::Statement(_) => {}
            _ => (plan, readings) = bind::bind(plan).await?,
        }
        let frame = match plan {
            LogicalPlan::Ddl(_) | LogicalPlan::Statement(_) => {
                self.context.execute_logical_plan(plan).await?
            }
            // The same state, so that `now()` is one instant in `AS OF` and in the query.
            query => DataFrame::new(state, query),
        };
        Ok(Query::new(frame, readings))
    }

    /// The result of a statement that gives no rows.
    fn nothing(&self, state: SessionState) -> Result<DataFrame> {
        let plan = datafusion::logical_expr::LogicalPlanBuilder::empty(false).build()?;
        Ok(DataFrame::new(state, plan))
    }
}

impl fmt::Debug for SqlSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlSession").field("id", &self.context.session_id()).finish_non_exhaustive()
    }
}
