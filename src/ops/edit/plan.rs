//! What an operation tells an edit.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use datafusion::prelude::ident;
use futures::StreamExt;

use super::Target;
use crate::context::Predicate;
use crate::error::Result;
use crate::scan::Batches;
use crate::segment::Positions;

/// What becomes of a chosen row.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Kept,
    Deleted,
    Updated,
}

impl Fate {
    pub fn literal(self) -> Expr {
        lit(self as i64)
    }
}

pub enum Chosen {
    /// In any order, with the [`chosen_columns`], and then a value for each column that is assigned.
    Rows(Batches),
    /// Rows to delete. A whole segment may be given with its hidden rows.
    Positions(Positions),
}

/// A row's position, its [`Fate`], and the number of the source row that it matches, if any.
pub fn chosen_columns(position: &str, fate: Expr, source_row: Option<Expr>) -> Vec<Expr> {
    let source_row = source_row.unwrap_or(lit(ScalarValue::Int64(None)));
    let named = |value: Expr, name| value.alias(format!("{position} {name}"));
    vec![ident(position), named(fate, "fate"), named(source_row, "match")]
}

#[async_trait]
pub trait EditPlan: Send + Sync {
    /// Among the rows that `target` offers.
    async fn choose(&mut self, target: Arc<Target>) -> Result<Chosen>;

    /// Whether a row's fate depends on no other row of the table. If not, a lost race means
    /// choosing from all of them again.
    fn is_row_wise(&self) -> bool {
        true
    }

    /// Which new segments might have had rows to choose, if it knows better than its scans' filters.
    fn reads(&self) -> Option<Predicate> {
        None
    }

    /// How many rows its source has, if it inserts any of those. They are numbered from 0.
    fn source_rows(&self) -> u64 {
        0
    }

    /// The rows to insert for these of the source, which match nothing.
    async fn insert(&self, _unmatched: Arc<Positions>) -> Result<Batches> {
        Ok(futures::stream::empty().boxed())
    }
}

/// Deletes the rows for which a filter is true, or else all, without reading them.
pub struct Matching(pub Option<Expr>);

#[async_trait]
impl EditPlan for Matching {
    async fn choose(&mut self, target: Arc<Target>) -> Result<Chosen> {
        let Some(filter) = self.0.clone() else {
            return Ok(Chosen::Positions(target.all_positions()));
        };
        let columns = chosen_columns(target.position(), Fate::Deleted.literal(), None);
        let plan = LogicalPlanBuilder::from(target.rows()?).filter(filter)?.project(columns)?;
        target.pinned.table.executor().run(plan.build()?).await.map(Chosen::Rows)
    }
}
