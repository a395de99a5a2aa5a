//! The values at the ends of a nested array.

use arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait, make_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;

use crate::error::Result;

/// One array for each leaf column of `array`, which is in written form, in
/// Parquet's order. A value is null where a struct around it is.
pub fn leaf_arrays(array: &ArrayRef) -> Result<Vec<ArrayRef>> {
    let mut leaves = Vec::new();
    collect(array, None, &mut leaves)?;
    Ok(leaves)
}

fn collect(array: &ArrayRef, outer: Option<&NullBuffer>, leaves: &mut Vec<ArrayRef>) -> Result<()> {
    let nulls = || NullBuffer::union(outer, array.nulls());
    let items = match array.data_type() {
        DataType::Struct(_) => {
            let (members, nulls) = (array.as_struct().columns(), nulls());
            return members.iter().try_for_each(|member| collect(member, nulls.as_ref(), leaves));
        }
        DataType::List(_) => {
            used(array.as_list::<i32>().values(), array.as_list::<i32>().offsets())
        }
        DataType::LargeList(_) => {
            used(array.as_list::<i64>().values(), array.as_list::<i64>().offsets())
        }
        DataType::Map(..) => used(array.as_map().entries(), array.as_map().offsets()),
        DataType::FixedSizeList(..) => array.as_fixed_size_list().values().clone(),
        data_type => {
            leaves.push(match outer {
                Some(_) if !data_type.is_null() => {
                    make_array(array.to_data().into_builder().nulls(nulls()).build()?)
                }
                _ => array.clone(),
            });
            return Ok(());
        }
    };
    collect(&items, None, leaves)
}

/// The part of a list's items that its rows refer to.
fn used<O: OffsetSizeTrait>(items: &dyn Array, offsets: &[O]) -> ArrayRef {
    let at = |offset: Option<&O>| offset.map_or(0, |offset| offset.as_usize());
    let (start, end) = (at(offsets.first()), at(offsets.last()));
    items.slice(start, end - start)
}
