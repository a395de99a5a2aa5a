//! A folder with all that an auditor needs to check one point without this program.

mod rows;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::SecondsFormat;
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::{AppendableTable, Reading};
use crate::error::{Error, ErrorKind, Result};
use crate::history::Point;
use crate::ledger::Digest;
use crate::proof::Anchor;
use crate::segment::{Files, Recheck};
use crate::store::{Location, event_path};

const CHECKER: &str = include_str!("check.py");
const EVENTS_AT_A_TIME: usize = 16;

/// What [`AppendableTable::export`] wrote.
///
/// [`AppendableTable::export`] has an example.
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

impl AppendableTable {
    /// Writes what an auditor needs to check `point` against `anchor`, with Python alone.
    ///
    /// That is the point's segments, the ledger through the anchor, the rows as one Parquet
    /// file, and the checker. The point is resolved as of the anchor's last event, and a
    /// time must be settled by then. `folder` must be new or empty, and a failure leaves it so.
    ///
    /// ```
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, Location};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let scratch = tempfile::tempdir()?;
    /// # let folder = scratch.path().join("q1");
    /// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
    ///
    /// assert_eq!(trades.export(0, &trades.anchor()?, &folder).await?.rows, 2);
    /// assert!(folder.join("check.py").exists());
    /// # Ok(()) }
    /// ```
    pub async fn export(
        &self,
        point: impl Into<Point>,
        anchor: &Anchor,
        folder: impl AsRef<Path>,
    ) -> Result<Exported> {
        let reading = self.as_at(anchor).await?.settled_reading(point.into())?;
        let given = folder.as_ref().to_owned();
        let staged = spawn_blocking(move || {
            Unfinished::for_folder(&given)
                .map_err(|error| error.within(format_args!("can't export to {}", given.display())))
        })
        .await??;
        reading.check().await?;

        let (copies, mut sums) = copy_segments(&reading, &staged).await?;
        sums.extend(self.copy_ledger(anchor, &staged).await?);
        let rows = reading.snapshot.segments.iter().map(|live| live.record.rows).sum();
        let segments = reading.snapshot.segments.len() as u64;
        let done = Exported { snapshot_id: reading.snapshot.id, segments, rows };
        sums.push((rows::NAME.to_owned(), rows::write(&reading.snapshot, copies).await?));
        let point = json!({
            "format": 1, "point": spell(&reading), "snapshot_id": done.snapshot_id, "rows": rows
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
    fn settled_reading(&self, point: Point) -> Result<Reading> {
        let last = self.newest()?;
        let reading = self.reading(point).map_err(|error| match error.kind() {
            ErrorKind::NoSuchPoint => error.within(format_args!("as of the anchor, event {last}")),
            _ => error,
        })?;
        if reading.resolved.settled {
            return Ok(reading);
        }
        Err(Error::no_such_point(format!(
            "{} isn't settled, since the anchor ends before that time, at event {last}; \
             export that event, or anchor a later commit",
            reading.resolved.point
        )))
    }

    async fn copy_ledger(&self, anchor: &Anchor, to: &Unfinished) -> Result<Sums> {
        let events = self.shared.ledger.read_seen(0..anchor.last_event() + 1);
        let (mut groups, mut sums) = (events.chunks(EVENTS_AT_A_TIME).boxed(), Sums::new());
        while let Some(group) = groups.next().await {
            let name =
                |event: Result<_>| event.map(|(number, stored)| (event_path(number), stored));
            sums.extend(to.write(group.into_iter().map(name).collect::<Result<_>>()?).await?);
        }
        Ok(sums)
    }
}

/// The copies are hashed whole as well, since that is the digest that the checker knows.
async fn copy_segments(reading: &Reading, to: &Unfinished) -> Result<(Files, Sums)> {
    let records: Vec<Arc<_>> =
        reading.snapshot.segments.iter().map(|live| live.record.clone()).collect();
    let copies = Files::new(Location::from(&to.staged).connect(None).await?);
    let copied = reading.table.shared.files.copy_all(records.clone(), copies.store());
    if let Err((id, error)) = copied.await {
        return Err(reading.diagnose(id, error).await);
    }
    let sums = records.iter().map(|record| (record.path(), record.sha256)).collect();
    let hashed = copies.check_whole(records, Recheck::Always);
    hashed.map(|(_, outcome)| outcome.map(drop)).try_collect::<()>().await?;
    Ok((copies, sums))
}

fn spell(reading: &Reading) -> Value {
    match &reading.resolved.point {
        Point::Latest => json!({ "branch": *reading.table.branch }),
        Point::Branch(name) => json!({ "branch": name }),
        Point::Tag(name) => json!({ "tag": name }),
        Point::Event(event) => json!({ "event": event }),
        Point::Snapshot(_) => json!({ "snapshot": reading.snapshot.id }),
        Point::Time(time) => json!({ "time": time.to_rfc3339_opts(SecondsFormat::Micros, true) }),
    }
}
