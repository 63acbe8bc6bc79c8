"""What schemathesis loads: see schemathesis.toml."""

import re
from contextlib import suppress

import schemathesis

from grainmesh_api import request_ids

_KEY = re.compile(r"([0-9a-f]{8}-?[0-9a-f]{4}-?)7[0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}")
_OF_SHAPE = re.compile(r"is not a key of|must be one of|must be (text|a list|a map|true or false)")


@schemathesis.hook
def before_call(_context, case, _kwargs):
    """An old key, another's name or a millisecond's time would get each call refused unread."""
    headers = case.headers
    if _KEY.fullmatch(str(headers.get("Idempotency-Key"))):
        headers["Idempotency-Key"] = request_ids.mint().hex()
    with suppress(TypeError, ValueError):
        if 0.001 <= float(headers.get("Grainmesh-Timeout", 30)) <= 86_400:
            # A stream has no end of its own.
            headers["Grainmesh-Timeout"] = "0.01" if case.path.endswith("/watch") else "30"
    if "Grainmesh-Actor" in headers:
        headers["Grainmesh-Actor"] = ""


@schemathesis.check
def a_body_that_fits_is_not_refused_for_its_shape(_context, response, case):
    if response.status_code == 400 and case.meta.generation.mode.is_positive:
        problem = response.json()
        is_free_form = problem["field"].startswith(("where", "fields", "changes", "write.fields"))
        assert is_free_form or not _OF_SHAPE.search(problem["error"]), problem["error"]
