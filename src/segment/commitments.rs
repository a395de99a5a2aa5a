//! A segment's record has one root over a salted commitment to each column. An *opening* is what it
//! takes to work that out again. The segment's own follows from a seed in its footer. A stand-in has
//! its opening spelled out, less whatever would tell of an erased cell.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ledgerlake_core::cells::Salt;
use ledgerlake_core::digest::{Digest, Hasher, Id};
use ledgerlake_core::schema::{Bounds, ColumnId};
use parquet::file::metadata::ParquetMetaData;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::description::{FileColumn, Items, columns_of, describe_chunk};

/// The secret from which all of a segment's salts come.
#[derive(Clone, Copy)]
pub struct Seed(pub Digest);

impl Seed {
    fn derive(self, purpose: u8, column: ColumnId) -> Digest {
        Digest::of(&[&self.0.0[..], &[purpose], &column.to_be_bytes()].concat())
    }

    /// The root of the tree of a personal column's salts.
    pub fn of_cells(self, column: ColumnId) -> Salt {
        let derived = self.derive(1, column);
        std::array::from_fn(|at| derived.0[at])
    }

    /// That of the segment which has this seed, but for the digests of its [chunks](ChunkDigests).
    pub fn opening(self, segment: Id, footer: &ParquetMetaData, cells: &CellDigests) -> Opening {
        let open = |FileColumn { id, .. }| OpenedColumn {
            stored: Stored::Copied { salt: self.derive(0, id), chunks: Vec::new() },
            cells: cells.get(&id).map(|groups| Cells {
                groups: groups.clone(),
                nodes: Packed(vec![self.of_cells(id)]),
                erased: Packed(Vec::new()),
            }),
        };
        Opening { segment, columns: columns_of(footer).into_iter().map(open).collect() }
    }
}

/// For each personal column, the digest of its cells' hashes in each row group.
pub type CellDigests = BTreeMap<ColumnId, Vec<Digest>>;

/// For each row group, the digest of each leaf's chunk.
#[derive(Default)]
pub struct ChunkDigests(Vec<Vec<Digest>>);

impl ChunkDigests {
    pub fn push(&mut self, group: Vec<Digest>) {
        self.0.push(group);
    }

    pub fn fill_in(&self, opening: &mut Opening, footer: &ParquetMetaData) {
        for (column, opened) in columns_of(footer).into_iter().zip(&mut opening.columns) {
            if let Stored::Copied { chunks, .. } = &mut opened.stored {
                chunks.extend(self.0.iter().flat_map(|group| &group[column.leaves.clone()]));
            }
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Opening {
    pub segment: Id,
    /// One for each top-level column. There are none for a segment of format 1.
    pub columns: Vec<OpenedColumn>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct OpenedColumn {
    pub stored: Stored,
    /// For a personal column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cells: Option<Cells>,
}

/// The commitment to a column as it was first encoded.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stored {
    /// With the digest of each leaf's chunk in the first row group, then in the second, and so on.
    Copied { salt: Digest, chunks: Vec<Digest> },
    /// Without its salt, it tells nothing.
    Sealed(Digest),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Cells {
    /// For each row group, the digest of its cells' hashes.
    pub groups: Vec<Digest>,
    /// They give the salts of the cells that are kept.
    pub nodes: Packed<16>,
    /// The hashes of the others, in the row groups that keep any.
    pub erased: Packed<32>,
}

/// They may be many, and are one text in base64.
#[derive(Clone)]
pub struct Packed<const N: usize>(pub Vec<[u8; N]>);

impl<const N: usize> Serialize for Packed<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(self.0.as_flattened()))
    }
}

impl<'de, const N: usize> Deserialize<'de> for Packed<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        match bytes.map_err(serde::de::Error::custom)?.as_chunks() {
            (whole, []) => Ok(Self(whole.to_vec())),
            _ => Err(serde::de::Error::custom("a list of hashes is cut short")),
        }
    }
}

impl Stored {
    /// `None` unless it has a digest for each chunk.
    pub fn sealed(
        &self,
        footer: &ParquetMetaData,
        column: &FileColumn,
        bounds: &[Bounds],
    ) -> Option<Digest> {
        let (salt, chunks) = match self {
            Self::Sealed(digest) => return Some(*digest),
            Self::Copied { salt, chunks } => (salt, chunks),
        };
        let (mut items, mut digests) = (Items::default(), chunks.iter());
        column.describe_values(footer, bounds, items.digest(*salt));
        for group in 0..footer.num_row_groups() {
            for leaf in column.leaves.clone() {
                describe_chunk(footer, group, leaf, items.digest(*digests.next()?));
            }
        }
        digests.next().is_none().then(|| Digest::of(&items.0))
    }
}

impl Opening {
    /// `None` if it doesn't fit the footer. `bounds` are the file's.
    pub fn root(&self, footer: &ParquetMetaData, bounds: &[Bounds]) -> Option<Digest> {
        let (mut root, columns) = (Hasher::default(), columns_of(footer));
        root.update(&(footer.num_row_groups() as u64).to_be_bytes());
        footer.row_groups().iter().for_each(|group| root.update(&group.num_rows().to_be_bytes()));
        for (column, opened) in columns.iter().zip(&self.columns) {
            let mut items = Items::default();
            column.describe_type(footer, &mut items);
            items.digest(opened.stored.sealed(footer, column, bounds)?);
            opened
                .cells
                .iter()
                .flat_map(|it| &it.groups)
                .for_each(|&group| _ = items.digest(group));
            root.update(&Digest::of(&items.0).0);
        }
        (columns.len() == self.columns.len()).then(|| root.take())
    }
}
