//! A folder with all that an auditor needs to check one point without this program.

mod rows;
mod segments;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use chrono::SecondsFormat;
use futures::StreamExt;
use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::StandIn;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::proof::Anchor;
use ledgerlake_core::schema::{ColumnId, TableSchema, list_names};
use serde_json::{Value, json};

use super::erasures::vouched_columns;
use super::exported::{ANCHOR, CHECKER, REPORT, ROWS, TIMESTAMP};
use super::report::{Chapter, ReportOptions, name_of};
use super::staging::{Sums, Unfinished};
use crate::context::TableContext;
use crate::error::{Error, ErrorKind, Result};
use crate::evidence::Attesters;
use crate::log::{Expected, ExportedStandIn, POINT, Point, event_path};
use crate::read::{PinnedSnapshot, schema_to_read};
use crate::scan::Scan;
use crate::segment::Files;
use crate::store::Location;
use segments::Wanted;

const EVENTS_AT_A_TIME: usize = 16;

/// What an export leaves out.
///
/// ```
/// let for_an_outsider = ledgerlake::ExportOptions::new().without_columns(["name", "email"]);
/// let all_proven = ledgerlake::ExportOptions::new().whole_files(true);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ExportOptions {
    pub(crate) without_columns: Vec<String>,
    whole_files: bool,
    report: ReportOptions,
}

impl ExportOptions {
    /// What isn't in the point: dropped columns, and rows under deletion marks.
    pub fn new() -> Self {
        Self::default()
    }

