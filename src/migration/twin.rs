//! What a table's events say of the source that it was imported from.

use std::collections::HashMap;

use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{Body, MAIN, SourceVersion, Time};
use ledgerlake_core::history::{History, LiveSegment};
use ledgerlake_core::schema::ColumnId;

use super::source::Key;
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::Resolved;

#[derive(Default)]
pub struct Twin {
    /// The newest version that was imported.
    pub last: Option<Box<SourceVersion>>,
    /// The time of its event.
    pub last_time: Option<Time>,
    /// The newest copy of each file, whether it is live or not.
    pub copies: HashMap<Key, Id>,
    files: HashMap<Id, Key>,
    pub columns: HashMap<ColumnId, Key>,
    /// The head of `main`, once there is one.
    pub head: Option<Resolved>,
    /// Its segments.
    pub live: HashMap<Key, LiveSegment>,
}

impl Twin {
    /// Refuses a table that has rows from elsewhere.
    pub async fn load(table: &TableContext) -> Result<Self> {
        let mut twin = Self::default();
        if table.head().is_err() {
            return Ok(twin);
        }
        let learn = |history: &History| {
            history.events().iter().map(|event| &event.body).try_for_each(|body| {
                twin.note(body);
                match body.info.source.is_none() && body.changes_main() {
                    true => Err(Error::bad_input(format!(
                        "the table is no copy of its source, since its event {} ({}) isn't from an import; import into a new table",
                        body.event, body.operation
                    ))),
                    false => Ok(()),
                }
            })
        };
        table.log().history(learn).await??;
        twin.move_to_head(table, None).map(|()| twin)
    }

    fn note(&mut self, body: &Body) {
        let Some(source) = &body.info.source else {
            return;
        };
        for (&key, segment) in source.files.iter().zip(body.appended()) {
            self.copies.insert(key, segment.id);
            self.files.insert(segment.id, key);
        }
        let ids =
            body.schema().into_iter().flat_map(|schema| schema.walk()).map(|column| column.id);
        self.columns.extend(ids.zip(source.columns.iter().copied()));
        (self.last, self.last_time) = (Some(source.clone()), Some(body.time));
    }

    /// Takes in an event that this import has just made.
    pub async fn advance(&mut self, table: &TableContext, event: u64) -> Result<()> {
        let event = table.log().event(event).await?;
        self.note(&event.body);
        self.move_to_head(table, Some(&event.body))
    }

    fn move_to_head(&mut self, table: &TableContext, step: Option<&Body>) -> Result<()> {
        let (head, before) = (table.latest()?, self.head.take().map(|it| it.made_by));
        let parent = head.node.parent().map(|parent| parent.event);
        let segments = match step.filter(|body| body.event == head.made_by && parent == before) {
            Some(body) => {
                let changed = Vec::from_iter(body.changed().chain(body.added().map(|it| it.id)));
                changed
                    .iter()
                    .filter_map(|id| self.files.get(id))
                    .for_each(|key| _ = self.live.remove(key));
                let find = |&id: &Id| table.log().state(|state| state.segment(MAIN, id).cloned());
                changed.iter().filter_map(find).collect()
            }
            None => {
                self.live.clear();
                head.node.segments()
            }
        };
        let stand_ins = table.log().stand_ins();
        let keyed =
            |live: LiveSegment| Some((*self.files.get(&live.record.id)?, live.stored(&stand_ins)));
        self.live.extend(segments.into_iter().filter_map(keyed));
        self.head = Some(head);
        Ok(())
    }
}
