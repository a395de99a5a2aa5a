//! What a point stands for.
//!
//! A checkpoint's word is taken only for events at or after the one that names it. Whoever can
//! append could otherwise misdescribe an anchored past. So a time or a tag that an anchor covers is
//! looked up in the anchor's own window, and each claim that leads further back is checked there.

use std::ops::Range;
use std::sync::Arc;

use chrono::{DateTime, SecondsFormat, Utc};
use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::MAIN;
use ledgerlake_core::history::{History, Window, no_such_name};
use ledgerlake_core::state::SnapshotNode;

use super::position::Position;
use super::{Log, Point, Resolved};
use crate::error::{Error, ErrorKind, Result};

const MIN_PREFIX_DIGITS: usize = 8;

/// A snapshot, and an event as of which `main` pointed to it.
type Found = (Arc<SnapshotNode>, Option<u64>);

fn resolved(point: Point, (node, as_of_event): Found, head: &Position) -> Resolved {
    let settled = !matches!(point, Point::Time(time) if time > head.get().body.time.utc());
    let (made_by, schema) = (node.event, node.schema.clone());
    Resolved { point, node, made_by, schema, as_of_event, settled, ledger_head: head.event }
}

impl Position {
    /// The head of a branch, as if this event were the newest. It needs no I/O.
    pub fn resolve_branch(&self, point: Point, name: &str) -> Result<Resolved> {
        let found = self.with(|window| {
            let Some(node) = window.branch_at(name, self.event) else {
                let deleted_by = window.branches().entry_at(name, self.event).map(|entry| entry.0);
                let others = window.branches_at(self.event).map(|(other, _)| other).collect();
                return Err(no_such_name("branch", name, deleted_by, others));
            };
            let first = window.state().first_on_main(node).ok().flatten();
            let as_of_event = if name == MAIN { Some(self.event) } else { first };
            Ok((node.clone(), as_of_event.filter(|&event| event <= self.event)))
        });
        Ok(resolved(point, found?, self))
    }

    /// The last of its window's events, through this one, that is at or before `time`.
    fn last_by(&self, time: DateTime<Utc>) -> Option<u64> {
        self.with(|window| {
            let known = &window.events()[..=(self.event - window.range().start) as usize];
            let through = known.partition_point(|event| event.body.time.utc() <= time);
            Some(known[..through].last()?.body.event)
        })
    }
}

impl Log {
    /// Resolves a point as if `head` were the newest event, for a handle on `branch`.
    pub async fn resolve(&self, point: Point, branch: &str, head: &Position) -> Result<Resolved> {
        match &point {
            Point::Latest => return head.resolve_branch(point, branch),
            Point::Branch(name) => return head.resolve_branch(point.clone(), name),
            _ => {}
        }
        let mut found = self.look_up(&point, head).await?;
        if found.is_none() {
            self.whole().await?;
            found = self.look_up(&point, &self.at(head.event).await?).await?;
        }
        let lost = || Error::new(ErrorKind::Other, format!("{point} couldn't be looked up"));
        Ok(resolved(point.clone(), found.ok_or_else(lost)?, head))
    }

    /// Here and below, `None` means that a checkpoint has claimed something false.
    async fn look_up(&self, point: &Point, head: &Position) -> Result<Option<Found>> {
        Box::pin(async move {
            let (event, node) = match point {
                &Point::Event(event) if event > head.event => {
                    let problem =
                        format!("event {event} doesn't exist; the newest is {}", head.event);
                    return Err(Error::no_such_point(problem));
                }
                &Point::Event(event) => (Some(event), None),
                &Point::Time(time) => {
                    let event = self.event_at(time, head).await?;
                    if let Some(event) = event {
                        self.check_no_gap(time, event + 1..head.event + 1).await?;
                    }
                    (event, None)
                }
                Point::Tag(name) => (None, self.tagged(name, head).await?),
                Point::Snapshot(id) => (None, Some(self.with_id(id, head).await?)),
                Point::Latest | Point::Branch(_) => (None, None),
            };
            let event = match (event, &node) {
                (None, Some(node)) if node.made_on_main => {
                    return Ok(Some((node.clone(), Some(node.event))));
                }
                (None, Some(node)) => {
                    let first = |window: &Window| window.state().first_on_main(node);
                    self.ask(head.window.clone(), first).await?.filter(|&event| event <= head.event)
                }
                (event, _) => event,
            };
            let Some(event) = event else {
                return Ok(node.map(|node| (node, None)));
            };
            let on_main =
                self.at(event).await?.with(|window| window.branch_at(MAIN, event).cloned());
            let is_same = |found: &Arc<SnapshotNode>| {
                node.as_ref().is_none_or(|node| node.event == found.event)
            };
            Ok(on_main.filter(is_same).map(|found| (node.unwrap_or(found), Some(event))))
        })
        .await
    }

