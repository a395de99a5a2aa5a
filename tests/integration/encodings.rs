//! Integers are stored one way in a tiny segment and another in a large one, and read alike.

use std::fs::File;

use ledgerlake::arrow::array::{Array, ArrayRef, Int32Array};
use ledgerlake::arrow::compute::{cast, concat, concat_batches};
use ledgerlake::arrow::datatypes::DataType;
use parquet::basic::Encoding;
use parquet::file::metadata::ParquetMetaDataReader;

use crate::support::{batch, new_table, scan};
use crate::types::leaves;

/// Too many for a dictionary.
const DISTINCT: i32 = 20_000;

/// Whether Parquet stores the type as an integer, and it has thousands of values.
fn suits_deltas(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Int8 | UInt8 | Interval(_) => false,
        Decimal32(digits, _) | Decimal64(digits, _) | Decimal256(digits, _) => {
            (5..=18).contains(digits)
        }
        other => other.is_integer() || other.is_temporal(),
    }
}

/// Checks that the values come back, and says whether they were stored as deltas.
async fn round_trip(values: ArrayRef) -> bool {
    let (folder, rows) = (tempfile::tempdir().unwrap(), batch([("c", values)]));
    let table = new_table(folder.path()).await;
    table.append(rows.clone()).await.unwrap();
    let found = concat_batches(&rows.schema(), &scan(&table, 0).await.unwrap()).unwrap();
    assert!(found == rows, "{}", rows.schema());
    let file = File::open(&table.segments_as_of(0).await.unwrap()[0].path).unwrap();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    footer.row_group(0).column(0).encodings().any(|used| used == Encoding::DELTA_BINARY_PACKED)
}

#[tokio::test]
async fn the_extremes_of_each_integer_type_come_back_with_and_without_deltas() {
    let narrow = Int32Array::from_iter_values(0..DISTINCT);
    let wide = cast(&narrow, &DataType::Int64).unwrap();
    for extremes in leaves().into_iter().filter(|leaf| suits_deltas(leaf.data_type())) {
        let data_type = extremes.data_type().clone();
        let many = cast(&wide, &data_type).or_else(|_| cast(&narrow, &data_type)).unwrap();
        let large = concat(&[&many, &extremes, &extremes]).unwrap();
        // The decoder couldn't skip over 32-bit deltas of such a range.
        let may_overflow = matches!(data_type, DataType::Int32 | DataType::Decimal32(9, _));
        assert_eq!(round_trip(large).await, !may_overflow, "{data_type}");
        assert!(round_trip(many).await, "{data_type}");
        assert!(!round_trip(extremes).await, "{data_type}");
    }
}
