//! Receipts and bundles.

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::common::TableReference;
use futures::{TryStreamExt, stream};
use ledgerlake::{
    AppendableTable, BundleOptions, BundleTrust, Error, PublicKey, Receipt, Recording, Result,
    SqlSession,
};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyMapping, PyTuple};

use crate::audit::export_options;
use crate::batches::{Query, as_a};
use crate::errors::bad_input;
use crate::options::builder;
use crate::records::{Object, Record};
use crate::runtime::wait;
use crate::session::context;
use crate::session::{Inputs, entries, values};
use crate::source::{Progress, Read, Source};
use crate::table::Table;
use crate::trust::{GivenAnchor, TextOrFile, anchor_options, certificates, witness_keys};

type Given<'py> = Option<Bound<'py, PyAny>>;

/// What Python gets of a recording.
#[derive(PartialEq)]
pub enum Rest {
    Rows,
    /// For one whose rows have gone to a file, or were compared with one.
    Count,
}

/// Reads the rows now, since only all of them settle the receipt.
pub async fn conclude(mut recording: Recording, rest: Rest) -> Result<(Arc<Source>, Receipt)> {
    let (mut schema, mut batches) =
        (recording.schema(), (&mut recording).try_collect::<Vec<_>>().await?);
    let progress = Progress { scans: recording.stats(), ..Progress::default() };
    let receipt = recording.finish().await?;
    if rest == Rest::Count {
        batches.push(RecordBatch::try_from_iter([(
            "count",
            Arc::new(UInt64Array::from(vec![receipt.rows])) as _,
        )])?);
        schema = batches[0].schema();
    }
    let open = move || {
        let (rows, progress) =
            (stream::iter(batches.clone().into_iter().map(Ok::<_, Error>)), progress.clone());
        std::future::ready(Ok(Read::of(schema.clone(), rows, move |_| progress.clone())))
    };
    Ok((Source::new(open).await?, receipt))
}

/// Runs a receipt's query again, and gives the rows once they are confirmed bit for bit.
///
/// `receipt` is text or a path. `tables` gives those that have moved, by name, as places or as open tables. The
/// options are those of `AppendableTable`, for each place. With `check`, that file must be the result, and only
/// the count of its rows is given.
#[pyfunction]
#[pyo3(signature = (receipt, tables=None, *, check=None, **options))]
pub fn reproduce<'py>(
    py: Python<'py>,
    receipt: TextOrFile<Receipt>,
    tables: Option<Bound<'py, PyMapping>>,
    check: Option<PathBuf>,
    options: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, Query>> {
    let (receipt, moved) =
        (receipt.0, tables.as_ref().map(entries).transpose()?.unwrap_or_default());
    let is_called =
        |own: &str, name: &str| TableReference::parse_str(own).table().eq_ignore_ascii_case(name);
    if let Some((name, _)) =
        moved.iter().find(|it| !receipt.tables.iter().any(|own| is_called(&own.name, &it.0)))
    {
        return Err(bad_input(format!("the receipt has no table {name:?}")));
    }
    let memory_limit = options.map(|it| it.get_item("memory_limit")).transpose()?.flatten();
    let memory_limit: Option<u64> = memory_limit.map_or(Ok(None), |it| it.extract())?;
    let mut opened = Vec::<AppendableTable>::new();
    for entry in &receipt.tables {
        let given = moved.iter().find(|it| is_called(&entry.name, &it.0)).map(|it| it.1.clone());
        let place = given.map_or_else(|| entry.location.record(py), Ok)?;
        opened.push(match place.cast::<Table>() {
            Ok(table) => table.get().0.clone(),
            Err(_) => wait(py, builder(&place, options)?.anchor(entry.anchor.clone()).open())?,
        });
    }
    let run = async move {
        let mut recording =
            SqlSession::new(context(memory_limit)?).reproduce(&receipt, &opened).await?;
        let Some(file) = check else {
            return conclude(recording, Rest::Rows).await;
        };
        recording.check_file(file).await?;
        conclude(recording, Rest::Count).await
    };
    as_a(py, Query, wait(py, run)?.0)
}

