//! A row as a refusal names it.

use crate::engine::{is_uuid, spell_uuids};
use arrow::array::RecordBatch;
use arrow::util::display::array_value_to_string;

/// Such as `id = 7, name = "Ann"`.
pub fn describe_row(
    rows: &RecordBatch,
    row: usize,
    columns: impl IntoIterator<Item = usize>,
) -> String {
    let cell = |at: usize| {
        let (name, values) = (rows.schema_ref().field(at).name(), rows.column(at));
        let one = values.slice(row, 1);
        let spelled =
            is_uuid(rows.schema_ref().field(at)).then(|| spell_uuids(&one).ok()).flatten();
        let value = format!(
            "{:.80}",
            array_value_to_string(&spelled.unwrap_or(one), 0).unwrap_or_default()
        );
        match values.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) {
            true => format!("{name} = NULL"),
            false if values.data_type().is_string() => format!("{name} = {value:?}"),
            false => format!("{name} = {value}"),
        }
    };
    Vec::from_iter(columns.into_iter().map(cell)).join(", ")
}
