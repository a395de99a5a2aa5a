//! What a handle tells of events, snapshots and names.

use std::ops::Range;
use std::sync::Arc;

use ledgerlake_core::event::{CommitInfo, Event, Idempotency, StandIns};
use ledgerlake_core::history::{LiveSegment, Window, taken_back};
use ledgerlake_core::state::{SnapshotNode, TableState};

use super::position::Position;
use super::{EventInfo, Log, NameInfo, PointInfo, Resolved, SnapshotInfo};
use crate::error::Result;

/// The segments whose salts mask the digests in these events of the window, as they are stored.
fn masking(
    window: &Window,
    events: impl IntoIterator<Item = u64>,
    now: &StandIns,
) -> Vec<LiveSegment> {
    events.into_iter().flat_map(|event| window.masking(event)).map(|it| it.stored(now)).collect()
}

/// Whether the file that `event` found for the segment is still there.
fn is_kept_since(event: u64, live: &LiveSegment, now: &TableState) -> bool {
    now.reclaimed_by(live.record.id).is_none()
        && now.stand_ins().get(live.record.id).is_none_or(|it| it.last_event() < event)
}

impl Log {
    pub async fn event_info(&self, event: u64) -> Result<EventInfo> {
        Ok(self.event_infos(event..event + 1).await?.remove(0))
    }

    pub async fn event_infos(&self, events: Range<u64>) -> Result<Vec<EventInfo>> {
        Box::pin(async move {
            let mut infos = Vec::new();
            while let Some(next) = events.clone().nth(infos.len()) {
                let at = self.at(next).await?;
                let run = next..events.end.min(at.with(Window::next_event));
                for (event, record) in run.clone().zip(self.records(&at, run).await?) {
                    let (mut info, target) =
                        at.with(|it| (EventInfo::of(it, event, record), it.body(event).target()));
                    if let Some(target) = target.filter(|_| info.target_snapshot_id.is_none()) {
                        info.target_snapshot_id = Some(self.event(target).await?.hash);
                    }
                    infos.push(info);
                }
            }
            Ok(infos)
        })
        .await
    }

    /// The records of some events of one window, with those digests that can be unmasked.
    async fn records(&self, at: &Position, events: Range<u64>) -> Result<Vec<CommitInfo>> {
        let stand_ins = &self.stand_ins();
        let all = at.with(|window| masking(window, events.clone(), stand_ins));
        if !all.is_empty() {
            self.load_reclaims(events.start, &all).await?;
            self.load_bounds(&all).await;
        }
        Ok(at.window.with_both(&self.newest(), |window, newest| {
            let unmask = |event| {
                let salt = |live: LiveSegment| {
                    live.file().salt().filter(|_| is_kept_since(event, &live, newest.state()))
                };
                window
                    .body(event)
                    .toggle_mask(masking(window, [event], stand_ins).into_iter().map(salt))
            };
            events.map(unmask).collect()
        }))
    }

    /// The same for any events, which are in order.
    pub async fn records_of(&self, events: &[u64]) -> Result<Vec<CommitInfo>> {
        let mut records = Vec::new();
        while let Some(&next) = events.get(records.len()) {
            let at = self.at(next).await?;
            let run = &events
                [records.len()..events.partition_point(|&it| it < at.with(Window::next_event))];
            let stand_ins = self.stand_ins();
            let masking = at.with(|window| masking(window, run.iter().copied(), &stand_ins));
            self.load_reclaims(next, &masking).await?;
            self.load_bounds(&masking).await;
            for &event in run {
                records.extend(self.records(&at, event..event + 1).await?);
            }
        }
        Ok(records)
    }

    /// An event's key, with the digest of its input unless that is gone for good.
    pub async fn idempotency_of(&self, event: u64) -> Result<Option<Box<Idempotency>>> {
        let at = self.at(event).await?;
        self.records(&at, event..event + 1).await?;
        let stand_ins = self.stand_ins();
        let masking = at.with(|window| masking(window, [event], &stand_ins));
        if self.state(|state| masking.iter().all(|live| is_kept_since(event, live, state))) {
            // A segment that merely can't be read now is an error.
            for live in masking.into_iter().filter(|live| live.file().lacks_bounds()) {
                self.files().reader_of(&live).load_bounds().await?;
            }
        }
        Ok(self.records(&at, event..event + 1).await?.remove(0).idempotency)
    }

    /// The events from `first` on that made `head` and its ancestors, oldest first.
    pub async fn ancestry(&self, head: &Arc<SnapshotNode>, first: u64) -> Result<Vec<Arc<Event>>> {
        let (mut events, mut next) = (Vec::new(), Some(head.clone()));
        while let Some(node) = next.filter(|node| node.event >= first) {
            next = match node.origin() {
                Some(event) => {
                    events.push(event.clone());
                    node.parent().cloned()
                }
                None => {
                    self.at(node.event).await?.with(|window| window.made_by(node.event).cloned())
                }
            };
        }
        events.reverse();
        Ok(events)
    }

    /// The event since which the rows of this one are no longer all in its branch.
    pub async fn undone_by(&self, append: &Event) -> Result<Option<u64>> {
        let (body, number) = (&append.body, append.body.event);
        if let Some(head) = self.state(|state| state.branch(&body.branch).cloned())
            && let [oldest, later @ ..] = &self.ancestry(&head, number).await?[..]
            && oldest.body.event == number
        {
            return Ok(taken_back(body, later.iter().map(|event| &event.body)));
        }
        self.history(|history| history.undone_by(number)).await
    }

    /// `head` is the handle's.
    pub async fn point_info(&self, resolved: &Resolved, head: u64) -> Result<PointInfo> {
        let unseen = match resolved.as_of_event.filter(|&event| event > head) {
            Some(event) => Some(self.event(event).await?.body.time),
            None => None,
        };
        Ok(PointInfo::of(resolved, unseen))
    }

    pub async fn snapshots_through(&self, head: u64) -> Result<Vec<SnapshotInfo>> {
        self.history(|history| {
            let made = history.snapshots().take_while(|node| node.event <= head);
            made.map(|node| SnapshotInfo::of(history, node)).collect()
        })
        .await
    }

    pub async fn tags_at(&self, head: &Position) -> Result<Vec<NameInfo>> {
        let tags = self.ask(head.window.clone(), |window| window.tags_at(head.event)).await?;
        let (mut tags, mut infos) = (Vec::from_iter(tags), Vec::new());
        // So that each window is read once.
        tags.sort_by_key(|&(_, target)| target);
        for (name, target) in tags {
            let Some(node) = self.made_by(target).await? else {
                self.whole().await?;
                return Box::pin(self.tags_at(&self.at(head.event).await?)).await;
            };
            infos.push(NameInfo::of(&name, &node));
        }
        infos.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(infos)
    }
}
