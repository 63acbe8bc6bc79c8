"""JSON that means one thing: no key twice, and no NaN or Infinity."""

import json
from collections import Counter
from typing import Any, NoReturn

from grainmesh_api import limits
from grainmesh_api.errors import InvalidArgument


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries = dict(pairs)
    if len(entries) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidArgument(f"has the key {key!r:.80} twice in one object")
    return entries


def _not_finite(name: str) -> NoReturn:
    raise InvalidArgument(f"has {name}, and numbers must be finite", reason="ERR_FLOAT_INVALID")


_DECODER = json.JSONDecoder(object_pairs_hook=unique_keys, parse_constant=_not_finite)


def parse_json(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        cause = f"is not valid JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}"
        raise InvalidArgument(cause, reason="ERR_JSON") from None
    except (ValueError, RecursionError) as error:
        raise past_a_limit(error) from None


def past_a_limit(error: ValueError | RecursionError) -> InvalidArgument:
    """For Python's own limits, on nesting and on the digits of an integer."""
    if isinstance(error, RecursionError):
        return limits.too_deep()
    return InvalidArgument("has an integer that does not fit in 64 bits", reason="ERR_RANGE")
