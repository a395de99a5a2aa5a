"""One class for each kind of error, sorted by what the caller should do next."""

from .records import Damage


class Error(Exception):
    """The base of them all. Raised itself for a denied permission, a full disk and the like."""

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = "ledgerlake"


Error.__module__ = "ledgerlake"


class IntegrityError(Error):
    """Something on record was changed, cut off or lost, or isn't signed as it must be."""

    damage: list[Damage]


class ReclaimedError(Error):
    """The point's files were deleted on purpose, by `event`."""

    event: int
    nearest_readable_event: int


class ErasedError(Error):
    """The read needs cells or rows that `event` erased. `without_erased` reads what is left."""

    event: int | None


class NoSuchTableError(Error):
    """There is no table at that place."""


class NoSuchPointError(Error):
    """The table has no such event, time, snapshot, tag or branch."""


class ConflictError(Error):
    """Another writer got in the way. Nothing was committed."""


class NewerFormatError(Error):
    """The table needs a newer release of ledgerlake."""


class BadInputError(Error, ValueError):
    """The rows, query or option can't be used as given."""


class UnavailableError(Error):
    """The store can't be reached. Trying again may help."""


class OutcomeUnknownError(Error):
    """A commit may or may not have happened. With an idempotency key it can be repeated."""
