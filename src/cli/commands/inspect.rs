//! The commands that describe a table.

use std::sync::Arc;

use ledgerlake::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use ledgerlake::{AppendableTable, Point, SegmentInfo, SnapshotInfo};

use super::duckdb;
use crate::failure::Outcome;
use crate::flags::common::{Inspect, InspectPoint};
use crate::output::Format;
use crate::output::columns::texts;

#[derive(clap::Args)]
pub struct Segments {
    /// List only the files that this SQL filter would read
    #[arg(long = "where", value_name = "EXPR")]
    filter: Option<String>,
    #[command(flatten)]
    at: InspectPoint,
}

impl Segments {
    /// Whether it prints a call that finds the columns by id, whatever the files call them.
    pub fn maps_names(&self) -> bool {
        self.at.inspect.output.format == Some(Format::Duckdb)
    }
}

pub async fn snapshots(args: Inspect) -> Outcome {
    list(args, async |table| SnapshotInfo::to_batch(&table.snapshots().await?)).await
}

/// Writes rows that come from the ledger.
pub async fn list(
    args: Inspect,
    rows: impl AsyncFnOnce(&AppendableTable) -> ledgerlake::Result<RecordBatch>,
) -> Outcome {
    let output = args.output.open()?;
    let rows = rows(&args.level.reader(&args.table)?.open().await?).await?;
    let rows = if output.is_for_people() { brief(&rows, &[])? } else { rows };
    output.list(&rows)
}

/// The rows without the columns in `details`, and with ids cut to a prefix.
pub fn brief(rows: &RecordBatch, details: &[&str]) -> Outcome<RecordBatch> {
    let columns =
        rows.schema_ref().fields().iter().map(|field| &field.name()[..]).zip(rows.columns());
    let columns = columns.filter(|(name, _)| !details.contains(name)).map(|(name, column)| {
        if !name.ends_with("snapshot_id") {
            return (name, column.clone());
        }
        let prefixes: StringArray =
            column.as_string::<i32>().iter().map(|id| id?.get(..12)).collect();
        (name, Arc::new(prefixes) as ArrayRef)
    });
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// A time as its event, so that it means the same each time that it is used.
async fn fixed(table: &AppendableTable, point: Point) -> Outcome<Point> {
    Ok(match point {
        Point::Time(_) => table.resolve(point).await?.point,
        other => other,
    })
}

pub async fn segments(
    Segments { filter, at: InspectPoint { inspect, point } }: Segments,
) -> Outcome {
    let (output, point) = (inspect.output.open()?, point.point());
    let table = inspect.level.reader(&inspect.table)?.open().await?;
    let point = fixed(&table, point).await?;
    let segments = match filter {
        Some(filter) => table.plan(point.clone(), filter).await?,
        None => table.segments_as_of(point.clone()).await?,
    };
    if output.format() == Some(Format::Duckdb) {
        let call = duckdb::call(&segments, &*table.file_schema(point).await?)?;
        return output.write_text(&format!("{call}\n"));
    }
    output.list(&SegmentInfo::to_batch(&segments)?)
}

pub async fn schema(InspectPoint { inspect, point }: InspectPoint) -> Outcome {
    let output = inspect.output.open()?;
    let table = inspect.level.reader(&inspect.table)?.open().await?;
    let schema = table.schema(point.point()).await?;
    let fields = schema.fields();
    let nullable: BooleanArray = fields.iter().map(|field| Some(field.is_nullable())).collect();
    output.list(&RecordBatch::try_from_iter([
        ("name", texts(fields, |field| Some(field.name().clone()))),
        ("type", texts(fields, |field| Some(field.data_type().clone()))),
        ("nullable", Arc::new(nullable)),
    ])?)
}

pub async fn properties(InspectPoint { inspect, point }: InspectPoint) -> Outcome {
    let output = inspect.output.open()?;
    let table = inspect.level.reader(&inspect.table)?.open().await?;
    let all = Vec::from_iter(table.properties(point.point()).await?);
    output.list(&RecordBatch::try_from_iter([
        ("name", texts(&all, |(name, _)| Some(name.clone()))),
        ("value", texts(&all, |(_, value)| Some(value.clone()))),
    ])?)
}
