"""Questions with the grains that answer them, and the JSON Lines file that they come in."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from grainmesh_api.calls import check_query
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.formats import jsonl
from grainmesh_api.formats.entries import located
from grainmesh_api.formats.strict_json import parse_json
from grainmesh_api.schema import suggest
from grainmesh_api.values import DEFAULT_NAMESPACE, check_namespace, wrong_kind

_REQUIRED = ("question", "evidence")


class Question(NamedTuple):
    text: str
    evidence: frozenset[str]  # the ids of the grains that answer it
    category: str = ""
    namespace: str = DEFAULT_NAMESPACE


def id_of(value: object) -> str | None:
    """An id may be written as text or as a whole number."""
    return str(value).strip() if type(value) in (str, int) else None


def read(path: Path) -> list[Question]:
    """Keys that it does not know, such as an answer, are left alone."""
    questions = []
    with path.open("rb") as file:
        for number, raw in enumerate(
            iter(partial(file.readline, jsonl.MAX_LINE_BYTES + 1), b""), 1
        ):
            try:
                if text := jsonl.decode_text(raw):
                    questions.append(_question(parse_json(text)))
            except InvalidArgument as error:
                if error.reason == "ERR_JSON":
                    error.cause += "; write one whole object on each line"
                raise located(f"{path}: line {number}", error) from None
    return questions


def _question(line: Any) -> Question:
    if type(line) is not dict:
        raise wrong_kind("one JSON object", line)
    for key in _REQUIRED:
        if key not in line:
            raise InvalidArgument(f'lacks "{key}"{suggest(key, list(line))}')
    text, evidence = line["question"], line["evidence"]
    if type(text) is not str or not text.strip():
        raise wrong_kind("text that is not empty", text).within("question")
    listed = evidence if type(evidence) is list else [] if evidence is None else [evidence]
    ids = list(map(id_of, listed))
    if None in ids:
        raise wrong_kind("an id, as text or a whole number", listed[ids.index(None)]).within(
            "evidence"
        )
    category, namespace = line.get("category"), line.get("namespace")
    return Question(
        check_query(text),
        frozenset(filter(None, ids)),
        "" if category is None else str(category),
        DEFAULT_NAMESPACE if namespace is None else check_namespace(namespace),
    )
