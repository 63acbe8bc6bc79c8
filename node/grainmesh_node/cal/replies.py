"""Holds a result to the size of one reply."""

from collections.abc import Iterable
from typing import Any

from grainmesh_api import cal, limits
from grainmesh_api.calls import Hit
from grainmesh_node.cal.syntax import LIMIT, Mistake, Node
from grainmesh_node.query.hyperedges import hint_bytes

_VALUE_BYTES = 16  # the most that a value's message adds to it, or a number takes
_MATCH_BYTES = 100
_PART_BYTES = 40
_GRAIN_BYTES = 200  # its address and status, beside its blob
_MAX_LEVELS = 92  # protobuf reads 100 levels of messages; a map takes three, and a list two


class Reply:
    def __init__(self, call: cal.Query, at: Node) -> None:
        self._at = at
        self._room_bytes = limits.MAX_REPLY_BYTES
        self._growth = limits.MAX_REPLY_BYTES // call.max_reply_bytes
        self._matches: list[cal.Match] = []

    def spend(self, size_bytes: int) -> None:
        self.check_room(size_bytes)
        self._room_bytes -= size_bytes

    def check_room(self, size_bytes: int) -> None:
        if size_bytes > self._room_bytes:
            advice = "Lower LIMIT and go on with OFFSET, or ask for fewer fields."
            raise Mistake(self._at, LIMIT, "the result is larger than the limit of 3 MiB", advice)

    def text(self, text: str) -> str:
        self.spend(len(text.encode()))
        return text

    def value(self, value: Any, levels: int = 0) -> Any:
        if levels > _MAX_LEVELS:
            cause = "the result is nested too deeply for a reply"
            raise Mistake(self._at, LIMIT, cause, "Ask for whole grains, or a part of the field.")
        self.spend(_VALUE_BYTES + (len(value) if type(value) is bytes else 0))
        if type(value) is str:
            self.text(value)
        elif type(value) is list:
            for item in value:
                self.value(item, levels + 2)
        elif type(value) is dict:
            for key, item in value.items():
                self.value(key)
                self.value(item, levels + 3)
        return value

    def matches(self, hits: Iterable[Hit]) -> list[cal.Match]:
        matches, size_bytes = [], 0
        for hit in hits:
            grain, score = hit
            matches.append(match := cal.Match(grain.hash, score, grain))
            if hit.explanation:
                match.explanation = [cal.ScorePart(*part) for part in hit.explanation.items()]
                size_bytes += _PART_BYTES * len(match.explanation)
            for hint in hit.hints:
                match.hints.append(hint)
                size_bytes += hint_bytes(hint)
        self.spend(size_bytes + _MATCH_BYTES * len(matches))
        self._matches += matches
        return matches

    def finish(self) -> None:
        """Grains take the room that is left. As in Recall, the rest go as bare addresses."""
        room_bytes, growth = self._room_bytes, self._growth
        for match in self._matches:
            if match.grain:
                room_bytes -= _GRAIN_BYTES + len(match.grain.blob) * growth
                if room_bytes < 0:
                    match.grain = None
