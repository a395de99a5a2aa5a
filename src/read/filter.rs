//! A condition on rows, as users give it outside a SQL statement.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{BinaryExpr, Operator};
use datafusion::prelude::{Expr, SessionContext, lit};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::Tokenizer;
use ledgerlake_core::digest::Digest;
use ledgerlake_core::schema::{TableSchema, encode_value};

use super::shape::shape;
use crate::context::Predicate;
use crate::engine::{check_depth, plan_expr, simplified};
use crate::error::{Error, Result};
use crate::execution::engine;
use crate::scan::prune;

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

/// Says of some segments whether a row of theirs might pass all the filters.
pub fn may_pass(schema: &Arc<TableSchema>, filters: &[Expr]) -> Predicate {
    let (schema, filters) = (schema.clone(), filters.to_vec());
    Arc::new(move |segments| !prune(&engine().state(), &schema, segments, &filters).is_empty())
}

impl Filter {
    /// With `now()` worked out, for rows without dictionaries.
    pub(crate) fn bind_at(self, now: DateTime<Utc>, schema: &TableSchema) -> Result<Expr> {
        let columns = DFSchema::try_from(schema.unencoded()?.declared().clone())?;
        let mut state = engine().state();
        state.execution_props_mut().query_execution_start_time = Some(now);
        Ok(simplified(&state, self.bind_without_subqueries(engine(), schema)?, &columns)?)
    }

    /// For the log, after the `words` that say what was done with it.
    pub(crate) fn shape(&self, words: &str) -> String {
        let hide = |part: Expr| match part {
            Expr::Literal(..) => Ok(Transformed::yes(lit(0))),
            // An alias may spell the value that it stands for.
            other => Ok(Transformed::yes(other.unalias())),
        };
        let sql = match &self.0 {
            Condition::Sql(sql) => sql.clone(),
            Condition::Expr(expr) => {
                let hidden = Expr::clone(expr).transform_up(hide);
                hidden.map(|it| it.data.human_display().to_string()).unwrap_or_default()
            }
        };
        shape(
            Tokenizer::new(&GenericDialect, &format!("{words} {sql}"))
                .tokenize()
                .unwrap_or_default(),
        )
    }

    pub(crate) fn bind_without_subqueries(
        self,
        engine: &SessionContext,
        schema: &TableSchema,
    ) -> Result<Expr> {
        let filter = self.bind(engine, &schema.declared().clone().try_into()?)?;
        let is_subquery = |part: &Expr| {
            Ok(matches!(
                part,
                Expr::ScalarSubquery(_)
                    | Expr::InSubquery(_)
                    | Expr::Exists(_)
                    | Expr::SetComparison(_)
            ))
        };
        if filter.exists(is_subquery)? {
            return Err(Error::bad_input(
                "this expression can't have a subquery; SQL's DELETE and UPDATE can",
            ));
        }
        Ok(filter)
    }

    pub(crate) fn bind(self, engine: &SessionContext, schema: &DFSchema) -> Result<Expr> {
        let state = engine.state();
        match self.0 {
            Condition::Sql(sql) => {
                // Text that has no tokens is left for the parser to explain.
                let tokens = Tokenizer::new(&GenericDialect, &sql).tokenize_with_location();
                check_depth(&tokens.unwrap_or_default())?;
                let dialect = &state.config_options().sql_parser.dialect;
                plan_expr(&state, state.sql_to_expr_with_alias(&sql, dialect)?.expr, schema)
                    .map_err(Error::from)
            }
            Condition::Expr(expr) => Ok(*expr),
        }
    }

    /// What stands for it beside an idempotency key, as `docs/format.md` gives it.
    pub(crate) fn text(&self) -> Result<String> {
        Ok(match &self.0 {
            Condition::Sql(sql) => sql.trim().to_owned(),
            Condition::Expr(expr) => digest(expr)?.to_string(),
        })
    }
}

/// DataFusion's own spelling of an expression changes between its releases.
fn digest(expr: &Expr) -> Result<Digest> {
    let mut stack = Vec::new();
    expr.clone().transform_up(|node| {
        let mut parts = 0;
        node.apply_children(|_| {
            parts += 1;
            Ok(TreeNodeRecursion::Continue)
        })?;
        let parts = stack.split_off(stack.len() - parts);
        stack.push(Digest::of(&encode_node(&node, parts)?));
        Ok(Transformed::no(node))
    })?;
    Ok(stack[0])
}

fn encode_node(node: &Expr, parts: Vec<Digest>) -> Result<Vec<u8>> {
    let mut parts: Vec<_> = parts.iter().map(|part| format!(" {part}")).collect();
    let word = match node {
        Expr::Column(column) => return Ok(format!("column {}", column.name).into()),
        Expr::Literal(value, _) => return Ok(encode_value("value", value.to_array()?)?),
        Expr::BinaryExpr(BinaryExpr { op, .. }) => match op {
            Operator::Eq => Some("="),
            Operator::NotEq => Some("<>"),
            Operator::Lt => Some("<"),
            Operator::LtEq => Some("<="),
            Operator::Gt => Some(">"),
            Operator::GtEq => Some(">="),
            Operator::And => Some("and"),
            Operator::Or => Some("or"),
            _ => None,
        },
        Expr::Not(_) => Some("not"),
        Expr::IsNull(_) => Some("null"),
        Expr::IsNotNull(_) => Some("present"),
        Expr::Between(range) => Some(if range.negated { "outside" } else { "between" }),
        Expr::InList(list) => {
            // A set gives its values in another order in each process.
            parts[1..].sort();
            Some(if list.negated { "out" } else { "in" })
        }
        _ => None,
    };
    let refusal = "beside an idempotency key, a filter may only compare columns and values, \
        unless it is given as SQL text";
    Ok([word.ok_or_else(|| Error::bad_input(refusal))?, &parts.concat()].concat().into())
}
