//! The library's errors as the classes of `_errors.py`.

use ledgerlake::{Error, ErrorKind};
use pyo3::prelude::*;

use crate::records::Record;

pub fn raise(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let class = match error.kind() {
        ErrorKind::Integrity => "IntegrityError",
        ErrorKind::Reclaimed => "ReclaimedError",
        ErrorKind::Erased => "ErasedError",
        ErrorKind::NoSuchTable => "NoSuchTableError",
        ErrorKind::NoSuchPoint => "NoSuchPointError",
        ErrorKind::Conflict => "ConflictError",
        ErrorKind::NewerFormat => "NewerFormatError",
        ErrorKind::BadInput => "BadInputError",
        ErrorKind::Unavailable => "UnavailableError",
        ErrorKind::OutcomeUnknown => "OutcomeUnknownError",
        _ => "Error",
    };
    exception(class, &error.to_string(), |made| {
        if error.kind() == ErrorKind::Integrity {
            made.setattr("damage", error.damage().record(made.py())?)?;
        }
        if error.kind() == ErrorKind::Erased {
            made.setattr("event", error.erased_by())?;
        }
        if let Some(reclaim) = error.reclaim() {
            made.setattr("event", reclaim.event)?;
            made.setattr("nearest_readable_event", reclaim.nearest_readable_event)?;
        }
        Ok(())
    })
}

pub fn bad_input(message: impl AsRef<str>) -> PyErr {
    exception("BadInputError", message.as_ref(), |_| Ok(()))
}

fn exception(
    class: &str,
    message: &str,
    detail: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<()>,
) -> PyErr {
    Python::attach(|py| {
        let made = py.import("ledgerlake._errors")?.getattr(class)?.call1((message,))?;
        detail(&made).map(|()| PyErr::from_value(made))
    })
    .unwrap_or_else(|failure| failure)
}

/// For an argument of the wrong type.
pub fn expected(what: &str, given: &Bound<'_, PyAny>) -> PyErr {
    match given.get_type().name() {
        Ok(name) => pyo3::exceptions::PyTypeError::new_err(format!("{what}, not {name}")),
        Err(failure) => failure,
    }
}
