//! Anchors, keys, certificates and receipts as arguments, and as files.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use ledgerlake::{Anchor, AnchorOptions, Error, ErrorKind, TsaCertificate, WitnessKey};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString, PyTuple};

use crate::errors::{bad_input, expected, raise};

/// A receipt holds its statement, which may be long.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Its own text, or the path of a file with that.
pub struct TextOrFile<T>(pub T);

impl<T: FromStr<Err = Error>> FromPyObject<'_, '_> for TextOrFile<T> {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let path = given.extract::<PathBuf>();
        let path = path.map_err(|_| expected("an anchor or a key is text or a path", &given))?;
        if given.is_instance_of::<PyString>() {
            match path.to_string_lossy().parse::<T>() {
                Ok(parsed) => return Ok(Self(parsed)),
                Err(_) if path.exists() => {}
                // It isn't shown, since it may be most of a private key.
                Err(error) if error.kind() == ErrorKind::BadInput => {
                    return Err(bad_input(format!("{error}; nor is it the path of a file")));
                }
                Err(error) => return Err(raise(error)),
            }
        }
        parse_file(&path).map(Self)
    }
}

fn about(path: &Path, problem: impl std::fmt::Display) -> PyErr {
    bad_input(format!("{}: {problem}", path.display()))
}

fn parse_file<T: FromStr<Err = Error>>(path: &Path) -> PyResult<T> {
    read(path).map_err(|error| about(path, error))?.parse().map_err(|error: Error| {
        match error.kind() {
            ErrorKind::BadInput => about(path, error),
            _ => raise(error),
        }
    })
}

/// One from a file has the timestamp that lies beside that, if any.
pub struct GivenAnchor(pub Anchor);

impl GivenAnchor {
    pub fn read(path: &Path) -> PyResult<Self> {
        let (anchor, beside) = (parse_file::<Anchor>(path)?, path.with_added_extension("tsr"));
        let timestamp = beside.is_file().then(|| bytes_of(&beside)).transpose();
        let timestamp = timestamp.map_err(|error| about(&beside, error))?;
        Ok(Self(timestamp.iter().fold(anchor, |anchor, reply| anchor.with_timestamp(reply))))
    }
}

impl FromPyObject<'_, '_> for GivenAnchor {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match given.extract::<PathBuf>().ok().filter(|path| path.is_file()) {
            Some(path) => Self::read(&path),
            None => given.extract::<TextOrFile<_>>().map(|it| Self(it.0)),
        }
    }
}

/// One or a list, each as a path, as text in PEM, or as bytes.
pub fn certificates(given: &Bound<'_, PyAny>) -> PyResult<Vec<TsaCertificate>> {
    if given.is_instance_of::<PyList>() || given.is_instance_of::<PyTuple>() {
        let all = given.try_iter()?.map(|it| certificates(&it?));
        return Ok(all.collect::<PyResult<Vec<_>>>()?.concat());
    }
    let bytes = match given.extract::<String>() {
        _ if given.is_instance_of::<PyBytes>() => given.extract()?,
        Ok(text) if text.contains("-----BEGIN") => text.into_bytes(),
        _ => given
            .extract()
            .and_then(|path: PathBuf| bytes_of(&path).map_err(|error| about(&path, error)))?,
    };
    Ok(vec![TsaCertificate::parse(&bytes).map_err(raise)?])
}

pub fn witness_keys(given: &Bound<'_, PyAny>) -> PyResult<Vec<WitnessKey>> {
    Ok(given.extract::<Vec<TextOrFile<_>>>()?.into_iter().map(|it| it.0).collect())
}

/// With whether a timestamp is asked for.
pub fn anchor_options(given: Option<&Bound<'_, PyDict>>) -> PyResult<(AnchorOptions, bool)> {
    let (mut options, mut is_stamped) = (AnchorOptions::new(), false);
    for (name, value) in given.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
        is_stamped |= name.eq("timestamp")?;
        options = match &name.to_string()[..] {
            "timestamp" => options.timestamp(value.extract::<String>()?),
            "witnesses" => {
                value.extract::<Vec<String>>()?.into_iter().fold(options, AnchorOptions::witness)
            }
            "trust_tsa" => {
                certificates(&value)?.into_iter().fold(options, AnchorOptions::trust_tsa)
            }
            "trust_witnesses" => {
                witness_keys(&value)?.into_iter().fold(options, AnchorOptions::trust_witness)
            }
            "witness_quorum" => options.witness_quorum(value.extract()?),
            other => return Err(PyTypeError::new_err(format!("there is no keyword {other}"))),
        };
    }
    Ok((options, is_stamped))
}

/// A file that gets its name only when it is complete.
pub struct NewFile(tempfile::NamedTempFile, PathBuf);

impl NewFile {
    pub fn at(path: &Path) -> PyResult<Self> {
        let start = || {
            let path = std::path::absolute(path)?;
            let staged = tempfile::Builder::new()
                .make_in(path.parent().unwrap_or(&path), |name| File::create_new(name));
            staged.map(|staged| Self(staged, path))
        };
        start().map_err(|error: io::Error| about(path, error.kind()))
    }

    pub fn write(self, bytes: &[u8]) -> PyResult<()> {
        let Self(mut staged, path) = self;
        let written = staged.write_all(bytes).and_then(|()| staged.as_file().sync_all());
        written.and_then(|()| Ok(staged.persist(&path)?)).map(drop).map_err(raise)
    }
}

pub fn write_file(path: &Path, bytes: &[u8]) -> PyResult<()> {
    NewFile::at(path)?.write(bytes)
}

fn bytes_of(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map(|_| bytes)
}

/// This follows a byte-order mark, since PowerShell's `>` writes UTF-16.
fn read(path: &Path) -> io::Result<String> {
    let bytes = bytes_of(path)?;
    Ok(match bytes.strip_prefix(b"\xFF\xFE") {
        Some(wide) => {
            let units = wide.as_chunks().0.iter().copied().map(u16::from_le_bytes);
            String::from_utf16_lossy(&units.collect::<Vec<_>>())
        }
        None => String::from_utf8_lossy(&bytes).trim_start_matches('\u{FEFF}').to_owned(),
    })
}
