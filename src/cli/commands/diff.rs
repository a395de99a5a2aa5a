//! The `diff` command.

use std::sync::Arc;

use futures::StreamExt;
use ledgerlake::Point;
use ledgerlake::arrow::array::{ArrayRef, RecordBatch, StringArray};
use ledgerlake::arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};

use crate::failure::Outcome;
use crate::flags::common::Inspect;
use crate::output::cell_texts;
use crate::sql::runner::write_rows;

#[derive(clap::Args)]
pub struct Diff {
    /// The event to compare from
    #[arg(long, value_name = "N")]
    from: u64,
    /// The event to compare with [default: the newest]
    #[arg(long, value_name = "N")]
    to: Option<u64>,
    #[command(flatten)]
    inspect: Inspect,
}

type Row = Vec<Option<String>>;

pub async fn run(Diff { from, to, inspect }: Diff) -> Outcome {
    let mut output = inspect.output.open()?;
    let table = inspect.level.reader(&inspect.table)?.open().await?;
    let rows = table.diff(from, to.map_or(Point::Latest, Point::Event)).await?;
    let schema = rows.schema();
    if output.is_for_people() {
        let text = |field: &Arc<Field>| Field::new(field.name(), DataType::Utf8, true);
        let (schema, mut before) =
            (Arc::new(Schema::new(schema.fields().iter().map(text).collect::<Fields>())), None);
        let marked = rows.map(|rows| mark_changes(&rows?, &schema, &mut before));
        write_rows(marked, Some(schema.clone()), &mut output).await?;
    } else {
        write_rows(rows, Some(schema), &mut output).await?;
    }
    output.close()
}

/// The two rows of an update become one, with `old → new` in each cell that has changed. `before`
/// holds the first of them until the second comes.
fn mark_changes(
    rows: &RecordBatch,
    schema: &SchemaRef,
    before: &mut Option<Row>,
) -> Outcome<RecordBatch> {
    let (columns, mut marked) = (cell_texts(rows)?, Vec::<Row>::new());
    for at in 0..rows.num_rows() {
        let mut row: Row = columns.iter().map(|cells| cells[at].clone()).collect();
        let mut change = row.pop().flatten();
        if change.as_deref() == Some("update_before") {
            *before = Some(row);
            continue;
        }
        for (old, new) in before.iter().flatten().zip(&mut row).filter(|(old, new)| old != new) {
            let [old, shown] = [old, &*new].map(|cell| cell.as_deref().unwrap_or("NULL"));
            *new = Some(format!("{old} → {shown}"));
        }
        change = before.take().map(|_| "update".to_owned()).or(change);
        row.push(change);
        marked.push(row);
    }
    let column = |at: usize| {
        Arc::new(StringArray::from_iter(marked.iter().map(|row| row[at].as_deref()))) as ArrayRef
    };
    Ok(RecordBatch::try_new(schema.clone(), (0..columns.len()).map(column).collect())?)
}
