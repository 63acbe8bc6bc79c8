"""Reads the options of WITH, and the style that they and a format choose."""

from grainmesh_node.cal.formats import FORMATS
from grainmesh_node.cal.program import (
    Style,
)
from grainmesh_node.cal.scope import Scope
from grainmesh_node.cal.syntax import UNSUPPORTED, Mistake, Node, one_of

Options = dict[str, Node]

OPTIONS = {
    **dict.fromkeys(("superseded", "expired", "retracted"), "recall"),
    **dict.fromkeys(("score_breakdown", "explanation", "x_mode"), "recall"),
    "contradiction_detection": "grains",
    **dict.fromkeys(("dedup", "consistency", "progressive_disclosure", "iso_timestamps"), "any"),
}
"""Each option of WITH, and what it can be given to."""
UNSUPPORTED_OPTIONS = {
    "provenance": "Hits are whole grains: read their derived_from and provenance_chain.",
    "summarize": "The store runs no language model. Use progressive_disclosure(summary).",
    "diversity": "Use dedup(field).",
    "locale": "Text sorts by code point.",
    "cache": "Leave it out: answers are kept for as long as they are right.",
}
_TAKE_A_WORD = ("x_mode", "dedup", "consistency", "progressive_disclosure")
_PRESETS = {"structured": "sml", "readable": "markdown", "compact": "text", "data": "json"}
_LEVELS = {"summary": "summary", "headlines": "standard", "standard": "standard", "full": "full"}


def options_of(scope: Scope, clauses: list[Node]) -> Options:
    """The options of every WITH, each as its argument, or as its own name if it has none."""
    options: Options = {}
    for option in (part for clause in clauses if clause.kind == "with" for part in clause.parts):
        name, *arguments = option.parts
        if name.word in UNSUPPORTED_OPTIONS or (name.word[:2] == "x_" and name.word != "x_mode"):
            advice = UNSUPPORTED_OPTIONS.get(name.word, "The one extension is x_mode.")
            raise Mistake(name, UNSUPPORTED, f"WITH {name.word[:40]} is not supported", advice)
        one_of(name, "option", OPTIONS)
        if name.word in options:
            raise Mistake(name, "CAL-E060", f"{name.word} is given twice", "Keep one.")
        options[name.word] = _argument(scope, name, arguments)
    if level := options.get("consistency"):
        _check_consistency(scope, level)
    return options


def _argument(scope: Scope, name: Node, arguments: list[Node]) -> Node:
    takes = name.word in _TAKE_A_WORD
    if not arguments and (not takes or name.word == "progressive_disclosure"):
        return name
    if takes and len(arguments) == 1:
        given = arguments[0]
        if given.kind != "option":
            return given._replace(text=scope.text(given, name.word, 256))
        if len(given.parts) == 1:
            return given.parts[0]
        if given.parts[0].word == "bounded":
            cause = "bounded consistency is not supported"
            raise Mistake(given, UNSUPPORTED, cause, "Leave it out, to read the latest state.")
    cause = f"{name.word} takes {'one word' if takes else 'nothing'} in brackets"
    raise Mistake(name, "CAL-E002", cause, f"Write {name.word}{'(…)' if takes else ''}.")


def _check_consistency(scope: Scope, level: Node) -> None:
    """The read barrier has been passed, or skipped, before the query is parsed."""
    local = one_of(level, "consistency", ("linearizable", "eventual")) == "eventual"
    if local != scope.call.local:
        cause = "changing the consistency within a query is not supported"
        advice = f'Set the consistency of the call to "{"local" if local else "linearizable"}".'
        raise Mistake(level, UNSUPPORTED, cause, advice)


def refuse_options(options: Options, *allowed: str) -> None:
    for name, at in options.items():
        if OPTIONS[name] not in allowed:
            cause = f"{name} is an option of a single RECALL"
            raise Mistake(at, "CAL-E021", cause, "Move it into the RECALL that needs it.")


def style_of(chosen: Node | None, options: Options) -> Style:
    style = Style(iso_times="iso_timestamps" in options)
    if chosen:
        name = one_of(chosen.parts[0], "format", [*FORMATS, *_PRESETS])
        style.format = _PRESETS.get(name, name)
    if level := options.get("progressive_disclosure"):
        fitting = level.word == "progressive_disclosure"
        style.level = "fitting" if fitting else _LEVELS[one_of(level, "level", _LEVELS)]
    return style


def asks_to_explain(options: Options) -> Node | None:
    return options.get("score_breakdown") or options.get("explanation")
