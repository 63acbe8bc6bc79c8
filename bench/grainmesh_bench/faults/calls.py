"""What is recorded of every call, whatever it asks."""

from typing import Literal

import msgspec

Outcome = Literal["ok", "failed", "unknown"]


class Attempt(msgspec.Struct, kw_only=True, omit_defaults=True):
    route: str = ""
    invoked_ms: float = 0.0
    completed_ms: float = 0.0
    outcome: Outcome = "ok"
    error: str = ""  # its class
    reason: str = ""
