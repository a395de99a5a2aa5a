//! Adding rows.

use std::sync::Arc;

use super::{AppendableTable, EventInfo, Rows};
use crate::error::{Error, Result};
use crate::history::{History, Point, Premise};
use crate::ledger::{Body, Operation, Settings};
use crate::schema::TableSchema;
use crate::segment::WriteOptions;

impl AppendableTable {
    /// Adds rows as one event, streaming them into segments of the target size.
    ///
    /// Columns are matched by name, in any order, and a nullable one that is
    /// missing is filled with nulls. Values of another type are converted only
    /// if none of them changes. After an error the table is as it was.
    pub async fn append(&self, rows: impl Into<Rows>) -> Result<EventInfo> {
        let rows = rows.into();
        let (schema, settings) = self.shape_for(&rows)?;
        let options = WriteOptions {
            bounded: settings.bounds.select(&schema),
            schema: schema.clone(),
            target_bytes: self.shared.options.segment_bytes,
        };
        let segments = self.shared.files.write(rows.batches, &options).await?;
        let draft = |history: &History| {
            let mut body = Body::draft(Operation::Append);
            body.add.clone_from(&segments);
            match history.settings() {
                None => {
                    (body.schema, body.settings) = (Some(schema.clone()), Some(settings.clone()))
                }
                Some(theirs) if *theirs != settings => {
                    return Err(Error::conflict(
                        "another writer made the table meanwhile, with other settings",
                    ));
                }
                Some(_) => history.check_premise(&body.branch, &Premise::Schema(schema.clone()))?,
            }
            Ok(body)
        };
        self.commit_segments(&segments, draft).await
    }

    /// The table's schema and settings, or those that it is about to be made with.
    fn shape_for(&self, rows: &Rows) -> Result<(Arc<TableSchema>, Settings)> {
        let (ledger, options) = (&self.shared.ledger, &self.shared.options);
        ledger.with(History::check_writable)?;
        let (Some(schema), Some(settings)) =
            (self.current_schema(), ledger.with(|history| history.settings().cloned()))
        else {
            let given = (rows.schema.as_ref())
                .ok_or_else(|| Error::bad_input("a table can't be made from no batches"))?;
            let schema = TableSchema::from_arrow(given)?;
            let settings = options.settings(&schema)?;
            return Ok((Arc::new(schema), settings));
        };
        if !options.accepts(&settings, &schema) {
            return Err(Error::bad_input(
                "the table keeps other bounds; they are fixed when a table is made",
            ));
        }
        Ok((schema, settings))
    }

    /// The schema that appended rows must fit. `None` before a new table's first commit.
    pub(crate) fn current_schema(&self) -> Option<Arc<TableSchema>> {
        let resolved = self.shared.ledger.resolve(Point::Latest).ok()?;
        Some(self.shared.ledger.with(|history| history.schema(resolved.node).clone()))
    }
}
