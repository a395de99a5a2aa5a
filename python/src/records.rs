//! The library's results as dicts and lists, with the names that their fields have in Rust.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use ledgerlake::arrow::datatypes::SchemaRef;
use ledgerlake::chrono::{DateTime, Utc};
use ledgerlake::{
    Anchor, Attestation, BundleCheck, Compacted, Copied, Damage, DeepCheck, Digest, Erased,
    ErasureCheck, EventInfo, Expired, ExportCheck, Exported, Imported, InputInfo, Mirrored,
    NameInfo, Operation, Preview, Proof, ProofCheck, PublicKey, Receipt, Reclaimed, RecordedLoss,
    Repeat, RowCounts, Salvaged, ScanStats, SegmentInfo, SnapshotInfo, SourceInfo, Spoiled,
    Verified,
};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

pub type Object<'py> = PyResult<Bound<'py, PyAny>>;

pub trait Record {
    fn record<'py>(&self, py: Python<'py>) -> Object<'py>;
}

macro_rules! records {
    ($($type:ty),+ => |$value:ident, $py:ident| $convert:expr) => {
        $(impl Record for $type {
            fn record<'py>(&self, $py: Python<'py>) -> Object<'py> {
                let $value = self;
                $convert
            }
        })+
    };
    ($($type:ty { $($field:ident),+ })+) => {
        $(records!($type => |value, py| {
            let dict = PyDict::new(py);
            $(dict.set_item(stringify!($field), value.$field.record(py)?)?;)+
            Ok(dict.into_any())
        });)+
    };
}

records!(bool, u64, String, Duration, DateTime<Utc>, BTreeMap<String, String> => |value, py| {
    value.into_bound_py_any(py)
});
records!(Anchor, Digest, Operation, Proof, PublicKey, Receipt => |value, py| {
    value.to_string().into_bound_py_any(py)
});
records!(RangeInclusive<u64> => |value, py| (value.start(), value.end()).into_bound_py_any(py));
records!(SchemaRef => |schema, py| crate::outgoing::py_schema(py, &crate::outgoing::schema(schema)));
records!((String, Verified) => |pair, py| (&pair.0, pair.1.record(py)?).into_bound_py_any(py));
records!(Damage => |damage, py| {
    let dict = PyDict::new(py);
    dict.set_item("subject", damage.subject.to_string())?;
    dict.set_item("kind", damage.subject.kind())?;
    dict.set_item("event", damage.subject.event())?;
    dict.set_item("path", damage.subject.path())?;
    dict.set_item("problem", &*damage.problem)?;
    dict.set_item("expected", damage.expected.record(py)?)?;
    dict.set_item("found", damage.found.record(py)?)?;
    dict.set_item("spoils", damage.spoils().cloned().record(py)?)?;
    Ok(dict.into_any())
});

records! {
    Attestation { last_event, existed_by, authority, witnesses }
    BundleCheck { receipt, conditions, result, exports, other_files }
    Copied { head, events, files, bytes, files_deleted }
    Compacted { event, segments, bytes, hidden_records, reclaimed }
    DeepCheck { rows, compactions, compactions_unchecked, rewrites, rewrites_unchecked }
    Erased { event, rows, segments, points, vouched_columns, remnants }
    ErasureCheck {
        event, rows, segments, segments_reclaimed, whole_rows, erased_columns, proven_columns,
        vouched_columns, undeleted_files
    }
    EventInfo {
        event, hash, time, operation, branch, snapshot_id, message, author, metadata,
        added_records, deleted_records, updated_records, total_records, added_segments,
        removed_segments, name, target_snapshot_id, idempotency_key, inputs, reverted_event,
        min_retention, append_only, signer, keys, repeat, statement, changed_columns,
        erased_records, source, lost_through
    }
    Expired { reclaimed, leftover_files, leftover_bytes, orphans }
    ExportCheck { anchor, event, snapshot_id, rows, columns_left_out, vouched_columns, rows_erased_later }
    Exported { snapshot_id, segments, rows, vouched_columns }
    Imported { event, versions, files, left_out }
    InputInfo { name, sha256, rows, options, inferred }
    Mirrored { metadata, event, snapshots, left_out }
    NameInfo { name, snapshot_id, event, total_records }
    Preview { schema, inputs, replaced_records, counts, original }
    ProofCheck { table_id, anchored_through, event, hash, extends_event, signer, attestations }
    RecordedLoss { event, time, lost_through, author, message }
    Reclaimed { event, files, bytes, lost_events, lost_snapshots }
    Repeat { undone_by }
    RowCounts { inserted, updated, deleted }
    Salvaged {
        events_kept, mended_events, events_left_out, stranded, segments_copied, damage, rows_lost,
        lost_events, new_events
    }
    ScanStats {
        table, as_of_event, snapshot_id, settled, ledger_head, anchored_through, segments_total,
        segments_skipped, segments_scanned, bytes_verified, rows_erased
    }
    SegmentInfo { path, rows, size, sha256 }
    SnapshotInfo {
        snapshot_id, parent_snapshot_id, event, time, operation, added_records, total_records,
        readable, branch
    }
    SourceInfo { format, table, version, operation, time, imported_at }
    Spoiled { events, snapshot_id, tags, branches }
    Verified {
        events, head_hash, anchored_through, signed_events, packs, segments, bytes, unnamed_files,
        erasures, attestations, losses, export, mirrored_through, deep
    }
}

impl<T: Record> Record for Option<T> {
    fn record<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.as_ref().map_or_else(|| Ok(py.None().into_bound(py)), |value| value.record(py))
    }
}

impl<T: Record> Record for [T] {
    fn record<'py>(&self, py: Python<'py>) -> Object<'py> {
        let items: PyResult<Vec<_>> = self.iter().map(|item| item.record(py)).collect();
        items?.into_bound_py_any(py)
    }
}

impl<T: Record> Record for Vec<T> {
    fn record<'py>(&self, py: Python<'py>) -> Object<'py> {
        self[..].record(py)
    }
}
