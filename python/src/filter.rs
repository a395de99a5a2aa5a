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

pub struct Where {
    pub filter: Filter,
    /// Whether it is a dict without entries, which every row passes.
    is_empty: bool,
}

impl Where {
    /// For a filter that chooses rows to take out.
    pub fn deliberate(self) -> PyResult<Filter> {
        match self.is_empty {
            true => {
                Err(bad_input("an empty dict would choose every row; to do that, say \"true\""))
            }
            false => Ok(self.filter),
        }
    }
}

impl FromPyObject<'_, '_> for Where {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if given.is_instance_of::<PyString>() {
            return Ok(Self { filter: given.extract::<String>()?.into(), is_empty: false });
        }
        let entries = given.cast::<PyMapping>();
        let entries = entries.map_err(|_| expected("a filter is SQL text or a dict", &given))?;
        let mut conditions = Vec::new();
        for entry in entries.items()? {
            let (name, wanted): (String, Bound<'_, PyAny>) = entry.extract()?;
            conditions.push(condition(&name, &wanted)?);
        }
        let is_empty = conditions.is_empty();
        Ok(Self { filter: conjunction(conditions).unwrap_or(lit(true)).into(), is_empty })
    }
}

fn condition(name: &str, wanted: &Bound<'_, PyAny>) -> PyResult<Expr> {
    let column = || ident(name);
    if wanted.is_instance_of::<PyTuple>() {
        let (low, high): (Bound<'_, PyAny>, Bound<'_, PyAny>) = wanted.extract().map_err(|_| {
            bad_input(format!("{name:?}: a tuple is a range, (low, high); give values in a list"))
        })?;
        let low = present(&low)?.map(|low| column().gt_eq(low));
        let high = present(&high)?.map(|high| column().lt_eq(high));
        return Ok(conjunction(low.into_iter().chain(high)).unwrap_or(column().is_not_null()));
    }
    let is_set = wanted.is_instance_of::<PySet>() || wanted.is_instance_of::<PyFrozenSet>();
    if !is_set && !wanted.is_instance_of::<PyList>() {
        return Ok(present(wanted)?.map_or(column().is_null(), |value| column().eq(value)));
    }
    let mut values =
        wanted.try_iter()?.map(|value| present(&value?)).collect::<PyResult<Vec<_>>>()?;
    // A long list tells the two zeros apart, though `=` doesn't.
    let zeros = [lit(0.0), lit(-0.0)].map(Some);
    if zeros.iter().any(|zero| values.contains(zero)) {
        values.extend(zeros);
    }
    let takes_null = values.contains(&None);
    let listed = column().in_list(values.into_iter().flatten().collect(), false);
    Ok(if takes_null { listed.or(column().is_null()) } else { listed })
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
