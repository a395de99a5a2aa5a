//! `INSERT` and `UPDATE` cast each value to its column, and the cast cuts what doesn't fit: 9.9
//! becomes 9, and a struct loses the fields that its column lacks. Here that is refused.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringArray, make_array};
use arrow::compute::{cast, is_not_null};
use arrow::datatypes::{DataType, Field, FieldRef, Float32Type, Float64Type, Schema, TimeUnit};
use arrow::util::display::array_value_to_string;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::binary::binary_numeric_coercion;
use datafusion::logical_expr::{
    self, Cast, ColumnarValue, DmlStatement, Expr, ExprSchemable, LogicalPlan, Operator, WriteOp,
    lit,
};
use datafusion::physical_expr_common::datum::apply_cmp;
use datafusion::sql::sqlparser::ast;
use ledgerlake_core::schema::decoded_type;

use super::fractions::{as_double, digits, nearest_doubles};
use super::times::{places, places_in};
use super::uuids;
use super::wall_clock::keep_clock;
use crate::engine::ast::{cast_to, taken};
use crate::engine::function::{Function, map_first, only_value};
use crate::engine::tree_walk::{Scope, null_of, project_as};
use crate::error::Error;

/// Its third argument is the column's name.
pub static ASSIGN: Function = Function::conversion("ledgerlake_assign", |call| {
    let name = call.args[2].clone().into_array(1)?;
    map_first(call, |values| store(values, call.return_type(), &array_value_to_string(&name, 0)?))
});

/// Whether it inserts `VALUES`. There the planner's cast of a cell can't be told from the user's,
/// so the user's is doubled, and the outer one is always ours to replace.
pub fn mark_explicit_casts(statement: &mut ast::Statement) -> bool {
    if let ast::Statement::Update(update) = statement {
        update.assignments.iter_mut().for_each(|assignment| double_cast(&mut assignment.value));
    }
    let ast::Statement::Insert(ast::Insert { source: Some(source), .. }) = statement else {
        return false;
    };
    let (None, ast::SetExpr::Values(list)) = (&source.with, &mut *source.body) else {
        return false;
    };
    for cell in list.rows.iter_mut().flat_map(|row| &mut row.content) {
        double_cast(cell);
        if matches!(cell, ast::Expr::Value(value) if matches!(value.value, ast::Value::Placeholder(_)))
        {
            // Bare, only `$1` would be planned, and not `$name`.
            *cell = ast::Expr::Nested(taken(cell).into());
        }
    }
    true
}

/// Likewise each round of a recursive query is cast to the types of the first. A literal's decimal
/// type has only the digits that it needs, so there it is a `DOUBLE`.
pub fn mark_recursive_casts(query: &mut ast::Query) {
    let recursive = query.with.iter_mut().filter(|with| with.recursive);
    for cte in recursive.flat_map(|with| &mut with.cte_tables) {
        if let ast::SetExpr::SetOperation { left, right, .. } = &mut *cte.query.body {
            selected(left).into_iter().for_each(as_double);
            selected(right).into_iter().for_each(double_cast);
        }
    }
}

fn selected(term: &mut ast::SetExpr) -> Vec<&mut ast::Expr> {
    use ast::SelectItem::{ExprWithAlias, UnnamedExpr};
    match term {
        ast::SetExpr::Select(select) => {
            Vec::from_iter(select.projection.iter_mut().filter_map(|item| {
                if let UnnamedExpr(expr) | ExprWithAlias { expr, .. } = item {
                    Some(expr)
                } else {
                    None
                }
            }))
        }
        ast::SetExpr::Values(list) => {
            list.rows.iter_mut().flat_map(|row| &mut row.content).collect()
        }
        _ => Vec::new(),
    }
}

fn double_cast(expr: &mut ast::Expr) {
    let mut inner = &*expr;
    while let ast::Expr::Nested(inside) = inner {
        inner = inside;
    }
    if let ast::Expr::Cast { data_type, .. } = inner {
        let data_type = data_type.clone();
        *expr = cast_to(taken(expr), data_type);
    }
}

/// The third argument of `lag` or `lead` is cast to the type of the first.
pub fn keep_default(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    if let Expr::WindowFunction(call) = expr
        && let ("lag" | "lead", [value, _, default]) = (call.fun.name(), &mut call.params.args[..])
        && let (kept, Some(given)) = (value.to_field(scope.schema)?.1, scope.value_of(default))
        && !kept.data_type().is_null()
    {
        let wider = binary_numeric_coercion(kept.data_type(), &given.data_type());
        match (assigned(lit(given), scope.schema, &kept), wider) {
            (Err(_), Some(wider)) => *value = logical_expr::cast(take(value), wider),
            (stored, _) => *default = stored?,
        }
        return Ok(true);
    }
    Ok(false)
}

