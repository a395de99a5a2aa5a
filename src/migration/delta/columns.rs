//! Delta's columns and partition values.

use std::sync::Once;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use delta_kernel::Snapshot;
use delta_kernel::schema::{DataType as DeltaType, PrimitiveType, StructField};
use delta_kernel::table_features::ColumnMappingMode;
use ledgerlake_core::schema::Shape;

use super::log::PartitionValues;
use crate::error::{Error, Result};
use crate::migration::source::{SourceField, unsupported};

pub fn of(snapshot: &Snapshot) -> Result<Vec<SourceField>> {
    let table = snapshot.table_configuration();
    let column = |stored: &StructField| {
        let column = field(stored, table.column_mapping_mode())?;
        // The log has a partition's values, whatever its files hold.
        Ok(match table.logical_partition_columns().contains(&stored.name) {
            true => SourceField { field_id: None, stored_as: Vec::new(), ..column },
            false => column,
        })
    };
    snapshot.schema().fields().map(column).collect()
}

fn field(field: &StructField, mode: ColumnMappingMode) -> Result<SourceField> {
    let kind = shape(&field.data_type, mode)
        .map_err(|it| it.within(format_args!("column {:?}", field.name)))?;
    let (physical, id) = (field.physical_name(mode).to_owned(), field.column_mapping_id());
    Ok(SourceField {
        identity: physical.clone(),
        field_id: id.filter(|_| mode == ColumnMappingMode::Id).and_then(|id| id.try_into().ok()),
        stored_as: vec![physical],
        ..SourceField::part(
            &field.name,
            kind,
            field.nullable || field.data_type == DeltaType::Primitive(PrimitiveType::Void),
        )
    })
}

fn shape(kind: &DeltaType, mode: ColumnMappingMode) -> Result<(Shape, Vec<SourceField>)> {
    let part = |name, kind, nullable| {
        Ok::<_, Error>(SourceField::part(name, shape(kind, mode)?, nullable))
    };
    Ok(match kind {
        DeltaType::Primitive(leaf) => (Shape::Leaf(primitive(leaf)?), Vec::new()),
        DeltaType::Struct(inside) => {
            (Shape::Struct, inside.fields().map(|it| field(it, mode)).collect::<Result<_>>()?)
        }
        DeltaType::Array(list) => {
            (Shape::List, vec![part("element", &list.element_type, list.contains_null)?])
        }
        DeltaType::Map(map) => SourceField::map_of(
            part("key", &map.key_type, false)?,
            part("value", &map.value_type, map.value_contains_null)?,
        ),
        other => return Err(unsupported(format_args!("the type {other}"))),
    })
}

fn primitive(kind: &PrimitiveType) -> Result<DataType> {
    use PrimitiveType::*;
    Ok(match kind {
        String => DataType::Utf8,
        Long => DataType::Int64,
        Integer => DataType::Int32,
        Short => DataType::Int16,
        Byte => DataType::Int8,
        Float => DataType::Float32,
        Double => DataType::Float64,
        Boolean => DataType::Boolean,
        Binary => DataType::Binary,
        Date => DataType::Date32,
        Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        TimestampNtz => DataType::Timestamp(TimeUnit::Microsecond, None),
        Void => DataType::Null,
        Decimal(decimal) => {
            DataType::Decimal128(decimal.precision(), decimal.scale().cast_signed())
        }
        other => return Err(unsupported(format_args!("the type {other}"))),
    })
}

/// Reads the values of partitions.
pub struct Partitions {
    time_zone: Option<String>,
    warning: Once,
}

impl Partitions {
    pub fn new(time_zone: Option<String>) -> Self {
        Self { time_zone, warning: Once::new() }
    }

    /// By the columns' identities.
    pub fn values(
        &self,
        snapshot: &Snapshot,
        values: &PartitionValues,
    ) -> Result<Vec<(String, ScalarValue)>> {
        let (table, schema, mut typed) =
            (snapshot.table_configuration(), snapshot.schema(), Vec::new());
        for column in table.logical_partition_columns().iter().filter_map(|name| schema.field(name))
        {
            let name = column.physical_name(table.column_mapping_mode());
            if let (DeltaType::Primitive(kind), Some(Some(text))) =
                (&column.data_type, values.get(name))
            {
                let value = self.parse(kind, text);
                typed.push((
                    name.to_owned(),
                    value.map_err(|it| it.within(format_args!("column {:?}", column.name)))?,
                ));
            }
        }
        Ok(typed)
    }

    fn parse(&self, kind: &PrimitiveType, text: &str) -> Result<ScalarValue> {
        // With a zone, it is spelled as in ISO 8601.
        if *kind == PrimitiveType::Timestamp && text.contains(' ') {
            if let Some(zone) = &self.time_zone {
                let local = DataType::Timestamp(TimeUnit::Microsecond, Some(zone.as_str().into()));
                return Ok(ScalarValue::from(text).cast_to(&local)?);
            }
            self.warning.call_once(|| {
                tracing::warn!("the source's partitions have times without a zone, which are taken as UTC; if Spark wrote them in another zone, import again with --time-zone")
            });
        }
        let value = kind.parse_scalar(text).and_then(|it| it.to_array(1));
        Ok(ScalarValue::try_from_array(&value.map_err(|it| Error::bad_input(it.to_string()))?, 0)?)
    }
}
