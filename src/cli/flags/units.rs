//! Sizes, ages and counts as people type and read them.

use std::time::Duration;

pub use ledgerlake::output::{age, count, size};
use ledgerlake::{EventInfo, RowCounts};

const SIZES: [(&str, u64); 9] = [
    ("B", 1),
    ("KB", 1_000),
    ("KiB", 1 << 10),
    ("MB", 1_000_000),
    ("MiB", 1 << 20),
    ("GB", 1_000_000_000),
    ("GiB", 1 << 30),
    ("TB", 1_000_000_000_000),
    ("TiB", 1 << 40),
];

/// `4096`, `64KiB` or `1GB`. `64K` and `128M` count in 1024s, as in `ls`.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let count = text[..text.len() - unit.len()].parse::<u64>().ok();
    let names = [unit.trim().to_owned(), format!("{unit}iB"), format!("{unit}B")];
    let factor = names
        .iter()
        .find_map(|given| SIZES.iter().find(|(name, _)| name.eq_ignore_ascii_case(given)));
    let bytes = count.zip(factor).and_then(|(count, (_, factor))| count.checked_mul(*factor));
    bytes
        .filter(|&bytes| bytes > 0)
        .ok_or_else(|| "write a size such as 4096, 64KiB, 128MB or 1GiB".to_owned())
}

/// `0s`, `90m`, `12h`, `30d`, `2w` or `7years`.
pub fn parse_age(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text)
        .map_err(|_| "write a number of s, m (minutes), h, d or w, such as 30d")
}

/// Such as `3 rows inserted, 1 updated and 0 deleted`.
pub fn changes(RowCounts { inserted, updated, deleted }: RowCounts) -> String {
    format!("{} inserted, {updated} updated and {deleted} deleted", count(inserted, "row"))
}

pub fn changes_of(event: &EventInfo) -> String {
    let (inserted, updated, deleted) =
        (event.added_records, event.updated_records, event.deleted_records);
    changes(RowCounts { inserted, updated, deleted })
}