    /// Refuses a time at which the source of an import had a version that the table hadn't.
    async fn check_no_gap(&self, time: DateTime<Utc>, later: Range<u64>) -> Result<()> {
        for number in later {
            let next = &self.event(number).await?.body;
            let Some(source) = &next.info.source else {
                // No import follows an event that changes the rows, or one that made the table itself.
                if next.changes_main() || self.event(0).await?.body.info.source.is_none() {
                    break;
                }
                continue;
            };
            return source.gap_from.filter(|from| from.utc() <= time).map_or(Ok(()), |from| {
                Err(Error::no_such_point(format!(
                    "the rows from {from} until event {number} at {} are unknown, since the import has no event for that time; read by event instead",
                    next.time
                )))
            });
        }
        Ok(())
    }

    /// The anchored events before `head` that a checkpoint could misdescribe, oldest first.
    async fn anchored_before(&self, head: &Position) -> Result<Vec<Position>> {
        let mut anchored = Vec::new();
        for event in self.trust.anchored_before_checkpoint() {
            anchored.extend(if event < head.event { Some(self.at(event).await?) } else { None });
        }
        Ok(anchored)
    }

    /// The last event at or before `time`.
    async fn event_at(&self, time: DateTime<Utc>, head: &Position) -> Result<Option<u64>> {
        let anchored = self.anchored_before(head).await?;
        let mut later = anchored
            .into_iter()
            .find(|at| time <= at.get().body.time.utc())
            .unwrap_or(head.clone());
        if later.last_by(time).is_none() {
            let period = |window: &Window| window.state().timeline().ending_after(time);
            let period = self.ask(later.window.clone(), period).await?;
            let last =
                period.and_then(|period| period.events.last()).filter(|&last| last < later.event);
            if let Some(last) = last {
                later = self.at(last).await?;
                if later.get().body.time.utc() <= time {
                    return Ok(None);
                }
            }
        }
        if let Some(event) = later.last_by(time) {
            return Ok(Some(event));
        }
        let first = later.with(|window| window.events()[0].clone());
        let Some(before) = first.body.event.checked_sub(1) else {
            return Err(Error::no_such_point(format!(
                "the table didn't exist at {}; its first event is at {}",
                time.to_rfc3339_opts(SecondsFormat::Micros, true),
                first.body.time
            )));
        };
        Ok((self.event(before).await?.body.time.utc() <= time).then_some(before))
    }

    async fn tagged(&self, name: &str, head: &Position) -> Result<Option<Arc<SnapshotNode>>> {
        let tag_at = async |at: &Position| {
            self.ask(at.window.clone(), |window| window.tag_at(name, at.event)).await
        };
        let tag = tag_at(head).await?;
        for anchored in self.anchored_before(head).await? {
            if tag_at(&anchored)
                .await?
                .is_some_and(|then| Some(then.given) != tag.map(|tag| tag.given))
            {
                return Ok(None);
            }
        }
        if let Some(target) = tag.and_then(|tag| tag.target()) {
            return self.made_by(target).await;
        }
        let others = self.ask(head.window.clone(), |window| window.tags_at(head.event)).await?;
        let others = others.keys().map(String::as_str).collect();
        Err(no_such_name("tag", name, tag.and_then(|tag| tag.deleted), others).into())
    }

