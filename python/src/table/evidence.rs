//! What a table can show others, and check for itself.

use std::path::PathBuf;

use ledgerlake::{Anchor, AppendableTable, PublicKey, Result};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::Table;
use crate::audit::{export_options, report_options, write_report};
use crate::errors::bad_input;
use crate::options::{location, with_storage_options};
use crate::point::{At, EventNumber};
use crate::records::{Object, Record};
use crate::runtime::wait;
use crate::trust::{GivenAnchor, TextOrFile, anchor_options, write_file};

fn given_or_new(table: &AppendableTable, given: Option<GivenAnchor>) -> Result<Anchor> {
    given.map_or_else(|| table.anchor(), |it| Ok(it.0))
}

#[pymethods]
#[allow(clippy::too_many_arguments, reason = "they are keywords")]
impl Table {
    /// Hashes every event, pack and unreclaimed segment. An `IntegrityError` lists all damage.
    ///
    /// `deep` also decodes them, and checks counts, bounds and each rewrite.
    #[pyo3(signature = (*, deep=false))]
    fn verify<'py>(&self, py: Python<'py>, deep: bool) -> Object<'py> {
        self.run(py, None, async move |table| match deep {
            true => table.verify_deep().await,
            false => table.verify().await,
        })
    }

    /// The anchor of the events that this handle has seen, as text to keep elsewhere.
    ///
    /// `output` is a file for it. An anchor there is replaced only by one that extends it. `timestamp` is the
    /// URL of an RFC 3161 authority, whose reply goes beside that file as `FILE.tsr`. `witnesses` are the URLs of
    /// those who are to cosign. `trust_tsa`, `trust_witnesses` and `witness_quorum` check their answers.
    #[pyo3(signature = (*, output=None, **attesters))]
    fn anchor(
        &self,
        py: Python<'_>,
        output: Option<PathBuf>,
        attesters: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<String> {
        let (options, is_stamped) = anchor_options(attesters)?;
        let beside = output.as_ref().map(|path| path.with_added_extension("tsr"));
        match &beside {
            None if is_stamped => {
                return Err(bad_input("a timestamp goes beside the anchor's file, so give output"));
            }
            Some(kept) if kept.exists() && !is_stamped => {
                let problem = "would be left without its anchor; give timestamp, or another output";
                return Err(bad_input(format!("{} {problem}", kept.display())));
            }
            _ => {}
        }
        let replaced = output.as_deref().and_then(|path| GivenAnchor::read(path).ok());
        let table = self.0.clone();
        let anchor = wait(py, async move {
            if let Some(replaced) = replaced {
                table.check_anchor(&replaced.0).await?;
            }
            table.anchor_with(options).await
        })?;
        beside.zip(anchor.timestamp()).map_or(Ok(()), |(path, reply)| write_file(&path, reply))?;
        output.map_or(Ok(()), |path| write_file(&path, anchor.to_string().as_bytes()))?;
        Ok(anchor.to_string())
    }

    /// Raises an `IntegrityError` unless the ledger extends this anchor, which is text or a path.
    fn check_anchor(&self, py: Python<'_>, anchor: GivenAnchor) -> PyResult<()> {
        let table = self.0.clone();
        wait(py, async move { table.check_anchor(&anchor.0).await })
    }

    /// What the trusted authorities and witnesses say of the anchors that it was opened with, as dicts.
    fn attestations<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.0.attestations().record(py)
    }

    /// The public keys that may write. There are none if the table isn't signed.
    fn keys<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.0.keys().record(py)
    }

    /// Lets only these public keys write from now on. It needs the `sign_key` of one that may so far.
    #[pyo3(signature = (keys, *, message=None))]
    fn set_keys<'py>(
        &self,
        py: Python<'py>,
        keys: Vec<TextOrFile<PublicKey>>,
        message: Option<String>,
    ) -> Object<'py> {
        self.run(py, message, async move |table| {
            table.set_keys(keys.into_iter().map(|it| it.0)).await
        })
    }

    /// A proof, as text, that an event is in the ledger of an anchor, or else of a new one.
    #[pyo3(signature = (event, anchor=None))]
    fn prove_event<'py>(
        &self,
        py: Python<'py>,
        event: EventNumber,
        anchor: Option<GivenAnchor>,
    ) -> Object<'py> {
        self.run(py, None, async move |table| {
            table.prove_event(event.0, &given_or_new(&table, anchor)?).await
        })
    }

    /// A proof that an anchor, or else a new one, extends an older one.
    #[pyo3(signature = (older, newer=None))]
    fn prove_extension<'py>(
        &self,
        py: Python<'py>,
        older: GivenAnchor,
        newer: Option<GivenAnchor>,
    ) -> Object<'py> {
        self.run(py, None, async move |table| {
            table.prove_extension(&older.0, &given_or_new(&table, newer)?).await
        })
    }

    /// The request to a witness that has seen so many events, which may be none.
    #[pyo3(signature = (size, anchor=None))]
    fn prove_from_size<'py>(
        &self,
        py: Python<'py>,
        size: u64,
        anchor: Option<GivenAnchor>,
    ) -> Object<'py> {
        self.run(py, None, async move |table| {
            table.prove_from_size(size, &given_or_new(&table, anchor)?).await
        })
    }

    /// Fills a new folder with what an auditor needs to check a point against an anchor.
    ///
    /// It leaves out `without_columns`. Unless `whole_files`, it also leaves out dropped columns
    /// and the rows under deletion marks. `since` and `until` are for its report.
    #[pyo3(signature = (point, anchor, folder, *, without_columns=None, whole_files=false, since=None, until=None))]
    fn export<'py>(
        &self,
        py: Python<'py>,
        point: At,
        anchor: GivenAnchor,
        folder: PathBuf,
        without_columns: Option<Bound<'py, PyAny>>,
        whole_files: bool,
        since: Option<Bound<'py, PyAny>>,
        until: Option<Bound<'py, PyAny>>,
    ) -> Object<'py> {
        let options = export_options(without_columns, whole_files, since, until)?;
        self.run(py, None, async move |table| {
            table.export_with(point.0, &anchor.0, folder, options).await
        })
    }

    /// Like `verify`, and writes one page about the table's history for an auditor, even if it is damaged.
    ///
    /// `since` is a tag, a time, or an earlier anchor. `until` is a tag or a time.
    #[pyo3(signature = (output, *, since=None, until=None))]
    fn report<'py>(
        &self,
        py: Python<'py>,
        output: PathBuf,
        since: Option<Bound<'py, PyAny>>,
        until: Option<Bound<'py, PyAny>>,
    ) -> Object<'py> {
        let (table, options) = (self.0.clone(), report_options(since, until)?);
        write_report(py, &output, wait(py, async move { table.report(options).await })?)
    }

    /// Makes a verified backup in an empty place, or brings an earlier one up to date. Others may go on writing.
    #[pyo3(signature = (destination, *, storage_options=None))]
    fn copy<'py>(
        &self,
        destination: &Bound<'py, PyAny>,
        storage_options: Option<Bound<'py, PyAny>>,
    ) -> Object<'py> {
        let place = with_storage_options(location(destination)?, storage_options.as_ref())?;
        self.run(destination.py(), None, async move |table| table.copy(place).await)
    }

    /// After a restore that is behind this anchor, puts the loss of those events on record.
    #[pyo3(signature = (anchor, *, message))]
    fn record_loss<'py>(
        &self,
        py: Python<'py>,
        anchor: GivenAnchor,
        message: String,
    ) -> Object<'py> {
        self.run(py, Some(message), async move |table| table.record_loss(&anchor.0).await)
    }
}
