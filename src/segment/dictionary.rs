//! Keeps a row group's distinct values within what a dictionary's keys can count.
//!
//! Batches with 8-bit keys can each bring other values. A reader takes its
//! batches from whole row groups, and couldn't give those keys to all of them.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};

use crate::error::Result;

pub struct DistinctValues {
    capacity: usize,
    seen: HashSet<Box<[u8]>>,
}

impl DistinctValues {
    /// `None` for a type that no row group can overflow.
    pub fn for_type(data_type: &DataType) -> Option<Self> {
        let DataType::Dictionary(keys, _) = data_type else {
            return None;
        };
        let capacity = match **keys {
            DataType::Int8 => 1 << 7,
            DataType::UInt8 => 1 << 8,
            DataType::Int16 => 1 << 15,
            DataType::UInt16 => 1 << 16,
            _ => return None,
        };
        Some(Self { capacity, seen: HashSet::new() })
    }

    /// Counts `values` in, and says whether all so far still fit.
    pub fn admit(&mut self, values: &ArrayRef) -> Result<bool> {
        let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
        let rows = converter.convert_columns(std::slice::from_ref(values))?;
        for (_, row) in rows.iter().enumerate().filter(|&(at, _)| values.is_valid(at)) {
            if !self.seen.contains(row.data()) {
                self.seen.insert(row.data().into());
            }
        }
        Ok(self.seen.len() <= self.capacity)
    }

    pub fn clear(&mut self) {
        self.seen.clear();
    }
}