    /// That a prefix is unique shows only in the whole past.
    async fn with_id(&self, id: &str, head: &Position) -> Result<Arc<SnapshotNode>> {
        let whole_id = Digest::parse(id.to_ascii_lowercase());
        let made_by = |window: &Window| {
            let mut nodes =
                window.snapshots().chain(window.state().branches().map(|(_, head)| head));
            nodes.find(|node| Some(node.id) == whole_id).map(|node| node.event)
        };
        let loaded = self.loaded().into_iter().filter(|_| whole_id.is_some());
        let event = { loaded }.find_map(|window| window.with(|window| made_by(window)));
        if let Some(event) = event.filter(|&event| event <= head.event)
            && let Some(node) = self.made_by(event).await?.filter(|node| Some(node.id) == whole_id)
        {
            return Ok(node);
        }
        self.history(|history| find_snapshot(history, id, head.event)).await?
    }
}

fn find_snapshot(history: &History, id: &str, head: u64) -> Result<Arc<SnapshotNode>> {
    let prefix = id.to_ascii_lowercase();
    let known = history.snapshots().take_while(|node| node.event <= head);
    let mut ranked: Vec<_> = known.map(|node| (node.id.shared_digits(&prefix), node)).collect();
    // The best matches first, and of those the newest.
    ranked.sort_unstable_by_key(|&(shared, node)| std::cmp::Reverse((shared, node.event)));
    let matches = ranked.iter().take_while(|&&(shared, _)| shared == prefix.len()).count();
    let problem = match matches {
        _ if prefix.len() < MIN_PREFIX_DIGITS => {
            format!("a snapshot id needs at least {MIN_PREFIX_DIGITS} digits, and {id:?} has fewer")
        }
        1 => return Ok(ranked[0].1.clone()),
        0 => match history.events()[..=head as usize]
            .iter()
            .find(|event| event.hash.shared_digits(&prefix) == prefix.len())
        {
            Some(event) => format!(
                "{id:?} is event {}, a {}, which made no snapshot",
                event.body.event, event.body.operation
            ),
            None => format!("there is no snapshot {id:?}"),
        },
        _ => format!("{matches} snapshots start with {id:?}"),
    };
    let nearby = ranked.iter().take(3).map(|(_, it)| format!("{:.16} (event {})", it.id, it.event));
    let nearby = Vec::from_iter(nearby).join(", ");
    Err(Error::no_such_point(format!("{problem}; the nearest are {nearby}")))
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::{DataType, Field, Schema};
    use ledgerlake_core::event::{Action, Body, Event, Operation, Settings, Time};
    use ledgerlake_core::schema::TableSchema;

    use super::*;

    /// Real hashes that share eight digits would take too long to find.
    #[test]
    fn an_ambiguous_prefix_names_the_snapshots_that_have_it() {
        let mut history = History::default();
        let schema = Schema::new(vec![Field::new("a", DataType::Int8, true)]);
        let schema = Action::SetSchema(TableSchema::from_arrow(&schema).unwrap().into());
        let create = vec![Action::Create(Settings::default()), schema];
        for (event, actions) in (0..).zip([create, vec![Action::Add(Vec::new())]]) {
            let previous = history.state().newest();
            let mut body = Body::draft(Operation::Append, MAIN, actions);
            history.state().place(&mut body, None);
            body.time = Time::after(previous.map(|it| it.time), DateTime::UNIX_EPOCH).unwrap();
            let hash = Digest::parse(format!("abababab{event}{:055}", 0)).unwrap();
            history.push(Arc::new(Event { hash, signature: None, stored_bytes: 0, body })).unwrap();
        }
        let resolve = |id: &str| find_snapshot(&history, id, 1);
        assert_eq!(
            resolve("abababab").unwrap_err().to_string(),
            "2 snapshots start with \"abababab\"; \
             the nearest are abababab10000000 (event 1), abababab00000000 (event 0)"
        );
        assert_eq!(resolve("abababab0").unwrap().event, 0);
    }
}
