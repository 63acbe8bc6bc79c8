"""Says why a query does not parse, and what to write instead."""

import unicodedata

from grainmesh_node.cal.syntax import UNSUPPORTED, Mistake, Node, closest, listed, quoted

QUOTES = "\"'“”„‘’"

_EXAMPLE = 'RECALL beliefs WHERE subject = "john"'
_COMMENT = "A comment starts with two hyphens: --."
_CHARACTERS = {
    **dict.fromkeys("#/—–", _COMMENT),
    **dict.fromkeys("?%@$", "A parameter is written $name."),
    **dict.fromkeys("«»「」＂", 'Put text between plain quotes: "john".'),
    "`": "Leave out the backticks of a code block.",
    "*": "Leave it out: RECALL alone reads whole grains of every type.",
    "&": "Write AND.",
    "!": "Write != or NOT.",
    "\\": "Leave it out: a query may span lines, and its own quotes are not escaped.",
    "\x1b": "Copy the query without the terminal's colour codes.",
    "\0": "Save the query as UTF-8, not UTF-16.",
}
_WRITES = ("add", "supersede", "revert", "insert", "update", "create", "set")
_REMOVALS = ("delete", "drop", "forget", "erase", "destroy", "purge", "truncate")
_TEMPLATES = "templates are not supported", "Choose the fields with PROJECT, and a built-in format."
_UNSUPPORTED = {
    "stream": ("STREAM is not supported", "Leave it out: the context comes in one reply."),
    "scope": ("IN SCOPE is not supported", "A query reads the one namespace of its call."),
    "having": ("HAVING is not supported", "Use GROUP BY with ORDER BY count and LIMIT."),
    **dict.fromkeys(("define", "undefine", "template"), _TEMPLATES),
}
_SET_OPERATORS = ("union", "intersect", "except")
_VALUES = {"TEXT", "NUMBER", "HASH", "PARAMETER", "TRUE", "FALSE", "["}
_DESCRIPTIONS = {"NAME": "a name", "PARAMETER": "a $name", "_NEXT": "','", "$END": "the end"}


def _unsupported(at: Node) -> Mistake:
    return Mistake(at, UNSUPPORTED, *_UNSUPPORTED[at.word])


def check_not_stream(at: Node) -> Node:
    """Where ASSEMBLE may have a name or a unit, STREAM parses as one."""
    if at.word == "stream":
        raise _unsupported(at)
    return at


def of_character(query: str, position: int) -> Mistake:
    character = query[position]
    at = Node("", position, position + 1)
    if character in QUOTES:
        advice = 'End it with the same kind of quote. Within it, write \\" and \\\\.'
        return Mistake(at, "CAL-E005", "this text has no closing quote", advice)
    if query.startswith("/*", position):
        return Mistake(at, "CAL-E002", "this comment has no end", "End it with */.")
    name = unicodedata.name(character, f"U+{ord(character):04X}").lower()
    advice = _CHARACTERS.get(character, 'Put text between quotes, as in "john".')
    return Mistake(at, "CAL-E002", f"unexpected character {character!r} ({name})", advice)


def of_token(tokens: list[Node], index: int, expected: set[str]) -> Mistake:
    """`index` is that of the token at fault, or past the last if the query ends too soon."""
    if not tokens:
        return Mistake(Node("", 0, 0), "CAL-E014", "the query is empty", f"Try {_EXAMPLE}.")
    before = tokens[index - 1] if index else Node("", 0, 0)
    if before.word == "template":
        return Mistake(before, UNSUPPORTED, *_TEMPLATES)
    if index == len(tokens):
        at = Node("", before.end, before.end)
        return Mistake(at, "CAL-E002", "the query ends too soon", _expecting(expected))
    at = tokens[index]
    if "DESCRIBE" in expected and at.word in _WRITES + _REMOVALS:
        calls = "add or supersede" if at.word in _WRITES else "forget or forget_subject"
        cause = f"CAL only reads here, so {at.text.upper()} is not supported"
        return Mistake(at, UNSUPPORTED, cause, f"Use the call {calls}.")
    if at.word in _UNSUPPORTED:
        return _unsupported(at)
    if at.text == "{" and not index:
        return Mistake(at, UNSUPPORTED, "CAL's JSON form is not supported", f"Write {_EXAMPLE}.")
    advice = _advice(before, at, expected)
    # A misspelled keyword may have been read as the name of a type or of a context.
    if before.kind == "NAME" and index > 1 and tokens[index - 2].word in ("recall", "assemble"):
        meant = closest(before.text, filter(str.isalpha, expected))
        if meant and not before.word.endswith("s"):
            at, advice = before, f"Did you mean {meant}?"
    return Mistake(at, "CAL-E002", f"unexpected {quoted(at.text)}", advice)


def _advice(before: Node, at: Node, expected: set[str]) -> str:
    if "TEXT" in expected and at.text[:1].isalpha():
        if at.word in ("null", "none"):
            return "For a missing field, write IS NULL or IS NOT NULL."
        if at.kind == "NAME" and not closest(at.text, filter(str.isalpha, expected - _VALUES)):
            return f'Put text between quotes: "{at.text[:40]}".'
    if before.text == ";" and "DESCRIBE" not in expected:
        return "A query has one statement. For several, write BATCH { a: …, b: … }."
    if not before.text and at.word == "select":
        return f"Start with RECALL, as in {_EXAMPLE} | SELECT object."
    if at.word == "like" and "CONTAINS" in expected:
        return 'For a part of a field write CONTAINS "…". To search, put LIKE "…" before WHERE.'
    if at.word in _SET_OPERATORS or before.word in _SET_OPERATORS:
        return "Put each side in brackets: (RECALL …) UNION (RECALL …)."
    if at.word == "recall" and "(" in expected:
        return "Put it in brackets: (RECALL …)."
    if at.text[:1].isalpha() and (meant := closest(at.text, filter(str.isalpha, _words(expected)))):
        return f"Did you mean {meant}?"
    return _expecting(expected)


def _words(expected: set[str]) -> set[str]:
    return expected - {"NAME", "VERSION", "TEXT", "NUMBER", "HASH", "PARAMETER"}


def _expecting(expected: set[str]) -> str:
    if "TEXT" in expected:
        expected = expected - _VALUES | {"a value"}
    names = {
        _DESCRIPTIONS.get(name) or (name if name[0].isalpha() else repr(name))
        for name in expected - {"VERSION", "==", "<>", "≠", "≥", "≤"}
    }
    return f"Expected {listed(sorted(names, key=lambda name: (name.isupper(), name)))}."
