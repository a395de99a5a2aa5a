//! The functions for a table that may be too damaged to open, and for evidence that needs no table.

use std::path::{Path, PathBuf};

use ledgerlake::chrono::SecondsFormat;
use ledgerlake::{ExportOptions, Point, Proof, PublicKey, Report, ReportOptions, SigningKey};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::errors::{expected, raise};
use crate::options::{builder, location as place_of, one_or_more, with_storage_options};
use crate::point::At;
use crate::records::{Object, Record};
use crate::runtime::wait;
use crate::trust::{GivenAnchor, TextOrFile, anchor_options, write_file};

type Given<'py> = Option<Bound<'py, PyAny>>;

fn tag_or_time(given: &Bound<'_, PyAny>) -> PyResult<String> {
    match given.extract::<At>().map(|it| it.0) {
        _ if given.is_instance_of::<PyString>() => given.extract(),
        Ok(Point::Tag(name)) => Ok(name),
        Ok(Point::Time(time)) => Ok(time.to_rfc3339_opts(SecondsFormat::Micros, true)),
        _ if given.is_exact_instance_of::<pyo3::types::PyDate>() => Ok(given.to_string()),
        _ => Err(expected("a report's period goes by tags, times or an anchor", given)),
    }
}

pub fn report_options(since: Given<'_>, until: Given<'_>) -> PyResult<ReportOptions> {
    let until = until.as_ref().map(tag_or_time).transpose()?;
    let options = until.into_iter().fold(ReportOptions::new(), ReportOptions::until);
    let Some(since) = since else {
        return Ok(options);
    };
    Ok(match since.extract::<GivenAnchor>() {
        Ok(anchor) => options.since_anchor(anchor.0),
        Err(error) if since.hasattr("__fspath__")? => return Err(error),
        Err(_) => options.since(tag_or_time(&since)?),
    })
}

pub fn export_options(
    without_columns: Given<'_>,
    whole_files: bool,
    since: Given<'_>,
    until: Given<'_>,
) -> PyResult<ExportOptions> {
    let withheld = without_columns.as_ref().map(one_or_more).transpose()?.unwrap_or_default();
    let options = ExportOptions::new().without_columns(withheld).whole_files(whole_files);
    Ok(options.report(report_options(since, until)?))
}

pub fn write_report<'py>(py: Python<'py>, output: &Path, report: Report) -> Object<'py> {
    write_file(output, report.html.as_bytes())?;
    report.verdict.map_err(raise)?.record(py)
}

/// Like `AppendableTable.verify`, for an export, or a table that may be too damaged to open.
///
/// It takes the options of `AppendableTable`. A signed export that is held to an anchor or a key needs `export`.
#[pyfunction]
#[pyo3(signature = (location, *, deep=false, export=false, **options))]
pub fn verify<'py>(
    location: &Bound<'py, PyAny>,
    deep: bool,
    export: bool,
    options: Option<&Bound<'py, PyDict>>,
) -> Object<'py> {
    let (py, table) = (location.py(), builder(location, options)?.expect_export(export));
    wait(py, async move { if deep { table.verify_deep().await } else { table.verify().await } })?
        .record(py)
}

/// Like `AppendableTable.report`, with the options of the function `verify`.
#[pyfunction]
#[pyo3(signature = (location, output, *, since=None, until=None, export=false, **options))]
pub fn report<'py>(
    location: &Bound<'py, PyAny>,
    output: PathBuf,
    since: Given<'py>,
    until: Given<'py>,
    export: bool,
    options: Option<&Bound<'py, PyDict>>,
) -> Object<'py> {
    let (table, period) =
        (builder(location, options)?.expect_export(export), report_options(since, until)?);
    write_report(location.py(), &output, wait(location.py(), table.report(period))?)
}

/// Copies all that is sound in a damaged table to an empty place, and puts the loss on record there.
///
/// It takes the options of `AppendableTable`. The `storage_options` are for both places.
#[pyfunction]
#[pyo3(signature = (location, copy, **options))]
pub fn salvage<'py>(
    location: &Bound<'py, PyAny>,
    copy: &Bound<'py, PyAny>,
    options: Option<&Bound<'py, PyDict>>,
) -> Object<'py> {
    let storage = options.map(|it| it.get_item("storage_options")).transpose()?.flatten();
    let storage = storage.filter(|it| !it.is_none() && copy.to_string().contains("://"));
    let (table, to) =
        (builder(location, options)?, with_storage_options(place_of(copy)?, storage.as_ref())?);
    wait(location.py(), table.salvage(to))?.record(location.py())
}

/// Writes a new private key to a file that only you can read, and its public key to `FILE.pub`. Gives the latter.
#[pyfunction]
#[pyo3(signature = (file, *, name=None))]
pub fn keygen(file: PathBuf, name: Option<&str>) -> PyResult<String> {
    Ok(SigningKey::generate_into(&file, name).map_err(raise)?.public_key().to_string())
}

/// Checks a proof without the table, against your own `anchors`, `trust_keys` or `trust_witnesses`.
///
/// A proof that one anchor extends another needs the older one. `hash` is the one that an event must have.
#[pyfunction]
#[pyo3(signature = (proof, *, anchors=None, trust_keys=None, hash=None, **attesters))]
pub fn check_proof<'py>(
    py: Python<'py>,
    proof: TextOrFile<Proof>,
    anchors: Option<Vec<GivenAnchor>>,
    trust_keys: Option<Vec<TextOrFile<PublicKey>>>,
    hash: Option<&str>,
    attesters: Option<&Bound<'py, PyDict>>,
) -> Object<'py> {
    let anchors = Vec::from_iter(anchors.into_iter().flatten().map(|it| it.0));
    let keys = Vec::from_iter(trust_keys.into_iter().flatten().map(|it| it.0));
    let hash = hash
        .map(|it| it.parse().map_err(|error| raise(ledgerlake::Error::from(error))))
        .transpose()?;
    proof.0.check(hash, &anchors, &keys, &anchor_options(attesters)?.0).map_err(raise)?.record(py)
}
