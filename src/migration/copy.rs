//! Copies one of the source's files as one segment.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::event::Segment;
use ledgerlake_core::schema::{Column, ColumnId, Form, Shape, TableSchema, reshape};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::parquet_file::ParquetFile;
use super::pending::Wanted;
use super::source::{SourceField, SourceFile};
use crate::error::{Error, Result};
use crate::runtime::{Meter, share};
use crate::segment::{Files, WriteOptions};
use crate::store::Foreign;

/// The source's columns, and the same as ours.
#[derive(Clone)]
pub struct Columns {
    pub source: Arc<[SourceField]>,
    pub ours: Arc<TableSchema>,
}

fn id_of(field: &Field) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

/// Where a file has it among these `siblings`. Spark takes names in any letter case.
fn find(siblings: &[FieldRef], wanted: &SourceField) -> Option<usize> {
    let named = |is_same: fn(&str, &str) -> bool| {
        siblings.iter().position(|it| wanted.stored_as.iter().any(|name| is_same(name, it.name())))
    };
    match wanted.field_id {
        Some(id) if siblings.iter().any(|it| id_of(it).is_some()) => {
            siblings.iter().position(|it| id_of(it) == Some(id))
        }
        _ => named(|a, b| a == b).or_else(|| named(|a, b| a.to_lowercase() == b.to_lowercase())),
    }
}

/// A file's column, with our ids for what it has of `ours`, and 0 for the rest.
fn matched(field: &Field, wanted: &SourceField, ours: &Column) -> Result<Column> {
    let unmatched = Column { id: 0, children: Vec::new(), ..ours.clone() };
    let children = match (field.data_type(), &ours.shape) {
        (DataType::Struct(inside), Shape::Struct) => {
            let mut children = vec![unmatched.clone(); inside.len()];
            for (wanted, ours) in wanted.children.iter().zip(&ours.children) {
                if let Some(at) = find(inside, wanted) {
                    children[at] = matched(&inside[at], wanted, ours)?;
                }
            }
            children
        }
        (DataType::List(item), Shape::List) => {
            vec![matched(item, &wanted.children[0], &ours.children[0])?]
        }
        (DataType::Map(entries, _), Shape::Map { .. }) => {
            let (wanted, ours) = (&wanted.children[0], &ours.children[0]);
            let stored = Shape::of(entries.data_type()).map_or(&[][..], |it| it.1);
            let pair = stored.iter().zip(wanted.children.iter().zip(&ours.children));
            let children = pair.map(|(it, (wanted, ours))| matched(it, wanted, ours));
            vec![Column { children: children.collect::<Result<_>>()?, ..ours.clone() }]
        }
        (stored, Shape::Leaf(_)) if !stored.is_nested() => Vec::new(),
        (stored, _) => {
            return Err(Error::bad_input(format!(
                "its column {:?} has the type {stored}, unlike the table's",
                wanted.name
            )));
        }
    };
    Ok(Column { id: ours.id, children, ..unmatched })
}

/// Where one of our top-level columns gets its values.
enum Origin {
    /// From the file's column at this position.
    Stored(usize, Column),
    Constant(ScalarValue),
    Missing,
}

impl Columns {
    fn origins(&self, stored: &ParquetFile, file: &SourceFile) -> Result<Vec<Origin>> {
        let is_unnamed = |it: &SourceField| it.field_id.is_some() && it.stored_as.is_empty();
        if self.source.iter().all(is_unnamed)
            && stored.fields().iter().all(|it| id_of(it).is_none())
        {
            return Err(Error::bad_input(
                "it has no field ids, and the table has no mapping of names",
            ));
        }
        let origin = |(wanted, ours): (&SourceField, &Column)| {
            if let Some(at) = find(stored.fields(), wanted) {
                return Ok(Origin::Stored(at, matched(&stored.fields()[at], wanted, ours)?));
            }
            let Some((_, value)) =
                file.partition.iter().find(|it| it.0 == wanted.identity && !it.1.is_null())
            else {
                return Ok(Origin::Missing);
            };
            Ok(Origin::Constant(value.cast_to(&ours.data_type(Form::Declared))?))
        };
        self.source.iter().zip(self.ours.columns()).map(origin).collect()
    }

    /// Whether the file has values for a column with an id above `last_id`.
    pub async fn has_newer(
        &self,
        place: &Foreign,
        file: &SourceFile,
        last_id: ColumnId,
    ) -> Result<bool> {
        let Some(size) = place.size(&file.path).await? else {
            return Ok(false);
        };
        let origins = self.origins(&ParquetFile::open(place, &file.path, size).await?, file)?;
        Ok(origins.iter().zip(self.ours.columns()).any(|(origin, ours)| match origin {
            Origin::Stored(_, column) => column.walk().any(|it| it.id > last_id),
            Origin::Constant(_) => ours.id > last_id,
            Origin::Missing => false,
        }))
    }

    /// There is no segment if the file has no rows but deleted ones.
    pub async fn copy(
        &self,
        (place, files): (&Foreign, &Files),
        (wanted, size): (&Wanted, u64),
        options: &WriteOptions,
        meter: &Meter,
    ) -> Result<Option<Arc<Segment>>> {
        let stored = ParquetFile::open(place, &wanted.file.path, size).await?;
        let (origins, rows) = (self.origins(&stored, &wanted.file)?, stored.rows());
        if wanted.file.rows.is_some_and(|said| said != rows) || wanted.deleted.max() >= Some(rows) {
            return Err(Error::bad_input(format!(
                "it has {rows} rows, which the table's metadata contradicts"
            )));
        }
        let position =
            |origin: &Origin| if let Origin::Stored(at, _) = origin { Some(*at) } else { None };
        let mut read = Vec::from_iter(origins.iter().filter_map(position));
        read.sort_unstable();
        read.dedup();
        let (schema, deleted, order) = (self.ours.clone(), wanted.deleted.clone(), read.clone());
        let shape = move |first: u64, mut batch: RecordBatch| {
            if !deleted.is_empty() {
                let kept = (first..first + batch.num_rows() as u64)
                    .map(|row| Some(!deleted.contains(row)));
                batch = filter_record_batch(&batch, &BooleanArray::from_iter(kept))?;
            }
            let values = |(origin, ours): (&Origin, &Column)| -> Result<ArrayRef> {
                match origin {
                    Origin::Stored(at, column) => {
                        let values = batch.column(order.partition_point(|it| it < at));
                        reshape(values, column, ours)
                            .map_err(|it| Error::bad_input(format!("column {:?}: {it}", ours.name)))
                    }
                    Origin::Constant(value) => Ok(value.to_array_of_size(batch.num_rows())?),
                    Origin::Missing => {
                        Ok(new_null_array(&ours.data_type(Form::Declared), batch.num_rows()))
                    }
                }
            };
            let columns =
                origins.iter().zip(schema.columns()).map(values).collect::<Result<_>>()?;
            Ok(RecordBatch::try_new(schema.declared().clone(), columns)?)
        };
        let kept = rows - wanted.deleted.len();
        let batches = stored
            .read(read, shape)?
            .inspect_ok(|it| meter.add(share(size, it.num_rows() as u64, kept)));
        let options = WriteOptions {
            omitted: wanted.deleted.clone(),
            target_bytes: u64::MAX,
            ..options.clone()
        };
        let mut written = files.write(batches.boxed(), &options.into()).await?;
        written.last.finish().await.map(|()| written.segments.pop())
    }
}
