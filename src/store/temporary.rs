//! The names that a writer uses in `data` only for a moment, or until its file is whole.

use ledgerlake_core::digest::Id;
use ledgerlake_core::event::Segment;

use super::folder::staged_for;

const MARK: &str = ".first";

/// The file which says that this segment is for a table's first event.
pub fn mark_of(segment: Id) -> String {
    Segment::path_of(segment) + MARK
}

pub fn probe_path() -> String {
    format!("data/{}.probe", Id(rand::random()))
}

fn is_probe(path: &str) -> bool {
    path.strip_prefix("data/").and_then(|name| Id::parse(name.strip_suffix(".probe")?)).is_some()
}

pub fn is_temporary(path: &str) -> bool {
    let target = staged_for(path);
    let name = target.unwrap_or(path);
    is_probe(name) || name.strip_suffix(MARK).or(target).and_then(Segment::id_at).is_some()
}
