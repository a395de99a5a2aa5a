//! A table's place, and the keywords for opening it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use datafusion::prelude::SessionConfig;
use ledgerlake::{CompactOptions, Location, MaxDeletes, TableBuilder, memory_limited};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::errors::{bad_input, expected, raise};
use crate::point::is_integer;
use crate::trust::{GivenAnchor, TextOrFile, certificates, witness_keys};

pub fn location(given: &Bound<'_, PyAny>) -> PyResult<Location> {
    if given.is_instance_of::<PyString>() {
        return Ok(given.extract::<String>()?.into());
    }
    let path = given.extract::<PathBuf>();
    path.map(Location::from).map_err(|_| expected("a table's place is a path or a URL", given))
}

pub fn with_storage_options(
    place: Location,
    given: Option<&Bound<'_, PyAny>>,
) -> PyResult<Location> {
    let options = given.map(storage_options).transpose()?.into_iter().flatten();
    Ok(options.fold(place, |place, (name, value)| place.with_storage_option(name, value)))
}

pub fn builder(
    place: &Bound<'_, PyAny>,
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<TableBuilder> {
    let mut location = location(place)?;
    let given = || options.into_iter().flatten().filter(|(_, value)| !value.is_none());
    for (name, value) in given() {
        if name.eq("storage_options")? {
            location = with_storage_options(location, Some(&value))?;
        }
    }
    given().try_fold(TableBuilder::from(location), |table, (name, value)| {
        let name = name.extract::<String>()?;
        apply(table, &name, &value).map_err(|error| {
            match error.is_instance_of::<PyTypeError>(place.py()) {
                true => PyTypeError::new_err(format!("option {name}: {}", error.value(place.py()))),
                false => error,
            }
        })
    })
}

/// No message has a value, which may be a secret.
fn storage_options(given: &Bound<'_, PyAny>) -> PyResult<BTreeMap<String, String>> {
    let as_dict = given.py().get_type::<PyDict>().call1((given,));
    as_dict
        .and_then(|options| options.extract())
        .map_err(|_| PyTypeError::new_err("storage_options is a dict of str to str"))
}

fn apply(table: TableBuilder, name: &str, value: &Bound<'_, PyAny>) -> PyResult<TableBuilder> {
    let text = || value.extract::<String>();
    Ok(match name {
        "storage_options" => table,
        "verify" => table.verification(text()?.parse().map_err(raise)?),
        "anchor" => table.anchor(value.extract::<GivenAnchor>()?.0),
        "anchors" => (value.extract::<Vec<GivenAnchor>>()?.into_iter())
            .fold(table, |table, it| table.anchor(it.0)),
        "trust_tsa" => certificates(value)?.into_iter().fold(table, TableBuilder::trust_tsa),
        "trust_witnesses" => {
            witness_keys(value)?.into_iter().fold(table, TableBuilder::trust_witness)
        }
        "witness_quorum" => table.witness_quorum(value.extract()?),
        "pin" => table.pin(value.extract::<PathBuf>()?),
        "trust_keys" => (value.extract::<Vec<TextOrFile<_>>>()?.into_iter())
            .fold(table, |table, key| table.trust_key(key.0)),
        "sign_key" => table.sign_key(value.extract::<TextOrFile<_>>()?.0),
        "author" => table.author(text()?),
        "bounds" => table.bounds(value.extract::<Vec<String>>()?),
        "append_only" => table.append_only(value.extract()?),
        "min_retention" => table.min_retention(value.extract()?),
        "properties" => (value.extract::<BTreeMap<String, String>>()?.into_iter())
            .fold(table, |table, (name, value)| table.property(name, value)),
        "primary_key" => table.primary_key(one_or_more(value)?),
        "personal" if value.eq("all")? => table.property("personal", "all"),
        "personal" => table.personal(one_or_more(value)?),
        "without_erased" => table.without_erased(value.extract()?),
        "memory_limit" => table.runtime_env(
            memory_limited(SessionConfig::new(), value.extract::<u64>()?).map_err(raise)?.1,
        ),
        "target_size" => table.target_size(value.extract()?),
        "max_clock_skew" => table.max_clock_skew(value.extract()?),
        _ => {
            return Err(PyTypeError::new_err(
                "there is none of that name; see help(AppendableTable)",
            ));
        }
    })
}

pub fn one_or_more(names: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    names.extract().map(|name| vec![name]).or_else(|_| names.extract())
}

pub fn max_deletes(given: &Bound<'_, PyAny>) -> PyResult<MaxDeletes> {
    match given.is_instance_of::<PyString>() || is_integer(given)? {
        true => given.to_string().parse().map_err(raise),
        false => Err(expected("max_deletes is a number of rows, or a share such as '2%'", given)),
    }
}

/// The keys are spelled as for `pyarrow.Table.sort_by`.
pub fn sort_by(options: CompactOptions, keys: &Bound<'_, PyAny>) -> PyResult<CompactOptions> {
    if let Ok(name) = keys.extract::<String>() {
        return Ok(options.sort_by(name));
    }
    keys.extract::<Vec<Bound<'_, PyAny>>>()?.iter().try_fold(options, |options, key| {
        let ascending = key.extract().map(|name| (name, "ascending".to_owned()));
        let (name, order): (String, String) = ascending.or_else(|_| key.extract())?;
        match &order[..] {
            "ascending" => Ok(options.sort_by(name)),
            "descending" => Ok(options.sort_by_descending(name)),
            _ => Err(bad_input(format!("{order:?} is no order; use ascending or descending"))),
        }
    })
}
