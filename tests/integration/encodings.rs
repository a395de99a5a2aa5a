//! Values are stored one way in a tiny segment and another in a large one, and read alike.

use std::fs::File;

use ledgerlake::arrow::array::{Array, ArrayRef, Int32Array, StringArray};
use ledgerlake::arrow::compute::{cast, concat, concat_batches};
use ledgerlake::arrow::datatypes::DataType;
use parquet::basic::Encoding::{self, DELTA_BINARY_PACKED, DELTA_BYTE_ARRAY};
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

/// Checks that the values come back, and says whether they were stored in that way.
async fn is_stored_as(encoding: Encoding, values: ArrayRef) -> bool {
    let (folder, rows) = (tempfile::tempdir().unwrap(), batch([("c", values)]));
    let table = new_table(folder.path()).await;
    table.append(rows.clone()).await.unwrap();
    let found = concat_batches(&rows.schema(), &scan(&table, 0).await.unwrap()).unwrap();
    assert!(found == rows, "{}", rows.schema());
    let file = File::open(&table.segments_as_of(0).await.unwrap()[0].path).unwrap();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    footer.row_group(0).column(0).encodings().any(|used| used == encoding)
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
        assert_eq!(is_stored_as(DELTA_BINARY_PACKED, large).await, !may_overflow, "{data_type}");
        assert!(is_stored_as(DELTA_BINARY_PACKED, many).await, "{data_type}");
        assert!(!is_stored_as(DELTA_BINARY_PACKED, extremes).await, "{data_type}");
    }
}

#[tokio::test]
async fn ids_are_stored_by_their_prefixes_and_prose_is_compressed() {
    let noise = |row: u64| row.wrapping_mul(0x2545_f491_4f6c_dd1d).rotate_left(row as u32 % 64);
    // Past the rows that are sampled, there are pages with one value and with none.
    let has_id = |row| row < 135_000 || row == 190_000;
    let ids = (0..220_000).map(|row| has_id(row).then(|| format!("é-{}", noise(row))));
    let ids = StringArray::from_iter(ids);
    for data_type in [DataType::Utf8, DataType::Utf8View, DataType::LargeBinary] {
        assert!(
            is_stored_as(DELTA_BYTE_ARRAY, cast(&ids, &data_type).unwrap()).await,
            "{data_type}"
        );
    }
    let prose = (0..40_000).map(|row| format!("{} was paid in full, and closed", noise(row)));
    let prose = StringArray::from_iter_values(prose);
    assert!(!is_stored_as(DELTA_BYTE_ARRAY, std::sync::Arc::new(prose)).await);
}
