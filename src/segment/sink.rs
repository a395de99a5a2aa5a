//! Hashes a segment's bytes on their way out of the Parquet writer.

use std::io::{self, Write};

use bytes::Bytes;

use crate::ledger::{Digest, Hasher};

pub const BLOCK_BYTES: u64 = 64 << 10;

/// Bytes wait in pieces of this size, since one growing buffer would take up to twice their room.
const PIECE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct HashingSink {
    pieces: Vec<Bytes>,
    pending: Vec<u8>,
    size: u64,
    whole: Hasher,
    /// The open block, and after that the tail.
    part: Hasher,
    block_digests: Vec<u8>,
    tail_offset: Option<u64>,
}

pub struct Digests {
    pub size: u64,
    pub sha256: Digest,
    pub tail_offset: u64,
    pub tail_sha256: Digest,
}

impl HashingSink {
    /// The bytes written since the last call.
    pub fn take_bytes(&mut self) -> Vec<Bytes> {
        if !self.pending.is_empty() {
            self.pieces.push(std::mem::take(&mut self.pending).into());
        }
        std::mem::take(&mut self.pieces)
    }

    /// Ends the blocks. Returns their digests, which must be written next.
    pub fn start_tail(&mut self) -> Vec<u8> {
        if self.size < BLOCK_BYTES {
            // The open block becomes the tail: a small segment is read in one piece.
            self.tail_offset = Some(0);
            return Vec::new();
        }
        if !self.size.is_multiple_of(BLOCK_BYTES) {
            self.close_block();
        }
        self.tail_offset = Some(self.size);
        std::mem::take(&mut self.block_digests)
    }

    pub fn finish(&mut self) -> Digests {
        Digests {
            size: self.size,
            sha256: self.whole.take(),
            tail_offset: self.tail_offset.unwrap_or(0),
            tail_sha256: self.part.take(),
        }
    }

    fn close_block(&mut self) {
        self.block_digests.extend(self.part.take().as_bytes());
    }
}

impl Write for HashingSink {
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<usize> {
        let in_blocks = self.tail_offset.is_none();
        let room = (BLOCK_BYTES - self.size % BLOCK_BYTES) as usize;
        let fills_block = in_blocks && bytes.len() >= room;
        if fills_block {
            bytes = &bytes[..room];
        }
        if self.pending.len() + bytes.len() > PIECE_BYTES {
            self.pieces
                .push(std::mem::replace(&mut self.pending, Vec::with_capacity(PIECE_BYTES)).into());
        }
        self.pending.extend_from_slice(bytes);
        self.size += bytes.len() as u64;
        Hasher::update_both((&mut self.whole, bytes), (&mut self.part, bytes));
        if fills_block {
            self.close_block();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digests_cover_the_file_at_every_block_boundary() {
        let block = BLOCK_BYTES as usize;
        for size in [1, block - 1, block, block + 1, 3 * block, PIECE_BYTES + 1] {
            let data: Vec<u8> = (0..size).map(|at| (at % 251) as u8).collect();
            let mut sink = HashingSink::default();
            data.chunks(9_973).for_each(|piece| sink.write_all(piece).unwrap());
            let list = sink.start_tail();
            sink.write_all(&[&list[..], b"footer"].concat()).unwrap();
            let (file, digests) = (sink.take_bytes().concat(), sink.finish());

            let (blocks, tail) = file.split_at(digests.tail_offset as usize);
            assert_eq!(blocks.len(), if size < block { 0 } else { size });
            let expected: Vec<u8> =
                blocks.chunks(block).flat_map(|block| Digest::of(block).0).collect();
            assert_eq!(list, expected);
            assert_eq!(digests.tail_sha256, Digest::of(tail));
            assert_eq!((digests.sha256, digests.size), (Digest::of(&file), file.len() as u64));
        }
    }
}
