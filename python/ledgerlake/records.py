"""The keys of the dicts that the package gives. They are the fields of Rust's types."""

from datetime import datetime, timedelta
from typing import Any, TypedDict


class ScanStats(TypedDict):
    table: str
    as_of_event: int | None
    snapshot_id: str
    settled: bool
    ledger_head: int
    anchored_through: int | None
    segments_total: int
    segments_skipped: int
    segments_scanned: int
    bytes_verified: int
    rows_erased: int


class InputInfo(TypedDict):
    name: str
    sha256: str | None
    rows: int
    options: list[str]
    inferred: list[str]


class Repeat(TypedDict):
    undone_by: int | None


class SourceInfo(TypedDict):
    format: str
    table: str
    version: str | None
    operation: str | None
    time: datetime
    imported_at: datetime


class EventInfo(TypedDict):
    event: int
    hash: str
    time: datetime
    operation: str
    branch: str
    snapshot_id: str | None
    message: str | None
    author: str | None
    metadata: dict[str, str]
    added_records: int
    deleted_records: int
    updated_records: int
    total_records: int | None
    added_segments: int
    removed_segments: int
    name: str | None
    target_snapshot_id: str | None
    idempotency_key: str | None
    inputs: list[InputInfo]
    reverted_event: int | None
    min_retention: timedelta | None
    append_only: bool
    signer: str | None
    keys: list[str]
    repeat: Repeat | None
    statement: str | None
    changed_columns: list[str]
    erased_records: int
    source: SourceInfo | None
    lost_through: int | None


class RowCounts(TypedDict):
    inserted: int
    updated: int
    deleted: int


class SnapshotInfo(TypedDict):
    snapshot_id: str
    parent_snapshot_id: str | None
    event: int
    time: datetime
    operation: str
    added_records: int
    total_records: int
    readable: bool
    branch: str


class NameInfo(TypedDict):
    name: str
    snapshot_id: str
    event: int
    total_records: int


class SegmentInfo(TypedDict):
    path: str
    rows: int
    size: int
    sha256: str


class Reclaimed(TypedDict):
    event: EventInfo | None
    files: int
    bytes: int
    lost_events: list[tuple[int, int]]
    lost_snapshots: list[str]


class Compacted(TypedDict):
    event: EventInfo | None
    segments: int
    bytes: int
    hidden_records: int
    reclaimed: Reclaimed


class Expired(TypedDict):
    reclaimed: Reclaimed
    leftover_files: int
    leftover_bytes: int
    orphans: list[str]


class Imported(TypedDict):
    event: EventInfo | None
    versions: int
    files: int
    left_out: list[str]


class Mirrored(TypedDict):
    metadata: str
    event: int
    snapshots: int
    left_out: list[int]


class Erased(TypedDict):
    event: EventInfo | None
    rows: int
    segments: int
    points: int
    vouched_columns: list[str]
    remnants: list[str]


class ErasureCheck(TypedDict):
    event: int
    rows: int
    segments: int
    segments_reclaimed: int
    whole_rows: bool
    erased_columns: list[str]
    proven_columns: list[str]
    vouched_columns: list[str]
    undeleted_files: list[str]


class Exported(TypedDict):
    snapshot_id: str
    segments: int
    rows: int
    vouched_columns: list[str]


class DeepCheck(TypedDict):
    rows: int
    compactions: int
    compactions_unchecked: int
    rewrites: int
    rewrites_unchecked: int


class Attestation(TypedDict):
    last_event: int
    existed_by: datetime
    authority: str | None
    witnesses: list[str]


class RecordedLoss(TypedDict):
    event: int
    time: datetime
    lost_through: int
    author: str | None
    message: str | None


class ExportCheck(TypedDict):
    anchor: str
    event: int
    snapshot_id: str
    rows: int
    columns_left_out: list[str]
    vouched_columns: list[str]
    rows_erased_later: int


class Verified(TypedDict):
    events: int
    head_hash: str
    anchored_through: int | None
    signed_events: int
    packs: int
    segments: int
    bytes: int
    unnamed_files: list[str]
    erasures: list[ErasureCheck]
    attestations: list[Attestation]
    losses: list[RecordedLoss]
    export: ExportCheck | None
    mirrored_through: int | None
    deep: DeepCheck | None


class Spoiled(TypedDict):
    events: list[tuple[int, int]]
    snapshot_id: str | None
    tags: list[str]
    branches: list[str]


class Damage(TypedDict):
    subject: str
    kind: str
    event: int | None
    path: str | None
    problem: str
    expected: str | None
    found: str | None
    spoils: Spoiled | None


class BundleCheck(TypedDict):
    receipt: str
    conditions: list[str]
    result: str
    exports: list[tuple[str, Verified]]
    other_files: list[str]


class Copied(TypedDict):
    head: int
    events: int
    files: int
    bytes: int
    files_deleted: int


class Preview(TypedDict):
    schema: Any  # A pyarrow.Schema.
    inputs: list[InputInfo]
    replaced_records: int
    counts: RowCounts
    original: EventInfo | None


class ProofCheck(TypedDict):
    table_id: str
    anchored_through: int
    event: int | None
    hash: str | None
    extends_event: int | None
    signer: str | None
    attestations: list[Attestation]


class Salvaged(TypedDict):
    events_kept: int
    mended_events: list[int]
    events_left_out: int
    stranded: list[SegmentInfo]
    segments_copied: int
    damage: list[Damage]
    rows_lost: int
    lost_events: list[tuple[int, int]]
    new_events: list[EventInfo]
