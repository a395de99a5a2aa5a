//! Skips segments by the ledger's bounds, without touching them.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use arrow::datatypes::{Field, Fields, Schema};
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column as ColumnRef, DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{Column, Form, Shape, TableSchema, decoded_type};

use super::bounds::ColumnBounds;
use crate::engine::prunes_soundly;

/// The segments that may hold a row for which all `filters` are true.
pub fn prune(
    session: &dyn Session,
    schema: &TableSchema,
    segments: &[LiveSegment],
    filters: &[Expr],
) -> Vec<LiveSegment> {
    let mut kept = Cow::Borrowed(segments);
    for filter in filters.iter().flat_map(split_conjunction) {
        match may_match(session, schema, &kept, filter) {
            Ok(Some(verdicts)) => {
                let mut verdicts = verdicts.into_iter();
                kept = kept.iter().filter(|_| verdicts.next().unwrap_or(true)).cloned().collect();
            }
            Ok(None) => {}
            // A bound that a cast can't take, say. Reading more is always right.
            Err(error) => tracing::debug!(%error, "a filter can't be used to skip segments"),
        }
    }
    kept.into_owned()
}

fn may_match(
    session: &dyn Session,
    schema: &TableSchema,
    segments: &[LiveSegment],
    filter: &Expr,
) -> datafusion::error::Result<Option<Vec<bool>>> {
    // Each column and struct field is renamed to its id. DataFusion prunes only by
    // top-level columns, and this way no name can be mistaken for another.
    let mut columns = HashMap::new();
    let by_id = filter.clone().transform_down(|expr| {
        Ok(match column_of(&expr, schema) {
            Some(column) => {
                columns.insert(column.id.to_string(), column);
                let renamed = Expr::Column(ColumnRef::new_unqualified(column.id.to_string()));
                Transformed::new(renamed, true, TreeNodeRecursion::Jump)
            }
            None => Transformed::no(expr),
        })
    })?;
    let field = |(id, column): (&String, &&Column)| {
        Field::new(id, decoded_type(&column.data_type(Form::Declared)).clone(), true)
    };
    let flat = Arc::new(Schema::new(columns.iter().map(field).collect::<Fields>()));
    let filter = session.create_physical_expr(by_id.data, &DFSchema::try_from(flat.clone())?)?;
    if !prunes_soundly(&filter, &flat) {
        return Ok(None);
    }
    let Some(predicate) = PruningPredicateBuilder::new().with_file_schema(flat).build(filter)
    else {
        return Ok(None);
    };
    let mut bounds = HashMap::new();
    for (id, column) in columns {
        bounds.extend(ColumnBounds::of(column, segments)?.map(|found| (id, found)));
    }
    predicate.prune(&Recorded { segments, bounds }).map(Some)
}

/// The column or struct field that `expr` names.
fn column_of<'a>(expr: &Expr, schema: &'a TableSchema) -> Option<&'a Column> {
    let named =
        |columns: &'a [Column], name: &str| columns.iter().find(|column| column.name == name);
    match expr {
        Expr::Column(column) => named(schema.columns(), &column.name),
        Expr::ScalarFunction(call) if call.name() == "get_field" => {
            let (base, names) = call.args.split_first()?;
            names.iter().try_fold(column_of(base, schema)?, |parent, name| {
                let name = name.as_literal()?.try_as_str()??;
                named(&parent.children, name).filter(|_| parent.shape == Shape::Struct)
            })
        }
        _ => None,
    }
}

struct Recorded<'a> {
    segments: &'a [LiveSegment],
    bounds: HashMap<String, ColumnBounds>,
}

impl PruningStatistics for Recorded<'_> {
    fn min_values(&self, column: &ColumnRef) -> Option<ArrayRef> {
        Some(self.bounds.get(&column.name)?.min.clone())
    }

    fn max_values(&self, column: &ColumnRef) -> Option<ArrayRef> {
        Some(self.bounds.get(&column.name)?.max.clone())
    }

    fn null_counts(&self, column: &ColumnRef) -> Option<ArrayRef> {
        Some(Arc::new(self.bounds.get(&column.name)?.nulls.clone()))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        let rows = self.segments.iter().map(|live| live.record.rows);
        Some(Arc::new(UInt64Array::from_iter_values(rows)))
    }

    fn num_containers(&self) -> usize {
        self.segments.len()
    }

    fn contained(&self, _: &ColumnRef, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
