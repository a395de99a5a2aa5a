from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from os import PathLike
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias, TypedDict, final, overload

import pandas as pd  # type: ignore[import-untyped, import-not-found, unused-ignore]
import polars as pl  # type: ignore[import-not-found, unused-ignore]
import pyarrow as pa  # type: ignore[import-untyped, unused-ignore]
from typing_extensions import Unpack, disjoint_base

from .records import (
    Attestation,
    BundleCheck,
    Compacted,
    Copied,
    Erased,
    EventInfo,
    Expired,
    Exported,
    Imported,
    Mirrored,
    NameInfo,
    Preview,
    ProofCheck,
    RowCounts,
    Salvaged,
    ScanStats,
    SegmentInfo,
    SnapshotInfo,
    Verified,
)

__all__ = [
    "AppendableTable",
    "Batches",
    "Between",
    "Changes",
    "Point",
    "Query",
    "Scan",
    "Snapshot",
    "Transaction",
    "bundle",
    "check_bundle",
    "check_proof",
    "keygen",
    "report",
    "reproduce",
    "salvage",
    "sql",
    "verify",
]
__version__: str

class _Stream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...

class _Batch(Protocol):
    def __arrow_c_array__(self, requested_schema: Any = None) -> object: ...

class _Schema(Protocol):
    def __arrow_c_schema__(self) -> object: ...

_Rows: TypeAlias = _Stream | _Batch
_Place: TypeAlias = str | PathLike[str]
_TextOrFile: TypeAlias = str | PathLike[str]
_Point: TypeAlias = SupportsIndex | datetime | Point | Snapshot | None
_Certificate: TypeAlias = _TextOrFile | bytes
_Edge: TypeAlias = _TextOrFile | date | Point | None
_Texts: TypeAlias = _TextOrFile | Sequence[_TextOrFile]
_Where: TypeAlias = str | Mapping[str, object]

class _Attesters(TypedDict, total=False):
    trust_tsa: _Certificate | Sequence[_Certificate] | None
    trust_witnesses: Sequence[_TextOrFile] | None
    witness_quorum: int | None

class _Attest(_Attesters, total=False):
    timestamp: str | None
    witnesses: Sequence[str] | None

class _Reading(TypedDict, total=False):
    add_columns: bool
    strict: bool
    allow_empty: bool
    allow_missing_columns: bool
    idempotency_key: str | None
    types: _Schema | Mapping[str, pa.DataType] | None
    input_format: Literal["csv", "json", "parquet", "arrow"] | None
    encoding: str | None
    delimiter: str | None
    quote: str | None
    fill_short_rows: bool
    header_line: int | None
    last_line: int | None
    keep_empty_rows: bool
    decimal_mark: Literal["point", "comma"] | None
    date_order: Literal["dmy", "mdy"] | None
    date_format: str | None
    time_zone: str | None
    nulls: str | Sequence[str] | None
    keep_null_markers: bool
    drop_currency: bool
    path_columns: bool

class _Options(_Attesters, total=False):
    verify: Literal["full", "on-read"]
    storage_options: Mapping[str, str] | None
    anchor: _TextOrFile | None
    anchors: Sequence[_TextOrFile] | None
    pin: _Place | None
    trust_keys: Sequence[_TextOrFile] | None
    sign_key: _TextOrFile | None
    author: str | None
    target_size: int | None
    max_clock_skew: timedelta | None
    memory_limit: int | None
    primary_key: str | Sequence[str] | None
    personal: str | Sequence[str] | None
    without_erased: bool
    bounds: Sequence[str] | None
    append_only: bool
    min_retention: timedelta | None
    properties: dict[str, str] | None

@final
class Point:
    @staticmethod
    def at(time: str) -> Point: ...
    @staticmethod
    def snapshot(id: str) -> Point: ...
    @staticmethod
    def tag(name: str) -> Point: ...
    @staticmethod
    def branch(name: str) -> Point: ...
    def __eq__(self, other: object, /) -> bool: ...

@final
class Between:
    def __new__(cls, low: object, high: object) -> Between: ...
    @property
    def low(self) -> object: ...
    @property
    def high(self) -> object: ...

