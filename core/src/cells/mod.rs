//! The salted hash of each cell of a personal column.
//!
//! A cell's hash stays when its value and its salt are erased, so the column's other cells can still
//! be checked.

mod salts;

use arrow::array::Array;

pub use salts::{Salt, Salts};

use crate::digest::{Digest, Hasher};
use crate::schema::encode_cells;

/// The hashes of `values`, which stand at the positions from `first` on. A cell whose salt is gone
/// has none.
pub fn hash_cells(
    salts: &Salts,
    first: u64,
    values: &dyn Array,
    mut take: impl FnMut(Option<Digest>),
) {
    let mut salts = salts.of(first..first + values.len() as u64).into_iter();
    encode_cells(values, size_of::<Salt>(), |bytes| {
        take(salts.next().flatten().map(|salt| {
            bytes[..salt.len()].copy_from_slice(&salt);
            Digest::of(bytes)
        }))
    });
}

/// Takes a new column's values in order, and gives a digest for each row group.
pub struct CellHasher {
    salts: Salts,
    rows: u64,
    group: Hasher,
}

impl CellHasher {
    pub fn new(root: Salt) -> Self {
        Self { salts: Salts::from_root(root), rows: 0, group: Hasher::default() }
    }

    pub fn update(&mut self, values: &dyn Array) {
        let mut hashes = Vec::with_capacity(values.len());
        hash_cells(&self.salts, self.rows, values, |hash| hashes.extend(hash.map(|it| it.0)));
        self.group.update(hashes.as_flattened());
        self.rows += values.len() as u64;
    }

    pub fn end_group(&mut self) -> Digest {
        self.group.take()
    }
}
