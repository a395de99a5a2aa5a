//! A condition on rows, as users give it outside a SQL statement.

use datafusion::common::DFSchema;
use datafusion::prelude::{Expr, SessionContext};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::Tokenizer;

use super::ExactTimes;
use crate::depth::check_depth;
use crate::error::Result;

/// A condition on rows. SQL text and DataFusion's `Expr` convert to it.
///
/// ```
/// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
/// # use ledgerlake::arrow::datatypes as arrow_schema;
/// use ledgerlake::datafusion::prelude::{col, lit};
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
/// trades.delete("qty = 50").await?;
/// let event = trades.delete(col("qty").gt(lit(60))).await?;
/// assert_eq!(event.and_then(|event| event.total_records), Some(0));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Filter(Condition);

#[derive(Clone, Debug)]
enum Condition {
    Sql(String),
    Expr(Box<Expr>),
}

impl From<&str> for Filter {
    fn from(sql: &str) -> Self {
        sql.to_owned().into()
    }
}

impl From<String> for Filter {
    fn from(sql: String) -> Self {
        Self(Condition::Sql(sql))
    }
}

impl From<Expr> for Filter {
    fn from(expr: Expr) -> Self {
        Self(Condition::Expr(Box::new(expr)))
    }
}

impl Filter {
    pub(crate) fn bind(self, engine: &SessionContext, schema: &DFSchema) -> Result<Expr> {
        let state = engine.state();
        let filter = match self.0 {
            Condition::Sql(sql) => {
                // Text that has no tokens is left for the parser to explain.
                let tokens = Tokenizer::new(&GenericDialect, &sql).tokenize_with_location();
                check_depth(&tokens.unwrap_or_default())?;
                state.create_logical_expr(&sql, schema)?
            }
            Condition::Expr(expr) => *expr,
        };
        Ok(ExactTimes::new(&state).in_filter(filter, schema)?)
    }

    pub(super) fn text(&self) -> String {
        match &self.0 {
            Condition::Sql(sql) => sql.trim().to_owned(),
            Condition::Expr(expr) => expr.to_string(),
        }
    }
}
