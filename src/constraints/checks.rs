//! What can be told from one row: its `CHECK` constraints, and that its key has no null.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, ExprSchemable, Volatility};
use datafusion::physical_expr::PhysicalExpr;
use ledgerlake_core::schema::TableSchema;

use super::describe::describe_row;
use crate::engine::simplified;
use crate::error::{Error, Result};
use crate::execution::engine;
use crate::properties::TableProperties;
use crate::read::Filter;

pub struct RowChecks {
    key: Vec<usize>,
    key_name: String,
    checks: Vec<Check>,
}

struct Check {
    /// As a message names it.
    title: String,
    columns: BTreeSet<usize>,
    /// As in SQL, a condition that is null passes.
    is_broken: Arc<dyn PhysicalExpr>,
}

impl Check {
    fn new(title: String, sql: &str, schema: &TableSchema) -> Result<Self> {
        let (state, condition) =
            (engine().state(), Filter::from(sql).bind_without_subqueries(engine(), schema)?);
        let varies = |part: &Expr| {
            Ok(
                matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable),
            )
        };
        if condition.exists(varies)? {
            return Err(Error::bad_input(
                "it must give the same answer at any time, so it can't use now() or random()",
            ));
        }
        let named = condition.column_refs().into_iter();
        let columns = named.filter_map(|it| schema.declared().index_of(&it.name).ok()).collect();
        let unencoded = DFSchema::try_from(schema.unencoded()?.declared().clone())?;
        let condition = simplified(&state, condition, &unencoded)?;
        if !matches!(condition.get_type(&unencoded)?, DataType::Boolean | DataType::Null) {
            return Err(Error::bad_input("it must be a condition"));
        }
        let written = DFSchema::try_from(schema.written().clone())?;
        Ok(Self {
            title,
            columns,
            is_broken: state.create_physical_expr(condition.is_false(), &written)?,
        })
    }
}

impl RowChecks {
    /// Refuses a constraint that means nothing under this schema.
    pub fn new(properties: &TableProperties, schema: &TableSchema) -> Result<Self> {
        let check = |(name, sql): &(String, String)| {
            let title = format!("the constraint {name:?} ({sql:.200})");
            Check::new(title.clone(), sql, schema).map_err(|error| error.within(title))
        };
        Ok(Self {
            checks: properties.checks.iter().map(check).collect::<Result<_>>()?,
            key: properties.key.clone(),
            key_name: properties.key_name.clone(),
        })
    }

    /// The positions of those that it looks at.
    pub fn columns(&self) -> BTreeSet<usize> {
        self.checks.iter().flat_map(|check| &check.columns).chain(&self.key).copied().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.key.is_empty() && self.checks.is_empty()
    }

    /// The rows are in the form in which they are written.
    pub fn check(&self, rows: &RecordBatch) -> Result<()> {
        let refusal = |title: &str, row, columns: Vec<usize>| {
            Err(Error::bad_input(format!(
                "{title} refuses the row {}",
                describe_row(rows, row, columns)
            )))
        };
        for nulls in self.key.iter().filter_map(|&at| rows.column(at).nulls()) {
            if let Some(row) =
                (nulls.null_count() > 0).then(|| nulls.iter().position(|it| !it)).flatten()
            {
                return refusal(&self.key_name, row, self.key.clone());
            }
        }
        for Check { title, columns, is_broken } in &self.checks {
            let verdicts = is_broken.evaluate(rows).and_then(|it| it.into_array(rows.num_rows()));
            let verdicts = verdicts.map_err(|error| Error::from(error).within(title))?;
            if let Some(row) = verdicts.as_boolean().values().set_indices().next() {
                let others = columns.iter().filter(|at| !self.key.contains(at));
                return refusal(title, row, self.key.iter().chain(others).copied().collect());
            }
        }
        Ok(())
    }
}
