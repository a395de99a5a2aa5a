//! Importing a Delta or Iceberg table with its history.
//!
//! Each version becomes one event, and each data file one segment with its rows in their order. So
//! deletion vectors become marks, and a restore becomes a rollback. The events record all that it takes to
//! go on later.

mod columns;
mod copy;
#[cfg(feature = "delta")]
mod delta;
#[cfg(feature = "iceberg")]
mod iceberg;
mod parquet_file;
mod pending;
mod restore;
mod source;
mod twin;
mod version;

use std::time::{Duration, Instant};

use arrow::array::timezone::Tz;
use chrono::{DateTime, Utc};
use ledgerlake_core::event::{MAIN, Operation, SourceVersion};

use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::EventInfo;
use crate::mirror;
use crate::store::{Foreign, Location};
use crate::table::AppendableTable;
use crate::transaction::check_may_do;
use pending::Pending;
use source::{Next, Source};
use twin::Twin;
use version::{Outcome, Step};

const REPORT_EVERY: Duration = Duration::from_secs(5);

/// How to read a Delta or Iceberg table.
///
/// [`AppendableTable::import_from`] has an example.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SourceOptions {
    time_zone: Option<String>,
}

impl SourceOptions {
    /// As in the last import, or else with UTC.
    pub fn new() -> Self {
        Self::default()
    }

    /// The zone of the Spark session that wrote a Delta table. Its log has the values of a timestamp
    /// partition in that zone, and doesn't name it.
    pub fn time_zone(self, zone: impl Into<String>) -> Self {
        Self { time_zone: Some(zone.into()) }
    }
}

/// What [`AppendableTable::import_from`] did, which has an example.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Imported {
    /// The last event that it made. `None` if the source had nothing new.
    pub event: Option<EventInfo>,
    /// How many versions it imported, each as one event.
    pub versions: u64,
    /// How many data files it copied.
    pub files: u64,
    /// The versions that the source can't read any more. Those in a row are given as `3 to 9`.
    pub left_out: Vec<String>,
}

impl AppendableTable {
    /// Copies a Delta or Iceberg table with its history, one event for each version. Run again, it
    /// takes the versions that are new. After an error, those before it are kept.
    ///
    /// `source` is the table's folder or URL, or for Iceberg also a metadata file. It is only read.
    ///
    /// ```no_run
    /// use ledgerlake::{AppendableTable, SourceOptions};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let trades = AppendableTable::builder("trades").open_or_new().await?;
    /// let done = trades.import_from("s3://lake/delta/trades", SourceOptions::new()).await?;
    /// println!("{} versions, without {:?}", done.versions, done.left_out);
    /// # Ok(()) }
    /// ```
    pub async fn import_from(
        &self,
        source: impl Into<Location>,
        options: SourceOptions,
    ) -> Result<Imported> {
        let (table, mut done) = (&self.context, Imported::default());
        let outcome = Box::pin(import(table, source.into(), options, &mut done)).await;
        let Some(last) = &done.event else {
            return outcome.map(|()| done);
        };
        mirror::after_commit(table, last.event, Operation::Import).await;
        let kept = format!("the import stopped after event {}", last.event);
        outcome.map(|()| done).map_err(|error| error.within(kept))
    }
}

async fn open(
    place: &Foreign,
    last: Option<&SourceVersion>,
    options: &SourceOptions,
) -> Result<Box<dyn Source>> {
    options.time_zone.iter().try_for_each(|zone| zone.parse::<Tz>().map(drop))?;
    let path = place.path_of(&place.url)?;
    let is_file = !path.is_root() && place.size(&path).await? > Some(0);
    #[cfg(feature = "delta")]
    if !is_file
        && let Some(source) = delta::Delta::open(place, last, options.time_zone.clone()).await?
    {
        return Ok(Box::new(source));
    }
    #[cfg(feature = "iceberg")]
    if let Some(source) = iceberg::Iceberg::open(place, is_file, last).await? {
        return Ok(Box::new(source));
    }
    let kinds = [("Delta", cfg!(feature = "delta")), ("Iceberg", cfg!(feature = "iceberg"))];
    let kinds = Vec::from_iter(kinds.into_iter().filter_map(|(name, is_on)| is_on.then_some(name)));
    Err(Error::bad_input(format!("there is no {} table at {}", kinds.join(" or "), place.url)))
}

/// The versions since the last that was imported, which can't be read.
struct Gap {
    versions: [String; 2],
    from: Option<DateTime<Utc>>,
}

async fn import(
    table: &TableContext,
    source: Location,
    options: SourceOptions,
    done: &mut Imported,
) -> Result<()> {
    if &*table.branch != MAIN {
        return Err(Error::bad_input(format!("an import goes to the branch {MAIN}")));
    }
    table.log().reload().await?;
    check_may_do(table, Operation::Import)?;
    let place = source.connect_foreign(table.runtime.as_deref()).await?;
    if place.holds(table.store()) {
        return Err(Error::bad_input(
            "the table would lie in its source, which is never written to; import into another place",
        ));
    }
    let mut twin = Twin::load(table).await?;
    let mut erasure = match table.log().state(|state| state.last_erasure()) {
        Some(event) => Some(table.log().event(event).await?),
        None => None,
    };
    let time_zone = options.time_zone.or_else(|| twin.last.as_ref()?.time_zone.clone());
    let options = SourceOptions { time_zone };
    let mut source = open(&place, twin.last.as_deref(), &options).await?;
    let (mut pending, mut gap, mut reported) = (Pending::default(), None::<Gap>, Instant::now());
    while let Some(next) = source.next().await? {
        let version = match next {
            Next::Version(version) => *version,
            Next::LeftOut(versions, from) => {
                Gap::extend(&mut gap, versions, from);
                continue;
            }
        };
        let (name, time) = (version.name.clone().unwrap_or_default(), version.time);
        let gap_from = gap.as_ref().map(|gap| gap.from);
        let step = Step {
            table,
            place: &place,
            source: &*source,
            gap_from,
            time_zone: &options.time_zone,
        };
        let outcome = Box::pin(step.import(version, &mut twin, &mut pending)).await;
        match outcome.map_err(|error| error.within(format_args!("version {name} of the source")))? {
            Outcome::LacksFiles => Gap::extend(&mut gap, [name.clone(), name], Some(time)),
            Outcome::Unchanged => {}
            Outcome::Imported(event) => {
                if let Some(erasure) = erasure.take().filter(|it| time < it.body.time.utc()) {
                    tracing::warn!(
                        "version {name} is older than the erasure of event {}, and may bring its rows back; run that erasure again",
                        erasure.body.event
                    );
                }
                if reported.elapsed() > REPORT_EVERY {
                    tracing::info!("imported version {name} as event {}", event.event);
                    reported = Instant::now();
                }
                done.left_out.extend(gap.take().map(Gap::in_words));
                (done.versions, done.files) =
                    (done.versions + 1, done.files + event.added_segments);
                done.event = Some(*event);
            }
        }
    }
    gap.map_or(Ok(()), |gap| {
        Err(Error::bad_input(format!(
            "the source's newest version, {}, can't be read: a data file that it needs, or a file of its log, is gone",
            gap.versions[1]
        )))
    })
}

impl Gap {
    fn extend(gap: &mut Option<Self>, versions: [String; 2], from: Option<DateTime<Utc>>) {
        let last = versions[1].clone();
        gap.get_or_insert(Self { versions, from }).versions[1] = last;
    }

    fn in_words(self) -> String {
        match self.versions {
            [first, last] if first == last => first,
            [first, last] => format!("{first} to {last}"),
        }
    }
}
