//! Rewrites a scan's expressions for a segment that was written under another schema.
//!
//! DataFusion's own adapter matches struct fields by name, which would bring a
//! dropped field's values back under a new field of that name.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{ScalarValue, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column as ColumnExpr, Literal};
use datafusion::physical_expr_adapter::{PhysicalExprAdapter, PhysicalExprAdapterFactory};
use ledgerlake_core::schema::{Column, Form, TableSchema, reshape};

use super::file_schema::{View, Views, needs_reshaping};

impl PhysicalExprAdapterFactory for Views {
    fn create(&self, _scanned: SchemaRef, file: SchemaRef) -> Result<Arc<dyn PhysicalExprAdapter>> {
        let view = self
            .behind(&file)
            .ok_or_else(|| internal_datafusion_err!("a segment's schema is unknown"))?;
        Ok(Arc::new(Adapter { scanned: self.scanned.clone(), view: view.clone(), file }))
    }
}

#[derive(Debug)]
struct Adapter {
    scanned: Arc<TableSchema>,
    view: Arc<View>,
    file: SchemaRef,
}

/// By name. A column is mostly where the expression has it, which spares a wide table the search.
fn find<'a>(schema: &'a Schema, column: &ColumnExpr) -> Option<(usize, &'a FieldRef)> {
    let in_place =
        schema.fields().get(column.index()).filter(|field| field.name() == column.name());
    in_place.map(|field| (column.index(), field)).or_else(|| schema.fields().find(column.name()))
}

impl Adapter {
    fn adapt(&self, column: &ColumnExpr) -> Result<Arc<dyn PhysicalExpr>> {
        let name = column.name();
        let Some((position, field)) = find(self.scanned.declared(), column) else {
            // One of DataFusion's own, such as the row number.
            return Ok(Arc::new(ColumnExpr::new_with_schema(name, &self.file)?));
        };
        let Some((at, decoded)) = find(&self.file, column) else {
            return Ok(Arc::new(Literal::new(ScalarValue::try_new_null(field.data_type())?)));
        };
        let (from, to) = (&self.view.written.columns()[at], &self.scanned.columns()[position]);
        let input = Arc::new(ColumnExpr::new(name, at));
        Ok(if needs_reshaping(from, to) {
            Arc::new(Reshape { input, columns: Arc::new((from.clone(), to.clone())) })
        } else if decoded.data_type() != field.data_type() {
            // The column widens, and a filter's constant is never narrowed.
            Arc::new(CastExpr::new_with_target_field(input, field.clone(), None))
        } else {
            input
        })
    }
}

impl PhysicalExprAdapter for Adapter {
    fn rewrite(&self, expr: Arc<dyn PhysicalExpr>) -> Result<Arc<dyn PhysicalExpr>> {
        let adapt = |node: Arc<dyn PhysicalExpr>| match node.downcast_ref::<ColumnExpr>() {
            Some(column) => self.adapt(column).map(Transformed::yes),
            None => Ok(Transformed::no(node)),
        };
        expr.transform_up(adapt).data()
    }
}

/// A nested column as it was written, turned into the column that is scanned.
#[derive(Debug)]
struct Reshape {
    input: Arc<dyn PhysicalExpr>,
    columns: Arc<(Column, Column)>,
}

impl PhysicalExpr for Reshape {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(self.columns.1.data_type(Form::Declared))
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(self.columns.1.nullable)
    }

    fn return_field(&self, _: &Schema) -> Result<FieldRef> {
        Ok(self.columns.1.field(Form::Declared))
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let values = self.input.evaluate(batch)?.into_array(batch.num_rows())?;
        let reshaped = reshape(&values, &self.columns.0, &self.columns.1);
        reshaped
            .map(ColumnarValue::Array)
            .map_err(|problem| internal_datafusion_err!("{self}: {problem}"))
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        let input = children.pop().unwrap_or_else(|| self.input.clone());
        Ok(Arc::new(Self { input, columns: self.columns.clone() }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Reshape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "by_id({})", self.input)
    }
}

impl PartialEq for Reshape {
    fn eq(&self, other: &Self) -> bool {
        *self.input == *other.input && self.columns == other.columns
    }
}

impl Eq for Reshape {}

impl Hash for Reshape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.input.hash(state);
    }
}
