//! Finds the newest state of a ledger for a new handle.
//!
//! The newest event always comes from its own object, and the chain back from it
//! vouches for whatever the copies held.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use ledgerlake_core::checkpoint::window_start;
use ledgerlake_core::event::{Event, Pack};
use ledgerlake_core::history::{History, Window};

use super::Verify;
use super::checkpoints::read_root;
use super::events::{StoredEvent, decode_events, list_events};
use super::faults::Faults;
use super::older::restore;
use super::packs::{Copies, copies_in, decode_copies, list_packs, read_pack, read_packs};
use super::position::Loaded;
use super::recent::{FIRST_DUE, RECENT, Recent, UNCOPIED, read_recent};
use super::replay::{is_about_content, read_history};
use super::windows::Windows;
use crate::error::{Damage, ErrorKind, Result};
use crate::store::Store;

pub async fn open(store: &Store, level: Verify) -> Result<Windows> {
    Box::pin(async move {
        if level == Verify::OnRead {
            match from_copies(store).await {
                Ok(Some(opened)) => return Ok(opened),
                Err(error) if !is_about_content(&error) => return Err(error),
                // The events' own objects tell whether the fault is theirs or a copy's.
                _ => {}
            }
        }
        // Copies first: each is made after its events, so a later listing has those.
        let (packs, recent) = futures::try_join!(list_packs(store), read_recent(store))?;
        let opened = Windows::new(
            store.clone(),
            level,
            Loaded::Whole(History::default()),
            Faults::default(),
        );
        let end = list_events(store, 0).await?.last().map_or(0, |newest| newest + 1);
        let mut events = decode_events(store, 0..end);
        while let Some((_, event)) = events.next().await {
            opened.push(event?).await?;
        }
        check_none_runs_past(store, &packs, &recent, end).await?;
        if level == Verify::OnRead {
            let paths = recent.iter().map(|copy| copy.path.to_owned());
            opened.faults.note_misled(
                store,
                paths.chain(packs.iter().map(|(pack, _)| pack.path())).collect(),
            );
        }
        Ok(opened)
    })
    .await
}

/// `None` if the ledger doesn't reach as far as the copies.
async fn from_copies(store: &Store) -> Result<Option<Windows>> {
    let (faults, mut copies) = (Faults::default(), Copies::new());
    for Recent { path, events } in read_recent(store).await? {
        let (path, events) = (Arc::<str>::from(path), faults.unless_damaged(events)?);
        copies.extend(
            events.into_iter().flatten().map(|(number, stored)| (number, (path.clone(), stored))),
        );
    }
    let packs = if copies.is_empty() { Some(list_packs(store).await?) } else { None };
    let packed = packs.iter().flatten().map(|(pack, _)| pack.events().end - 1).max();
    let copied = copies.keys().next_back().copied();
    let (known, guess) = (copied.or(packed), window_start(copied.unwrap_or(0)));
    // What will probably be needed is asked for beside the listing.
    let likely = decode_events(store, copied.map_or(0..0, |last| last..last + UNCOPIED + 1));
    let (listed, root, mut own) = futures::join!(
        list_events(store, known.unwrap_or(0)),
        read_root(store, guess),
        likely.collect::<BTreeMap<_, _>>()
    );
    let Some(&newest) = listed?.last() else {
        let empty = Loaded::Whole(History::default());
        return Ok(known
            .is_none()
            .then(|| Windows::new(store.clone(), Verify::OnRead, empty, faults)));
    };
    let first = window_start(newest);
    let root = if first == guess { root? } else { read_root(store, first).await? };
    add_packs(store, packs.iter().flatten().map(|it| it.0), first, &mut copies, &faults).await?;
    own.retain(|&number, event| event.is_ok() && (first..=newest).contains(&number));
    copies.retain(|number, _| (first..newest).contains(number) && !own.contains_key(number));
    let (sound, damaged): (Vec<_>, Vec<_>) =
        decode_copies(store, copies).await?.into_iter().partition(Result::is_ok);
    // One warning is enough.
    damaged.into_iter().take(1).try_for_each(|damage| faults.unless_damaged(damage).map(drop))?;
    own.extend(sound.into_iter().flatten().map(|event| (event.0.body.event, Ok(event))));
    let lacking = Vec::from_iter((first..=newest).filter(|number| !own.contains_key(number)));
    if lacking.len() as u64 > FIRST_DUE || copied.is_none() && newest >= FIRST_DUE {
        faults.note(RECENT.map(str::to_owned));
    }
    for run in lacking.chunk_by(|number, next| number + 1 == *next) {
        own.extend(
            decode_events(store, run[0]..run[0] + run.len() as u64).collect::<Vec<_>>().await,
        );
    }
    let tail = own.into_values().collect::<Result<Vec<_>>>()?;
    replay_tail(store, tail, root, packs, faults).await.map(Some)
}

/// Adds what the packs have from event `first` on.
async fn add_packs(
    store: &Store,
    packs: impl Iterator<Item = Pack>,
    first: u64,
    copies: &mut Copies,
    faults: &Faults,
) -> Result<()> {
    let packs =
        Vec::from_iter(packs.filter(|pack| pack.events().start >= first).map(|pack| (pack, 0)));
    let mut reads =
        store.each(packs.into_iter(), |store, pack| async move { read_pack(&store, pack).await });
    while let Some((pack, stored)) = reads.next().await {
        if let Some(stored) = stored? {
            copies.extend(faults.unless_damaged(copies_in(pack, &stored))?.into_iter().flatten());
        }
    }
    Ok(())
}

/// `tail` are the events of the newest window.
async fn replay_tail(
    store: &Store,
    tail: Vec<StoredEvent>,
    root: Bytes,
    packs: Option<Vec<(Pack, u64)>>,
    faults: Faults,
) -> Result<Windows> {
    let first = &tail[0].0.body;
    let start = match restore(store, first, root, None, &faults).await? {
        Some(_) if first.event == 0 => Loaded::Whole(History::default()),
        Some(state) => Loaded::Part(Window::after(state)),
        None => {
            let packs = if let Some(packs) = packs { packs } else { list_packs(store).await? };
            Loaded::Whole(read_history(store, packs, (first.event, &[]), &faults).await?)
        }
    };
    let opened = Windows::new(store.clone(), Verify::OnRead, start, faults);
    for event in tail {
        opened.push(event).await?;
    }
    opened.newest().with(|window| window.check_covering_signatures())?;
    Ok(opened)
}

/// A sound copy that holds events from `end` on shows that the ledger was cut off.
async fn check_none_runs_past(
    store: &Store,
    packs: &[(Pack, u64)],
    recent: &[Recent],
    end: u64,
) -> Result<()> {
    let past = packs.iter().filter(|(pack, _)| pack.events().end > end);
    let mut past = read_packs(store, past.copied().collect());
    while let Some((pack, events)) = past.next().await {
        match events {
            Ok(events) if !events.is_empty() => return Err(cut_off(&pack.path(), end).into()),
            Err(error) if error.kind() != ErrorKind::Integrity => return Err(error),
            _ => {}
        }
    }
    let runs_past = |copy: &&Recent| {
        let last = copy.events.as_ref().ok().and_then(|events| events.last());
        last.is_some_and(|(number, stored)| {
            *number >= end && Event::decode_copy(*number, stored).is_ok()
        })
    };
    recent.iter().find(runs_past).map_or(Ok(()), |copy| Err(cut_off(copy.path, end).into()))
}

pub fn cut_off(copy: &str, end: u64) -> Damage {
    Damage::event(end, format!("is missing: the ledger was cut off, since {copy} runs past it"))
}
