//! `select`, `where`, and Python's values as DataFusion's. No value is ever turned into SQL text.

use arrow_pyarrow::FromPyArrow;
use datafusion::arrow::array::{ArrayData, make_array};
use datafusion::logical_expr::utils::conjunction;
use datafusion::prelude::{Expr, ident, lit};
use datafusion::scalar::ScalarValue;
use ledgerlake::Filter;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet, PyInt, PyList, PyMapping, PySet, PyString, PyTuple};

use crate::errors::{bad_input, expected, raise};

/// Several columns, or one.
pub struct Names(pub Vec<String>);

impl FromPyObject<'_, '_> for Names {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        given.extract().map(|name| vec![name]).or_else(|_| given.extract()).map(Self)
    }
}

/// The values from `low` to `high` in a filter, both included. None is an open end.
#[pyclass(module = "ledgerlake", frozen, get_all)]
pub struct Between {
    /// The least value that passes.
    low: Py<PyAny>,
    /// The greatest.
    high: Py<PyAny>,
}

#[pymethods]
impl Between {
    #[new]
    fn new(low: Py<PyAny>, high: Py<PyAny>) -> Self {
        Self { low, high }
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("Between({}, {})", self.low.bind(py).repr()?, self.high.bind(py).repr()?))
    }
}

pub struct Where {
    pub filter: Filter,
    /// Why it may choose more rows than its writer meant.
    doubt: Option<String>,
}

impl Where {
    /// For a filter that chooses rows to take out.
    pub fn deliberate(self) -> PyResult<Filter> {
        self.doubt.map_or(Ok(self.filter), |doubt| Err(bad_input(doubt)))
    }
}

impl FromPyObject<'_, '_> for Where {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if given.is_instance_of::<PyString>() {
            return Ok(Self { filter: given.extract::<String>()?.into(), doubt: None });
        }
        let entries = given.cast::<PyMapping>();
        let entries = entries.map_err(|_| expected("a filter is SQL text or a dict", &given))?;
        let (mut conditions, mut doubt) = (Vec::new(), None);
        for entry in entries.items()? {
            let (name, wanted): (String, Bound<'_, PyAny>) = entry.extract()?;
            conditions.push(condition(&name, &wanted)?);
            if wanted.is_instance_of::<PyTuple>() {
                doubt = Some(format!(
                    "{name:?}: where rows are changed, a tuple could be a range or its two values; \
                     give a list for those values, or Between(low, high) for the range"
                ));
            }
        }
        if conditions.is_empty() {
            doubt = Some("an empty dict would choose every row; to do that, say \"true\"".into());
        }
        Ok(Self { filter: conjunction(conditions).unwrap_or(lit(true)).into(), doubt })
    }
}

fn condition(name: &str, wanted: &Bound<'_, PyAny>) -> PyResult<Expr> {
    let column = || ident(name);
    if let Some([low, high]) = ends(name, wanted)? {
        let low = present(&low)?.map(|low| column().gt_eq(low));
        let high = present(&high)?.map(|high| column().lt_eq(high));
        return Ok(conjunction(low.into_iter().chain(high)).unwrap_or(column().is_not_null()));
    }
    let is_set = wanted.is_instance_of::<PySet>() || wanted.is_instance_of::<PyFrozenSet>();
    if !is_set && !wanted.is_instance_of::<PyList>() {
        return Ok(present(wanted)?.map_or(column().is_null(), |value| column().eq(value)));
    }
    let values = wanted.try_iter()?.map(|value| present(&value?)).collect::<PyResult<Vec<_>>>()?;
    let takes_null = values.contains(&None);
    let listed = column().in_list(values.into_iter().flatten().collect(), false);
    Ok(if takes_null { listed.or(column().is_null()) } else { listed })
}

/// `None` unless it is a range.
fn ends<'py>(name: &str, wanted: &Bound<'py, PyAny>) -> PyResult<Option<[Bound<'py, PyAny>; 2]>> {
    if let Ok(range) = wanted.cast::<Between>() {
        let Between { low, high } = range.get();
        return Ok(Some([low, high].map(|end| end.bind(wanted.py()).clone())));
    }
    wanted.is_instance_of::<PyTuple>().then(|| wanted.extract()).transpose().map_err(|_| {
        bad_input(format!("{name:?}: a tuple is a range, (low, high); give values in a list"))
    })
}

/// `None` for any kind of null.
fn present(given: &Bound<'_, PyAny>) -> PyResult<Option<Expr>> {
    let value = scalar(given)?;
    Ok((!value.is_null()).then(|| lit(value)))
}

pub fn scalar(given: &Bound<'_, PyAny>) -> PyResult<ScalarValue> {
    let py = given.py();
    let mut value = given.clone();
    if given.is_exact_instance_of::<PyInt>() {
        if let Ok(number) = given.extract::<i64>() {
            return Ok(number.into());
        }
        // pyarrow takes no larger integer as it is.
        value = py.import("decimal")?.getattr("Decimal")?.call1((given,))?;
    }
    if given.is_instance(&py.import("uuid")?.getattr("UUID")?)? {
        return Ok(ScalarValue::FixedSizeBinary(16, Some(given.getattr("bytes")?.extract()?)));
    }
    let (pyarrow, options) = (py.import("pyarrow")?, PyDict::new(py));
    let has = |name| {
        Ok::<_, PyErr>(given.getattr_opt(name)?.is_some_and(|nanos| nanos.gt(0).unwrap_or(false)))
    };
    // It would cut pandas's times down to microseconds, and doesn't know its nulls.
    if has("nanosecond")? {
        let zone = given.getattr("tzinfo")?;
        options.set_item("type", pyarrow.call_method1("timestamp", ("ns", zone))?)?;
    } else if has("nanoseconds")? {
        options.set_item("type", pyarrow.call_method1("duration", ("ns",))?)?;
    } else if ["NAType", "NaTType"].contains(&given.get_type().name()?.to_str()?) {
        return Ok(ScalarValue::Null);
    }
    let array = pyarrow.call_method("array", ([value],), Some(&options));
    let array =
        array.map_err(|_| expected("a value is a number, text, a time or the like", given))?;
    let array = make_array(ArrayData::from_pyarrow_bound(&array)?);
    ScalarValue::try_from_array(&array, 0).map_err(raise)
}
