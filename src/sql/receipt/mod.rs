//! Receipts: running a query so that it can be run again, bit for bit.
//!
//! Each table is read as of the last event of the receipt's anchor. So its newest state, its
//! tags and its branches all mean what they meant then, whatever has been committed since.

mod conditions;
mod delivery;
mod determinism;
mod even_batches;
mod first_release;
mod parameters;
mod record;
mod recording;
mod run;
mod session;
mod single_partition;

use std::collections::BTreeMap;

use chrono::SubsecRound;
use datafusion::common::{ParamValues, TableReference};
use datafusion::execution::SessionState;
use ledgerlake_core::digest::Digest;

pub use parameters::ReceiptParameter;
pub use record::{Receipt, ReceiptFile, ReceiptPoint, ReceiptTable};
pub use recording::Recording;

use super::reload::look_up;
use super::session::SqlSession;
use crate::engine::with_rules;
use crate::error::{Damage, ErrorKind, Mismatch, Result, Subject};
use crate::log::Point;
use crate::provider::LiveProvider;
use crate::read::PinnedSnapshot;
use crate::table::AppendableTable;
use determinism::{not_a_ledger_table, parse_query};
use run::start;

impl SqlSession {
    /// Runs a query so that it can be [reproduced](Self::reproduce), and makes a receipt for it.
    ///
    /// It runs on one core and never spills, so that floats and row order repeat. It is refused if
    /// it calls a volatile function, or reads anything but ledger tables.
    ///
    /// ```
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::datafusion::prelude::SessionContext;
    /// use ledgerlake::{AppendableTable, Location, SqlSession};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("price", Float64, [0.1, 0.2]))?).await?;
    /// let session = SqlSession::new(SessionContext::new());
    /// session.context().register_table("trades", trades.provider()?)?;
    ///
    /// let receipt = session.record("SELECT sum(price) FROM trades", None).await?.finish().await?;
    /// trades.append(record_batch!(("price", Float64, [9.9]))?).await?;
    /// session.reproduce(&receipt, &[trades]).await?.finish().await?;
    /// # Ok(()) }
    /// ```
    pub async fn record(&self, sql: &str, params: Option<ParamValues>) -> Result<Recording> {
        if self.in_transaction() {
            return Err(determinism::refusal("a transaction is open; COMMIT first"));
        }
        let host = self.context.state();
        let (mut entries, mut tables) = (Vec::new(), Vec::new());
        for (name, table) in named_tables(&host, sql).await? {
            let (location, branch) = (table.location(), table.branch().to_owned());
            let anchor = table.anchor()?;
            tables.push(AppendableTable::of(table.context.as_at(&anchor.0).await?));
            entries.push(ReceiptTable { name, location, branch, anchor });
        }
        let started = host.execution_props().query_execution_start_time;
        let mut receipt = Receipt {
            format: record::FORMAT,
            statement: sql.trim().to_owned(),
            parameters: parameters::spell(params)?,
            now: started.unwrap_or_default().trunc_subsecs(6),
            tables: entries,
            points: Vec::new(),
            rows: 0,
            result_sha256: Digest([0; 32]),
            file: None,
            engine: record::engine(),
            settings: session::settings(&host),
        };
        let run = start(&with_rules(session::state(host, &receipt, &tables)?), &receipt).await;
        let run = run.map_err(|error| match error.kind() {
            ErrorKind::Erased => {
                error.within("a receipt can't be made of what an erasure has left")
            }
            _ => error,
        })?;
        receipt.points = run.2.iter().map(|pinned| describe(pinned, &receipt, &tables)).collect();
        check_nothing_missed(&run.2, &receipt).await?;
        Recording::new(run, receipt, false)
    }

