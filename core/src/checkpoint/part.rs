//! An object of a checkpoint, which is named by its digest and loaded when it is needed.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;

pub const CHECKPOINTS: &str = "_checkpoints";

/// Where the root of the checkpoint that this event names lies.
pub fn root_path(event: u64) -> String {
    format!("{CHECKPOINTS}/{event:012}.json")
}

/// The event that [`root_path`] makes this path from.
pub fn root_at(path: &str) -> Option<u64> {
    let event = path.rsplit_once('/')?.1.strip_suffix(".json")?.parse().ok()?;
    (root_path(event) == path).then_some(event)
}

/// The digest that a part at this path must have.
pub fn digest_at(path: &str) -> Option<Digest> {
    let (_, name) = path.strip_prefix(CHECKPOINTS)?.strip_prefix('/')?.split_once('/')?;
    Digest::parse(name.strip_suffix(".json")?)
}

pub trait Content: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Under [`CHECKPOINTS`].
    const FOLDER: &str;
}

/// It is stored as its digest.
#[derive(Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Part<T> {
    pub digest: Digest,
    #[serde(skip)]
    pub(super) content: OnceLock<T>,
}

/// What a checkpoint changes in the store.
#[derive(Clone, Default)]
pub struct Objects {
    /// By path.
    pub written: BTreeMap<String, Vec<u8>>,
    /// The paths of the parts that nothing needs any more.
    pub superseded: Vec<String>,
}

impl<T: Content> Part<T> {
    pub(crate) fn named(digest: Digest) -> Arc<Self> {
        Arc::new(Self { digest, content: OnceLock::new() })
    }

    pub(crate) fn new(content: T, objects: &mut Objects) -> Arc<Self> {
        // It has nothing that JSON can't hold.
        let bytes = serde_json::to_vec(&content).unwrap_or_default();
        let part = Self { digest: Digest::of(&bytes), content: content.into() };
        objects.written.insert(part.path(), bytes);
        part.into()
    }

    pub(super) fn path(&self) -> String {
        format!("{CHECKPOINTS}/{}/{}.json", T::FOLDER, self.digest)
    }

    pub(crate) fn get(self: &Arc<Self>) -> Result<&T, Unloaded> {
        self.content.get().ok_or_else(|| Unloaded(vec![self.clone()]))
    }
}

/// A part, whatever it holds.
pub trait Load: Send + Sync {
    fn path(&self) -> String;

    /// Takes the stored bytes, and says whether they are the part's.
    fn load(&self, stored: &[u8]) -> bool;
}

impl<T: Content> Load for Part<T> {
    fn path(&self) -> String {
        self.path()
    }

    fn load(&self, stored: &[u8]) -> bool {
        Digest::of(stored) == self.digest
            && serde_json::from_slice(stored).map(|content| _ = self.content.set(content)).is_ok()
    }
}

/// The parts that must be loaded before a question is asked again. That may show more.
#[derive(Default)]
pub struct Unloaded(pub Vec<Arc<dyn Load>>);

impl Unloaded {
    /// Gives the value, or else takes note of what it lacks.
    pub fn note<T>(&mut self, result: Result<T, Self>) -> Option<T> {
        result.map_err(|more| self.0.extend(more.0)).ok()
    }

    /// Gives the value unless something was noted.
    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}
