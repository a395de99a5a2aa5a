//! Finds where the rows that an event brought stand today.
//!
//! Rows have no ids, and a load that ran twice gives equal rows. So they are followed by
//! position, through every later event that hid them or wrote their segments again. Where that
//! loses them, in a sort or in an edit that was itself reverted, they are looked for by value.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use futures::TryStreamExt;
use futures::future::OptionFuture;
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{Body, Event, Replacement, RowSet, Segment};
use ledgerlake_core::history::{History, LiveSegment, Part, Source};
use ledgerlake_core::schema::TableSchema;
use ledgerlake_core::state::SnapshotNode;

use super::edit::Target;
use crate::error::{Error, Result};
use crate::log::Log;
use crate::read::{RowHash, RowReader};
use crate::segment::{Positions, positions_in, runs_of};

/// How often each row occurs.
type Values = HashMap<RowHash, u64>;

struct Trail<'a> {
    log: &'a Log,
    reader: &'a RowReader,
    followed: Arc<Event>,
    /// Positions here count hidden rows.
    holders: HashMap<Id, Positions>,
    /// For each later event that was reverted, the first event that did that.
    reverted_by: HashMap<u64, u64>,
    /// The rows that such an event took out, by the event that brings them back.
    away: HashMap<u64, (Arc<TableSchema>, Values)>,
}

pub fn refusal(event: u64, why: &str) -> Error {
    Error::bad_input(format!("event {event} can't be reverted: {why}"))
}

/// The rows that came with `event`, whose `parts` these are, in each segment of the target that has any.
pub async fn follow(
    target: &Target,
    event: u64,
    parts: &[Part],
    reader: &RowReader,
) -> Result<HashMap<Id, Positions>> {
    let (log, head) = (target.pinned.table.log(), target.pinned.resolved.made_by);
    let later = |history: &History| {
        history.lineage().check_revertible(event, head)?;
        let step = |node: &Arc<SnapshotNode>| (node.clone(), history.event(node.event).clone());
        Ok::<_, String>(Vec::from_iter(history.line(event, head).map(step)))
    };
    let later = log.history(later).await?.map_err(Error::bad_input)?;
    let (mut reverted_by, mut undone) = (HashMap::new(), HashMap::new());
    for body in later.iter().rev().map(|(_, event)| &event.body) {
        reverted_by.extend(body.reverted().map(|reverted| (reverted, body.event)));
        let counts = !undone.contains_key(&body.event);
        undone.extend(body.reverted().filter(|_| counts).map(|reverted| (reverted, body.event)));
    }
    if let Some(revert) = undone.get(&event) {
        return Err(refusal(
            event,
            &format!("its changes are gone already, since the revert of event {revert}"),
        ));
    }
    let followed = log.event(event).await?;
    let mut trail =
        Trail { log, reader, followed, holders: HashMap::new(), reverted_by, away: HashMap::new() };
    for part in parts.iter().filter(|part| part.comes) {
        let rows = match &part.source {
            Source::After(edit) => reader.affected(edit).await?,
            _ => RowSet::all(part.rows()),
        };
        trail.hold(&rows, part.holders().iter().map(|live| &live.record));
    }
    let mut emptied = "it added no rows".to_owned();
    for (node, event) in &later {
        let had_rows = !trail.holders.is_empty();
        trail.pass(node, &event.body).await?;
        if had_rows && trail.holders.is_empty() {
            let (number, operation) = (event.body.event, event.body.operation);
            emptied = format!("its rows are gone already, since the {operation} of event {number}");
        }
    }
    match trail.holders.is_empty() && trail.followed.body.is_append() {
        true => Err(refusal(event, &emptied)),
        false => Ok(trail.holders),
    }
}

