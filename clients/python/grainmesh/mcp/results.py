"""Results and errors as a model gets them: JSON without what goes without saying, and bounded."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import msgspec

from grainmesh_api import documents, errors
from grainmesh_api.grain import UNVERIFIED, Grain
from grainmesh_api.json_values import to_json
from grainmesh_api.schema import TIME_FIELDS

DEFAULT_CHARS = 20_000
MaxChars = Annotated[
    int,
    msgspec.Meta(
        ge=100, description=f"Raise it from {DEFAULT_CHARS} to read fields listed in `cut`"
    ),
]

_LEAST_CHARS = 300  # of one grain, however many share a result
_MAX_NAME_CHARS = 200
_MAX_CUT_NAMES = 20
_EPOCH = datetime.fromtimestamp(0, UTC)
_IMPLIED = ("type", "namespace", "primitive")

_FIXES = {
    "ERR_CONFLICT": "Another writer came first. Read `winner`, and change that if still needed.",
    "ERR_LEASE_LOST": "You do not hold this task. Stop working on it, or claim it again.",
    "ERR_TAKEN": "Claim without `task` to get the next one that is ready.",
    "ERR_NOT_FOUND": "Use a whole `hash` from an earlier result in this namespace.",
}
_FIXES_BY_KIND = (
    (errors.Unauthenticated, "No change to the call will help. Ask the user for a valid token."),
    (errors.Overloaded, "Wait a moment, then call again."),
    (errors.Unavailable, "Try again later. A write may have been applied, so check first."),
)


def present(**parts: Any) -> dict[str, Any]:
    """The parts that say anything."""
    return {name: part for name, part in parts.items() if part}


def of_time(time_ms: Any) -> Any:
    """As text that the store takes back. A foreign blob may have anything in a time's place."""
    if type(time_ms) is int:
        with suppress(OverflowError):
            time = _EPOCH + timedelta(milliseconds=time_ms)
            text = time.isoformat(timespec="milliseconds")
            return text.removesuffix("+00:00").removesuffix(".000") + "Z"
    return time_ms


def of_name(name: str) -> str:
    return name if len(name) <= _MAX_NAME_CHARS else name[:_MAX_NAME_CHARS] + "…"


def of_grains(grains: Sequence[Grain], max_chars: int = DEFAULT_CHARS) -> list[dict[str, Any]]:
    """Their fields share `max_chars`, and the longest give way."""
    shown = [_of_grain(grain) for grain in grains]
    sizes = [[len(k) + _chars(v) for k, v in one["fields"].items()] for one in shown]
    totals = list(map(sum, sizes))
    if sum(totals) > max_chars:
        room = max(_ceiling(totals, max_chars), _LEAST_CHARS)
        for one, own, total in zip(shown, sizes, totals, strict=True):
            if total > room:
                _cut(one, own, _ceiling(own, room))
    for one in shown:
        one["fields"] = to_json(one["fields"])
    return shown


def _of_grain(grain: Grain) -> dict[str, Any]:
    """The fields stay in a map of their own, so that none can pass for the store's word."""
    whole = documents.of_grain(grain)
    fields = {
        name: of_time(value) if name in TIME_FIELDS else value
        for name, value in whole["fields"].items()
        if name not in _IMPLIED
    }
    status = whole["verification_status"]
    return present(
        hash=whole["hash"],
        type=whole["type"],
        primitive=whole["fields"].get("primitive") and grain.primitive,
        superseded_by=whole["superseded_by"],
        verification_status=status != UNVERIFIED and status,
        tallied=whole["tallied"],
    ) | {"fields": fields}


def _chars(value: Any) -> int:
    return len(value) if type(value) is str else len(msgspec.json.encode(value))


def _ceiling(sizes: list[int], total: int) -> int:
    """The largest size to which the larger ones can be cut, for all to fit into the total."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := total // (len(sizes) - done)):
            return share
        total -= size
    return max(sizes)


def _cut(shown: dict[str, Any], sizes: list[int], ceiling: int) -> None:
    kept, cut = {}, []
    for (name, value), size in zip(shown["fields"].items(), sizes, strict=True):
        if size <= ceiling:
            kept[name] = value
            continue
        cut.append(of_name(name))
        if len(name) < ceiling:
            text = value if type(value) is str else as_text(to_json(value))
            kept[name] = text[: ceiling - len(name)] + "…"
    shown.update(fields=kept, cut=cut[:_MAX_CUT_NAMES])


def of_error(error: errors.Error) -> dict[str, Any]:
    by_kind = (fix for kind, fix in _FIXES_BY_KIND if isinstance(error, kind))
    fix = _FIXES.get(error.reason) or next(by_kind, None)
    return error.metadata | present(error=str(error), reason=error.reason, fix=fix)


def as_text(document: Any) -> str:
    return msgspec.json.encode(document).decode()
