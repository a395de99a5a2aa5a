//! Hashing two files on one core, and whether this processor gains by it.

use std::hint::black_box;
use std::io::{self, Read};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::ledger::Hasher;

/// Small enough to stay in the processor's cache between reading and hashing.
pub const BUFFER_BYTES: u64 = 128 << 10;

/// All the trials together hash 320 KiB, a small part of the files that wait for them.
const TRIAL_BYTES: usize = 16 << 10;
const TRIALS: usize = 5;

/// Some processors hash 1.4 times as fast with [`Hasher::update_both`], and others a little
/// more slowly, so it is timed once. A debug build always pairs, so that tests reach that way
/// on every machine.
pub fn pairs_are_quicker() -> bool {
    static ARE_QUICKER: LazyLock<bool> = LazyLock::new(|| {
        let (bytes, [mut left, mut right]) = (black_box([0; TRIAL_BYTES]), Default::default());
        let (mut together, mut apart) = (Duration::MAX, Duration::MAX);
        for _ in 0..TRIALS {
            let began = Instant::now();
            Hasher::update_both((&mut left, &bytes), (&mut right, &bytes));
            black_box([left.take(), right.take()]);
            together = together.min(began.elapsed());

            let began = Instant::now();
            left.update(&bytes);
            right.update(&bytes);
            black_box([left.take(), right.take()]);
            apart = apart.min(began.elapsed());
        }
        together < apart.mul_f64(0.9)
    });
    cfg!(debug_assertions) || *ARE_QUICKER
}

pub fn hash_both(
    (left_hasher, mut left): (&mut Hasher, impl Read),
    (right_hasher, mut right): (&mut Hasher, impl Read),
) -> io::Result<()> {
    let mut buffers = vec![0; 2 * BUFFER_BYTES as usize];
    let (left_buffer, right_buffer) = buffers.split_at_mut(BUFFER_BYTES as usize);
    loop {
        let (left_read, right_read) = (left.read(left_buffer)?, right.read(right_buffer)?);
        if left_read + right_read == 0 {
            return Ok(());
        }
        Hasher::update_both(
            (left_hasher, &left_buffer[..left_read]),
            (right_hasher, &right_buffer[..right_read]),
        );
    }
}