    /// These columns too. Names are taken as they are, not as SQL.
    pub fn without_columns(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { without_columns: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Whether to keep what isn't in the point. Leaving rows out of a segment costs the proof of
    /// its columns that aren't [personal](crate::TableBuilder::personal).
    pub fn whole_files(self, whole_files: bool) -> Self {
        Self { whole_files, ..self }
    }

    /// The period that its report covers.
    pub fn report(self, report: ReportOptions) -> Self {
        Self { report, ..self }
    }

    /// The ids of the columns that are withheld, and the others.
    fn split(&self, schema: &TableSchema) -> Result<(HashSet<ColumnId>, Arc<TableSchema>)> {
        let id_of = |name: &String| match schema.columns().iter().find(|it| it.name == *name) {
            Some(column) => Ok(column.id),
            None => Err(Error::bad_input(format!(
                "can't leave out {name:?}: the point has only {}",
                list_names(schema.columns())
            ))),
        };
        let withheld: HashSet<_> = self.without_columns.iter().map(id_of).collect::<Result<_>>()?;
        let others = Vec::from_iter(
            schema.columns().iter().filter(|it| !withheld.contains(&it.id)).cloned(),
        );
        Ok((withheld, TableSchema::try_from(others)?.unencoded()?.into()))
    }
}

/// What [`AppendableTable::export`](crate::AppendableTable::export) wrote.
///
/// [`AppendableTable::export`](crate::AppendableTable::export) has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exported {
    /// The snapshot that the point stands for.
    pub snapshot_id: Digest,
    /// How many segments it has.
    pub segments: u64,
    /// How many rows.
    pub rows: u64,
    /// The columns that can't be checked against the anchor in some segment, since cells were erased
    /// or left out there.
    pub vouched_columns: Vec<String>,
}

/// One file, so that an auditor has one script to read and to keep.
fn checker() -> String {
    let inline = |text: &str, module: &str, source: &str| {
        let import = format!("from {module} import ");
        let line = |line: &str| {
            if line.starts_with(&import) { format!("\n{source}") } else { line.to_owned() }
        };
        String::from_iter(text.split_inclusive('\n').map(line))
    };
    let stand_ins =
        inline(include_str!("stand_ins.py"), "parquet_file", include_str!("parquet_file.py"));
    inline(&inline(include_str!("check.py"), "parquet_file", ""), "stand_ins", &stand_ins)
}

pub async fn export(
    table: &TableContext,
    point: Point,
    anchor: &Anchor,
    folder: &Path,
    options: ExportOptions,
) -> Result<Exported> {
    let pinned = pin_settled(&table.as_at(anchor).await?, point).await?;
    let attesters = &table.log().trust.expected.attesters;
    let (done, _) =
        Box::pin(write_export(pinned, &[], (anchor, attesters), folder, &options)).await?;
    Ok(done)
}

/// `pinned` is as of the anchor. The export is verified, and its report gives what `attesters` say.
pub async fn write_export(
    pinned: PinnedSnapshot,
    beside: &[PinnedSnapshot],
    (anchor, attesters): (&Anchor, &Attesters),
    folder: &Path,
    options: &ExportOptions,
) -> Result<(Exported, Chapter)> {
    let (withheld, schema) = options.split(&schema_to_read(&pinned.table, &pinned.resolved))?;
    let staged = Unfinished::for_folder(folder).await?;
    pinned.check().await?;

    let pinned = Arc::new(pinned).as_stored_now();
    let all = Scan { schema: schema.clone(), ..pinned.scan(pinned.snapshot.segments.clone()) };
    pinned.check_erased(&all, None, false).await?;

    let whole_files = options.whole_files;
    let wanted = Wanted { schema: &schema, withheld: &withheld, whole_files, beside };
    let files = Files::new(Location::from(&staged.staged).connect(None).await?);
    std::fs::create_dir(staged.staged.join("data"))?;
    let copies = Box::pin(wanted.copy(&pinned, &files)).await?;
    wanted.warn(&copies);
    let mut sums =
        Vec::from_iter(copies.iter().map(|live| (live.file().path(), live.file().sha256)));
    sums.extend(pinned.marks().iter().map(|marks| (marks.path(), marks.sha256)));
    sums.extend(copy_ledger(&pinned.table, anchor, &staged).await?);
    let all = Scan::in_order(files.clone(), schema.clone(), copies.clone());
    let (digest, rows) = rows::write(all).await?;
    sums.push((ROWS.to_owned(), digest));
    let (snapshot_id, segments) = (pinned.snapshot.id, copies.len() as u64);
    let vouched_columns = vouched_columns(&schema, &copies);
    if !vouched_columns.is_empty() {
        let advice = if whole_files || pinned.marks().is_empty() {
            ""
        } else {
            "; --whole-files keeps deleted rows, and with them the proof"
        };
        tracing::warn!(
            "where cells are erased or left out, the checker can't prove the others of {}{advice}",
            vouched_columns.join(", ")
        );
    }
    let texts =
        [(ANCHOR, anchor.to_string()), (POINT, describe(&pinned, &copies)), (CHECKER, checker())];
    let texts = texts.map(|(name, text)| (name.to_owned(), text.into_bytes())).into_iter();
    let timestamp = anchor.timestamp().map(|reply| (TIMESTAMP.to_owned(), reply.to_vec()));
    sums.extend(staged.write(texts.chain(timestamp).collect()).await?);
    staged.write_sums(&mut sums).await?;

    let attesters =
        Some(attesters.clone()).filter(|it| it.check(&[anchor]).is_ok()).unwrap_or_default();
    let expected = Expected { attesters, is_export: true, ..Expected::default() };
    let mut chapter =
        Box::pin(Chapter::of(files.store(), expected, &options.report, Some(pinned.table.log())))
            .await?;
    chapter.verdict.clone()?;
    (chapter.name, chapter.place) = (name_of(pinned.table.store()), ".".to_owned());
    sums.extend(staged.write(vec![(REPORT.to_owned(), chapter.page())]).await?);
    staged.write_sums(&mut sums).await?;
    staged.finish().await?;
    Ok((Exported { snapshot_id, segments, rows, vouched_columns }, chapter))
}

/// The text of `point.json`.
fn describe(pinned: &PinnedSnapshot, copies: &[LiveSegment]) -> String {
    let (snapshot_id, rows) = (pinned.snapshot.id, pinned.resolved.node.rows);
    let mut point =
        json!({"format": 1, "point": spell(pinned), "snapshot_id": snapshot_id, "rows": rows});
    let listed = |live: &LiveSegment| {
        Some(ExportedStandIn::of(live.record.id, StandIn::clone(live.stand_in.as_ref()?)))
    };
    let stand_ins = Vec::from_iter(copies.iter().filter_map(listed));
    if !stand_ins.is_empty() {
        (point["format"], point["stand_ins"]) = (2.into(), json!(stand_ins));
    }
    format!("{point}\n")
}

/// For a handle whose head is an anchor's last event.
async fn pin_settled(table: &TableContext, point: Point) -> Result<PinnedSnapshot> {
    let last = table.head()?;
    let pinned = PinnedSnapshot::at(table, point).await.map_err(|error| match error.kind() {
        ErrorKind::NoSuchPoint => error.within(format_args!("as of the anchor, event {last}")),
        _ => error,
    })?;
    if pinned.resolved.settled {
        return Ok(pinned);
    }
    Err(Error::no_such_point(format!(
        "{} isn't settled, since the anchor ends before that time, at event {last}; \
             export that event, or anchor a later commit",
        pinned.resolved.point
    )))
}

async fn copy_ledger(table: &TableContext, anchor: &Anchor, to: &Unfinished) -> Result<Sums> {
    let events = table.log().read_seen(0..anchor.last_event() + 1);
    let (mut groups, mut sums) = (events.chunks(EVENTS_AT_A_TIME).boxed(), Sums::new());
    while let Some(group) = groups.next().await {
        let name = |event: Result<_>| event.map(|(number, stored)| (event_path(number), stored));
        sums.extend(to.write(group.into_iter().map(name).collect::<Result<_>>()?).await?);
    }
    Ok(sums)
}

fn spell(pinned: &PinnedSnapshot) -> Value {
    match &pinned.resolved.point {
        Point::Latest => json!({ "branch": *pinned.table.branch }),
        Point::Branch(name) => json!({ "branch": name }),
        Point::Tag(name) => json!({ "tag": name }),
        Point::Event(event) => json!({ "event": event }),
        Point::Time(time) if pinned.resolved.settled => {
            json!({ "time": time.to_rfc3339_opts(SecondsFormat::Micros, true) })
        }
        Point::Snapshot(_) | Point::Time(_) => json!({ "snapshot": pinned.snapshot.id }),
    }
}