/// Runs a query, and fills the new folder `output` with its result and all the evidence for it. Gives the receipt.
///
/// The tables, `params` and `memory_limit` are as for `sql`. Open a signed table with its `sign_key` to sign its anchor. `format` is
/// the result's. The other keywords are those of `AppendableTable.export` and `AppendableTable.anchor`.
#[pyfunction]
#[pyo3(signature = (statement, tables=None, *, output, catalog=None, params=None, format="csv", escape_formulas=true, tag_inputs=None, without_columns=None, whole_files=false, since=None, until=None, memory_limit=None, **attesters))]
#[allow(clippy::too_many_arguments, reason = "they are keywords")]
pub fn bundle<'py>(
    py: Python<'py>,
    statement: String,
    tables: Option<Bound<'py, PyMapping>>,
    output: PathBuf,
    catalog: Given<'py>,
    params: Given<'py>,
    format: &str,
    escape_formulas: bool,
    tag_inputs: Option<String>,
    without_columns: Given<'py>,
    whole_files: bool,
    since: Given<'py>,
    until: Given<'py>,
    memory_limit: Option<u64>,
    attesters: Option<&Bound<'py, PyDict>>,
) -> PyResult<String> {
    let options = BundleOptions::new().format(format).escape_formulas(escape_formulas);
    let options = options.anchor(anchor_options(attesters)?.0).export(export_options(
        without_columns,
        whole_files,
        since,
        until,
    )?);
    let options = tag_inputs.into_iter().fold(options, BundleOptions::tag_inputs);
    let (inputs, params) = (Inputs::of(tables, catalog)?, params.as_ref().map(values).transpose()?);
    let write = async move {
        let (session, _) = inputs.session(context(memory_limit)?).await?;
        session.bundle(&statement, params, output, options).await
    };
    Ok(wait(py, write)?.to_string())
}

/// One or a list for all tables, or a dict of those by their names.
fn by_name<'py, T>(given: Given<'py>) -> PyResult<Vec<(Option<String>, T)>>
where
    T: for<'a> FromPyObject<'a, 'py, Error = PyErr>,
{
    let Some(given) = given else {
        return Ok(Vec::new());
    };
    let named = match given.cast::<PyMapping>() {
        Ok(named) => entries(named)?.into_iter().map(|(name, it)| (Some(name), it)).collect(),
        Err(_) => vec![(None, given)],
    };
    let mut all = Vec::new();
    for (name, it) in named {
        let is_list = it.is_instance_of::<PyList>() || it.is_instance_of::<PyTuple>();
        let own: Vec<T> = if is_list { it.extract()? } else { vec![it.extract()?] };
        all.extend(own.into_iter().map(|it| (name.clone(), it)));
    }
    Ok(all)
}

/// Verifies each export of a bundle, runs its query on them, and compares the result with its file.
///
/// `anchors` and `trust_keys` are your own, as lists or as dicts by table. A key in a list is for all tables.
#[pyfunction]
#[pyo3(signature = (folder, *, anchors=None, trust_keys=None, trust_tsa=None, trust_witnesses=None, witness_quorum=None, memory_limit=None))]
#[allow(clippy::too_many_arguments, reason = "they are keywords")]
pub fn check_bundle<'py>(
    py: Python<'py>,
    folder: PathBuf,
    anchors: Given<'py>,
    trust_keys: Given<'py>,
    trust_tsa: Given<'py>,
    trust_witnesses: Given<'py>,
    witness_quorum: Option<usize>,
    memory_limit: Option<u64>,
) -> Object<'py> {
    let mut trust =
        witness_quorum.into_iter().fold(BundleTrust::new(), BundleTrust::witness_quorum);
    trust = trust_tsa
        .as_ref()
        .map(certificates)
        .transpose()?
        .into_iter()
        .flatten()
        .fold(trust, BundleTrust::trust_tsa);
    trust = trust_witnesses
        .as_ref()
        .map(witness_keys)
        .transpose()?
        .into_iter()
        .flatten()
        .fold(trust, BundleTrust::trust_witness);
    for (name, GivenAnchor(anchor)) in by_name(anchors)? {
        trust = match name {
            Some(name) => trust.anchor_of(name, anchor),
            None => trust.anchor(anchor),
        };
    }
    for (name, TextOrFile::<PublicKey>(key)) in by_name(trust_keys)? {
        trust = match name {
            Some(name) => trust.trust_key_of(name, key),
            None => trust.trust_key(key),
        };
    }
    wait(
        py,
        async move { SqlSession::new(context(memory_limit)?).check_bundle(folder, trust).await },
    )?
    .record(py)
}
