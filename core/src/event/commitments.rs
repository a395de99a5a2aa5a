//! Salted commitments to each column of a segment. With them, a file from which one column was
//! erased can still show that the others are as they were.

use crate::digest::{Digest, Hasher};
use crate::schema::ColumnId;

/// The root over a segment's leaf columns, given in the file's order with the digest of their
/// chunk in each row group. A column's salt tells nothing of the seed, or of another's salt.
pub fn columns_root<'a>(
    seed: Digest,
    columns: impl IntoIterator<Item = (ColumnId, &'a [Digest])>,
) -> Digest {
    let (mut root, mut column) = (Hasher::default(), Hasher::default());
    for (id, chunks) in columns {
        column.update(&Digest::of(&[&seed.0[..], &id.to_be_bytes()].concat()).0);
        chunks.iter().for_each(|chunk| column.update(&chunk.0));
        root.update(&id.to_be_bytes());
        root.update(&column.take().0);
    }
    root.take()
}
