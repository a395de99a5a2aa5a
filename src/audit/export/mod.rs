//! A folder with all that an auditor needs to check one point without this program.

mod rows;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::SecondsFormat;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::digest::Digest;
use ledgerlake_core::proof::Anchor;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use crate::context::TableContext;
use crate::error::{Error, ErrorKind, Result};
use crate::log::{Point, event_path};
use crate::read::PinnedSnapshot;
use crate::segment::{Files, Recheck};
use crate::store::Location;

const CHECKER: &str = include_str!("check.py");
const EVENTS_AT_A_TIME: usize = 16;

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
        let names =
            ["_ledger", "data", "anchor", "point.json", rows::NAME, "check.py", "SHA256SUMS"];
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
) -> Result<Exported> {
    let pinned = pin_settled(&table.as_at(anchor).await?, point).await?;
    let given = folder.to_owned();
    let staged = spawn_blocking(move || {
        Unfinished::for_folder(&given)
            .map_err(|error| error.within(format_args!("can't export to {}", given.display())))
    })
    .await??;
    pinned.check().await?;

    let (copies, mut sums) = copy_segments(&pinned, &staged).await?;
    sums.extend(copy_ledger(table, anchor, &staged).await?);
    let hidden: u64 = pinned.marks().iter().map(|marks| marks.rows).sum();
    if hidden > 0 {
        tracing::warn!(
            "the export's segments also hold {hidden} deleted or replaced rows, under deletion marks; the export of a compacted point has none"
        );
    }
    let rows = pinned.snapshot.segments.iter().map(|live| live.rows()).sum();
    let segments = pinned.snapshot.segments.len() as u64;
    let done = Exported { snapshot_id: pinned.snapshot.id, segments, rows };
    sums.push((rows::NAME.to_owned(), rows::write(&pinned.snapshot, copies).await?));
    let point = json!({
        "format": 1, "point": spell(&pinned), "snapshot_id": done.snapshot_id, "rows": rows
    });
    let texts = [
        ("anchor", anchor.to_string()),
        ("point.json", format!("{point}\n")),
        ("check.py", CHECKER.to_owned()),
    ];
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

/// The copies are hashed whole as well, since that is the digest that the checker knows.
async fn copy_segments(pinned: &PinnedSnapshot, to: &Unfinished) -> Result<(Files, Sums)> {
    let records: Vec<Arc<_>> =
        pinned.snapshot.segments.iter().map(|live| live.record.clone()).collect();
    let copies = Files::new(Location::from(&to.staged).connect(None).await?);
    let (files, marks) = (pinned.table.files(), pinned.marks());
    let copied = async {
        files.copy_all(records.clone(), copies.store()).await?;
        files.copy_marks(marks.clone(), copies.store()).await
    };
    if let Err((id, error)) = copied.await {
        return Err(pinned.diagnose(id, error).await);
    }
    let sums = records.iter().map(|record| (record.path(), record.sha256));
    let sums = sums.chain(marks.iter().map(|marks| (marks.path(), marks.sha256))).collect();
    let hashed = copies.check_whole(records, Recheck::Always);
    hashed.map(|(_, outcome)| outcome.map(drop)).try_collect::<()>().await?;
    Ok((copies, sums))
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