impl Trail<'_> {
    fn inexact(&self, body: &Body, did: &str) -> Error {
        let advice = "so it wouldn't be exact; revert that first, or correct the rows in SQL";
        refusal(self.followed.body.event, &format!("event {} {did}, {advice}", body.event))
    }

    /// `rows` are counted through all the segments, which are new.
    fn hold<'s>(&mut self, rows: &RowSet, segments: impl IntoIterator<Item = &'s Arc<Segment>>) {
        let mut first = 0;
        for new in segments {
            let own = positions_in(rows.within(first..first + new.rows).runs());
            if !own.is_empty() {
                *self.holders.entry(new.id).or_default() |= own;
            }
            first += new.rows;
        }
    }

    /// Follows the rows through the event that made `node`.
    async fn pass(&mut self, node: &SnapshotNode, body: &Body) -> Result<()> {
        let before = |id| self.log.history(move |history| history.segment_before(body.event, id));
        for marks in body.marks() {
            let held = self.holders.contains_key(&marks.segment).then(|| before(marks.segment));
            let Some(live) = OptionFuture::from(held).await.transpose()?.flatten() else {
                continue;
            };
            // While all its rows are ours, its marks needn't be read, and may be gone.
            let is_all_ours = self.holders[&marks.segment].len() == live.record.rows;
            if is_all_ours && self.may_lose(body) {
                continue;
            }
            let hidden = self.reader.hidden_in(&live.with_marks(Some(marks.clone()))).await?;
            let mut ours = self.holders.remove(&marks.segment).unwrap_or_default();
            if is_all_ours {
                ours -= &*self.reader.hidden_in(&live).await?;
            }
            self.lose(
                node,
                body,
                &[live.with_marks(None)],
                &runs_of(&(&ours & &*hidden)).collect(),
            )
            .await?;
            self.holders.extend(
                Some(ours - &*hidden).filter(|it| !it.is_empty()).map(|it| (marks.segment, it)),
            );
        }
        for replacement in body.replacements() {
            if replacement.remove.iter().any(|id| self.holders.contains_key(id)) {
                self.pass_replacement(node, body, replacement).await?;
            }
        }
        if let Some((schema, values)) = self.away.remove(&body.event) {
            self.find(node, body, (schema, values), body.appended()).await?;
        }
        Ok(())
    }

    async fn pass_replacement(
        &mut self,
        node: &SnapshotNode,
        body: &Body,
        replacement: &Replacement,
    ) -> Result<()> {
        let look = |history: &History| {
            let old =
                replacement.remove.iter().filter_map(|&id| history.segment_before(body.event, id));
            (
                Vec::from_iter(old),
                history.segment_edit(node, replacement),
                history.keeps_count(body.event, replacement),
            )
        };
        let (old, edit, keeps_count) = self.log.history(look).await?;
        // From here on, positions leave out hidden rows, as those of the new segments do.
        let (mut ours, mut all) = (RowSet::default(), 0);
        for live in &old {
            match self.holders.remove(&live.record.id).unwrap_or_default() {
                rows if rows.len() >= live.rows() => ours.push(all..all + live.rows()),
                rows if rows.is_empty() => {}
                rows => {
                    let hidden = self.reader.hidden_in(live).await?;
                    let shown = |run: Range<u64>| {
                        let first = all + run.start - hidden.rank(run.start);
                        first..first + (run.end - run.start)
                    };
                    runs_of(&rows).map(shown).for_each(|run| ours.push(run));
                }
            }
            all += live.rows();
        }
        let kept = match edit {
            _ if replacement.add.is_empty() => return self.lose(node, body, &old, &ours).await,
            // Their files may be gone, and needn't be read.
            Some(edit) if !edit.is_update && ours.count() == all && self.may_lose(body) => {
                RowSet::all(all)
            }
            Some(edit) => {
                let affected = self.reader.affected(&edit).await?;
                if !edit.is_update
                    && edit.listed.is_empty()
                    && self.reader.has_twins(&edit, &affected).await?
                {
                    return Err(self.inexact(
                        body,
                        "took out some rows and kept equal ones, which may be its",
                    ));
                }
                let (positions, taken) = (positions_in(ours.runs()), positions_in(affected.runs()));
                self.lose(node, body, &old, &runs_of(&(&positions & &taken)).collect()).await?;
                if edit.is_update {
                    runs_of(&(positions - taken)).collect()
                } else {
                    ours.without(&affected)
                }
            }
            None if ours.count() == all => RowSet::all(all),
            None if keeps_count && body.sorted_by().is_empty() => ours,
            None => {
                let schema = Arc::new(node.schema.unencoded()?);
                let values = self.values(&schema, &old, &ours, Values::new()).await?;
                return self.find(node, body, (schema, values), &replacement.add).await;
            }
        };
        self.hold(&kept, &replacement.add);
        Ok(())
    }

    /// Whether rows that this event takes out are simply no longer the followed event's to undo.
    fn may_lose(&self, body: &Body) -> bool {
        let replaces = body.counts(0).updated > 0
            || (body.reverted().is_some() && !body.appended().is_empty());
        self.followed.body.is_append() && !replaces && !self.reverted_by.contains_key(&body.event)
    }

    /// For `rows` of the `old` segments that the event takes out or changes.
    async fn lose(
        &mut self,
        node: &SnapshotNode,
        body: &Body,
        old: &[LiveSegment],
        rows: &RowSet,
    ) -> Result<()> {
        if rows.is_empty() || self.may_lose(body) {
            return Ok(());
        }
        let Some(&back) = self.reverted_by.get(&body.event) else {
            let did = if body.counts(0).updated > 0 { "updated" } else { "changed" };
            return Err(self.inexact(body, &format!("{did} some of its rows")));
        };
        let (schema, values) = match self.away.remove(&back) {
            Some(away) => away,
            None => {
                let then = self
                    .log
                    .made_by(back)
                    .await?
                    .map_or(node.schema.clone(), |it| it.schema.clone());
                (
                    Arc::new(then.supertype(&[&node.parent().map_or(node, Arc::as_ref).schema])?),
                    Values::new(),
                )
            }
        };
        let values = self.values(&schema, old, rows, values).await?;
        self.away.insert(back, (schema, values));
        Ok(())
    }

    async fn values(
        &self,
        schema: &Arc<TableSchema>,
        segments: &[LiveSegment],
        rows: &RowSet,
        mut values: Values,
    ) -> Result<Values> {
        let mut hashes = self.reader.hashes(self.reader.read(schema.clone(), segments, Some(rows)));
        while let Some(row) = hashes.try_next().await? {
            *values.entry(row).or_default() += 1;
        }
        Ok(values)
    }

    /// Takes up the trail among the segments that the event added.
    async fn find(
        &mut self,
        node: &SnapshotNode,
        body: &Body,
        (schema, mut values): (Arc<TableSchema>, Values),
        segments: &[Arc<Segment>],
    ) -> Result<()> {
        let new = Vec::from_iter(segments.iter().map(|record| node.own(record)));
        let mut hashes = self.reader.hashes(self.reader.read(schema, &new, None));
        let (mut found, mut position) = (RowSet::default(), 0);
        while let Some(row) = hashes.try_next().await? {
            match values.get_mut(&row) {
                Some(0) => return Err(self.inexact(body, "put its rows in among equal ones")),
                Some(left) => {
                    *left -= 1;
                    found.push(position..position + 1);
                }
                None => {}
            }
            position += 1;
        }
        if values.values().any(|&left| left > 0) {
            return Err(self.inexact(body, "changed some of its rows"));
        }
        self.hold(&found, segments);
        Ok(())
    }
}
