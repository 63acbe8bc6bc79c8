"""From the text of a query to its tree."""

import re
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from grainmesh_node.cal import diagnosis
from grainmesh_node.cal.syntax import LIMIT, SEARCHED, Mistake, Node

MAX_BRACKETS = 12

GRAMMAR = files(__package__).joinpath("grammar.lark").read_text("utf-8")

_DEPTHS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


@cache
def _lark() -> Lark:
    return Lark(GRAMMAR, start="query", parser="lalr", lexer="basic", propagate_positions=True)


def _parser(query: str) -> Any:
    return _lark().parse_interactive(query)


@cache
def _spellings() -> dict[str, str]:
    """The keywords and signs, by the names of their terminals."""
    return {t.name: t.pattern.value for t in _lark().terminals if t.pattern.type == "str"}


@cache
def keywords() -> list[str]:
    return sorted(filter(str.isalpha, _spellings().values()))


def _tokens(query: str) -> tuple[list[Token], int | None]:
    """The tokens, up to a character that begins none, and the position of that."""
    tokens: list[Token] = []
    try:
        for token in _parser(query).lexer_thread.lex(None):  # Lark.lex builds a lexer each time
            tokens.append(token)
    except UnexpectedCharacters as error:
        return tokens, error.pos_in_stream
    return tokens, None


def _node(branch: Any) -> Node:
    if isinstance(branch, Token):
        text = branch.strip("`") if branch.type == "NAME" else str(branch)
        return Node(branch.type, branch.start_pos or 0, branch.end_pos or 0, text)
    parts = tuple(map(_node, branch.children))
    return Node(str(branch.data), branch.meta.start_pos, branch.meta.end_pos, "", parts)


@lru_cache(maxsize=256)
def parse(query: str) -> Node:
    """Raises a `Mistake` at the first thing that is wrong."""
    tokens, stray_at = _tokens(query)
    parser, depth = _parser(""), 0
    try:
        for index, token in enumerate(tokens):
            choices = parser.choices()
            if token.type not in choices and "NAME" in choices and token.upper() in keywords():
                token.type = "NAME"
            elif (
                token == "," and "_NEXT" in choices and _begins_entry(tokens[index + 1 : index + 3])
            ):
                token.type = "_NEXT"
            if (depth := depth + _DEPTHS.get(token.value, 0)) > MAX_BRACKETS:
                cause = f"brackets are nested deeper than the limit of {MAX_BRACKETS}"
                raise Mistake(_node(token), LIMIT, cause, "Name a part of it with LET.")
            parser.feed_token(token)
        if stray_at is not None:
            raise diagnosis.of_character(query, stray_at)
        index = len(tokens)
        return _node(parser.feed_eof())
    except UnexpectedToken:
        expected = {_spellings().get(name, name) for name in parser.accepts()}
        raise diagnosis.of_token([*map(_node, tokens)], index, expected) from None


def _begins_entry(ahead: list[Token]) -> bool:
    return ahead[1:2] == [":"] or (bool(ahead) and ahead[0].type == "RECALL")


def may_search(query: str) -> bool:
    """False if the query is sure to need no embedding model."""
    return not {"like", "about", *SEARCHED}.isdisjoint(re.findall(r"\w+", query.lower()))


def is_finished(typed: str) -> bool:
    """Whether a semicolon ends the text, other than that of a LET or one within quotes."""
    tokens, stray_at = _tokens(typed)
    if stray_at is not None:
        return typed[stray_at] not in diagnosis.QUOTES and typed.rstrip().endswith(";")
    kinds = [token.type for token in tokens]
    return kinds[-1:] == ["SEMICOLON"] and kinds.count("SEMICOLON") > kinds.count("LET")
