//! Our columns and their bounds as Iceberg has them.
//!
//! Its readers take our Parquet files as they are. So a type counts only if they all decode it rightly.

use std::collections::HashSet;
use std::fmt;

use arrow::datatypes::{DataType, TimeUnit};
use ledgerlake_core::schema::{
    Bounds, Column, EXTENSION_NAME, Shape, TableSchema, UUID, decoded_type,
};
use serde_json::{Value, json};

use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
enum Primitive {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal(u8, i8),
    Date,
    Time,
    Timestamp,
    Timestamptz,
    String,
    Uuid,
    Fixed(i32),
    Binary,
}

impl fmt::Display for Primitive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Decimal(precision, scale) => return write!(f, "decimal({precision}, {scale})"),
            Self::Fixed(size) => return write!(f, "fixed[{size}]"),
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp => "timestamp",
            Self::Timestamptz => "timestamptz",
            Self::String => "string",
            Self::Uuid => "uuid",
            Self::Binary => "binary",
        })
    }
}

impl Primitive {
    /// Otherwise the type in SQL to convert the column to.
    fn of(column: &Column, leaf: &DataType) -> Result<Self, String> {
        use DataType as T;
        use TimeUnit::{Microsecond, Millisecond};
        let extension = column.metadata.get(EXTENSION_NAME);
        let instead = |sql: &str| Err(sql.to_owned());
        Ok(match decoded_type(leaf) {
            T::FixedSizeBinary(16) if extension.is_some_and(|name| name == UUID) => Self::Uuid,
            // Readers that are built on Arrow find it in the files, and give up.
            _ if extension.is_some() => return instead("TEXT"),
            T::Boolean => Self::Boolean,
            T::Int8 | T::Int16 | T::Int32 | T::UInt8 | T::UInt16 => Self::Int,
            T::Int64 => Self::Long,
            T::Float32 => Self::Float,
            T::Float64 => Self::Double,
            &T::Decimal128(precision, scale) => Self::Decimal(precision, scale),
            T::Date32 => Self::Date,
            T::Time64(Microsecond) => Self::Time,
            T::Timestamp(Millisecond | Microsecond, None) => Self::Timestamp,
            T::Timestamp(Millisecond | Microsecond, Some(zone))
                if ["UTC", "Etc/UTC", "+00:00"].contains(&&**zone) =>
            {
                Self::Timestamptz
            }
            T::Utf8 | T::LargeUtf8 | T::Utf8View => Self::String,
            &T::FixedSizeBinary(size) => Self::Fixed(size),
            T::Binary | T::LargeBinary | T::BinaryView => Self::Binary,
            T::UInt32 | T::Duration(_) => return instead("BIGINT"),
            T::UInt64 => return instead("DECIMAL(20,0)"),
            T::Float16 => return instead("FLOAT"),
            T::Decimal32(all, after)
            | T::Decimal64(all, after)
            | T::Decimal256(all @ ..=38, after) => {
                return Err(format!("DECIMAL({all},{after})"));
            }
            T::Date64 => return instead("DATE"),
            T::Time32(_) | T::Time64(_) => return instead("TIME(6)"),
            T::Timestamp(_, None) => return instead("TIMESTAMP"),
            T::Timestamp(..) => return instead("TIMESTAMPTZ"),
            _ => return instead("TEXT"),
        })
    }

    /// Whether a reader of this type takes a file that has the other.
    fn reads(self, written: Self) -> bool {
        match (written, self) {
            (Self::Int, Self::Long) | (Self::Float, Self::Double) => true,
            (Self::Decimal(_, was), Self::Decimal(_, scale)) => was == scale,
            _ => written == self,
        }
    }

    fn in_sql(self) -> String {
        match self {
            Self::Long => "BIGINT".to_owned(),
            Self::String => "TEXT".to_owned(),
            Self::Time => "TIME(6)".to_owned(),
            Self::Binary | Self::Fixed(_) => "BYTEA".to_owned(),
            other => other.to_string().to_uppercase(),
        }
    }

    /// A bound that was spelled for a column of the type `written`, in Iceberg's bytes.
    fn bound(self, text: &str, written: &DataType) -> Option<Vec<u8>> {
        let micros = match decoded_type(written) {
            DataType::Timestamp(TimeUnit::Millisecond, _) => 1_000,
            _ => 1,
        };
        Some(match self {
            Self::Boolean => vec![text.parse::<bool>().ok()?.into()],
            Self::Int | Self::Date => text.parse::<i32>().ok()?.to_le_bytes().into(),
            Self::Long | Self::Time | Self::Timestamp | Self::Timestamptz => {
                text.parse::<i64>().ok()?.checked_mul(micros)?.to_le_bytes().into()
            }
            Self::Float => (text.parse::<f64>().ok()? as f32).to_le_bytes().into(),
            Self::Double => text.parse::<f64>().ok()?.to_le_bytes().into(),
            Self::Decimal(..) => {
                let number = text.parse::<i128>().ok()?;
                let unused = (if number < 0 { !number } else { number }).leading_zeros() - 1;
                number.to_be_bytes()[unused as usize / 8..].into()
            }
            Self::String => text.into(),
            Self::Binary | Self::Fixed(_) => hex::decode(text).ok()?,
            // Java orders them as signed numbers.
            Self::Uuid => return None,
        })
    }
}

