//! The type that a `Null` column takes from the first values that a statement gives it.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};
use ledgerlake_core::schema::decoded_type;

use crate::engine::{self, origins_at, parts};
use crate::error::{Error, Result};

/// As many as SQL's bare `DECIMAL` has.
const DECIMAL_PLACES: i8 = 10;

/// Whether the type, or any inside it, is wanted.
pub fn holds(data_type: &DataType, is_wanted: fn(&DataType) -> bool) -> bool {
    is_wanted(data_type) || parts(data_type).iter().any(|part| holds(part.data_type(), is_wanted))
}

pub fn waits(column: &Field) -> bool {
    holds(column.data_type(), DataType::is_null)
}

/// What a statement puts into one column.
pub struct Given {
    pub field: FieldRef,
    /// Whether a table or a `CAST` chose the type. Otherwise a decimal has only the digits that
    /// these values need.
    pub is_declared: bool,
}

impl Given {
    /// Each column of a query.
    pub fn by(state: &SessionState, query: &LogicalPlan) -> Result<Vec<Self>> {
        let is_cast = |&(expr, step): &(&Expr, &LogicalPlan)| {
            matches!(expr, Expr::Cast(_)) && !matches!(step, LogicalPlan::Values(_))
        };
        let given = |(at, field): (usize, &FieldRef)| Self {
            field: field.clone(),
            is_declared: origins_at(query, at).is_none_or(|origins| origins.iter().all(is_cast)),
        };
        let typed = engine::analyzed(state, query.clone())?;
        Ok(typed.schema().fields().iter().enumerate().map(given).collect())
    }

    /// `column`, with a type wherever it has none and these values have one.
    pub fn typed(&self, column: &Field) -> Result<Field> {
        let typed = self.fill(column, &self.field);
        typed.map_err(|error| error.within(format_args!("column {:?}", column.name())))
    }

    fn fill(&self, own: &Field, given: &Field) -> Result<Field> {
        use DataType::*;
        let inner = |own: &FieldRef, given: Option<&FieldRef>| {
            given.map_or(Ok(own.clone()), |given| self.fill(own, given).map(Arc::new))
        };
        let only = parts(given.data_type()).first();
        let data_type = match (own.data_type(), decoded_type(given.data_type())) {
            (Null, nested) if nested.is_nested() => {
                return Err(Error::bad_input(format!(
                    "it has had only nulls, and can take any plain type but not {nested}; \
                     DROP it and ADD it with that type"
                )));
            }
            (Null, leaf) => {
                let mut metadata = given.metadata().clone();
                metadata.retain(|key, _| key.starts_with("ARROW:extension:"));
                metadata.extend(own.metadata().clone());
                return Ok(own.clone().with_data_type(self.roomy(leaf)).with_metadata(metadata));
            }
            (Struct(fields), Struct(given)) => {
                let named = |own: &FieldRef| inner(own, given.find(own.name()).map(|it| it.1));
                Struct(fields.iter().map(named).collect::<Result<_>>()?)
            }
            (Map(entries, is_sorted), Map(given, _)) => {
                let pair = parts(entries.data_type()).iter().zip(parts(given.data_type()));
                let pair = pair.map(|(own, given)| inner(own, Some(given)));
                let entries = Field::clone(entries);
                Map(entries.with_data_type(Struct(pair.collect::<Result<_>>()?)).into(), *is_sorted)
            }
            (List(item), _) => List(inner(item, only)?),
            (LargeList(item), _) => LargeList(inner(item, only)?),
            (FixedSizeList(item, size), _) => FixedSizeList(inner(item, only)?, *size),
            (other, _) => other.clone(),
        };
        Ok(own.clone().with_data_type(data_type))
    }

    fn roomy(&self, leaf: &DataType) -> DataType {
        match *leaf {
            DataType::Utf8View => DataType::Utf8,
            DataType::Decimal128(digits, scale) if !self.is_declared => {
                let spare = (DECIMAL128_MAX_PRECISION - digits) as i8;
                let places = DECIMAL_PLACES.min(scale + spare).max(scale);
                DataType::Decimal128(DECIMAL128_MAX_PRECISION, places)
            }
            _ => leaf.clone(),
        }
    }
}
