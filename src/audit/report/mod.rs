//! One page for an auditor: a verdict, and then what happened to the table. It has no value of any row.

mod chart;
mod definition;
mod events;
mod findings;
mod html;
mod loads;
mod page;
mod period;
mod verdict;

use std::collections::HashMap;

use ledgerlake_core::digest::Digest;
use ledgerlake_core::history::History;
use ledgerlake_core::proof as core;

pub use page::{Chapter, bundle_page};
pub use period::ReportOptions;

use super::recover::{recover, unless_damaged};
use super::verify::{Depth, Verified, verify};
use crate::error::{ErrorKind, Result};
use crate::log::{Expected, Log, Verify, forked};
use crate::store::Store;
use period::Period;

/// A page that needs no network and no script, and what it leads with.
///
/// ```
/// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
/// # use ledgerlake::arrow::datatypes as arrow_schema;
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
/// trades.create_tag("q1-close", 0).await?;
/// trades.with_message("a typo").delete("qty = 70").await?;
///
/// let report = trades.report(ledgerlake::ReportOptions::new().since("q1-close")).await?;
/// assert!(report.verdict.is_ok() && report.html.contains("a typo"));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The whole page.
    pub html: String,
    /// What [`verify`](crate::AppendableTable::verify) gave. A damaged table has a report too.
    pub verdict: Result<Verified>,
}

pub async fn report(store: &Store, expected: Expected, options: ReportOptions) -> Result<Report> {
    let chapter = Chapter::of(store, expected, &options, None).await?;
    Ok(Report { html: chapter.page(), verdict: chapter.verdict })
}

/// The last part of its place.
pub fn name_of(store: &Store) -> String {
    let place = store.to_string();
    place.trim_end_matches(['/', '\\']).rsplit(['/', '\\']).next().unwrap_or_default().to_owned()
}

impl Chapter {
    /// An export lacks the files that unmask the digests of inputs, so those come from its `source`.
    pub async fn of(
        store: &Store,
        mut expected: Expected,
        options: &ReportOptions,
        source: Option<&Log>,
    ) -> Result<Self> {
        expected.anchors.extend(options.since_anchor.clone());
        let verdict = match verify(store, expected.clone(), Depth::Digests).await {
            Err(error) if error.kind() != ErrorKind::Integrity => return Err(error),
            verdict => verdict,
        };
        let history = recover(store).await?.history;
        let end = verdict.as_ref().map_or(history.next_event(), |sound| sound.events);
        if let Ok(sound) = &verdict {
            let found =
                history.events().get(end as usize - 1).map_or(Digest([0; 32]), |it| it.hash);
            if found != sound.head_hash {
                return Err(forked(end - 1, sound.head_hash, found).into());
            }
        }
        let period = match Period::of(&history, end, options) {
            // The tag may be among the events that are lost.
            Err(error) if verdict.is_err() => {
                tracing::warn!("the report covers the whole history: {error}");
                Period::of(&history, end, &ReportOptions::new())
            }
            period => period,
        }?;
        let digests = input_digests(store, &history, end, source).await?;
        let erasures = verdict.as_ref().map_or(&[][..], |sound| &sound.erasures);
        let findings = findings::describe(&period, erasures, &digests);
        let anchor = end.checked_sub(1).and_then(|last| {
            Some(core::Anchor::of(history.body(0).table, end, history.tree_through(last).root()?))
        });
        let facts = verdict::Facts::of(&history, end);
        let (name, place, flags) = (name_of(store), store.to_string(), options.flags.clone());
        Ok(Self { name, place, verdict, expected, facts, anchor, findings, flags })
    }
}

/// For each event that read files, their digests as far as those can still be unmasked.
async fn input_digests(
    store: &Store,
    history: &History,
    end: u64,
    source: Option<&Log>,
) -> Result<HashMap<u64, Vec<Option<Digest>>>> {
    let loads = Vec::from_iter((0..end).filter(|&it| !history.body(it).info.inputs.is_empty()));
    let records = async {
        match source {
            _ if loads.is_empty() => Ok(Vec::new()),
            Some(log) => log.records_of(&loads).await,
            None => {
                let log = Log::open(store.clone(), Verify::Full, Expected::default()).await?;
                log.records_of(&loads).await
            }
        }
    };
    let records = unless_damaged(records.await)?.unwrap_or_default().into_iter();
    let digests = records.map(|record| record.inputs.iter().map(|input| input.sha256).collect());
    Ok(loads.into_iter().zip(digests).collect())
}
