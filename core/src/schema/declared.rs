//! Whether the types that a user spells in SQL describe the columns that a table has.

use arrow::datatypes::{DataType, FieldRef, TimeUnit};

pub fn are_alike(given: &[FieldRef], found: &[FieldRef]) -> bool {
    // Where NOT NULL isn't said, it isn't denied: SQL can't say it of a struct's field.
    let alike = |(a, b): (&FieldRef, &FieldRef)| {
        a.name() == b.name()
            && (a.is_nullable() || !b.is_nullable())
            && is_alike(a.data_type(), b.data_type())
    };
    given.len() == found.len() && given.iter().zip(found).all(alike)
}

pub fn is_alike(given: &DataType, found: &DataType) -> bool {
    match (given, found) {
        (DataType::Struct(given), DataType::Struct(found)) => are_alike(given, found),
        (DataType::List(given), DataType::List(found)) => {
            is_alike(given.data_type(), found.data_type())
        }
        // A table that release 0.1 made by the same statement has nanoseconds.
        (
            DataType::Timestamp(TimeUnit::Microsecond, zone),
            DataType::Timestamp(TimeUnit::Nanosecond, found),
        ) => zone == found || found.is_none(),
        // SQL has one name for Arrow's several kinds of text.
        _ => given.equals_datatype(found) || (given.is_string() && found.is_string()),
    }
}
