//! Anchors and keys as arguments.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use ledgerlake::{Error, ErrorKind};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::errors::{bad_input, expected, raise};

/// Far more than an anchor with many signatures has.
const MAX_FILE_BYTES: u64 = 1 << 20;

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
        let text =
            read(&path).map_err(|error| bad_input(format!("{}: {error}", path.display())))?;
        text.parse().map(Self).map_err(|error: Error| match error.kind() {
            ErrorKind::BadInput => bad_input(format!("{}: {error}", path.display())),
            _ => raise(error),
        })
    }
}

/// This follows a byte-order mark, since PowerShell's `>` writes UTF-16.
fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(match bytes.strip_prefix(b"\xFF\xFE") {
        Some(wide) => {
            let units = wide.as_chunks().0.iter().copied().map(u16::from_le_bytes);
            String::from_utf16_lossy(&units.collect::<Vec<_>>())
        }
        None => String::from_utf8_lossy(&bytes).trim_start_matches('\u{FEFF}').to_owned(),
    })
}
