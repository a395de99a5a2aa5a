//! How the source's files differ from the table's segments. It builds up over versions that are left out.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt};
use ledgerlake_core::history::LiveSegment;

use super::source::{Change, Key, SourceFile};
use super::twin::Twin;
use crate::error::Result;
use crate::segment::{Files, Positions, positions_in};
use crate::store::{CONCURRENT_REQUESTS, Foreign};

/// A file of the source, with the positions of its deleted rows.
#[derive(Clone)]
pub struct Wanted {
    pub file: SourceFile,
    pub deleted: Arc<Positions>,
    pub need: Need,
    /// Segments keep the source's order.
    turn: u64,
}

#[derive(Clone, PartialEq)]
pub enum Need {
    Nothing,
    /// Its segment must hide these rows, which may be all.
    Marks(Positions),
    /// With the file's size, unless it is gone.
    Copy(Option<u64>),
}

#[derive(Default)]
pub struct Pending {
    turns: u64,
    /// Those that haven't been looked at yet.
    fresh: HashMap<Key, (u64, SourceFile)>,
    wanted: HashMap<Key, Wanted>,
    /// Those whose deleted rows are lost.
    lost: HashSet<Key>,
    /// Those that must be copied, and are gone.
    gone: HashSet<Key>,
    pub removed: HashSet<Key>,
}

/// The rows of a file's copy that are `deleted` in the source. `None` if the copy lacks any that aren't.
pub async fn in_copy(
    files: &Files,
    live: &LiveSegment,
    file: &SourceFile,
    deleted: &Positions,
) -> Result<Option<Positions>> {
    let omitted = match file.rows == Some(live.record.rows) {
        true => Positions::new(),
        false => files.reader_of(live).omitted().await?,
    };
    let shifted = (deleted - &omitted).into_iter().map(|row| row - omitted.rank(row));
    Ok(omitted.is_subset(deleted).then(|| shifted.filter(|&row| row < live.record.rows).collect()))
}

/// The rows of a segment that are hidden for any other reason than an erasure.
pub async fn deleted_in(
    files: &Files,
    live: &LiveSegment,
    among: &Positions,
) -> Result<[Positions; 2]> {
    let blank = live.stand_in.as_ref().map(|it| it.blank_rows()).unwrap_or_default();
    let blank = positions_in(blank.runs());
    Ok([&*files.hidden_in(live).await? - &blank, among - blank])
}

impl Pending {
    pub fn take_in(&mut self, change: Change) {
        let key = match &change {
            Change::Put(file) => file.key,
            Change::Remove(key) => *key,
        };
        self.fresh.remove(&key);
        self.wanted.remove(&key);
        for keys in [&mut self.lost, &mut self.gone, &mut self.removed] {
            keys.remove(&key);
        }
        self.turns += 1;
        match change {
            Change::Put(file) => _ = self.fresh.insert(key, (self.turns, file)),
            Change::Remove(_) => _ = self.removed.insert(key),
        }
    }

    /// For all the files of a version.
    pub fn start_from(&mut self, twin: &Twin, files: Vec<SourceFile>) {
        *self = Self { removed: twin.live.keys().copied().collect(), ..Self::default() };
        files.into_iter().for_each(|file| self.take_in(Change::Put(file)));
    }

    /// Works out what each new change takes. False if the deleted rows of some file are lost.
    pub async fn look(&mut self, files: &Files, place: &Foreign, twin: &Twin) -> Result<bool> {
        let look = async |(key, (turn, file)): (Key, (u64, SourceFile))| {
            let Some(deleted) = file
                .deleted
                .as_ref()
                .map_or(async { Ok(Some(Positions::new())) }.boxed(), |load| load())
                .await?
            else {
                return Ok::<_, crate::error::Error>((key, None));
            };
            let mut need = None;
            if let Some(live) = twin.live.get(&key)
                && let Some(rows) = in_copy(files, live, &file, &deleted).await?
            {
                let [before, after] = deleted_in(files, live, &rows).await?;
                need = match before == after {
                    true => Some(Need::Nothing),
                    false if before.is_subset(&after) => {
                        Some(Need::Marks(rows | &*files.hidden_in(live).await?))
                    }
                    false => None,
                };
            }
            let need = match need {
                Some(need) => need,
                None => Need::Copy(place.size(&file.path).await?),
            };
            Ok((key, Some(Wanted { file, deleted: deleted.into(), need, turn })))
        };
        let looks = Vec::from_iter(std::mem::take(&mut self.fresh).into_iter().map(look));
        let mut looks = futures::stream::iter(looks).buffer_unordered(CONCURRENT_REQUESTS).boxed();
        while let Some((key, wanted)) = looks.try_next().await? {
            self.gone.extend(wanted.as_ref().filter(|it| it.need == Need::Copy(None)).map(|_| key));
            match wanted {
                Some(wanted) => _ = self.wanted.insert(key, wanted),
                None => _ = self.lost.insert(key),
            }
        }
        Ok(self.lost.is_empty())
    }

    /// Has a file that the table holds copied once more.
    pub async fn copy_again(&mut self, place: &Foreign, file: SourceFile) -> Result<bool> {
        let (key, size) = (file.key, place.size(&file.path).await?);
        let deleted = match &file.deleted {
            Some(load) => load().await?,
            None => Some(Positions::new()),
        };
        let Some(deleted) = deleted.filter(|_| size.is_some()) else {
            return Ok(false);
        };
        self.turns += 1;
        self.wanted.insert(
            key,
            Wanted { file, deleted: deleted.into(), need: Need::Copy(size), turn: self.turns },
        );
        Ok(true)
    }

    /// Whether a file that must be copied is gone from the source. The table may have an older copy.
    pub fn lacks(&self, counts: impl Fn(&Key) -> bool) -> bool {
        self.gone.iter().any(counts)
    }

    /// In the source's order.
    pub fn wanted(&self) -> Vec<&Wanted> {
        let mut all = Vec::from_iter(self.wanted.values());
        all.sort_unstable_by_key(|it| it.turn);
        all
    }

    /// Whether the table's segment for this file goes.
    pub fn takes_out(&self, key: &Key, live: &LiveSegment) -> bool {
        self.removed.contains(key)
            || self.wanted.get(key).is_some_and(|wanted| match &wanted.need {
                Need::Nothing => false,
                Need::Marks(hidden) => hidden.len() >= live.record.rows,
                Need::Copy(_) => true,
            })
    }
}
