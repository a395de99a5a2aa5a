//! The copies and checkpoints that a handle has had to do without. Its next commit makes them again.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::{ErrorKind, Result};
use crate::store::Store;

/// Their paths.
#[derive(Default)]
pub struct Faults(Mutex<HashSet<String>>);

impl Faults {
    fn paths(&self) -> MutexGuard<'_, HashSet<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note(&self, paths: impl IntoIterator<Item = String>) {
        self.paths().extend(paths);
    }

    pub fn take(&self) -> HashSet<String> {
        std::mem::take(&mut self.paths())
    }

    /// Passes over the damage to a copy.
    pub fn unless_damaged<T>(&self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind() == ErrorKind::Integrity => {
                for damage in error.damage() {
                    tracing::warn!("{damage}");
                    self.note(damage.subject.path().map(str::to_owned));
                }
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// For copies of which some don't fit the ledger.
    pub fn note_misled(&self, store: &Store, paths: Vec<String>) {
        if !paths.is_empty() {
            tracing::warn!(
                "the packs of {store} don't match its events, and were passed over; verify names them"
            );
        }
        self.note(paths);
    }

    /// For objects of a checkpoint. Says whether there are any.
    pub fn note_unusable(&self, store: &Store, paths: Vec<String>) -> bool {
        let Some(path) = paths.first() else {
            return false;
        };
        tracing::warn!(
            "{} is missing or damaged, so the whole ledger is read; a writer that needs it will make it again",
            store.full_path(path)
        );
        self.note(paths);
        true
    }
}
