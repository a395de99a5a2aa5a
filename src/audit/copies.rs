//! Compares packs, checkpoints and the other copies with the ledger, one window at a time.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::StreamExt;
use ledgerlake_core::checkpoint::{INTERVAL, digest_at, root_at};
use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::{Event, Pack};

use crate::error::{Damage, Error, ErrorKind, Result};
use crate::log::{
    Recent, StoredEvent, bounds_lines, cut_off, list_bounds, list_checkpoints, list_packs,
    read_bounds, read_copy, read_pack, read_recent,
};
use crate::store::Store;

/// Each is taken off its list once it is checked.
pub struct Copies {
    store: Store,
    packs: BTreeSet<Pack>,
    bounds: BTreeSet<Pack>,
    recent: Vec<Recent>,
    checkpoints: Vec<String>,
    /// The sound events since the last whole window.
    window: Vec<StoredEvent>,
    /// The checkpoints that the sound events name.
    named: HashMap<u64, Digest>,
    /// How many packs there are.
    pub count: u64,
    damage: Vec<Damage>,
}

impl Copies {
    pub async fn list(store: &Store) -> Result<Self> {
        let (packs, bounds, recent, checkpoints) = futures::try_join!(
            list_packs(store),
            list_bounds(store, 0),
            read_recent(store),
            list_checkpoints(store)
        )?;
        Ok(Self {
            store: store.clone(),
            count: (packs.len() + recent.len()) as u64,
            packs: packs.into_iter().map(|(pack, _)| pack).collect(),
            bounds: bounds.into_iter().collect(),
            recent,
            checkpoints,
            window: Vec::new(),
            named: HashMap::new(),
            damage: Vec::new(),
        })
    }

    /// Takes the next event of the sound part of the ledger.
    pub async fn take(&mut self, event: StoredEvent) -> Result<()> {
        let next = event.0.body.event + 1;
        self.named.extend(event.0.body.checkpoint.map(|digest| (next - 1, digest)));
        self.window.push(event);
        if next.is_multiple_of(INTERVAL) { self.check_before(next, next).await } else { Ok(()) }
    }

    /// Checks the rest, for a ledger of so many events, and gives all the damage.
    pub async fn finish(&mut self, events: u64) -> Result<Vec<Damage>> {
        self.check_before(u64::MAX, events).await?;
        let expected =
            |path: &str| digest_at(path).or_else(|| self.named.get(&root_at(path)?).copied());
        let objects =
            self.checkpoints.drain(..).filter_map(|path| Some(((expected(&path)?, path), 1 << 16)));
        let check = |store: Store, (expected, path): (Digest, String)| async move {
            let found = read_copy(&store, &path).await?.map(|stored| Digest::of(&stored));
            match found.filter(|&found| found != expected) {
                Some(found) => Err(Damage::copy(path, "it hasn't the digest on record")
                    .digests(expected, found)
                    .into()),
                None => Ok(()),
            }
        };
        let mut checks = self.store.each(Vec::from_iter(objects).into_iter(), check);
        while let Some((_, checked)) = checks.next().await {
            self.note(checked)?;
        }
        Ok(std::mem::take(&mut self.damage))
    }

    fn note(&mut self, checked: Result<()>) -> Result<()> {
        let is_damage = |error: &Error| error.kind() == ErrorKind::Integrity;
        checked.or_else(|error| {
            self.damage.extend_from_slice(error.damage());
            if is_damage(&error) { Ok(()) } else { Err(error) }
        })
    }

    fn own(&self, number: u64) -> Option<&StoredEvent> {
        self.window.get(number.checked_sub(self.window.first()?.0.body.event)? as usize)
    }

    /// Checks the copies that start before `end`, for a ledger of at least so many `events`.
    async fn check_before(&mut self, end: u64, events: u64) -> Result<()> {
        let is_due = |pack: &Pack| pack.events().start < end;
        for pack in Vec::from_iter(self.packs.extract_if(.., is_due)) {
            let checked = self.check_pack(pack, events).await;
            self.note(checked)?;
        }
        let is_recent_due = |copy: &mut Recent| copy.events.iter().flatten().all(|it| it.0 < end);
        for Recent { path, events: copied } in
            Vec::from_iter(self.recent.extract_if(.., is_recent_due))
        {
            let decode = |(number, stored): (u64, bytes::Bytes)| {
                Ok(Event::decode_in_copy(path, number, &stored)?)
            };
            let copied =
                copied.and_then(|all| all.into_iter().map(decode).collect::<Result<Vec<_>>>());
            self.note(copied.and_then(|copied| self.compare(path, &copied, events)))?;
        }
        for run in Vec::from_iter(self.bounds.extract_if(.., is_due)) {
            let copy = read_bounds(&self.store, run).await?;
            self.note(copy.map_or(Ok(()), |copy| self.check_bounds(run, &copy)))?;
        }
        self.window.clear();
        Ok(())
    }

    async fn check_pack(&self, pack: Pack, events: u64) -> Result<()> {
        let Some(stored) = read_pack(&self.store, pack).await? else {
            return Ok(());
        };
        let rest = pack
            .events()
            .try_fold(&stored[..], |rest, number| rest.strip_prefix(&self.own(number)?.1[..]));
        if rest.is_some_and(<[u8]>::is_empty) {
            return Ok(());
        }
        let copied = self.store.block(move || Ok(pack.decode(&stored)?)).await?;
        self.compare(&pack.path(), &copied, events)
    }

    /// Compares a copy's events with those of the ledger, as far as that is sound.
    fn compare(&self, path: &str, copied: &[Arc<Event>], events: u64) -> Result<()> {
        let differs = |copy: &&Arc<Event>| {
            let own = self.own(copy.body.event);
            own.is_some_and(|(own, _)| (own.hash, &own.signature) != (copy.hash, &copy.signature))
        };
        match copied.iter().find(differs) {
            Some(copy) => {
                let problem = format_args!("its event {} isn't the ledger's", copy.body.event);
                Err(Damage::copy(path.to_owned(), problem).into())
            }
            None if copied.last().is_some_and(|last| last.body.event >= events) => {
                Err(cut_off(path, events).into())
            }
            None => Ok(()),
        }
    }

    /// The copy for the newest run of events may have grown since they were read.
    fn check_bounds(&self, run: Pack, copy: &[u8]) -> Result<()> {
        let Some(events) = run.events().map(|number| self.own(number)).collect::<Option<Vec<_>>>()
        else {
            return Ok(());
        };
        let added = events.iter().flat_map(|(event, _)| event.body.added());
        let known: HashSet<_> = added.filter_map(|record| record.bounds_sha256).collect();
        match bounds_lines(copy).all(|(digest, _)| known.contains(&digest)) {
            true => Ok(()),
            false => {
                Err(Damage::copy(run.bounds_path(), "it has a line that is no segment's").into())
            }
        }
    }
}