fn primitive(column: &Column) -> Option<Result<Primitive, String>> {
    column.leaf_type().map(|leaf| Primitive::of(column, leaf))
}

/// With the statement that would mend it, for a column that `schema` has.
fn refusal(schema: &TableSchema, column: &Column, problem: &str, to: &str) -> Error {
    let name = schema.dotted_name(column.id);
    let way_out = match schema.lineage(column.id).count() {
        1 => {
            let name = format!("\"{}\"", name.replace('"', "\"\""));
            format!("ALTER TABLE … ALTER COLUMN {name} TYPE {to} USING CAST({name} AS {to})")
        }
        _ => format!("ALTER TABLE … ALTER COLUMN … TYPE … USING …, with {to} for that field"),
    };
    Error::bad_input(format!("the column {name:?} {problem}; convert it with {way_out}"))
}

/// Iceberg knows a struct's field by its names with dots between them.
pub fn check_names(schema: &TableSchema) -> Result<()> {
    let mut seen = HashSet::new();
    let mut names = schema.walk().map(|column| schema.dotted_name(column.id));
    names.find(|name| !seen.insert(name.clone())).map_or(Ok(()), |name| {
        Err(Error::bad_input(format!(
            "a column and a struct's field would both be called {name:?} in Iceberg; rename one"
        )))
    })
}

/// As Iceberg's metadata has it. Every field is optional, which an erasure can't make untrue.
pub fn fields(schema: &TableSchema, columns: &[Column]) -> Result<Vec<Value>> {
    let field = |column: &Column| {
        let kind = type_of(schema, column)?;
        Ok(json!({"id": column.id, "name": column.name, "required": false, "type": kind}))
    };
    columns.iter().map(field).collect()
}

fn type_of(schema: &TableSchema, column: &Column) -> Result<Value> {
    Ok(match (&column.shape, &column.children[..]) {
        (Shape::Leaf(leaf), _) => {
            let name = column.metadata.get(EXTENSION_NAME).map_or(leaf.to_string(), String::clone);
            let problem = || format!("has the type {name}, which Iceberg's readers would misread");
            let known = Primitive::of(column, leaf);
            known.map_err(|to| refusal(schema, column, &problem(), &to))?.to_string().into()
        }
        (Shape::Struct, inside) => json!({"type": "struct", "fields": fields(schema, inside)?}),
        (Shape::Map { .. }, entries) => {
            let [key, value] = [0, 1].map(|at| &entries[0].children[at]);
            json!({
                "type": "map", "key-id": key.id, "key": type_of(schema, key)?,
                "value-id": value.id, "value": type_of(schema, value)?, "value-required": false,
            })
        }
        (_, items) => json!({
            "type": "list", "element-id": items[0].id, "element": type_of(schema, &items[0])?,
            "element-required": false,
        }),
    })
}

/// Refuses unless a reader with `schema`, which is sound itself, takes files that were `written` so.
pub fn check_files(schema: &TableSchema, written: &TableSchema) -> Result<()> {
    for (old, stored) in written.walk().filter_map(|it| Some((it, primitive(it)?))) {
        let Some((now, Ok(wanted))) =
            schema.column(old.id).and_then(|it| Some((it, primitive(it)?)))
        else {
            if stored.is_ok() {
                continue;
            }
            return Err(Error::bad_input(format!(
                "some files still have the dropped column {:?}, whose type Iceberg's readers don't take; compact the table",
                written.dotted_name(old.id)
            )));
        };
        if !stored.is_ok_and(|stored| wanted.reads(stored)) {
            let problem = format!(
                "was widened from {} to {}, which Iceberg's readers would misread in the older files",
                old.shape, now.shape
            );
            return Err(refusal(schema, now, &problem, &wanted.in_sql()));
        }
    }
    Ok(())
}

/// What a manifest says of one column of a file.
pub struct Metrics {
    pub nans: Option<u64>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

/// `None` if `schema` has no such column.
pub fn metrics(bounds: &Bounds, schema: &TableSchema, written: &TableSchema) -> Option<Metrics> {
    let column = schema.column(bounds.id).filter(|column| schema.can_have_bounds(column))?;
    let (kind, stored) = (primitive(column)?.ok()?, written.column(bounds.id)?.leaf_type()?);
    // Some engines put NaN above all numbers, and would skip the file by the others.
    let [lower, upper] = [&bounds.min, &bounds.max]
        .map(|end| kind.bound(end.as_ref().filter(|_| !bounds.nan)?, stored));
    let is_float = matches!(kind, Primitive::Float | Primitive::Double);
    Some(Metrics { nans: (is_float && !bounds.nan).then_some(0), lower, upper })
}
