//! What `COPY … TO` writes. In text UUIDs are spelled out, in CSV no text is left as a formula,
//! and an Arrow file gets plain values, since it can hold only one dictionary for a column.

use std::sync::Arc;

use arrow::array::{AsArray, StringViewArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, cast};
use ledgerlake_core::schema::decoded_type;

use crate::engine::{self, Function, field_of, is_uuid, map_first};
use crate::error::{Error, Result};
use crate::output::escape_formula;
use crate::provider::SessionOptions;

static ESCAPE: Function = Function::strict(
    "ledgerlake_escape_formula",
    |given, _| Ok(field_of(DataType::Utf8View, given)),
    |call| {
        map_first(call, |texts| {
            let escaped = texts.as_string_view().iter().map(|text| text.map(escape_formula));
            Ok(Arc::new(StringViewArray::from_iter(escaped)))
        })
    },
);

fn unencoded(data_type: &DataType) -> DataType {
    use DataType::{Dictionary, FixedSizeList, LargeList, List, Map, Struct};
    let inner = |field: &FieldRef| {
        Arc::new(Field::clone(field).with_data_type(unencoded(field.data_type())))
    };
    match data_type {
        Dictionary(_, values) => unencoded(values),
        List(item) => List(inner(item)),
        LargeList(item) => LargeList(inner(item)),
        FixedSizeList(item, size) => FixedSizeList(inner(item), *size),
        Map(entries, is_sorted) => Map(inner(entries), *is_sorted),
        Struct(fields) => Struct(fields.iter().map(inner).collect()),
        other => other.clone(),
    }
}

/// Any other statement stays as it is.
pub fn encode_cells(state: &mut SessionState, plan: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Copy(mut copy) = plan else {
        return Ok(plan);
    };
    let format = copy.file_type.get_ext();
    let escapes = match copy.options.remove("format.escape_formulas") {
        Some(given) => given.to_lowercase().parse().map_err(|_| {
            Error::bad_input(format!("escape_formulas is true or false, not {given:?}"))
        })?,
        None => SessionOptions::of(state.config_options()).escape_formulas,
    };
    if !matches!(&format[..], "csv" | "json" | "arrow") {
        return Ok(LogicalPlan::Copy(copy));
    }
    let keeps_keys = match copy.options.get("execution.keep_partition_by_columns") {
        Some(given) => given.trim() == "true",
        None => state.config_options().execution.keep_partition_by_columns,
    };
    let (typed, mut cells) =
        (engine::analyzed(state, LogicalPlan::clone(&copy.input))?, Vec::new());
    for (column, field) in copy.input.schema().columns().into_iter().zip(typed.schema().fields()) {
        let key = copy.partition_by.iter_mut().find(|key| **key == column.name);
        let escapes = escapes && format == "csv" && (key.is_none() || keeps_keys);
        let name = if escapes { escape_formula(&column.name) } else { (&column.name).into() };
        key.into_iter().for_each(|key| *key = name.to_string());
        let cell = match Expr::Column(column.clone()) {
            value if format == "arrow" => match unencoded(field.data_type()) {
                plain if plain != *field.data_type() => cast(value, plain),
                _ => value,
            },
            value if is_uuid(field) => cast(value, DataType::Utf8),
            value if escapes && decoded_type(field.data_type()).is_string() => {
                ESCAPE.call([cast(value, DataType::Utf8View)])
            }
            value => value,
        };
        cells.push(cell.alias_qualified(column.relation.clone(), name));
    }
    // These would be worked out in several partitions, which shuffles rows that came in order.
    state.config_mut().options_mut().optimizer.enable_round_robin_repartition = false;
    copy.input = Arc::new(LogicalPlan::Projection(Projection::try_new(cells, copy.input)?));
    Ok(LogicalPlan::Copy(copy))
}
