//! The changes of a transaction of several statements, until it ends.
//!
//! Each statement makes a snapshot that only the transaction's handles see. Its files are in the
//! store, but no event names them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ledgerlake_core::event::{CommitInfo, RowCounts};
use ledgerlake_core::state::SnapshotNode;

use super::ReadSet;
use crate::error::{Error, Result};
use crate::log::Resolved;

/// It is empty once the transaction has ended.
pub struct Staging(Mutex<Option<Staged>>);

pub struct Staged {
    pub branch: Arc<str>,
    pub base: Resolved,
    /// After the last statement.
    pub head: Arc<SnapshotNode>,
    pub reads: ReadSet,
    /// The paths of the files that the statements wrote.
    pub written: Vec<String>,
    /// Those of all the statements together.
    pub counts: RowCounts,
    pub info: CommitInfo,
}

impl Staging {
    pub(super) fn new(branch: Arc<str>, base: Resolved, info: CommitInfo) -> Self {
        let (head, reads, counts) = (base.node.clone(), ReadSet::default(), RowCounts::default());
        Self(Mutex::new(Some(Staged {
            branch,
            base,
            head,
            reads,
            written: Vec::new(),
            counts,
            info,
        })))
    }

    fn lock(&self) -> MutexGuard<'_, Option<Staged>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Staged) -> Result<T>) -> Result<T> {
        work(self.lock().as_mut().ok_or_else(has_ended)?)
    }

    pub fn end(&self) -> Result<Staged> {
        self.lock().take().ok_or_else(has_ended)
    }
}

fn has_ended() -> Error {
    Error::bad_input("the transaction has ended")
}

impl Staged {
    pub fn has_changes(&self) -> bool {
        !Arc::ptr_eq(&self.head, &self.base.node)
    }

    /// The state that its next statement reads.
    pub(super) fn latest(&self) -> Resolved {
        self.at(&self.head)
    }

    /// The state with this id, if it is one that its statements have read or made.
    pub(super) fn own_snapshot(&self, id: &str) -> Option<Resolved> {
        let line = std::iter::successors(Some(&self.head), |node| node.parent());
        let mut own = line.take_while(|node| node.event >= self.base.node.event);
        own.find(|node| node.id.to_string() == id).map(|node| self.at(node))
    }

    fn at(&self, node: &Arc<SnapshotNode>) -> Resolved {
        let as_of_event = self.base.as_of_event.filter(|_| Arc::ptr_eq(node, &self.base.node));
        Resolved {
            node: node.clone(),
            schema: node.schema.clone(),
            as_of_event,
            ..self.base.clone()
        }
    }
}
