//! Every version of every row, with the events between which it held.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, SchemaRef, TimeUnit, UInt64Type};
use futures::StreamExt;
use ledgerlake_core::event::MAIN;
use ledgerlake_core::history::{Change, Part};

use super::net::{Labelled, Net, evenly_cut, netted};
use super::{Feed, PinnedSnapshot};
use crate::context::TableContext;
use crate::error::{Error, ErrorKind, Result};
use crate::execution::Executor;
use crate::properties::TableProperties;
use crate::scan::Batches;

#[derive(Debug)]
pub struct Versions {
    pub feed: Arc<Feed>,
    key: Vec<usize>,
    /// Today's columns, then `_from_event`, `_to_event`, `_from_time` and `_to_time`.
    pub schema: SchemaRef,
}

impl Versions {
    /// The rows that the table had after the event `since` count as starting there.
    pub async fn new(table: &TableContext, since: u64) -> Result<Self> {
        if &*table.branch != MAIN {
            return Err(Error::bad_input(format!(
                "the versions of rows are those of {MAIN}, not of a branch"
            )));
        }
        let planned = async {
            let (start, last) = (PinnedSnapshot::at(table, since.into()).await?, table.head()?);
            let (_, later) = table.log().changes((since + 1, last), table.has_fixed_head()).await?;
            let (first, parts) = (
                table.log().event(since).await?,
                Part::all_of(&start.resolved.node, true).collect(),
            );
            let first = Change {
                event: since,
                hash: first.hash,
                time: first.body.time,
                parts,
                is_net: false,
                erases: false,
            };
            let (changes, end) = (
                Vec::from_iter([first].into_iter().chain(later)),
                PinnedSnapshot::at(table, last.into()).await?,
            );
            Ok::<_, Error>((Change::columns(&changes, &end.snapshot.schema)?, changes, end))
        };
        let advice = |event: &str| {
            format!(
                "the versions can't be read from that far back; ledger_history('table', {event}) starts later"
            )
        };
        let last_reclaim = table.log().state(|state| state.last_reclaim());
        let (columns, mut changes, end) = planned.await.map_err(|error| match error.kind() {
            ErrorKind::Reclaimed => {
                error.within(advice(&last_reclaim.unwrap_or(since).to_string()))
            }
            ErrorKind::BadInput => error.within(advice("event")),
            _ => error,
        })?;
        PinnedSnapshot::note_read_of_all(table)?;
        // An erasure takes from versions, and starts or ends none.
        changes.retain(|change| !change.erases);
        // The sort nets them anyway, and can spill.
        changes.iter_mut().for_each(|change| change.is_net = false);
        let key = TableProperties::of(end.resolved.node.properties(), &end.snapshot.schema)?.key;
        let (feed, time) = (
            Feed::of(columns, changes, vec![end]),
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        );
        let schema = feed.schema_with([
            ("_from_event", DataType::UInt64, false),
            ("_to_event", DataType::UInt64, true),
            ("_from_time", time.clone(), false),
            ("_to_time", time, true),
        ]);
        Ok(Self { feed: feed.into(), key, schema })
    }

    /// In order of key and time. `changes` are its feed's, or those of some values.
    pub fn rows(&self, executor: &Executor, changes: Batches) -> Batches {
        let (schema, feed) = (self.schema.clone(), self.feed.clone());
        let width = schema.fields().len() - 4;
        let versions = netted(executor, changes, Vec::new(), label, width);
        let sorted =
            executor.sort(versions, self.key.iter().copied().chain([width + 1, width, width + 2]));
        let finish = move |rows: Result<RecordBatch>| {
            let (rows, changes) = (rows?, &feed.changes);
            let time_of = |event: u64| {
                let at = changes.binary_search_by_key(&event, |change| change.event).ok()?;
                Some(changes[at].time.utc().timestamp_micros())
            };
            let events = &rows.columns()[width + 1..];
            let times = events.iter().map(|events| -> ArrayRef {
                let times = events.as_primitive::<UInt64Type>().iter().map(|event| time_of(event?));
                Arc::new(TimestampMicrosecondArray::from_iter(times).with_timezone("UTC"))
            });
            let columns = rows.columns()[..width].iter().chain(events).cloned().chain(times);
            Ok(RecordBatch::try_new(schema.clone(), columns.collect())?)
        };
        evenly_cut(self.schema.clone(), sorted.map(finish).boxed())
    }
}

/// The comings and goings of one value. Of equal rows, the oldest goes first.
fn label(group: Vec<Net>) -> Vec<Labelled> {
    let (mut open, mut versions) = (VecDeque::<Net>::new(), Vec::new());
    for mut net in group {
        while net.count < 0
            && let Some(oldest) = open.front_mut()
        {
            let (ended, labels) =
                (oldest.count.min(-net.count), [Some(oldest.event), Some(net.event)]);
            versions.push(Labelled { net: oldest.clone(), times: ended as u64, labels });
            (oldest.count, net.count) = (oldest.count - ended, net.count + ended);
            open.pop_front_if(|oldest| oldest.count == 0);
        }
        open.extend((net.count > 0).then_some(net));
    }
    let current =
        |net: Net| Labelled { times: net.count as u64, labels: [Some(net.event), None], net };
    versions.into_iter().chain(open.into_iter().map(current)).collect()
}
