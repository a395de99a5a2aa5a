//! From a statement's text to its query.

use datafusion::common::ParamValues;

use super::parse::{Kind, Parsed};
use super::{Query, SqlSession, create, script, transaction_catalog};
use crate::error::Result;

impl SqlSession {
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
    /// As in DataFusion, `CREATE`, `ALTER`, `SET`, `BEGIN` and `COMMIT` take effect now, while a
    /// query, an `INSERT`, a `DELETE`, an `UPDATE` or a `MERGE` runs when its rows are asked for.
    pub async fn sql(&self, sql: &str) -> Result<Query> {
        Box::pin(self.run(sql, None)).await
    }

    /// Like [`sql`](Self::sql), with values for `$1` or `$name`, in `AS OF` too.
    pub async fn sql_with_params(
        &self,
        sql: &str,
        params: impl Into<ParamValues>,
    ) -> Result<Query> {
        Box::pin(self.run(sql, Some(params.into()))).await
    }

    async fn run(&self, sql: &str, params: Option<ParamValues>) -> Result<Query> {
        let mut state =
            crate::scan::with_fitted_batches(crate::engine::protected(self.context.state()));
        if let Some(transaction) = self.transaction.open() {
            state = transaction_catalog::within(state, transaction);
        }
        let parsed = match Parsed::read(&state, sql)? {
            Kind::Command(command) => {
                command.run(&state, self.check_may_define("ALTER TABLE"), sql).await?;
                return Query::without_rows(state);
            }
            Kind::Statement(parsed) => *parsed,
        };
        if self.transaction.control(&state, &parsed.statement).await? {
            return Query::without_rows(state);
        }
        let Some((mut parsed, params)) =
            self.prepared.intercept(&state, parsed, params, self.allowed).await?
        else {
            return Query::without_rows(state);
        };
        create::check_drop(&state, &parsed.statement).await?;
        match create::lasting_table(&state, &mut parsed.statement)? {
            Some(table) => Box::pin(self.create(state, table, parsed, params)).await,
            None => self.plan_afresh(state, parsed, params, sql).await,
        }
    }
}
