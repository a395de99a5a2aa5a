//! DataFusion has no `UUID` type, and takes a column of `arrow.uuid` for 16 bytes that text can't
//! be compared with or cast to. Here text that meets 16 bytes is read as a UUID.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, LogicalPlan, TryCast};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use ledgerlake_core::schema::{EXTENSION_NAME, UUID, decoded_type, uuid_bytes};

use crate::engine::function::{Function, field_of, map_first};
use crate::engine::origins::origins;
use crate::engine::tree_walk::{Operand, Purpose, Scope, columns, project_as};
use crate::error::Error;

pub const BYTES: DataType = DataType::FixedSizeBinary(16);

pub static TO_UUID: Function = Function::strict(
    "ledgerlake_uuid",
    |given, _| Ok(field().with_nullable(given[0].is_nullable())),
    |call| map_first(call, parse),
);

pub static TRY_UUID: Function = Function::strict(
    "ledgerlake_try_uuid",
    |_, _| Ok(field()),
    |call| map_first(call, parse_or_null),
);

pub static TO_TEXT: Function = Function::strict(
    "ledgerlake_uuid_text",
    |given, _| Ok(field_of(DataType::Utf8, given)),
    |call| map_first(call, spell),
);

/// What the SQL type `UUID` stands for.
pub fn field() -> Field {
    let name = (EXTENSION_NAME.to_owned(), UUID.to_owned());
    Field::new("", BYTES, true).with_metadata([name].into())
}

pub fn is_uuid(field: &Field) -> bool {
    *field.data_type() == BYTES && field.extension_type_name() == Some(UUID)
}

fn parse_or_null(values: &ArrayRef) -> Result<ArrayRef> {
    if !decoded_type(values.data_type()).is_string() {
        return Ok(cast(values, &BYTES)?);
    }
    let texts = cast(values, &DataType::Utf8View)?;
    let parsed = texts.as_string_view().iter().map(|text| uuid_bytes(text?));
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(parsed, 16)?))
}

pub fn parse(values: &ArrayRef) -> Result<ArrayRef> {
    let (parsed, nulls) = (parse_or_null(values)?, values.logical_nulls());
    let is_lost =
        |&row: &usize| parsed.is_null(row) && nulls.as_ref().is_none_or(|it| it.is_valid(row));
    let Some(row) = (0..values.len()).find(is_lost) else {
        return Ok(parsed);
    };
    let text = arrow::util::display::array_value_to_string(values, row)?;
    let example = "123e4567-e89b-12d3-a456-426614174000";
    Err(Error::bad_input(format!("'{text:.80}' isn't a UUID, which looks like '{example}'")).into())
}

pub fn spell(values: &ArrayRef) -> Result<ArrayRef> {
    let text = |bytes: &[u8]| {
        [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-")
    };
    let values = cast(values, &BYTES)?;
    let texts = values.as_fixed_size_binary().iter().map(|bytes| bytes.map(text));
    Ok(Arc::new(StringArray::from_iter(texts)))
}

/// A comparison among the selected columns is refused before [`align`] would see it.
#[derive(Debug)]
pub struct Planner;

impl ExprPlanner for Planner {
    fn plan_binary_op(
        &self,
        mut raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq, Spaceship};
        if matches!(raw.op, Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship)
            && let (Ok(left), Ok(right)) = (raw.left.get_type(schema), raw.right.get_type(schema))
        {
            for (expr, own, other) in
                [(&mut raw.left, &left, &right), (&mut raw.right, &right, &left)]
            {
                let may_be_text =
                    decoded_type(own).is_string() || matches!(expr, Expr::Placeholder(_));
                if may_be_text && *decoded_type(other) == BYTES {
                    *expr = Expr::Cast(Cast::new_from_field(take(expr).into(), field().into()));
                }
            }
        }
        Ok(PlannerResult::Original(raw))
    }
}

fn is_marked(expr: &Expr, schema: &DFSchema) -> bool {
    expr.to_field(schema).is_ok_and(|(_, field)| is_uuid(&field))
}

pub fn align(operands: &mut [Operand], purpose: Purpose, scope: &Scope) {
    if !operands.iter().any(|operand| operand.data_type == BYTES) {
        return;
    }
    // The cells of a column of `VALUES` must all have the same metadata.
    let marks_nulls = purpose == Purpose::Choose
        && operands.iter().any(|operand| is_marked(operand.expr, scope.schema));
    for operand in operands {
        if operand.data_type.is_string() || (marks_nulls && operand.data_type.is_null()) {
            TO_UUID.wrap(operand.expr);
            operand.data_type = BYTES;
        }
    }
}

pub fn convert(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let (reader, value, to) = match expr {
        Expr::Cast(Cast { expr, field }) => (&TO_UUID, expr, field),
        Expr::TryCast(TryCast { expr, field }) => (&TRY_UUID, expr, field),
        _ => return Ok(false),
    };
    if to.data_type().is_string() && scope.type_of(value)? == BYTES {
        TO_TEXT.wrap(value);
    } else if is_uuid(to) || (*to.data_type() == BYTES && scope.type_of(value)?.is_string()) {
        *expr = reader.call([take(&mut **value)]);
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// Whether it gives 16 bytes that it takes from a UUID.
fn comes_from_uuid(expr: &Expr, step: &LogicalPlan) -> Result<bool> {
    let schema = crate::engine::tree_walk::input_schema(step)?;
    let mut is_found = false;
    expr.apply(|part| {
        if !matches!(part.get_type(&schema), Ok(BYTES)) {
            return Ok(TreeNodeRecursion::Jump);
        }
        is_found |= is_marked(part, &schema);
        if let (false, Expr::Column(column)) = (is_found, part) {
            for (origin, step) in origins(column, &step.inputs()).unwrap_or_default() {
                is_found |= comes_from_uuid(origin, step)?;
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(is_found)
}

/// `max`, `coalesce` and `CASE` of UUIDs lose the metadata that says what they are.
pub fn keep_mark(step: &mut LogicalPlan) -> Result<bool> {
    let LogicalPlan::Projection(selected) = &*step else {
        return Ok(false);
    };
    let mut unmarked = Vec::new();
    for (at, (expr, field)) in selected.expr.iter().zip(selected.schema.fields()).enumerate() {
        if *field.data_type() == BYTES && !is_uuid(field) && comes_from_uuid(expr, step)? {
            unmarked.push(at);
        }
    }
    if !unmarked.is_empty() {
        let (schema, mut values) = (step.schema().clone(), columns(step.schema()));
        unmarked.iter().for_each(|&at| TO_UUID.wrap(&mut values[at]));
        *step = project_as(take(step), values, &schema)?;
    }
    Ok(!unmarked.is_empty())
}
