"""The limits on what a call may carry."""

from grainmesh_api.errors import InvalidArgument

MIB = 1 << 20

MAX_GRAIN_BYTES = MIB
MAX_DEPTH = 32
MAX_BATCH_GRAINS = 10_000
MAX_BATCH_BYTES = 16 * MIB
MAX_NAMESPACE_BYTES = 256
MAX_QUERY_BYTES = 8 * 1024
MAX_PAGE_RESULTS = 1_000
MAX_CONTEXT_TOKENS = 16_000
MAX_CONDITIONS = 1_000
MAX_DIMENSIONS = 16_384
MAX_MERGED_CALLS = 1_000
MAX_RECALL_NAMESPACES = 100
MAX_NAME_BYTES = 256  # of an actor, voter, agent or queue
MAX_TEXT_BYTES = 8 * 1024  # of a reason, a resource, or the description of a task
MAX_RETRACTIONS = 1_000  # and reinstatements of one grain whose times are kept
MAX_LISTED = 1_000  # voters, dependencies, reasons for an action

# Under gRPC's default of 4 MiB, with room for the addresses and status of a full page.
MAX_REPLY_BYTES = 3 * MIB
# A typed grain is at most about four times its blob, as when it is a list of small numbers.
TYPED_GROWTH = 4
# Well above any valid request, so that our limits refuse first and can say why.
MAX_MESSAGE_BYTES = 64 * MIB

REQUEST_WINDOW_MS = 15 * 60 * 1000
DEFAULT_PURGE_AFTER_S = 3600.0


def exceeded(cause: str, field: str = "") -> InvalidArgument:
    return InvalidArgument(cause, reason="ERR_LIMIT", field=field)


def grain_too_large() -> InvalidArgument:
    return exceeded("the grain is larger than the limit of 1 MiB")


def too_deep() -> InvalidArgument:
    return exceeded("is nested deeper than the limit of 32 levels")


def check_batch(grains: int, size_bytes: int) -> None:
    if grains > MAX_BATCH_GRAINS:
        raise exceeded("a batch holds at most 10,000 grains", "grains")
    if size_bytes > MAX_BATCH_BYTES:
        raise exceeded("a batch holds at most 16 MiB of grains and vectors", "grains")


def check_page(size: int, field: str) -> int:
    if type(size) is not int or not 1 <= size <= MAX_PAGE_RESULTS:
        raise exceeded(f"must be a whole number from 1 to 1,000, not {size!r}", field)
    return size


def check_seconds(seconds: float, field: str) -> None:
    if type(seconds) not in (int, float) or not seconds >= 0:
        cause = f"must be a number of seconds, 0 or more, not {seconds!r:.80}"
        raise InvalidArgument(cause, field=field)
