"""The SDK's method for CAL, in the form of operations.py."""

from collections.abc import Mapping
from typing import Any

from grainmesh import operations
from grainmesh.arguments import read_of
from grainmesh.operations import Steps
from grainmesh_api import cal
from grainmesh_api.calls import Consistency, Hit
from grainmesh_api.values import DEFAULT_NAMESPACE

_SINGLE = ("count", "exists", "document")


class Answer(list[Any]):
    """The result of a query: a list of hits as from `recall`, or of the values or rows asked for.

    A count, the answer of EXISTS and a document are in `value`, a context or formatted grains in
    `text`, and the answers of a batch in `parts`, by label.
    """

    def __init__(self, result: cal.Result, parts: dict[str, Answer]) -> None:
        self.kind = result.kind
        self.value = result.value
        self.columns = result.columns
        self.text = result.text
        self.details = result.details
        self.warnings = result.warnings
        self.pending = result.pending
        self.parts = parts
        if result.kind == "rows":  # a map has no order on the wire
            self.value = [{name: row[name] for name in result.columns} for row in result.value]
        if type(self.value) is list:
            self.extend(self.value)
        for match in result.matches:
            if match.grain:
                self.append(hit := tuple.__new__(Hit, (match.grain, match.score)))
                if match.explanation:
                    hit.explanation = {part.name: part.value for part in match.explanation}
                if match.hints:
                    hit.hints = match.hints

    def __bool__(self) -> bool:
        return bool(len(self) or self.value or self.parts)

    def __str__(self) -> str:
        return self.text or (str(self.value) if self.kind in _SINGLE else repr(self))

    def __repr__(self) -> str:
        shown = self.value if self.kind in _SINGLE else self.parts or list(self)
        return f"Answer({self.kind} {shown!r})"


def query(
    text: str,
    params: Mapping[str, Any] | None = None,
    *,
    consistency: Consistency = "linearizable",
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[Answer]:
    """Runs a CAL query, such as `RECALL beliefs WHERE subject = $who`. It can only read.

    `params` gives each `$name` a value, which is never read as CAL. A mistake raises
    `InvalidArgument`, with its line, its column and a suggestion.
    """
    call = read_of(cal.Query, consistency, namespace, text, {} if params is None else params)
    result: cal.Result = yield call
    for part in result.parts or [result]:
        if bare := [match for match in part.matches if not match.grain]:
            hashes = [match.hash for match in bare]
            read = operations.get_many(hashes, consistency=consistency, namespace=namespace)
            for match, grain in zip(bare, (yield from read), strict=True):
                match.grain = grain
    return Answer(result, {part.label: Answer(part, {}) for part in result.parts})