@disjoint_base
class Batches:
    @property
    def schema(self) -> pa.Schema: ...
    def read_all(self) -> pa.Table: ...
    def to_pandas(self) -> pd.DataFrame: ...
    def to_polars(self) -> pl.DataFrame: ...
    def __iter__(self) -> Iterator[pa.RecordBatch]: ...
    def __arrow_c_schema__(self) -> object: ...
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...

@final
class Scan(Batches):
    @property
    def stats(self) -> ScanStats: ...

@final
class Query(Batches):
    @property
    def stats(self) -> list[ScanStats]: ...

@final
class Changes(Batches):
    @property
    def cursor(self) -> str: ...

@final
class Snapshot:
    @property
    def snapshot_id(self) -> str: ...
    @property
    def as_of_event(self) -> int | None: ...
    @property
    def settled(self) -> bool: ...
    @property
    def total_records(self) -> int: ...
    @property
    def schema(self) -> pa.Schema: ...
    @property
    def properties(self) -> dict[str, str]: ...
    def scan(
        self,
        *,
        where: _Where | None = None,
        select: Sequence[str] | None = None,
        limit: int | None = None,
    ) -> Scan: ...
    def to_pandas(self) -> pd.DataFrame: ...
    def to_polars(self) -> pl.DataFrame: ...
    def __arrow_c_schema__(self) -> object: ...
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...
    def __datafusion_table_provider__(self, session: object = None) -> object: ...

@final
class Transaction:
    def __enter__(self) -> AppendableTable: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...
    @property
    def event(self) -> EventInfo | None: ...

