//! The handle. Each method is the library's of the same name.

mod evidence;
mod files;
mod refs;
mod upkeep;

use std::collections::BTreeMap;

use arrow_pyarrow::FromPyArrow;
use datafusion::arrow::datatypes::Schema;
// Only for the newest state, which needs no I/O.
use futures::executor::block_on;
use ledgerlake::{AppendableTable, ChangeStream, Cursor, Point, Result, Rows, UpsertOptions};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::batches::{Batches, Changes, Scan, as_a, spell_columns};
use crate::display::Listing;
use crate::errors::{expected, raise};
use crate::filter::{Names, Where};
use crate::options::builder;
use crate::outgoing;
use crate::point::{At, EventNumber, is_integer};
use crate::records::{Object, Record};
use crate::rows::Input;
use crate::runtime::wait;
use crate::snapshot::Snapshot;
use crate::source::{Progress, Read, Source};
use crate::transaction::Transaction;

pub type Metadata = BTreeMap<String, String>;

/// Opens the table at a path or a URL, and checks its chain.
///
/// The handle is bound to the events that it has seen: others' commits show after `reload`.
/// It may be shared between threads. The options are:
///
/// - `verify`: `"full"`, the default, hashes a whole snapshot before its first row.
///   `"on-read"` hashes only what is read.
/// - `storage_options`: a dict for the cloud's client, such as `endpoint` and `region`.
/// - `anchor`, `anchors`: one or several that the ledger must extend, each as text or as the path of a file.
/// - `trust_tsa`: the certificate that an anchor's `FILE.tsr` must go back to, or a list of them.
/// - `trust_witnesses`, `witness_quorum`: the keys that must have cosigned an anchor, and how many are enough.
/// - `pin`: a file with such an anchor, which is made and moved forward.
/// - `trust_keys`, `sign_key`: public keys to require, and a private key, each as text or a path.
/// - `author`, `target_size`, `max_clock_skew`: for this handle's commits.
/// - `memory_limit`: the bytes past which its upserts, checks of keys and differences spill to disk.
/// - `without_erased`: whether a read of the past takes what erasures have left.
/// - `primary_key`, `personal`, `bounds`, `append_only`, `min_retention`, `properties`: for a table that this
///   handle makes.
#[pyclass(name = "AppendableTable", module = "ledgerlake", frozen)]
pub struct Table(pub AppendableTable);

impl Table {
    fn run<'py, T: Record + Send + 'static, F>(
        &self,
        py: Python<'py>,
        message: Option<String>,
        work: impl FnOnce(AppendableTable) -> F,
    ) -> Object<'py>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        wait(py, work(self.noted(message)))?.record(py)
    }

    fn input<'py>(&self, rows: &Bound<'py, PyAny>) -> PyResult<Input<'py>> {
        Input::new(
            rows,
            &block_on(self.0.schema(Point::Latest)).unwrap_or_else(|_| Schema::empty().into()),
        )
    }

    fn noted(&self, message: Option<String>) -> AppendableTable {
        message.map_or_else(|| self.0.clone(), |message| self.0.with_message(message))
    }

    fn noted_with(&self, message: Option<String>, metadata: Option<Metadata>) -> AppendableTable {
        let noted = |table: AppendableTable, (key, value)| table.with_metadata(key, value);
        metadata.into_iter().flatten().fold(self.noted(message), noted)
    }
}

#[pymethods]
#[allow(clippy::too_many_arguments, reason = "they are keywords")]
impl Table {
    #[new]
    #[pyo3(signature = (location, **options))]
    fn open(location: &Bound<'_, PyAny>, options: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        wait(location.py(), builder(location, options)?.open()).map(Self)
    }

    /// Opens the table, or where there is none gives a handle whose first append makes it.
    #[staticmethod]
    #[pyo3(signature = (location, **options))]
    fn open_or_new(
        location: &Bound<'_, PyAny>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        wait(location.py(), builder(location, options)?.open_or_new()).map(Self)
    }

    /// Makes an empty table with an Arrow schema, as its event 0.
    #[staticmethod]
    #[pyo3(signature = (location, schema, **options))]
    fn create(
        location: &Bound<'_, PyAny>,
        schema: &Bound<'_, PyAny>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let (table, schema) = (builder(location, options)?, Schema::from_pyarrow_bound(schema)?);
        wait(location.py(), async move { table.create(&schema).await }).map(Self)
    }

    /// Checks the events that others have committed, and moves to the newest.
    fn reload(&self, py: Python<'_>) -> PyResult<()> {
        let table = self.0.clone();
        wait(py, async move { table.reload().await })
    }

    /// Where the table lives.
    #[getter]
    fn location(&self) -> String {
        self.0.location()
    }

