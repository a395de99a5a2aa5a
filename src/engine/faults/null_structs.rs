//! A field of a null struct reads as whatever lies in its place, not as null.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::catalog::MemTable;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

use crate::engine::function::{Function, map_first};
use crate::engine::tree_walk::{Scope, columns, each_expr, each_part, project_as};

/// A struct whose fields are null wherever it is.
pub static NULL_FIELDS: Function = Function::strict(
    "ledgerlake_null_fields",
    |given, _| Ok(Field::clone(&given[0]).with_data_type(loosened(given[0].data_type()))),
    |call| map_first(call, null_fields),
);

fn loosened(data_type: &DataType) -> DataType {
    let loosen = |field: &FieldRef| {
        Field::clone(field).with_data_type(loosened(field.data_type())).with_nullable(true)
    };
    match data_type {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(loosen).collect()),
        other => other.clone(),
    }
}

fn null_fields(values: &ArrayRef) -> Result<ArrayRef> {
    let (Some(structs), DataType::Struct(fields)) =
        (values.as_struct_opt(), loosened(values.data_type()))
    else {
        return Ok(values.clone());
    };
    let missing = is_null(structs)?;
    let children = structs.columns().iter().map(|child| match child.data_type() {
        DataType::Null => Ok(child.clone()),
        _ => null_fields(&nullif(child, &missing)?),
    });
    let (children, nulls) = (children.collect::<Result<_>>()?, structs.nulls().cloned());
    Ok(Arc::new(StructArray::try_new_with_length(fields, children, nulls, structs.len())?))
}

/// Whether a nullable struct, at any depth, has a field that is wanted.
fn has_field(of: &Field, is_wanted: fn(&Field) -> bool) -> bool {
    let DataType::Struct(fields) = of.data_type() else {
        return false;
    };
    fields.iter().any(|field| (of.is_nullable() && is_wanted(field)) || has_field(field, is_wanted))
}

/// A file's nullable fields are null with their struct. Left alone, they are read without the rest.
fn may_mislead(value: &Expr, scope: &Scope, is_from_files: bool) -> Result<bool> {
    let field = value.to_field(scope.schema)?.1;
    Ok(match (is_from_files, value) {
        (true, Expr::Column(_)) => has_field(&field, |field| !field.is_nullable()),
        (true, Expr::ScalarFunction(call)) if call.name() == "get_field" => {
            !matches!(call.args[0], Expr::Column(_)) || has_field(&field, |it| !it.is_nullable())
        }
        _ => !NULL_FIELDS.is_called_by(value) && has_field(&field, |_| true),
    })
}

fn makes_structs(step: &LogicalPlan) -> bool {
    let is_struct = |field: &FieldRef| matches!(field.data_type(), DataType::Struct(_));
    match step {
        LogicalPlan::TableScan(scan) => {
            source_as_provider(&scan.source).is_ok_and(|table| table.is::<MemTable>())
        }
        LogicalPlan::Projection(values) => (values.expr.iter().zip(values.schema.fields()))
            .any(|(value, field)| is_struct(field) && !matches!(value, Expr::Column(_))),
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Join(_) => false,
        LogicalPlan::Sort(_) | LogicalPlan::Limit(_) | LogicalPlan::Union(_) => false,
        _ => step.schema().fields().iter().any(is_struct),
    }
}

fn mend_expr(expr: &mut Expr, scope: &Scope, is_from_files: bool) -> Result<bool> {
    each_part(expr, |part| {
        if let Expr::ScalarFunction(call) = part
            && call.name() == "get_field"
            && let Some(whole) = call.args.first_mut()
            && may_mislead(whole, scope, is_from_files)?
        {
            NULL_FIELDS.wrap(whole);
            return Ok(true);
        }
        Ok(false)
    })
}

pub fn mend_step(step: &mut LogicalPlan, scope: &Scope) -> Result<bool> {
    if let LogicalPlan::Unnest(unnest) = step {
        let mut values = columns(scope.schema);
        unnest.struct_type_columns.iter().for_each(|&at| NULL_FIELDS.wrap(&mut values[at]));
        let has_structs = !unnest.struct_type_columns.is_empty();
        if has_structs {
            let input = LogicalPlan::clone(&unnest.input);
            unnest.input = project_as(input, values, scope.schema)?.into();
        }
        return Ok(has_structs);
    }
    let mut is_from_files = true;
    if scope.schema.fields().iter().any(|field| field.data_type().is_nested()) {
        for input in step.inputs() {
            is_from_files &= !input.exists(|below| Ok(makes_structs(below)))?;
        }
    }
    each_expr(step, |expr| mend_expr(expr, scope, is_from_files))
}
