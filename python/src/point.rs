//! The ways to name a state of a table.

use ledgerlake::Point;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDateTime};

use crate::errors::{bad_input, expected, raise};
use crate::snapshot::Snapshot;

/// A state of a table, by a name or an id.
///
/// Wherever a point is taken, an `int` also names an event, and a `datetime` a commit time.
#[pyclass(name = "Point", module = "ledgerlake", frozen, eq)]
#[derive(PartialEq)]
pub struct PyPoint(Point);

#[pymethods]
impl PyPoint {
    /// What was current at a time such as `2026-03-01T09:30:00+01:00`. Without a zone it is UTC.
    #[staticmethod]
    fn at(time: &str) -> PyResult<Self> {
        Point::at(time).map(Self).map_err(raise)
    }

    /// The snapshot with this id, or with this unique prefix of 8 digits or more.
    #[staticmethod]
    fn snapshot(id: String) -> Self {
        Self(Point::Snapshot(id))
    }

    /// The snapshot with this tag.
    #[staticmethod]
    fn tag(name: String) -> Self {
        Self(Point::Tag(name))
    }

    /// The head of this branch.
    #[staticmethod]
    fn branch(name: String) -> Self {
        Self(Point::Branch(name))
    }

    fn __repr__(&self) -> String {
        format!("<Point: {}>", self.0)
    }
}

/// A point as an argument. `None` is the newest state.
#[derive(Default)]
pub struct At(pub Point);

/// An event's number as an argument.
pub struct EventNumber(pub u64);

/// It takes NumPy's integers, but not `True`.
pub fn is_integer(given: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(!given.is_instance_of::<PyBool>() && given.hasattr("__index__")?)
}

impl FromPyObject<'_, '_> for EventNumber {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if !is_integer(&given)? {
            return Err(expected("an event is an int", &given));
        }
        let number = given.extract().map(Self);
        number.map_err(|_| bad_input(format!("{} is no event; they count up from 0", *given)))
    }
}

impl FromPyObject<'_, '_> for At {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(if given.is_none() {
            Point::Latest
        } else if let Ok(point) = given.cast::<PyPoint>() {
            point.get().0.clone()
        } else if let Ok(snapshot) = given.cast::<Snapshot>() {
            // By its id, since its event's number means something else in another table.
            Point::Snapshot(snapshot.get().info.snapshot_id.to_string())
        } else if given.is_instance_of::<PyDateTime>() {
            Point::at(&given.call_method0("isoformat")?.extract::<String>()?).map_err(raise)?
        } else if is_integer(&given)? {
            Point::Event(given.extract::<EventNumber>()?.0)
        } else {
            let what = "a point is an int, a datetime, or a Point such as Point.tag(name)";
            return Err(expected(what, &given));
        }))
    }
}
