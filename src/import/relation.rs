//! Files as a table in a query, read as an append would read them.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, stream};
use ledgerlake_core::schema::{Column, TableSchema};
use tokio::task::spawn_blocking;

use super::decode::PlannedFiles;
use super::load::Load;
use super::plan::{Plan, Reach};
use super::read_options::ReadOptions;
use super::recorded_settings::RecordedSettings;
use super::{ImportOptions, files};
use crate::engine::forward_async;
use crate::error::{Error, Result};
use crate::log::Resolved;
use crate::ops::InputList;
use crate::scan::StreamExec;

pub struct FileRows {
    files: Arc<PlannedFiles>,
    /// The columns of the plan that some file has.
    present: Vec<usize>,
    schema: SchemaRef,
    /// It gets the files once they have been read to their ends.
    inputs: InputList,
}

impl FileRows {
    /// `table` is the one that they are for. Its types and its earlier loads then steer the reading.
    pub async fn survey(
        paths: Vec<String>,
        options: ImportOptions,
        table: Option<Resolved>,
        inputs: InputList,
    ) -> Result<Self> {
        let survey = move || {
            let options = options.add_columns(true);
            let files = files::inputs(&Vec::from_iter(paths.iter().map(Into::into)), &options)?;
            let recorded =
                RecordedSettings::of(table.as_ref(), files.iter().filter_map(|it| it.format));
            let rules = Arc::new(ReadOptions::new(options, recorded, false)?);
            // A source needn't have all the columns, nor values for them.
            let loose = |column: &Column| Column { nullable: true, ..column.clone() };
            let known = table.map(|it| {
                TableSchema::try_from(Vec::from_iter(
                    it.schema.unencoded()?.columns().iter().map(loose),
                ))
            });
            let plan = Plan::make(&files, known.transpose()?.map(Arc::new), &rules, Reach::Whole)?;
            let present = plan.file_plans.iter().flat_map(|file| &file.columns);
            let present: HashSet<_> = present.map(|&column| plan.names().name(column)).collect();
            let all = plan.schema.columns().iter().enumerate();
            let present = Vec::from_iter(
                all.filter(|(_, it)| present.contains(&it.name[..])).map(|(at, _)| at),
            );
            let schema = plan.schema.unencoded()?.declared().project(&present)?.into();
            let files = Arc::new(PlannedFiles::new(files.into(), rules, plan));
            Ok::<_, Error>(Self { files, present, schema, inputs })
        };
        spawn_blocking(survey).await?
    }

    async fn plan_scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let wanted = projection.cloned().unwrap_or_else(|| (0..self.present.len()).collect());
        let schema = Arc::new(self.schema.project(&wanted)?);
        let columns = Arc::<[_]>::from_iter(wanted.iter().map(|&at| self.present[at]));
        let (files, inputs) = (self.files.clone(), self.inputs.clone());
        // Nothing says how many rows they have, and a join should rather hold its other side.
        Ok(StreamExec::plan(
            "LedgerFiles".to_owned(),
            (schema.clone(), None),
            (u64::from(u32::MAX), 0),
            move |_| {
                let (load, inputs) = (Load::new(files.clone(), None), inputs.clone());
                let (schema, columns) = (schema.clone(), columns.clone());
                let project = move |rows: Result<RecordBatch>| {
                    let rows = rows?;
                    let column = |(&at, field): (&usize, &FieldRef)| {
                        cast(rows.column(at), field.data_type())
                    };
                    let columns = columns
                        .iter()
                        .zip(schema.fields())
                        .map(column)
                        .collect::<Result<_, _>>()?;
                    let count = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
                    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &count)?)
                };
                let rows = load.batches().map(project);
                let end = stream::poll_fn(move |_| {
                    let (mut known, read) = (inputs.lock(), load.read.lock());
                    let new =
                        Vec::from_iter(read.iter().filter(|input| !known.contains(input)).cloned());
                    known.extend(new);
                    None.into()
                });
                Ok(rows.chain(end).boxed())
            },
        ))
    }
}

impl fmt::Debug for FileRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileRows").field("files", &self.files.inputs.len()).finish_non_exhaustive()
    }
}

impl TableProvider for FileRows {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    forward_async!(FileRows, scan => plan_scan);
}
