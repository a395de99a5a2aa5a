//! A folder with all that an auditor needs to check one point without this program.

mod rows;
mod segments;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::SecondsFormat;
use futures::StreamExt;
use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::StandIn;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::proof::Anchor;
use ledgerlake_core::schema::{ColumnId, TableSchema, list_names};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use crate::context::TableContext;
use crate::error::{Error, ErrorKind, Result};
use crate::log::{ExportedStandIn, POINT, Point, event_path};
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
    without_columns: Vec<String>,
    whole_files: bool,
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

/// Each file's path in the export, and its digest.
type Sums = Vec<(String, Digest)>;

/// The export under a temporary name. It is removed unless it has got its real one.
struct Unfinished {
    staged: PathBuf,
    folder: PathBuf,
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.staged);
    }
}

impl Unfinished {
    /// A folder that exists is filled, since it may be a mount point or someone's current folder.
    fn for_folder(folder: &Path) -> Result<Self> {
        if folder.to_string_lossy().contains("://") {
            return Err(Error::bad_input("an export goes to a local folder"));
        }
        let (folder, nonce) = (std::path::absolute(folder)?, rand::random::<u64>());
        let staged = match folder.read_dir().map(|mut inside| inside.next().is_none()) {
            Ok(true) => folder.join(format!(".{nonce:016x}.tmp")),
            _ if !folder.exists() => folder.with_added_extension(format!("{nonce:016x}.tmp")),
            _ => return Err(Error::bad_input("it exists, and isn't an empty folder")),
        };
        let unfinished = Self { staged, folder };
        fs::create_dir_all(unfinished.staged.join("data"))?;
        Ok(unfinished)
    }

    fn finish(self) -> std::io::Result<()> {
        if !self.staged.starts_with(&self.folder) {
            return fs::rename(&self.staged, &self.folder);
        }
        let names = ["_ledger", "data", "anchor", POINT, rows::NAME, "check.py", "SHA256SUMS"];
        names.iter().try_for_each(|name| fs::rename(self.staged.join(name), self.folder.join(name)))
    }

    async fn write<B>(&self, files: Vec<(String, B)>) -> Result<Sums>
    where
        B: AsRef<[u8]> + Send + 'static,
    {
        let root = self.staged.clone();
        let write = move |(name, bytes): (String, B)| {
            let path = root.join(&name);
            fs::create_dir_all(path.parent().unwrap_or(&root))?;
            fs::write(path, &bytes)?;
            Ok((name, Digest::of(bytes.as_ref())))
        };
        spawn_blocking(move || files.into_iter().map(write).collect()).await?
    }
}

pub async fn export(
    table: &TableContext,
    point: Point,
    anchor: &Anchor,
    folder: &Path,
    options: ExportOptions,
) -> Result<Exported> {
    let pinned = pin_settled(&table.as_at(anchor).await?, point).await?;
    let (withheld, schema) = options.split(&schema_to_read(&pinned.table, &pinned.resolved))?;
    let given = folder.to_owned();
    let staged = spawn_blocking(move || {
        Unfinished::for_folder(&given)
            .map_err(|error| error.within(format_args!("can't export to {}", given.display())))
    })
    .await??;
    pinned.check().await?;

    let pinned = Arc::new(pinned).as_stored_now();
    let all = Scan { schema: schema.clone(), ..pinned.scan(pinned.snapshot.segments.clone()) };
    pinned.check_erased(&all, None, false).await?;

    let wanted = Wanted { schema: &schema, withheld: &withheld, whole_files: options.whole_files };
    let files = Files::new(Location::from(&staged.staged).connect(None).await?);
    let copies = Box::pin(wanted.copy(&pinned, &files)).await?;
    wanted.warn(&copies);
    let mut sums =
        Vec::from_iter(copies.iter().map(|live| (live.file().path(), live.file().sha256)));
    sums.extend(pinned.marks().iter().map(|marks| (marks.path(), marks.sha256)));
    sums.extend(copy_ledger(table, anchor, &staged).await?);
    let (digest, rows) = rows::write(Scan::in_order(files, schema.clone(), copies.clone())).await?;
    sums.push((rows::NAME.to_owned(), digest));
    let (snapshot_id, segments) = (pinned.snapshot.id, copies.len() as u64);
    let done = Exported { snapshot_id, segments, rows, vouched_columns: wanted.vouched(&copies) };
    if !done.vouched_columns.is_empty() {
        let advice = if options.whole_files || pinned.marks().is_empty() {
            ""
        } else {
            "; --whole-files keeps deleted rows, and with them the proof"
        };
        tracing::warn!(
            "where cells are erased or left out, the checker can't prove the others of {}{advice}",
            done.vouched_columns.join(", ")
        );
    }
    let mut point = json!({
        "format": 1, "point": spell(&pinned), "snapshot_id": snapshot_id, "rows": pinned.resolved.node.rows
    });
    let listed = |live: &LiveSegment| {
        Some(ExportedStandIn::of(live.record.id, StandIn::clone(live.stand_in.as_ref()?)))
    };
    let stand_ins = Vec::from_iter(copies.iter().filter_map(listed));
    if !stand_ins.is_empty() {
        (point["format"], point["stand_ins"]) = (2.into(), json!(stand_ins));
    }
    let texts =
        [("anchor", anchor.to_string()), (POINT, format!("{point}\n")), ("check.py", checker())];
    sums.extend(staged.write(texts.map(|(name, text)| (name.to_owned(), text)).into()).await?);
    sums.sort_unstable();
    let lines: String = sums.iter().map(|(name, sum)| format!("{sum}  {name}\n")).collect();
    staged.write(vec![("SHA256SUMS".to_owned(), lines)]).await?;
    spawn_blocking(move || staged.finish()).await??;
    Ok(done)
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
        Point::Snapshot(_) => json!({ "snapshot": pinned.snapshot.id }),
        Point::Time(time) => json!({ "time": time.to_rfc3339_opts(SecondsFormat::Micros, true) }),
    }
}
