//! A guard against an extract that was cut off.

use std::str::FromStr;

use crate::error::{Error, Result};

/// How many rows an upsert may delete. It parses from `"500"` or `"2.5%"`.
///
/// [`UpsertOptions`](crate::UpsertOptions) has an example.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum MaxDeletes {
    /// So many.
    Rows(u64),
    /// So many in a hundred of those that the table has.
    Percent(f64),
}

impl From<u64> for MaxDeletes {
    fn from(rows: u64) -> Self {
        Self::Rows(rows)
    }
}

impl FromStr for MaxDeletes {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let limit = match text.strip_suffix('%') {
            Some(share) => {
                share.trim().parse().ok().filter(|it| (0.0..=100.0).contains(it)).map(Self::Percent)
            }
            None => text.parse().ok().map(Self::Rows),
        };
        limit.ok_or_else(|| {
            Error::bad_input("write a number of rows, such as 500, or a share, such as 2%")
        })
    }
}

impl MaxDeletes {
    pub(super) fn check(self, deleted: u64, rows: u64) -> Result<()> {
        let most = match self {
            Self::Rows(most) => most,
            Self::Percent(share) => (rows as f64 * share / 100.0) as u64,
        };
        match deleted <= most {
            true => Ok(()),
            false => Err(Error::bad_input(format!(
                "{deleted} of the table's {rows} rows would be deleted, and --max-deletes allows {most}; the extract may be cut off"
            ))),
        }
    }
}
