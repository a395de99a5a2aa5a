//! Compaction, expiry and erasure, and keeping in step with other formats.

use std::time::Duration;

use ledgerlake::{CompactOptions, EraseOptions, ExpireOptions, SourceOptions};
use pyo3::prelude::*;

use super::Table;
use crate::filter::Where;
use crate::options::{location, one_or_more, with_storage_options};
use crate::records::Object;

#[pymethods]
#[allow(clippy::too_many_arguments, reason = "they are keywords")]
impl Table {
    /// Streams runs of small segments into large ones, as one event.
    ///
    /// `sort_by` has names, or pairs `(name, "descending")`. The sort spills past `memory_limit`.
    /// `reclaim` then deletes the inputs, and with them the points that read them, for good.
    #[pyo3(signature = (*, target_size=None, sort_by=None, memory_limit=None, reclaim=false, dry_run=false, message=None))]
    fn compact<'py>(
        &self,
        py: Python<'py>,
        target_size: Option<u64>,
        sort_by: Option<Bound<'py, PyAny>>,
        memory_limit: Option<u64>,
        reclaim: bool,
        dry_run: bool,
        message: Option<String>,
    ) -> Object<'py> {
        let options = CompactOptions::new().reclaim(reclaim).dry_run(dry_run);
        let options = target_size.into_iter().fold(options, CompactOptions::target_size);
        let options = memory_limit.into_iter().fold(options, CompactOptions::memory_limit);
        let options = sort_by.iter().try_fold(options, crate::options::sort_by)?;
        self.run(py, message, async |table| table.compact(options).await)
    }

    /// Deletes the files that no branch head, no tag and no state current within `older_than` needs.
    ///
    /// A file that no event names goes once it is `stray_grace` old, by default a day. If it is a
    /// whole segment, and so may be the last copy of its rows, it goes only with `remove_orphans`.
    #[pyo3(signature = (older_than, *, stray_grace=None, remove_orphans=false, dry_run=false, message=None))]
    fn expire<'py>(
        &self,
        py: Python<'py>,
        older_than: Duration,
        stray_grace: Option<Duration>,
        remove_orphans: bool,
        dry_run: bool,
        message: Option<String>,
    ) -> Object<'py> {
        let options =
            ExpireOptions::older_than(older_than).remove_orphans(remove_orphans).dry_run(dry_run);
        let options = stray_grace.into_iter().fold(options, ExpireOptions::stray_grace);
        self.run(py, message, async move |table| table.expire(options).await)
    }

    /// Erases the rows that pass `where`, or their cells in `columns`, from all history, for good.
    ///
    /// A read of the past that needs them then raises an `ErasedError`. It raises an `Error` if
    /// anything may be left under the table, and can be run again.
    #[pyo3(signature = (r#where, *, columns=None, dry_run=false, message=None))]
    fn erase<'py>(
        &self,
        py: Python<'py>,
        r#where: Where,
        columns: Option<Bound<'py, PyAny>>,
        dry_run: bool,
        message: Option<String>,
    ) -> Object<'py> {
        let columns = columns.as_ref().map(one_or_more).transpose()?;
        let options =
            columns.into_iter().fold(EraseOptions::new().dry_run(dry_run), EraseOptions::columns);
        self.run(py, message, async move |table| table.erase(r#where.filter, options).await)
    }

    /// Copies a Delta or Iceberg table with its history, one event for each version. Run again, it takes
    /// the versions that are new. `source` is a folder, a URL or Iceberg's metadata file, and is only read.
    /// `time_zone` is the one that Spark wrote a Delta table's timestamp partitions in.
    #[pyo3(signature = (source, *, storage_options=None, time_zone=None, message=None))]
    fn import_from<'py>(
        &self,
        source: &Bound<'py, PyAny>,
        storage_options: Option<Bound<'py, PyAny>>,
        time_zone: Option<String>,
        message: Option<String>,
    ) -> Object<'py> {
        let place = with_storage_options(location(source)?, storage_options.as_ref())?;
        let options = time_zone.into_iter().fold(SourceOptions::new(), SourceOptions::time_zone);
        self.run(source.py(), message, async move |table| table.import_from(place, options).await)
    }

    /// Writes Iceberg metadata over the table's own files, so that other engines can read it. The result's
    /// `metadata` is the file to give them. What they read isn't verified.
    fn mirror<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.run(py, None, async move |table| table.mirror().await)
    }

    /// Raises the minimum retention, for good: no younger history can then be reclaimed.
    #[pyo3(signature = (age, *, message=None))]
    fn retain_at_least<'py>(
        &self,
        py: Python<'py>,
        age: Duration,
        message: Option<String>,
    ) -> Object<'py> {
        self.run(py, message, async move |table| table.retain_at_least(age).await)
    }
}
