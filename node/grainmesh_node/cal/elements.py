"""A grain as a model should read it: its type, a line of prose and a few attributes."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from grainmesh_api.calls import Hit
from grainmesh_api.codec import LATEST_MS
from grainmesh_api.grain import Grain
from grainmesh_api.schema import TIME_FIELDS
from grainmesh_node.cal.fields import Column, column_named
from grainmesh_node.cal.program import Projection, Style

Scalar = str | int | float | bool

_DAY_S = 86_400
# For each type: the fields that may hold its text, and its attributes. Those with ? are optional.
_TYPES = {
    "belief": ("", "subject confidence? decision_rationale? entity_aliases?"),
    "event": ("content content_blocks", "subject role time?"),
    "state": ("plan context", "subject"),
    "workflow": ("steps nodes", "subject trigger?"),
    "action": (
        "error content stdout stderr input code tool_description skill_template",
        "tool resource action_status is_error phase? skill_template?",
    ),
    "observation": ("context", "subject observer?"),
    "goal": ("description", "subject state? deadline?"),
    "reasoning": ("conclusion thinking_content", "subject reasoning_type?"),
    "consensus": ("agreed_content context", "tallied threshold? agreement_count?"),
    "consent": ("purposes scope", "grantor_did grantee_did"),
}
_OPAQUE = ("", "subject")
_FULL = "source_type importance tags time"
_RENAMED = {
    "agreement_count": "count",
    "grantor_did": "grantor",
    "grantee_did": "grantee",
    "reasoning_type": "method",
    "source_type": "source",
    "decision_rationale": "why",
    "action_status": "progress",
    "entity_aliases": "aliases",
    "skill_template": "template",
}


class Element(NamedTuple):
    type: str
    content: str
    attributes: dict[str, Scalar]
    triple: tuple[str, str, str] | None  # None if it has a projection, or lacks a part

    @property
    def characters(self) -> int:
        """Of its text, before it is escaped."""
        return len(self.content) + sum(len(v) for v in self.attributes.values() if type(v) is str)


def _columns(kind: str, level: str) -> list[Column]:
    names = _TYPES.get(kind, _OPAQUE)[1].split()
    names += _FULL.split() if level == "full" else []
    kept = (name.rstrip("?") for name in names if level != "summary" or name[-1] != "?")
    return [column_named(name)._replace(name=_RENAMED.get(name, name)) for name in kept]


def _prose(value: Any) -> str:
    if type(value) is str:
        return value
    if type(value) is list:
        return "; ".join(map(_prose, value))
    if type(value) is dict and value.get("type") == "text" and type(value.get("text")) is str:
        return str(value["text"])
    return msgspec.json.encode(value).decode()


def _humanized(relation: Any) -> str:
    text = _prose(relation)
    prefix, colon, rest = text.partition(":")
    return (rest if colon and prefix.isalnum() and rest[:1].isalpha() else text).replace("_", " ")


def _statement(fields: dict[str, Any]) -> str:
    relation = [_humanized(fields["relation"])] if "relation" in fields else []
    return " ".join(relation + ([_prose(fields["object"])] if "object" in fields else []))


def _content(grain: Grain) -> str:
    fields, kind = grain.fields, grain.type
    if kind == "belief" or (kind == "observation" and "object" in fields):
        return _statement(fields)
    texts = (fields.get(name) for name in _TYPES.get(kind, _OPAQUE)[0].split())
    own = next((text for text in texts if text not in (None, "", [], {})), None)
    return _statement(fields) if own is None else _prose(own)


class Elements:
    def __init__(self, style: Style, level: str, now_ms: int, contradicted: set[str]) -> None:
        self._style, self._level, self._now_ms = style, level, now_ms
        self._contradicted = contradicted
        self._columns: dict[str, list[Column]] = {}

    def of(self, hit: Hit, projection: Projection | None) -> Element:
        grain = hit.grain
        fields, kind = grain.fields, grain.type
        if kind not in self._columns:
            self._columns[kind] = _columns(kind, self._level)
        attributes: dict[str, Scalar] = {}
        if kind == "consent" and not projection:
            attributes["action"] = "withdrawn" if fields.get("is_withdrawal") else "granted"
        for column in projection.attributes if projection else self._columns[kind]:
            if (value := column.read(hit)) is not None:
                attributes[column.name] = self._shown(column, value)
        if status := self._status(grain):
            attributes["status"] = status
        if projection and projection.content:
            values = ((column, column.read(hit)) for column in projection.content)
            parts = (_prose(self._shown(c, value)) for c, value in values if value is not None)
            return Element(kind, " ".join(parts), attributes, None)
        triple = None
        if (
            kind == "belief"
            and not projection
            and {"subject", "relation", "object"} <= fields.keys()
        ):
            triple = _prose(fields["subject"]), _prose(fields["relation"]), _prose(fields["object"])
        content = _content(grain)
        if not projection and attributes.get("template") == content:
            del attributes["template"]
        return Element(kind, content, attributes, triple)

    def _status(self, grain: Grain) -> str:
        """What a reader must know in order not to take the grain for current truth."""
        valid_to, verification = grain.fields.get("valid_to"), grain.verification_status
        marks = {
            "superseded": grain.superseded_by,
            "expired": type(valid_to) is int and valid_to <= self._now_ms,
            "contradicted": grain.hash in self._contradicted,
            verification: verification in ("contested", "retracted") or self._is_verified(grain),
        }
        return " ".join(mark for mark, holds in marks.items() if holds)

    def _is_verified(self, grain: Grain) -> bool:
        return self._level == "full" and grain.verification_status == "verified"

    def _shown(self, column: Column, value: Any) -> Scalar:
        if column.field in TIME_FIELDS and type(value) is int and 0 <= value <= LATEST_MS:
            relative = column.field == "created_at" and not self._style.iso_times
            return _ago(value, self._now_ms) if relative else _iso(value)
        if column.field == "relation":
            return _humanized(value)
        if column.field == "score":
            return float(f"{value:.4g}")
        return value if type(value) in (int, float, bool) else _prose(value)


def _iso(time_ms: int) -> str:
    time = datetime.fromtimestamp(time_ms // 1000, UTC)
    return time.isoformat().removesuffix("T00:00:00+00:00").replace("+00:00", "Z")


def _ago(time_ms: int, now_ms: int) -> str:
    """Past a week it is the date, which says more in as many tokens."""
    age_s = (now_ms - time_ms) // 1000
    if not -60 < age_s < 7 * _DAY_S:
        return _iso(time_ms)[:10]
    unit, size_s = ("d", _DAY_S) if age_s >= _DAY_S else ("h", 3600) if age_s >= 3600 else ("m", 60)
    return f"{max(age_s, 0) // size_s}{unit} ago"