@final
class AppendableTable:
    def __new__(cls, location: _Place, **options: Unpack[_Options]) -> AppendableTable: ...
    @staticmethod
    def open_or_new(location: _Place, **options: Unpack[_Options]) -> AppendableTable: ...
    @staticmethod
    def create(
        location: _Place, schema: _Schema, **options: Unpack[_Options]
    ) -> AppendableTable: ...
    def reload(self) -> None: ...
    @property
    def location(self) -> str: ...
    @property
    def head(self) -> int | None: ...
    @property
    def schema(self) -> pa.Schema: ...
    def snapshot(self, point: _Point = None) -> Snapshot: ...
    def scan(
        self,
        point: _Point = None,
        *,
        where: _Where | None = None,
        select: Sequence[str] | None = None,
        limit: int | None = None,
        without_erased: bool | None = None,
    ) -> Scan: ...
    def scan_as_of(
        self,
        point: _Point,
        *,
        where: _Where | None = None,
        select: Sequence[str] | None = None,
        limit: int | None = None,
        without_erased: bool | None = None,
    ) -> tuple[pa.Table, ScanStats]: ...
    def to_pandas(self, point: _Point = None) -> pd.DataFrame: ...
    def to_polars(self, point: _Point = None) -> pl.DataFrame: ...
    def segments_as_of(self, point: _Point) -> list[str]: ...
    def plan(self, point: _Point = None, *, where: _Where | None = None) -> list[SegmentInfo]: ...
    def changes(
        self, after: SupportsIndex | str | None = None, through: SupportsIndex | None = None
    ) -> Changes: ...
    def diff(self, from_: _Point, to: _Point = None) -> Batches: ...
    def log(self) -> list[EventInfo]: ...
    def snapshots(self) -> list[SnapshotInfo]: ...
    def append(
        self,
        rows: _Rows,
        *,
        message: str | None = None,
        metadata: dict[str, str] | None = None,
        idempotency_key: str | None = None,
        add_columns: bool = False,
        strict: bool = False,
    ) -> EventInfo: ...
    def upsert(
        self,
        rows: _Rows,
        *,
        delete_missing: bool = False,
        max_deletes: int | str | None = None,
        message: str | None = None,
        metadata: dict[str, str] | None = None,
        idempotency_key: str | None = None,
        add_columns: bool = False,
        strict: bool = False,
        allow_empty: bool = False,
        allow_missing_columns: bool = False,
    ) -> EventInfo: ...
    def transaction(
        self, *, message: str | None = None, metadata: dict[str, str] | None = None
    ) -> Transaction: ...
    def delete(self, where: _Where, *, message: str | None = None) -> EventInfo | None: ...
    def replace_where(
        self,
        where: _Where,
        rows: _Rows,
        *,
        message: str | None = None,
        idempotency_key: str | None = None,
        allow_empty: bool = False,
        allow_missing_columns: bool = False,
    ) -> EventInfo | None: ...
    @overload
    def revert(
        self, event: SupportsIndex, *, dry_run: Literal[False] = False, message: str | None = None
    ) -> EventInfo: ...
    @overload
    def revert(
        self, event: SupportsIndex, *, dry_run: Literal[True], message: str | None = None
    ) -> RowCounts: ...
    @overload
    def rollback(
        self, point: _Point, *, dry_run: Literal[False] = False, message: str | None = None
    ) -> EventInfo: ...
    @overload
    def rollback(
        self, point: _Point, *, dry_run: Literal[True], message: str | None = None
    ) -> RowCounts: ...
    def compact(
        self,
        *,
        target_size: int | None = None,
        sort_by: Sequence[str | tuple[str, Literal["ascending", "descending"]]] | None = None,
        memory_limit: int | None = None,
        reclaim: bool = False,
        dry_run: bool = False,
        message: str | None = None,
    ) -> Compacted: ...
    def expire(
        self,
        older_than: timedelta,
        *,
        stray_grace: timedelta | None = None,
        remove_orphans: bool = False,
        dry_run: bool = False,
        message: str | None = None,
    ) -> Expired: ...
    def erase(
        self,
        where: _Where,
        *,
        columns: str | Sequence[str] | None = None,
        dry_run: bool = False,
        message: str | None = None,
    ) -> Erased: ...
    def import_from(
        self,
        source: _Place,
        *,
        storage_options: Mapping[str, str] | None = None,
        time_zone: str | None = None,
        message: str | None = None,
    ) -> Imported: ...
    def mirror(self) -> Mirrored: ...
    def without_erased(self, without_erased: bool = True) -> AppendableTable: ...
    def retain_at_least(self, age: timedelta, *, message: str | None = None) -> EventInfo: ...
    def set_properties(
        self, properties: dict[str, str], *, message: str | None = None
    ) -> EventInfo | None: ...
    def unset_properties(
        self, names: Sequence[str], *, message: str | None = None
    ) -> EventInfo | None: ...
    @property
    def properties(self) -> dict[str, str]: ...
    def tags(self) -> list[NameInfo]: ...
    def create_tag(
        self, name: str, point: _Point = None, *, message: str | None = None
    ) -> EventInfo: ...
    def delete_tag(self, name: str, *, message: str | None = None) -> EventInfo: ...
    def branches(self) -> list[NameInfo]: ...
    def create_branch(
        self, name: str, point: _Point = None, *, message: str | None = None
    ) -> EventInfo: ...
    def delete_branch(self, name: str, *, message: str | None = None) -> EventInfo: ...
    def on_branch(self, name: str) -> AppendableTable: ...
    def publish(self, branch: str, *, message: str | None = None) -> EventInfo: ...
    def verify(self, *, deep: bool = False) -> Verified: ...
    def anchor(self, *, output: _Place | None = None, **attesters: Unpack[_Attest]) -> str: ...
    def attestations(self) -> list[Attestation]: ...
    def keys(self) -> list[str]: ...
    def set_keys(self, keys: Sequence[_TextOrFile], *, message: str | None = None) -> EventInfo: ...
    def prove_event(self, event: SupportsIndex, anchor: _TextOrFile | None = None) -> str: ...
    def prove_extension(self, older: _TextOrFile, newer: _TextOrFile | None = None) -> str: ...
    def prove_from_size(self, size: int, anchor: _TextOrFile | None = None) -> str: ...
    def report(self, output: _Place, *, since: _Edge = None, until: _Edge = None) -> Verified: ...
    def copy(
        self, destination: _Place, *, storage_options: Mapping[str, str] | None = None
    ) -> Copied: ...
    def record_loss(self, anchor: _TextOrFile, *, message: str) -> EventInfo: ...
    @overload
    def append_files(
        self,
        paths: _Place | Sequence[_Place],
        *,
        replace_where: None = None,
        upsert: bool = False,
        delete_missing: bool = False,
        max_deletes: int | str | None = None,
        dry_run: Literal[False] = False,
        message: str | None = None,
        metadata: dict[str, str] | None = None,
        **options: Unpack[_Reading],
    ) -> EventInfo: ...
    @overload
    def append_files(
        self,
        paths: _Place | Sequence[_Place],
        *,
        replace_where: _Where,
        upsert: bool = False,
        delete_missing: bool = False,
        max_deletes: int | str | None = None,
        dry_run: Literal[False] = False,
        message: str | None = None,
        metadata: dict[str, str] | None = None,
        **options: Unpack[_Reading],
    ) -> EventInfo | None: ...
    @overload
    def append_files(
        self,
        paths: _Place | Sequence[_Place],
        *,
        replace_where: _Where | None = None,
        upsert: bool = False,
        delete_missing: bool = False,
        max_deletes: int | str | None = None,
        dry_run: Literal[True],
        message: str | None = None,
        metadata: dict[str, str] | None = None,
        **options: Unpack[_Reading],
    ) -> Preview: ...
    def check_anchor(self, anchor: _TextOrFile) -> None: ...
    def export(
        self,
        point: _Point,
        anchor: _TextOrFile,
        folder: _Place,
        *,
        without_columns: str | Sequence[str] | None = None,
        whole_files: bool = False,
        since: _Edge = None,
        until: _Edge = None,
    ) -> Exported: ...

