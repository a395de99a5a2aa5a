//! Warns whoever asks for a point's files that they have other column names than the point.

use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{Column, TableSchema};

/// Other tools find columns by name, where we find them by id.
pub(super) fn warn_of_stale_names(point: &TableSchema, segments: &[LiveSegment]) {
    let runs = segments.chunk_by(|one, next| std::sync::Arc::ptr_eq(&one.schema, &next.schema));
    let stale = runs.filter_map(|run| Some((run.len(), stale_name(&run[0].schema, point)?)));
    if let Some((files, example)) = stale.reduce(|first, next| (first.0 + next.0, first.1)) {
        tracing::warn!(
            target: "ledgerlake::names",
            "the column names in {files} of these {} files aren't this point's ({example}), \
             so a tool that reads them by name gets wrong values; read the rows with \
             `sql --output` or `scan_as_of`, or give DuckDB `segments --format duckdb`",
            segments.len()
        );
    }
}

fn stale_name(file: &TableSchema, point: &TableSchema) -> Option<String> {
    let is_stale = |old: &&Column| point.column(old.id).is_none_or(|new| new.name != old.name);
    let id = file.walk().find(is_stale)?.id;
    let fate = match point.column(id) {
        Some(_) => format!("is now {:?}", point.dotted_name(id)),
        None => "was dropped".to_owned(),
    };
    Some(format!("{:?} {fate}", file.dotted_name(id)))
}
