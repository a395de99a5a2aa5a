//! What a reader brings from outside the table, and holds its ledger against: anchors,
//! a pinned anchor, trusted keys, and third parties.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use ledgerlake_core::event::PublicKey;
use ledgerlake_core::history::Window;
use ledgerlake_core::proof::{Anchor, MAX_TEXT_BYTES};
use ledgerlake_core::state::TableState;
use tokio::task::spawn_blocking;

use super::position::Position;
use super::windows::Windows;
use crate::error::{Error, Result};
use crate::evidence::{Attestation, Attesters};
use crate::store::{read_pin, swap_pin};

#[derive(Clone, Debug, Default)]
pub struct Expected {
    pub anchors: Vec<Anchor>,
    pub pin: Option<PathBuf>,
    pub keys: Vec<PublicKey>,
    pub attesters: Attesters,
    /// Whether the place must hold an export.
    pub is_export: bool,
}

/// It serves one ledger, which may grow between calls.
#[derive(Debug, Default)]
pub struct Trust {
    pub expected: Expected,
    /// How many events some anchor has been found to cover.
    anchored: AtomicU64,
    /// The last events of those anchors that end before the checkpoint which the handle started from.
    before_checkpoint: Mutex<BTreeSet<u64>>,
    attestations: OnceLock<Vec<Attestation>>,
}

/// The pin as it was found.
#[derive(Default)]
pub struct Pinned(Option<(Anchor, Vec<u8>)>);

fn anchor_of(state: &TableState) -> Option<Anchor> {
    Some(Anchor::of(state.newest()?.table, state.next_event(), state.events().root()?))
}

impl Position {
    /// The anchor through this event.
    pub fn anchor(&self) -> Anchor {
        let (event, root) =
            (self.get(), self.with(|window| window.tree_through(self.event).root()));
        Anchor::of(event.body.table, self.event + 1, root.unwrap_or(event.hash))
    }
}

impl Windows {
    /// `None` if the event isn't known.
    async fn at_known(&self, event: u64) -> Result<Option<Position>> {
        if event < self.next_event() { self.at(event).await.map(Some) } else { Ok(None) }
    }

    /// Refuses an anchor that the known events don't extend.
    pub async fn check_extends(&self, anchor: &Anchor) -> Result<()> {
        let newest = self.state(TableState::newest);
        let at = self.at_known(anchor.last_event()).await?;
        let root = at.and_then(|at| at.with(|window| window.tree_through(at.event).root()));
        Ok(anchor.check(newest, root)?)
    }

    /// Refuses unless the keys in force now descend from those that were after `base`, through
    /// changes that a key of the time has signed. A checkpoint could claim any keys.
    async fn check_keys_since(&self, base: &Position) -> Result<()> {
        let in_force =
            |window: &Window, event| (window.keys_set_by(event), window.keys_after(event).to_vec());
        let (mut set_by, mut keys) = self.newest().with(|window| in_force(window, u64::MAX));
        while set_by > base.event {
            let at = self.at(set_by).await?;
            if keys.is_empty()
                || at.get().body.keys() != keys
                || at.get().check_signature().is_err()
            {
                return self.whole().await.map(drop);
            }
            (set_by, keys) = at.with(|window| in_force(window, at.event - 1));
        }
        match base.with(|window| window.keys_after(base.event) == keys) {
            true => Ok(()),
            false => self.whole().await.map(drop),
        }
    }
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

    /// The anchored events that the handle's checkpoint comes after, and so could misdescribe. In order.
    pub fn anchored_before_checkpoint(&self) -> Vec<u64> {
        self.before_checkpoint
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .copied()
            .collect()
    }

    /// What the trusted third parties say of the given anchors, and of an export's `own`.
    pub fn attest(&self, own: Option<&Anchor>) -> Result<&[Attestation]> {
        if self.attestations.get().is_none() {
            let anchors = Vec::from_iter(self.expected.anchors.iter().chain(own));
            let mut all = self.expected.attesters.check(&anchors)?;
            all.sort_by_key(|it| (it.last_event, it.existed_by));
            all.dedup();
            self.attestations.get_or_init(|| all);
        }
        Ok(self.attestations())
    }

