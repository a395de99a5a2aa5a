//! What a reader brings from outside the table, and holds its ledger against: anchors,
//! a pinned anchor, and trusted keys.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use ledgerlake_core::digest::Id;
use ledgerlake_core::event::PublicKey;
use ledgerlake_core::history::History;
use ledgerlake_core::proof::{Anchor, MAX_TEXT_BYTES, MerkleTree};
use tokio::task::spawn_blocking;

use crate::error::{Error, Result};
use crate::store::{read_pin, swap_pin};

#[derive(Clone, Debug, Default)]
pub struct Expected {
    pub anchors: Vec<Anchor>,
    pub pin: Option<PathBuf>,
    pub keys: Vec<PublicKey>,
}

/// It serves one history, which may grow between calls.
#[derive(Debug, Default)]
pub struct Trust {
    pub expected: Expected,
    /// Grown only when it is needed.
    tree: Mutex<MerkleTree>,
    /// How many events some anchor has been found to cover.
    anchored: AtomicU64,
    /// Once a trusted key has signed, every longer history descends from it too.
    is_vouched: AtomicBool,
}

/// The pin as it was found.
#[derive(Default)]
pub struct Pinned(Option<(Anchor, Vec<u8>)>);

fn table_of(history: &History) -> Option<Id> {
    Some(history.state().newest()?.table)
}

fn about_pin(path: &Path) -> impl Fn(Error) -> Error {
    move |error| error.within(format_args!("the pin {}", path.display()))
}

impl Trust {
    pub fn new(expected: Expected) -> Self {
        Self { expected, ..Self::default() }
    }

    pub fn anchored_through(&self) -> Option<u64> {
        self.anchored.load(Ordering::Relaxed).checked_sub(1)
    }

    pub fn with_tree<T>(&self, history: &History, look: impl FnOnce(&MerkleTree) -> T) -> T {
        let mut tree = self.tree.lock().unwrap_or_else(PoisonError::into_inner);
        let known = tree.size() as usize;
        history.events()[known..].iter().for_each(|event| tree.push(event.hash));
        look(&tree)
    }

    /// The anchor through `event`, which the history has.
    pub fn anchor(&self, history: &History, event: u64) -> Anchor {
        let table = table_of(history).unwrap_or_default();
        self.with_tree(history, |tree| Anchor::of(table, tree, event + 1))
    }

    pub fn newest_anchor(&self, history: &History) -> Option<Anchor> {
        Some(self.anchor(history, history.next_event().checked_sub(1)?))
    }

    /// The anchors that a ledger must extend now.
    pub fn anchors<'a>(&'a self, pinned: &'a Pinned) -> impl Iterator<Item = &'a Anchor> {
        self.expected.anchors.iter().chain(pinned.0.iter().map(|(anchor, _)| anchor))
    }

    pub fn check(&self, history: &History, pinned: &Pinned) -> Result<()> {
        self.anchors(pinned).try_for_each(|anchor| self.accept(history, anchor))?;
        self.check_keys(history)
    }

    /// Checks an anchor that the reader vouches for, and counts its events as anchored.
    pub fn accept(&self, history: &History, anchor: &Anchor) -> Result<()> {
        let known = self.expected.keys.iter().chain(history.keys_since(anchor.last_event()));
        // An unsigned anchor is the reader's own record.
        if anchor.signer_among(known)?.is_none()
            && anchor.is_signed()
            && !self.expected.keys.is_empty()
        {
            anchor.check_signed(&self.expected.keys)?;
        }
        self.check_extends(history, anchor)?;
        self.anchored.fetch_max(anchor.last_event() + 1, Ordering::Relaxed);
        Ok(())
    }

    pub fn check_extends(&self, history: &History, anchor: &Anchor) -> Result<()> {
        Ok(self.with_tree(history, |tree| anchor.check(table_of(history), tree))?)
    }

    pub fn check_keys(&self, history: &History) -> Result<()> {
        if !self.expected.keys.is_empty()
            && history.next_event() > 0
            && !self.is_vouched.load(Ordering::Relaxed)
        {
            history.check_descent(&self.expected.keys)?;
            self.is_vouched.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Call this before reading the ledger, or the pin might be moved past what was read.
    pub async fn read_pin(&self) -> Result<Pinned> {
        let Some(path) = self.expected.pin.clone() else {
            return Ok(Pinned(None));
        };
        let parse = |bytes: Vec<u8>| Ok((String::from_utf8_lossy(&bytes).parse()?, bytes));
        let read = move || {
            let found = read_pin(&path, MAX_TEXT_BYTES + 1).map_err(Error::from);
            found.and_then(|found| found.map(parse).transpose()).map_err(about_pin(&path))
        };
        Ok(Pinned(spawn_blocking(read).await??))
    }

    /// Moves the pin forward to `newest`. `check` refuses an earlier anchor that the same ledger
    /// doesn't extend. If another process has moved it further, that anchor is given to be checked.
    pub async fn move_pin(
        &self,
        newest: impl FnOnce() -> Option<Anchor>,
        check: impl Fn(&Anchor) -> Result<()>,
    ) -> Result<Option<Anchor>> {
        let pin = self.expected.pin.as_ref();
        let Some((path, newest)) = pin.and_then(|path| Some((path, newest()?))) else {
            return Ok(None);
        };
        loop {
            let (found, bytes) = self.read_pin().await?.0.unzip();
            match found {
                Some(found) if found.last_event() > newest.last_event() => return Ok(Some(found)),
                Some(found) if found.agrees_with(&newest) => return Ok(None),
                found => found.iter().try_for_each(&check).map_err(about_pin(path))?,
            }
            let (target, text, is_new) = (path.clone(), newest.to_string(), bytes.is_none());
            let swapped = spawn_blocking(move || swap_pin(&target, bytes.as_deref(), text)).await?;
            if swapped.map_err(Error::from).map_err(about_pin(path))? {
                if is_new {
                    tracing::info!(
                        "made the pin {}, which trusts the ledger as it is",
                        path.display()
                    );
                }
                return Ok(None);
            }
        }
    }
}