/// `value` in the type of `column`, or an error where that would cut it.
pub fn assigned(mut value: Expr, schema: &DFSchema, column: &Field) -> Result<Expr> {
    keep_clock(&mut value, column.data_type(), schema, &[]);
    let (from, to) = (value.get_type(schema)?, column.data_type());
    if from == *to {
        return Ok(value);
    }
    if let Some(constant) = value.as_literal() {
        let stored = store(&constant.to_array()?, to, column.name())?;
        return only_value(&stored).map(lit);
    }
    // Refuses now what no value could pass.
    store(&arrow::array::new_empty_array(&from), to, column.name())?;
    Ok(ASSIGN.call([value, null_of(to)?, lit(column.name())]))
}

/// The same for a column of `query`.
pub fn assigned_from(mut value: Expr, query: &LogicalPlan, column: &Field) -> Result<Expr> {
    keep_clock(&mut value, column.data_type(), query.schema(), &[query]);
    assigned(value, query.schema(), column)
}

/// Replaces the planner's cast, if there is one.
fn assign(value: &mut Expr, schema: &DFSchema, column: &Field) -> Result<()> {
    let given = match take(value).unalias() {
        Expr::Cast(Cast { expr, .. }) => *expr,
        other => other,
    };
    assigned(given, schema, column).map(|stored| *value = stored)
}

pub fn keep_values(step: &mut LogicalPlan) -> Result<bool> {
    let (rows, columns) = match step {
        LogicalPlan::Dml(DmlStatement {
            op: WriteOp::Insert(_) | WriteOp::Update,
            input,
            target,
            ..
        }) => (input, target.schema()),
        LogicalPlan::RecursiveQuery(query) => {
            (&mut query.recursive_term, query.schema.inner().clone())
        }
        _ => return Ok(false),
    };
    store_as(rows, &columns)
}

/// `rows` ends in the planner's casts to `columns`.
pub fn store_as(rows: &mut Arc<LogicalPlan>, columns: &Schema) -> Result<bool> {
    let LogicalPlan::Projection(selected) = &**rows else {
        return Ok(false);
    };
    let (mut source, mut values) = (LogicalPlan::clone(&selected.input), selected.expr.clone());
    let mut listed = &mut source;
    while let LogicalPlan::Sort(logical_expr::Sort { input, .. })
    | LogicalPlan::Limit(logical_expr::Limit { input, .. }) = listed
    {
        listed = Arc::make_mut(input);
    }
    for (value, column) in values.iter_mut().zip(columns.fields()) {
        *value = take(value).unalias();
        if let (LogicalPlan::Values(list), Expr::Column(name)) = (&mut *listed, &*value)
            && name.relation.is_none()
            && list.schema.field_with_unqualified_name(&name.name)?.data_type()
                == column.data_type()
        {
            let at = list.schema.index_of_column(name)?;
            for row in &mut list.values {
                assign(&mut row[at], &DFSchema::empty(), column)?;
            }
        } else {
            assign(value, selected.input.schema(), column)?;
        }
    }
    *rows = project_as(source, values, &selected.schema)?.into();
    Ok(true)
}

fn converted(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    ColumnarValue::from(values.clone()).cast_to(to, None)?.into_array(values.len())
}

fn store(values: &ArrayRef, to: &DataType, column: &str) -> Result<ArrayRef> {
    let stored = with_leaves_of(values, to).and_then(|values| converted(&values, to));
    stored.map_err(|error| Error::from(error).within(format_args!("column {column:?}")).into())
}

/// The fields inside a type.
pub fn parts(data_type: &DataType) -> &[FieldRef] {
    use DataType::*;
    match data_type {
        Struct(fields) => fields,
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            std::slice::from_ref(item)
        }
        _ => &[],
    }
}