    /// The number of the newest event seen. None until a new table's first commit.
    #[getter]
    fn head(&self) -> Option<u64> {
        self.0.head()
    }

    /// The newest columns, as a `pyarrow.Schema`. A `Snapshot` has those of any other point.
    #[getter]
    fn schema<'py>(&self, py: Python<'py>) -> Object<'py> {
        outgoing::py_schema(
            py,
            &outgoing::schema(&*block_on(self.0.schema(Point::Latest)).map_err(raise)?),
        )
    }

    /// The state at a point, or the newest. Its files are checked when it is read.
    #[pyo3(signature = (point=None))]
    fn snapshot(&self, py: Python<'_>, point: Option<At>) -> PyResult<Snapshot> {
        Snapshot::new(py, &self.0, point.unwrap_or_default().0)
    }

    /// A lazy stream of the rows at a point, or of the newest.
    ///
    /// `where` is SQL text, or a dict by column of a value, a list of values, or a range:
    /// `Between(low, high)` or `(low, high)`. None is null, or in a range an open end.
    /// `select` names the columns, and `limit` keeps the first rows that pass.
    #[pyo3(signature = (point=None, *, r#where=None, select=None, limit=None, without_erased=None))]
    fn scan<'py>(
        &self,
        py: Python<'py>,
        point: Option<At>,
        r#where: Option<Where>,
        select: Option<Names>,
        limit: Option<usize>,
        without_erased: Option<bool>,
    ) -> PyResult<Bound<'py, Scan>> {
        let table = without_erased.map_or(self.0.clone(), |it| self.0.without_erased(it));
        Self(table).snapshot(py, point)?.scan(py, r#where, select, limit)
    }

    /// Like `scan`, but reads all the rows. Gives a `pyarrow.Table`, and a dict of stats.
    #[pyo3(signature = (point, *, r#where=None, select=None, limit=None, without_erased=None))]
    fn scan_as_of<'py>(
        &self,
        py: Python<'py>,
        point: At,
        r#where: Option<Where>,
        select: Option<Names>,
        limit: Option<usize>,
        without_erased: Option<bool>,
    ) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        let scan = self.scan(py, Some(point), r#where, select, limit, without_erased)?;
        Ok((scan.as_super().get().read_all(py)?, Scan::stats(&scan)?))
    }

    /// The rows at a point, or the newest, as a `pandas.DataFrame`. A `scan` has this method too.
    #[pyo3(signature = (point=None))]
    fn to_pandas<'py>(&self, py: Python<'py>, point: Option<At>) -> Object<'py> {
        self.snapshot(py, point)?.to_pandas(py)
    }

    /// The rows at a point, or the newest, as a `polars.DataFrame`. A `scan` has this method too.
    #[pyo3(signature = (point=None))]
    fn to_polars<'py>(&self, py: Python<'py>, point: Option<At>) -> Object<'py> {
        self.snapshot(py, point)?.to_polars(py)
    }

    /// The paths of a point's Parquet files in row order, each hashed again by this call.
    ///
    /// What another tool then reads from them is not verified.
    fn segments_as_of(&self, py: Python<'_>, point: At) -> PyResult<Vec<String>> {
        let table = self.0.clone();
        let segments = wait(py, async move { table.segments_as_of(point.0).await })?;
        Ok(segments.into_iter().map(|segment| segment.path).collect())
    }

    /// Those files of a point that a scan with this filter would open, as dicts.
    #[pyo3(signature = (point=None, *, r#where=None))]
    fn plan<'py>(&self, py: Python<'py>, point: Option<At>, r#where: Option<Where>) -> Object<'py> {
        let filter = r#where.map_or_else(|| "true".into(), |given| given.filter);
        self.run(py, None, async |table| table.plan(point.unwrap_or_default().0, filter).await)
    }

    /// The rows that came to `main` and went from it, with the columns `_change` and `_event`.
    ///
    /// `after` is an event, or the `cursor` of an earlier call, which also notices a forked
    /// ledger. None is the beginning. `through` is the last event, or else the newest seen.
    #[pyo3(signature = (after=None, through=None))]
    fn changes<'py>(
        &self,
        py: Python<'py>,
        after: Option<Bound<'py, PyAny>>,
        through: Option<EventNumber>,
    ) -> PyResult<Bound<'py, Changes>> {
        let after = match after {
            None => Cursor::default(),
            Some(given) if given.is_instance_of::<PyString>() || is_integer(&given)? => {
                given.to_string().parse().map_err(raise)?
            }
            Some(given) => return Err(expected("after is an event or a cursor", &given)),
        };
        // Fixed, so that each read gives the same rows. A cursor from a newer handle has none.
        let newest = self.0.head().filter(|&head| after.event() <= Some(head));
        let (table, through) = (self.0.clone(), through.map(|event| event.0).or(newest));
        let progress = |feed: &ChangeStream| Progress { cursor: feed.cursor(), scans: Vec::new() };
        let open = move || {
            let table = table.clone();
            async move {
                let feed = table.changes(after, through).await?;
                Ok(Read::of(feed.schema(), feed, progress))
            }
        };
        as_a(py, Changes, wait(py, Source::new(open))?)
    }

    /// The net difference from one point to another, or to the newest, in order of the primary key.
    ///
    /// The column `_change` is `insert`, `delete`, `update_before` or `update_after`.
    #[pyo3(signature = (from_, to=None))]
    fn diff(&self, py: Python<'_>, from_: At, to: Option<At>) -> PyResult<Batches> {
        // Fixed, so that each read gives the same rows.
        let from = self.snapshot(py, Some(from_))?.info.point;
        let (table, to) = (self.0.clone(), self.snapshot(py, to)?.info.point);
        let open = move || {
            let (table, from, to) = (table.clone(), from.clone(), to.clone());
            async move {
                let rows = table.diff(from, to).await?;
                Ok(Read::of(rows.schema(), rows, |_| Progress::default()))
            }
        };
        wait(py, Source::new(open)).map(Batches)
    }

    /// The events that this handle has seen, oldest first, as dicts.
    fn log<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.run(py, None, async move |table| table.log().await.map(Listing))
    }

    /// Every snapshot that this handle has seen made, oldest first, as dicts.
    fn snapshots<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.run(py, None, async move |table| table.snapshots().await.map(Listing))
    }

    /// Streams Arrow data into the table, as one event, and gives that event.
    ///
    /// Columns are matched by name, and values converted only if none of them changes.
    /// `add_columns` adds those that the table lacks. `strict` refuses no rows, and rows that lack
    /// a column. A repeat under the same `idempotency_key` writes nothing, and gives the original
    /// event with `repeat` set.
    #[pyo3(signature = (rows, *, message=None, metadata=None, idempotency_key=None, add_columns=false, strict=false))]
    fn append<'py>(
        &self,
        py: Python<'py>,
        rows: Bound<'py, PyAny>,
        message: Option<String>,
        metadata: Option<Metadata>,
        idempotency_key: Option<String>,
        add_columns: bool,
        strict: bool,
    ) -> Object<'py> {
        let table = self.noted_with(message, metadata);
        let append = async move |schema, batches| {
            let rows = Rows::from_stream(schema, batches).add_columns(add_columns).strict(strict);
            table.append(idempotency_key.into_iter().fold(rows, Rows::idempotency_key)).await
        };
        self.input(&rows)?.feed(py, append)?.record(py)
    }

    /// Like `append`, but each row takes the place of any that has its primary key.
    ///
    /// With `delete_missing` the rows are all that the table is to have, and only what differs is
    /// recorded. `max_deletes` is a number of rows or a share such as `"2%"`. The two `allow_`
    /// options are as for `replace_where`.
    #[pyo3(signature = (rows, *, delete_missing=false, max_deletes=None, message=None, metadata=None, idempotency_key=None, add_columns=false, strict=false, allow_empty=false, allow_missing_columns=false))]
    fn upsert<'py>(
        &self,
        py: Python<'py>,
        rows: Bound<'py, PyAny>,
        delete_missing: bool,
        max_deletes: Option<Bound<'py, PyAny>>,
        message: Option<String>,
        metadata: Option<Metadata>,
        idempotency_key: Option<String>,
        add_columns: bool,
        strict: bool,
        allow_empty: bool,
        allow_missing_columns: bool,
    ) -> Object<'py> {
        let table = self.noted_with(message, metadata);
        let most = max_deletes.as_ref().map(crate::options::max_deletes).transpose()?;
        let options = UpsertOptions::new().delete_missing(delete_missing);
        let options = most.into_iter().fold(options, UpsertOptions::max_deletes);
        let upsert = async move |schema, batches| {
            let rows = Rows::from_stream(schema, batches)
                .add_columns(add_columns)
                .strict(strict)
                .allow_empty(allow_empty)
                .allow_missing_columns(allow_missing_columns);
            table
                .upsert(idempotency_key.into_iter().fold(rows, Rows::idempotency_key), options)
                .await
        };
        self.input(&rows)?.feed(py, upsert)?.record(py)
    }

    /// For `with table.transaction() as staged:`. What is written to `staged` becomes one event.
    #[pyo3(signature = (*, message=None, metadata=None))]
    fn transaction(&self, message: Option<String>, metadata: Option<Metadata>) -> Transaction {
        Transaction::on(self.noted_with(message, metadata), |py, staged| {
            Ok(Bound::new(py, Self(staged))?.into_any())
        })
    }

    /// Takes out the rows that pass a filter, as one event. Gives None if there are none.
    ///
    /// The filter is as for `scan`, but a range must be spelled `Between(low, high)`.
    #[pyo3(signature = (r#where, *, message=None))]
    fn delete<'py>(&self, py: Python<'py>, r#where: Where, message: Option<String>) -> Object<'py> {
        let filter = r#where.deliberate()?;
        self.run(py, message, async |table| table.delete(filter).await)
    }

    /// Takes out the rows that pass a filter and appends others, which must pass it, as one event.
    ///
    /// It refuses to replace rows with none, unless `allow_empty`, or with rows that lack a
    /// column, unless `allow_missing_columns`.
    #[pyo3(signature = (r#where, rows, *, message=None, idempotency_key=None, allow_empty=false, allow_missing_columns=false))]
    fn replace_where<'py>(
        &self,
        py: Python<'py>,
        r#where: Where,
        rows: Bound<'py, PyAny>,
        message: Option<String>,
        idempotency_key: Option<String>,
        allow_empty: bool,
        allow_missing_columns: bool,
    ) -> Object<'py> {
        let (table, filter) = (self.noted(message), r#where.deliberate()?);
        let replace = async move |schema, batches| {
            let rows = Rows::from_stream(schema, batches)
                .allow_empty(allow_empty)
                .allow_missing_columns(allow_missing_columns);
            table
                .replace_where(
                    filter,
                    idempotency_key.into_iter().fold(rows, Rows::idempotency_key),
                )
                .await
        };
        self.input(&rows)?.feed(py, replace)?.record(py)
    }

    /// Undoes what one event did to the rows, unless later events changed the same rows.
    ///
    /// A `dry_run` gives the counts of the rows that would be inserted, updated and deleted.
    #[pyo3(signature = (event, *, dry_run=false, message=None))]
    fn revert<'py>(
        &self,
        py: Python<'py>,
        event: EventNumber,
        dry_run: bool,
        message: Option<String>,
    ) -> Object<'py> {
        match dry_run {
            true => self.run(py, message, async move |table| table.preview_revert(event.0).await),
            false => self.run(py, message, async move |table| table.revert(event.0).await),
        }
    }

    /// Points this handle's branch back at a point. Nothing is erased. `dry_run` is as for `revert`.
    #[pyo3(signature = (point, *, dry_run=false, message=None))]
    fn rollback<'py>(
        &self,
        py: Python<'py>,
        point: At,
        dry_run: bool,
        message: Option<String>,
    ) -> Object<'py> {
        match dry_run {
            true => self.run(py, message, async |table| table.preview_rollback(point.0).await),
            false => self.run(py, message, async |table| table.rollback(point.0).await),
        }
    }

    /// A handle whose reads of the past take what erasures have left: erased cells are null, erased
    /// rows are absent, and `stats` counts them.
    #[pyo3(signature = (without_erased=true))]
    fn without_erased(&self, without_erased: bool) -> Self {
        Self(self.0.without_erased(without_erased))
    }

    /// Gives the table these properties, beside those that it has. There is no event if it has them all.
    #[pyo3(signature = (properties, *, message=None))]
    fn set_properties<'py>(
        &self,
        py: Python<'py>,
        properties: BTreeMap<String, String>,
        message: Option<String>,
    ) -> Object<'py> {
        self.run(py, message, async move |table| table.set_properties(properties).await)
    }

    /// Takes these properties away. There is no event if the table has none of them.
    #[pyo3(signature = (names, *, message=None))]
    fn unset_properties<'py>(
        &self,
        py: Python<'py>,
        names: Vec<String>,
        message: Option<String>,
    ) -> Object<'py> {
        self.run(py, message, async move |table| table.unset_properties(names).await)
    }

    /// The newest properties. A `Snapshot` has those of any other point.
    #[getter]
    fn properties(&self) -> PyResult<BTreeMap<String, String>> {
        block_on(self.0.properties(Point::Latest)).map_err(raise)
    }

    fn _repr_html_(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.0.head().map(|_| self.snapshot(py, None)?._repr_html_(py)).transpose()
    }

    fn __repr__(&self) -> String {
        let (place, branch) = (self.0.location(), self.0.branch());
        let state =
            match (block_on(self.0.resolve(Point::Latest)), block_on(self.0.schema(Point::Latest)))
            {
                (Ok(info), Ok(schema)) => {
                    let (head, rows) = (info.ledger_head, info.total_records);
                    format!("event {head}, {rows} rows of {}", spell_columns(&schema))
                }
                _ => "not made yet".to_owned(),
            };
        let branch = if branch == "main" { String::new() } else { format!(" on {branch:?}") };
        format!("<AppendableTable {place:?}{branch}: {state}>")
    }
}
