//! How often, and how soon, a writer tries again after another got in first.

use std::time::Duration;

use crate::error::{Error, Result};

/// Each lost attempt means that another writer committed, so the table as a
/// whole makes progress. The limit only ends a hopeless wait.
const MAX_ATTEMPTS: u32 = 2_000;
const FIRST_BACKOFF: Duration = Duration::from_millis(1);
const MAX_BACKOFF: Duration = Duration::from_millis(64);

/// Counts the attempts that were lost.
#[derive(Default)]
pub struct Attempts(u32);

impl Attempts {
    pub fn is_first(&self) -> bool {
        self.0 == 0
    }

    pub fn lost(&self) -> u32 {
        self.0
    }

    /// Waits before the next, or gives up. The first loss costs no wait: the handle was probably
    /// only behind.
    pub async fn back_off(&mut self) -> Result<()> {
        if !self.is_first() {
            let longest = MAX_BACKOFF.min(FIRST_BACKOFF * 2_u32.pow(self.0.min(16)));
            tokio::time::sleep(longest.mul_f64(rand::random())).await;
        }
        self.0 += 1;
        if self.0 < MAX_ATTEMPTS {
            return Ok(());
        }
        Err(Error::conflict(format!(
            "other writers got in first {MAX_ATTEMPTS} times in a row; try again later"
        )))
    }
}