/// In the shape that they have, but with the types of `to` at the leaves.
fn with_leaves_of(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let (from, kept) = (values.data_type(), parts(to));
    if from == to {
        return Ok(values.clone());
    }
    if parts(from).is_empty() || kept.is_empty() {
        return leaves(&cast(values, decoded_type(from))?, decoded_type(to));
    }
    let (data, mut fields, mut children) = (values.to_data(), Vec::new(), Vec::new());
    for (field, child) in parts(from).iter().zip(data.child_data()) {
        let kept = match (from, parts(field.data_type()), parts(kept[0].data_type())) {
            (DataType::Struct(_), ..) => {
                let found = kept.iter().find(|kept| kept.name() == field.name());
                let lost =
                    format!("the field {:?} would be lost, since it holds {to}", field.name());
                found.ok_or_else(|| Error::bad_input(lost))?.data_type().clone()
            }
            // A key and a value go by position.
            (DataType::Map(..), given, kept) => {
                let renamed = given.iter().zip(kept).map(|(given, kept)| {
                    Field::clone(given).with_data_type(kept.data_type().clone())
                });
                DataType::Struct(renamed.collect())
            }
            _ => kept[0].data_type().clone(),
        };
        let child = with_leaves_of(&make_array(child.clone()), &kept)?;
        fields.push(Arc::new(Field::clone(field).with_data_type(child.data_type().clone())));
        children.push(child.to_data());
    }
    let data_type = match from {
        DataType::List(_) => DataType::List(fields.remove(0)),
        DataType::LargeList(_) => DataType::LargeList(fields.remove(0)),
        &DataType::FixedSizeList(_, size) => DataType::FixedSizeList(fields.remove(0), size),
        &DataType::Map(_, is_sorted) => DataType::Map(fields.remove(0), is_sorted),
        _ => DataType::Struct(fields.into()),
    };
    Ok(make_array(data.into_builder().data_type(data_type).child_data(children).build()?))
}

fn differences(values: &ArrayRef, others: &ArrayRef) -> Result<BooleanArray> {
    let differ = apply_cmp(Operator::NotEq, &values.clone().into(), &others.clone().into())?;
    Ok(differ.into_array(values.len())?.as_boolean().clone())
}

fn leaves(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let from = values.data_type();
    let lost_in =
        |narrow: &DataType| differences(values, &cast(&converted(values, narrow)?, from)?);
    let longer_than = |most: u32| -> Result<BooleanArray> {
        let is_long =
            |text: &str| places_in(text) > most || text.contains(['e', 'E']) && to.is_decimal();
        Ok(cast(values, &Utf8)?.as_string::<i32>().iter().map(|text| text.map(is_long)).collect())
    };
    let is_cut = match (from, to) {
        _ if from == to => return Ok(values.clone()),
        (_, &uuids::BYTES) if from.is_string() => return uuids::parse(values),
        (&uuids::BYTES, _) if to.is_string() => return converted(&uuids::spell(values)?, to),
        // A float means its shortest spelling.
        (Float32 | Float64, _) if to.is_decimal() => {
            let texts: StringArray = match values.as_primitive_opt::<Float32Type>() {
                Some(reals) => reals.iter().map(|it| Some(it?.to_string())).collect(),
                None => values
                    .as_primitive::<Float64Type>()
                    .iter()
                    .map(|it| Some(it?.to_string()))
                    .collect(),
            };
            return leaves(&(Arc::new(texts) as _), to);
        }
        // It holds the nearest number that it can.
        _ if from.is_decimal() && to.is_floating() => return leaves(&nearest_doubles(values)?, to),
        _ if from.is_floating() && to.is_floating() => {
            let (before, after) = (cast(values, &Float64)?, cast(&cast(values, to)?, &Float64)?);
            let pairs = before
                .as_primitive::<Float64Type>()
                .iter()
                .zip(after.as_primitive::<Float64Type>());
            pairs.map(|(before, after)| Some(before?.is_finite() != after?.is_finite())).collect()
        }
        _ if from.is_numeric() && (to.is_numeric() || *to == Boolean) => lost_in(to)?,
        (_, Date32 | Date64) if from.is_string() => {
            let time = Timestamp(TimeUnit::Microsecond, None);
            differences(&cast(values, &time)?, &cast(&converted(values, to)?, &time)?)?
        }
        (_, &(Timestamp(unit, _) | Time32(unit) | Time64(unit))) if from.is_string() => {
            longer_than(places(unit))?
        }
        _ if from.is_string() && to.is_decimal() => {
            longer_than(digits(to).map_or(0, |(_, scale)| scale.max(0) as u32))?
        }
        (Timestamp(_, zone), &Timestamp(unit, _)) => lost_in(&Timestamp(unit, zone.clone()))?,
        (Timestamp(..), Time32(_) | Time64(_)) => is_not_null(values)?,
        (Timestamp(..) | Date64, Date32 | Date64)
        | (Time32(_) | Time64(_), Time32(_) | Time64(_))
        | (Duration(_) | Interval(_), Duration(_)) => lost_in(to)?,
        _ => return converted(values, to),
    };
    let Some(row) = is_cut.iter().position(|is_cut| is_cut == Some(true)) else {
        return converted(values, to);
    };
    let value = array_value_to_string(values, row)?;
    let function = if to.is_temporal() { "date_trunc" } else { "round" };
    let problem =
        format!("it holds {to}, which can't keep the value {value:.80}; use {function}() or CAST");
    Err(Error::bad_input(problem).into())
}
