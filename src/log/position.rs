//! An event together with a window that has it, which stays in memory for as long as this does.

use std::ops::Deref;
use std::sync::{Arc, PoisonError, RwLock};

use ledgerlake_core::event::Event;
use ledgerlake_core::history::{History, Window};
use ledgerlake_core::state::SnapshotNode;

use crate::error::Result;

pub enum Loaded {
    Whole(History),
    Part(Window),
}

impl Loaded {
    /// See [`Window::push`].
    pub fn push(&mut self, event: Arc<Event>, source: Option<Arc<SnapshotNode>>) -> Result<()> {
        match self {
            Self::Whole(history) => Ok(history.push(event)?),
            Self::Part(window) => Ok(window.push(event, source)?),
        }
    }
}

impl Deref for Loaded {
    type Target = Window;

    fn deref(&self) -> &Window {
        match self {
            Self::Whole(history) => history,
            Self::Part(window) => window,
        }
    }
}

/// The newest window grows while others look at it.
#[derive(Clone)]
pub struct SharedWindow(Arc<RwLock<Loaded>>);

impl SharedWindow {
    pub fn new(loaded: Loaded) -> Self {
        Self(Arc::new(RwLock::new(loaded)))
    }

    pub fn with<T>(&self, look: impl FnOnce(&Loaded) -> T) -> T {
        look(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// Looks at two, which may be one.
    pub fn with_both<T>(&self, other: &Self, look: impl FnOnce(&Window, &Window) -> T) -> T {
        match Arc::ptr_eq(&self.0, &other.0) {
            true => self.with(|window| look(window, window)),
            false => self.with(|window| other.with(|other| look(window, other))),
        }
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Loaded) -> T) -> T {
        change(&mut self.0.write().unwrap_or_else(PoisonError::into_inner))
    }
}

#[derive(Clone)]
pub struct Position {
    pub event: u64,
    pub(super) window: SharedWindow,
}

impl Position {
    pub fn with<T>(&self, look: impl FnOnce(&Window) -> T) -> T {
        self.window.with(|window| look(window))
    }

    pub fn get(&self) -> Arc<Event> {
        self.with(|window| window.event(self.event).clone())
    }
}
