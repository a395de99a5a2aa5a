//! Finds rows that share a key. Only the key's columns are read, and only of segments whose bounds
//! allow it, so keys that grow cost almost nothing.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch, make_comparator};
use arrow::compute::SortOptions;
use datafusion::catalog::TableProvider;
use datafusion::common::{Column as ColumnRef, JoinType};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use futures::TryStreamExt;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{Column, TableSchema};

use super::describe::describe_row;
use super::order::Ascending;
use crate::error::{Error, Result};
use crate::execution::Executor;
use crate::properties::TableProperties;
use crate::scan::{Batches, ColumnBounds, NumberedRows, Scan};

/// The least and the greatest value of each column of the key in some segments, where known.
pub struct KeyRange(Vec<(Column, ColumnBounds, [usize; 2])>);

impl KeyRange {
    /// The segments have their bounds, as far as those can be had.
    pub fn of(schema: &TableSchema, key: &[usize], segments: &[LiveSegment]) -> Result<Self> {
        let mut known = Vec::new();
        for column in key.iter().map(|&at| &schema.columns()[at]) {
            let bounds = ColumnBounds::of(column, segments)?;
            let Some(bounds) = bounds.filter(|it| it.min.null_count() + it.max.null_count() == 0)
            else {
                continue;
            };
            let order = |values| make_comparator(values, values, SortOptions::default());
            let (by_min, by_max) = (order(&bounds.min)?, order(&bounds.max)?);
            let least = (0..segments.len()).min_by(|&a, &b| by_min(a, b));
            let greatest = (0..segments.len()).max_by(|&a, &b| by_max(a, b));
            known.extend(least.zip(greatest).map(|ends| (column.clone(), bounds, ends.into())));
        }
        Ok(Self(known))
    }

    /// Those that may have one of the keys.
    pub fn overlapping(&self, segments: &[LiveSegment]) -> Result<Vec<LiveSegment>> {
        let mut kept = segments.to_vec();
        for (column, own, [least, greatest]) in &self.0 {
            let Some(theirs) = ColumnBounds::of(column, &kept)? else {
                continue;
            };
            let from = make_comparator(&theirs.min, &own.max, SortOptions::default())?;
            let to = make_comparator(&theirs.max, &own.min, SortOptions::default())?;
            let mut verdicts = (0..kept.len()).map(|at| {
                (theirs.min.is_null(at) || from(at, *greatest).is_le())
                    && (theirs.max.is_null(at) || to(at, *least).is_ge())
            });
            kept.retain(|_| verdicts.next().unwrap_or(true));
        }
        Ok(kept)
    }
}

pub struct Keys<'a> {
    pub executor: &'a Executor,
    pub properties: &'a TableProperties,
}

impl Keys<'_> {
    fn refusal(&self, keys: &RecordBatch, row: usize) -> Error {
        let key = describe_row(keys, row, 0..self.properties.key.len());
        Error::bad_input(format!("{} refuses a second row with {key}", self.properties.key_name))
    }

    pub fn read(&self, scan: Scan) -> Batches {
        Scan { projection: Some(self.properties.key.clone()), ..scan }.into_stream()
    }

    /// Refuses if a key comes twice. The batches have only its columns.
    pub async fn check_unique(&self, keys: Batches) -> Result<()> {
        let key = &self.properties.key;
        let (mut sorted, mut order) =
            (self.executor.sort(keys, 0..key.len()), Ascending::default());
        while let Some(keys) = sorted.try_next().await? {
            if let Some(row) = order.next(keys.columns())? {
                return Err(self.refusal(&keys, row));
            }
        }
        Ok(())
    }

    /// Refuses if a row of `new` has the key of one of `old`.
    pub async fn check_disjoint(&self, new: Arc<dyn TableProvider>, old: Scan) -> Result<()> {
        let old = NumberedRows::of(old);
        let names = self.names(&*old);
        let shared = self.having_keys_of(new, old)?;
        let keys = names.into_iter().map(|name| Expr::Column(ColumnRef::new(Some(OLD), name)));
        let mut found =
            self.executor.run(LogicalPlanBuilder::from(shared).project(keys)?.build()?).await?;
        while let Some(keys) = found.try_next().await? {
            if keys.num_rows() > 0 {
                return Err(self.refusal(&keys, 0));
            }
        }
        Ok(())
    }

    fn names(&self, table: &dyn TableProvider) -> Vec<String> {
        let schema = table.schema();
        self.properties.key.iter().map(|&at| schema.field(at).name().clone()).collect()
    }

    /// The plan for those rows of `old` whose key a row of `new` has.
    pub fn having_keys_of(
        &self,
        new: Arc<dyn TableProvider>,
        old: Arc<dyn TableProvider>,
    ) -> Result<LogicalPlan> {
        let names = self.names(&*old);
        let keys = |side| Vec::from_iter(names.iter().map(|name| ColumnRef::new(Some(side), name)));
        let scan = |side, rows| LogicalPlanBuilder::scan(side, provider_as_source(rows), None);
        let new = scan(NEW, new)?.build()?;
        Ok(scan(OLD, old)?.join(new, JoinType::LeftSemi, (keys(OLD), keys(NEW)), None)?.build()?)
    }
}

const OLD: &str = "old";
const NEW: &str = "new";