def sql(
    statement: str,
    tables: Mapping[str, AppendableTable | _Place | _Rows] | None = None,
    *,
    catalog: _Place | None = None,
    params: list[Any] | tuple[object, ...] | Mapping[str, object] | None = None,
    message: str | None = None,
    author: str | None = None,
    metadata: dict[str, str] | None = None,
    idempotency_key: str | None = None,
    memory_limit: int | None = None,
    without_erased: bool = False,
    receipt: _Place | None = None,
    output: _Place | None = None,
    tag_inputs: str | None = None,
) -> Query: ...
def reproduce(
    receipt: _TextOrFile,
    tables: Mapping[str, AppendableTable | _Place] | None = None,
    *,
    check: _Place | None = None,
    **options: Unpack[_Options],
) -> Query: ...
def bundle(
    statement: str,
    tables: Mapping[str, AppendableTable | _Place] | None = None,
    *,
    output: _Place,
    catalog: _Place | None = None,
    params: list[Any] | tuple[object, ...] | Mapping[str, object] | None = None,
    format: str = "csv",
    escape_formulas: bool = True,
    tag_inputs: str | None = None,
    without_columns: str | Sequence[str] | None = None,
    whole_files: bool = False,
    since: _Edge = None,
    until: _Edge = None,
    memory_limit: int | None = None,
    **attesters: Unpack[_Attest],
) -> str: ...
def check_bundle(
    folder: _Place,
    *,
    anchors: _Texts | Mapping[str, _Texts] | None = None,
    trust_keys: _Texts | Mapping[str, _Texts] | None = None,
    trust_tsa: _Certificate | Sequence[_Certificate] | None = None,
    trust_witnesses: Sequence[_TextOrFile] | None = None,
    witness_quorum: int | None = None,
    memory_limit: int | None = None,
) -> BundleCheck: ...
def check_proof(
    proof: _TextOrFile,
    *,
    anchors: Sequence[_TextOrFile] | None = None,
    trust_keys: Sequence[_TextOrFile] | None = None,
    hash: str | None = None,
    **attesters: Unpack[_Attesters],
) -> ProofCheck: ...
def keygen(file: _Place, *, name: str | None = None) -> str: ...
def verify(
    location: _Place, *, deep: bool = False, export: bool = False, **options: Unpack[_Options]
) -> Verified: ...
def report(
    location: _Place,
    output: _Place,
    *,
    since: _Edge = None,
    until: _Edge = None,
    export: bool = False,
    **options: Unpack[_Options],
) -> Verified: ...
def salvage(location: _Place, copy: _Place, **options: Unpack[_Options]) -> Salvaged: ...
