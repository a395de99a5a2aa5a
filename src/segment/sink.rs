//! Hashes a segment's blocks and tail on their way out of the Parquet writer.

use std::io::{self, Write};
use std::ops::Range;

use bytes::Bytes;
use ledgerlake_core::digest::Digest;

pub const BLOCK_BYTES: u64 = 64 << 10;

/// Bytes wait in pieces of this many whole blocks. One growing buffer would take up to twice
/// their room.
const PIECE_BYTES: usize = 16 * BLOCK_BYTES as usize;

#[derive(Default)]
pub struct HashingSink {
    /// Hashed, and not yet taken.
    pieces: Vec<Bytes>,
    pending: Vec<u8>,
    size: u64,
    block_digests: Vec<u8>,
    tail_offset: Option<u64>,
}

pub struct Digests {
    pub size: u64,
    pub tail_offset: u64,
    pub tail_sha256: Digest,
}

impl HashingSink {
    /// The bytes that have been hashed since the last call.
    pub fn take_bytes(&mut self) -> Vec<Bytes> {
        std::mem::take(&mut self.pieces)
    }

    /// The file's bytes in `range`, none of which have been taken.
    pub fn bytes_in(&self, range: Range<u64>) -> Vec<Bytes> {
        let (mut found, mut end) = (Vec::new(), self.size);
        let mut cut = |length: usize| {
            let start = end - length as u64;
            let within = |offset: u64| (offset.clamp(start, end) - start) as usize;
            let part = within(range.start)..within(range.end);
            end = start;
            part
        };
        found.push(Bytes::copy_from_slice(&self.pending[cut(self.pending.len())]));
        found.extend(self.pieces.iter().rev().map(|piece| piece.slice(cut(piece.len()))));
        found.retain(|part| !part.is_empty());
        found.reverse();
        found
    }

    /// Ends the blocks. Returns their digests, which must be written next.
    pub fn start_tail(&mut self) -> Vec<u8> {
        // Less than a block stays pending, as part of the tail: a small segment is read at once.
        if self.size >= BLOCK_BYTES {
            self.close_blocks(Vec::new());
        }
        self.tail_offset = Some(self.size - self.pending.len() as u64);
        std::mem::take(&mut self.block_digests)
    }

    pub fn finish(&mut self) -> Digests {
        let tail = std::mem::take(&mut self.pending);
        let tail_sha256 = Digest::of(&tail);
        self.pieces.push(tail.into());
        Digests { size: self.size, tail_offset: self.tail_offset.unwrap_or(0), tail_sha256 }
    }

    fn close_blocks(&mut self, next: Vec<u8>) {
        let blocks = std::mem::replace(&mut self.pending, next);
        let digests = blocks.chunks(BLOCK_BYTES as usize).map(Digest::of_block);
        self.block_digests.extend(digests.flat_map(|digest| digest.0));
        self.pieces.push(blocks.into());
    }
}

impl Write for HashingSink {
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<usize> {
        if self.tail_offset.is_none() {
            if self.pending.len() == PIECE_BYTES {
                self.close_blocks(Vec::with_capacity(PIECE_BYTES));
            }
            bytes = &bytes[..bytes.len().min(PIECE_BYTES - self.pending.len())];
        }
        self.pending.extend_from_slice(bytes);
        self.size += bytes.len() as u64;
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
        for size in [1, block - 1, block, block + 1, 3 * block, PIECE_BYTES, PIECE_BYTES + 1] {
            let data: Vec<u8> = (0..size).map(|at| (at % 251) as u8).collect();
            let mut sink = HashingSink::default();
            data.chunks(9_973).for_each(|piece| sink.write_all(piece).unwrap());
            let list = sink.start_tail();
            sink.write_all(&[&list[..], b"footer"].concat()).unwrap();
            let (digests, file) = (sink.finish(), sink.take_bytes().concat());

            let (blocks, tail) = file.split_at(digests.tail_offset as usize);
            assert_eq!(blocks.len(), if size < block { 0 } else { size });
            let expected: Vec<u8> =
                blocks.chunks(block).flat_map(|block| Digest::of_block(block).0).collect();
            assert_eq!(list, expected);
            assert_eq!(digests.tail_sha256, Digest::of(tail));
            assert_eq!(digests.size, file.len() as u64);
        }
    }
}