    /// Runs a receipt's statement again, over `tables` in any order and under any names.
    ///
    /// Of this session it uses the functions and the memory pool. Changed inputs are an error of
    /// the kind [`Integrity`](crate::ErrorKind::Integrity), expired ones of
    /// [`Reclaimed`](crate::ErrorKind::Reclaimed), and another result from the same inputs of
    /// [`OtherResult`](crate::ErrorKind::OtherResult).
    pub async fn reproduce(
        &self,
        receipt: &Receipt,
        tables: &[AppendableTable],
    ) -> Result<Recording> {
        let mut fixed = Vec::new();
        for (at, entry) in receipt.tables.iter().enumerate() {
            // Copies of a table have one id, so the table in the same place is tried first.
            let likely: Vec<_> = tables.get(at).into_iter().chain(tables).collect();
            fixed.push(find(entry, likely).await.map_err(|error| error.within(&entry.name))?);
        }
        let run = first_release::rerun(self.context.state(), receipt, &fixed).await?;
        let read: Vec<_> = run.2.iter().map(|pinned| describe(pinned, receipt, &fixed)).collect();
        let untagged = |point: &ReceiptPoint| ReceiptPoint { tag: None, ..point.clone() };
        let recorded: Vec<_> = receipt.points.iter().map(untagged).collect();
        let is_shared = |point: &&ReceiptPoint| read.contains(point) && recorded.contains(point);
        if let Some(point) = recorded.iter().chain(&read).find(|point| !is_shared(point)) {
            let ReceiptPoint { table, point, snapshot_id: id, .. } = point;
            let problem =
                format!("and its statement disagree on {point} of {table}, snapshot {id:.12}");
            return Err(Damage::new(Subject::Receipt, problem).into());
        }
        check_nothing_missed(&run.2, receipt).await?;
        Recording::new(run, receipt.clone(), true)
    }
}

/// The tables of a query, each by one spelling of its name. Planning reports those that don't exist.
async fn named_tables(host: &SessionState, sql: &str) -> Result<Vec<(String, AppendableTable)>> {
    let (mut tables, defaults) = (BTreeMap::new(), &host.config_options().catalog);
    for name in host.resolve_table_references(&parse_query(host, sql)?.statement)? {
        let Some(provider) = look_up(host, name.clone()).await? else {
            continue;
        };
        let live =
            provider.downcast_ref::<LiveProvider>().ok_or_else(|| not_a_ledger_table(&name))?;
        live.live_table().reload_if_asked().await?;
        let full = name.clone().resolve(&defaults.default_catalog, &defaults.default_schema);
        let table = live.live_table().table.clone();
        if table.context.staging().is_some() {
            return Err(determinism::refusal(format_args!("{name} is in a transaction")));
        }
        tables.insert(TableReference::from(full), (name.to_quoted_string(), table));
    }
    Ok(tables.into_values().collect())
}

/// The one of `tables` that the entry is about, as it was then.
async fn find(entry: &ReceiptTable, tables: Vec<&AppendableTable>) -> Result<AppendableTable> {
    let (id, mut refusal) = (entry.anchor.table_id(), None);
    for table in tables {
        if table.context.id().is_some_and(|own| own.to_string() == id) {
            match table.check_anchor(&entry.anchor).await {
                Ok(()) => {
                    return table.context.as_at(&entry.anchor.0).await.map(AppendableTable::of);
                }
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
    }
    let problem = format!("is another table's: none that was given has the id {id}");
    Err(refusal.unwrap_or_else(|| Damage::ledger(Mismatch::AnotherTable, problem).into()))
}

/// A receipt can be made from a stale handle or copy, and its anchor is then sound but short.
/// A time that was past must not be answered without the events before it.
async fn check_nothing_missed(snapshots: &[PinnedSnapshot], receipt: &Receipt) -> Result<()> {
    for PinnedSnapshot { table, resolved, .. } in snapshots {
        let place = table.store();
        match resolved.point {
            Point::Time(time) if !resolved.settled && time <= receipt.now => {
                if let Some(event) = table.missed_by(time).await? {
                    let problem = format!(
                        "reads {} without event {event} of {place}, which came before that time",
                        resolved.point
                    );
                    return Err(Damage::new(Subject::Receipt, problem).into());
                }
            }
            Point::Latest | Point::Branch(_) => {
                if let Some(event) = table.missed_by(receipt.now).await? {
                    tracing::warn!(
                        "the receipt's anchor lacks event {event} of {place}, which came before the receipt"
                    );
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn describe(
    pinned: &PinnedSnapshot,
    receipt: &Receipt,
    tables: &[AppendableTable],
) -> ReceiptPoint {
    let mut named = receipt.tables.iter().zip(tables);
    let entry = named.find(|(_, table)| table.context.shares_log_with(&pinned.table));
    ReceiptPoint {
        table: entry.map(|(entry, _)| entry.name.clone()).unwrap_or_default(),
        // These words are stored and compared, so they can't be those of messages.
        point: match &pinned.resolved.point {
            Point::Latest => format!("branch {}", pinned.table.branch),
            Point::Branch(name) => format!("branch {name}"),
            Point::Tag(name) => format!("tag {name}"),
            Point::Snapshot(id) => format!("snapshot {id}"),
            Point::Event(event) => format!("event {event}"),
            Point::Time(time) => format!("time {}", record::format_time(time)),
        },
        snapshot_id: pinned.snapshot.id,
        settled: pinned.resolved.settled,
        tag: None,
    }
}
