"""A parsed query, and the mistakes that point into it."""

import difflib
import re
from collections.abc import Iterable
from typing import NamedTuple

from grainmesh_api.errors import InvalidArgument

LIMIT, UNSUPPORTED = "ERR_LIMIT", "ERR_UNSUPPORTED"
SEARCHED = ("query", "content", "plan", "steps", "premises")  # for these, = means a search

_LINE_END = re.compile(r"\r\n?|\n")
_MAX_CAUSE_CHARACTERS = 200
_MAX_SUGGESTION_CHARACTERS = 750


class Node(NamedTuple):
    """A token or a rule of grammar.lark, by its name there, and where it stands in the query."""

    kind: str
    start: int
    end: int
    text: str = ""
    parts: tuple[Node, ...] = ()

    @property
    def word(self) -> str:
        return self.text.lower()

    @property
    def keyword(self) -> str:
        """A clause or a stage as it is typed."""
        return self.kind.replace("_", " ").upper()

    def find(self, kind: str) -> Node | None:
        return next((part for part in self.parts if part.kind == kind), None)


class Mistake(Exception):
    """`code` is one of the specification's, LIMIT or UNSUPPORTED."""

    def __init__(self, at: Node, code: str, cause: str, suggestion: str) -> None:
        super().__init__(cause)
        self.at, self.code, self.cause, self.suggestion = at, code, cause, suggestion

    def within(self, query: str) -> InvalidArgument:
        lines = _LINE_END.split(query[: self.at.start].removeprefix("\ufeff"))
        line, column = len(lines), len(lines[-1]) + 1
        suggestion = self.suggestion[:_MAX_SUGGESTION_CHARACTERS]
        cause = self.cause[:_MAX_CAUSE_CHARACTERS]
        place = {"line": line, "column": column, "start": self.at.start, "end": self.at.end}
        return InvalidArgument(
            f"line {line}, column {column}: {cause}. {suggestion}",
            reason=self.code,
            field="query",
            metadata={name: str(number) for name, number in place.items()},
        )


def quoted(text: str) -> str:
    """A piece of the query or a parameter, fit for a message."""
    return repr(text if len(text) <= 40 else text[:39] + "…")


def listed(choices: Iterable[str]) -> str:
    *most, last = choices
    return f"{', '.join(most)} or {last}" if most else last


def closest(word: str, choices: Iterable[str]) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:40].lower(), by_lower, n=1, cutoff=0.7)
    return by_lower[close[0]] if close else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    close = closest(word, choices)
    return f"Did you mean {close}?" if close else f"Write {listed(choices)}."


def one_of(at: Node, what: str, choices: Iterable[str], code: str = "CAL-E002") -> str:
    """The word in lower case, if it is among the choices."""
    choices = list(choices)
    if at.word not in choices:
        raise Mistake(at, code, f"unknown {what} {quoted(at.text)}", did_you_mean(at.text, choices))
    return at.word


def at_most(nodes: tuple[Node, ...] | list[Node], limit: int, what: str) -> None:
    if len(nodes) > limit:
        raise Mistake(nodes[limit], LIMIT, f"the limit is {limit} {what}", "Split the query.")
