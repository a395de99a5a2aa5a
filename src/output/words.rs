//! Sizes, ages and counts as people read them.

use std::time::Duration;

/// In the largest unit that is exact. A year is 365.25 days.
pub fn age(age: Duration) -> String {
    let units = [("y", 31_557_600), ("d", 86_400), ("h", 3_600), ("m", 60)];
    let exact = units.into_iter().find(|(_, length)| age.as_secs().max(1).is_multiple_of(*length));
    let (unit, length) = exact.unwrap_or(("s", 1));
    format!("{}{unit}", age.as_secs() / length)
}

/// In the largest binary unit that it reaches.
pub fn size(bytes: u64) -> String {
    let units = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)];
    match units.into_iter().find(|(_, shift)| bytes >> shift > 0) {
        Some((name, shift)) => format!("{:.1} {name}", bytes as f64 / (1_u64 << shift) as f64),
        None => count(bytes, "byte"),
    }
}

/// `1 row`, `2 rows`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
