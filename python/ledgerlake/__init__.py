"""An appendable Parquet table whose every change is a link in a hash-chained ledger.

A read of the past returns exactly what was on record then, or raises and names the cause.
Start with `AppendableTable`, or with `sql`.
"""

from . import records
from ._errors import (
    BadInputError,
    ConflictError,
    ErasedError,
    Error,
    IntegrityError,
    NewerFormatError,
    NoSuchPointError,
    NoSuchTableError,
    OutcomeUnknownError,
    ReclaimedError,
    UnavailableError,
)
from ._native import (
    AppendableTable,
    Batches,
    Between,
    Changes,
    Point,
    Query,
    Scan,
    Snapshot,
    Transaction,
    bundle,
    check_bundle,
    check_proof,
    keygen,
    report,
    reproduce,
    salvage,
    sql,
    verify,
)
from ._native import __version__ as __version__

__all__ = [
    "AppendableTable",
    "BadInputError",
    "Batches",
    "Between",
    "Changes",
    "ConflictError",
    "ErasedError",
    "Error",
    "IntegrityError",
    "NewerFormatError",
    "NoSuchPointError",
    "NoSuchTableError",
    "OutcomeUnknownError",
    "Point",
    "Query",
    "ReclaimedError",
    "Scan",
    "Snapshot",
    "Transaction",
    "UnavailableError",
    "bundle",
    "check_bundle",
    "check_proof",
    "keygen",
    "records",
    "report",
    "reproduce",
    "salvage",
    "sql",
    "verify",
]