    pub fn attestations(&self) -> &[Attestation] {
        self.attestations.get().map_or(&[], Vec::as_slice)
    }

    /// The anchors that a ledger must extend now.
    pub fn anchors<'a>(&'a self, pinned: &'a Pinned) -> impl Iterator<Item = &'a Anchor> {
        self.expected.anchors.iter().chain(pinned.0.iter().map(|(anchor, _)| anchor))
    }

    pub async fn check(&self, ledger: &Windows, pinned: &Pinned) -> Result<()> {
        Box::pin(async move {
            for anchor in Vec::from_iter(self.anchors(pinned)) {
                self.accept(ledger, anchor).await?;
            }
            for attested in Vec::from_iter(self.attest(None)?) {
                ledger.check_times(attested).await?;
            }
            self.check_signed(ledger)?;
            let signed = |state: &TableState| {
                self.expected
                    .keys
                    .iter()
                    .filter_map(|key| Some((state.last_signed_by(key)?, key)))
                    .max_by_key(|it| it.0)
            };
            if let Some((event, key)) = ledger.state(signed).filter(|_| !ledger.has_replayed()) {
                let is_signed = |at: &Position| {
                    at.get().body.signer.as_deref() == Some(key.as_str())
                        && at.get().check_signature().is_ok()
                };
                match ledger.at_known(event).await?.filter(is_signed) {
                    Some(at) => ledger.check_keys_since(&at).await?,
                    None => _ = ledger.whole().await?,
                }
            }
            self.check_signed(ledger)
        })
        .await
    }

    /// Checks an anchor that the reader vouches for, and counts its events as anchored.
    pub async fn accept(&self, ledger: &Windows, anchor: &Anchor) -> Result<()> {
        let (at, mut known) =
            (ledger.at_known(anchor.last_event()).await?, self.expected.keys.clone());
        known.extend(
            at.iter().flat_map(|at| at.with(|it| Vec::from_iter(it.keys_since(at.event).cloned()))),
        );
        ledger.state(|state| known.extend_from_slice(state.keys()));
        // An unsigned anchor is the reader's own record.
        if anchor.signer_among(&known)?.is_none()
            && anchor.is_signed()
            && !self.expected.keys.is_empty()
        {
            anchor.check_signed(&self.expected.keys)?;
        }
        ledger.check_extends(anchor).await?;
        if let Some(at) = at.filter(|_| !ledger.has_replayed()) {
            ledger.check_keys_since(&at).await?;
        }
        if anchor.last_event() < ledger.opened_at {
            self.before_checkpoint
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(anchor.last_event());
        }
        self.anchored.fetch_max(anchor.last_event() + 1, Ordering::Relaxed);
        Ok(())
    }

    /// Refuses unless the state says that a trusted key has signed. What a checkpoint says of that
    /// is left to [`check`](Self::check).
    pub fn check_signed(&self, ledger: &Windows) -> Result<()> {
        if !self.expected.keys.is_empty() && ledger.next_event() > 0 {
            ledger.newest().with(|window| window.check_descent(&self.expected.keys))?;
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

    /// Moves the pin forward to the newest known event. If another process has moved it further,
    /// that anchor is given to be checked.
    pub async fn move_pin(&self, ledger: &Windows) -> Result<Option<Anchor>> {
        let pin = self.expected.pin.as_ref();
        let Some((path, newest)) = pin.and_then(|path| Some((path, ledger.state(anchor_of)?)))
        else {
            return Ok(None);
        };
        loop {
            let (found, bytes) = self.read_pin().await?.0.unzip();
            match found {
                Some(found) if found.last_event() > newest.last_event() => return Ok(Some(found)),
                Some(found) if found.agrees_with(&newest) => return Ok(None),
                Some(found) => {
                    ledger.check_extends(&found).await.map_err(about_pin(path))?;
                    // The new pin will vouch for them.
                    Box::pin(ledger.check_checkpoints_since(found.last_event())).await?;
                }
                None => {}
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
