//! A ledger in memory, for the tests of the rules.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use chrono::DateTime;

use crate::digest::{Digest, Id};
use crate::error::Result;
use crate::event::{
    Action, Body, Event, MAIN, Marks, Operation, Replacement, Rewrite, Segment, Settings, Time,
};
use crate::history::History;
use crate::schema::TableSchema;
use crate::state::TableState;

/// Its clock says a second more at each event.
pub struct Ledger {
    pub history: History,
    pub stored: Vec<Vec<u8>>,
}

pub fn id(number: u64) -> Id {
    Id(u128::from(number).to_be_bytes())
}

pub fn segment(number: u64, rows: u64) -> Arc<Segment> {
    let digest = Digest::of(&id(number).0);
    Arc::new(Segment {
        id: id(number),
        size: 100,
        rows,
        sha256: digest,
        block_size: 1 << 16,
        tail_offset: 0,
        tail_sha256: digest,
        bounds_sha256: Some(digest),
        columns_sha256: Some(digest),
        personal: Vec::new(),
        row_bytes: None,
        bounds: Default::default(),
    })
}

/// Marks in the file `file` that hide so many rows of `segment`.
pub fn mark(segment: Id, file: Id, rows: u64) -> Action {
    Action::Mark(vec![
        Marks { segment, id: file, size: 30, rows, sha256: Digest::of(&file.0) }.into(),
    ])
}

/// The segments `removed` make way for one, if that has any `rows`.
pub fn replace(rewrite: Rewrite, removed: &[u64], (new, rows): (u64, u64)) -> Action {
    let added = Vec::from_iter((rows > 0).then(|| segment(new, rows)));
    Action::Replace(
        rewrite,
        vec![Replacement::of(removed.iter().copied().map(id).collect(), added)],
    )
}

/// The operation that is the action alone.
fn operation_of(action: &Action) -> Operation {
    match action {
        Action::Create(_) => Operation::Create,
        Action::SetSchema(_) => Operation::Alter,
        Action::SetProperties(_) => Operation::SetProperties,
        Action::Replace(Rewrite::Compact { .. }, _) => Operation::Compact,
        Action::Replace(Rewrite::Salvage, _) => Operation::Salvage,
        Action::Replace(Rewrite::Delete, _) => Operation::Delete,
        Action::Replace(Rewrite::Update { .. }, _) => Operation::Update,
        Action::Replace(Rewrite::Overwrite, _) => Operation::Overwrite,
        Action::Replace(Rewrite::Revert { .. }, _) => Operation::Revert,
        Action::Replace(Rewrite::Merge(_), _) | Action::Mark(_) => Operation::Merge,
        Action::Erase(_) | Action::Replace(Rewrite::Erase, _) => Operation::Erase,
        Action::Add(_) => Operation::Append,
        Action::Rollback { .. } => Operation::Rollback,
        Action::CreateBranch { .. } => Operation::CreateBranch,
        Action::DeleteBranch {} => Operation::DeleteBranch,
        Action::Publish { .. } => Operation::Publish,
        Action::CreateTag { .. } => Operation::CreateTag,
        Action::DeleteTag { .. } => Operation::DeleteTag,
        Action::Reclaim { .. } => Operation::Reclaim,
        Action::SetKeys(_) => Operation::SetKeys,
        Action::SetRetention { .. } => Operation::SetRetention,
        Action::RecordLoss { .. } => Operation::RecordLoss,
    }
}

impl Ledger {
    /// With event 0, which makes an empty table.
    pub fn new(settings: Settings) -> Self {
        let mut ledger = Self { history: History::default(), stored: Vec::new() };
        let schema = Schema::new(vec![Field::new("a", DataType::Int8, true)]);
        let mut body = ledger.next(MAIN, Action::Create(settings));
        body.actions.push(Action::SetSchema(TableSchema::from_arrow(&schema).unwrap().into()));
        ledger.push(body).unwrap();
        ledger
    }

    pub fn state(&self) -> &TableState {
        self.history.state()
    }

    /// The body of the next event.
    pub fn next(&self, branch: &str, action: Action) -> Body {
        let event = self.history.next_event();
        let now = DateTime::from_timestamp(event.cast_signed(), 0).unwrap();
        let mut body = Body::draft(operation_of(&action), branch, vec![action]);
        body.time = Time::after(None, now).unwrap();
        let source = body.source().and_then(|event| self.history.made_by(event));
        self.state().place(&mut body, source);
        body
    }

    /// It applies the event as a reader would find it.
    pub fn push(&mut self, body: Body) -> Result<()> {
        let (event, stored) = Event::encode(body, None)?;
        self.history.push(Event::decode(event.body.event, &stored)?)?;
        self.stored.push(stored);
        Ok(())
    }

    pub fn commit(&mut self, branch: &str, action: Action) -> Result<()> {
        self.push(self.next(branch, action))
    }

    /// One segment of ten rows on `main`.
    pub fn append(&mut self, number: u64) {
        self.commit(MAIN, Action::Add(vec![segment(number, 10)])).unwrap();
    }
}
