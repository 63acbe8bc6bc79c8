"""A compiled query: checked in full, with its parameters in place, and ready to be run often."""

from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec.structs import replace

from grainmesh_api.calls import Mode, Selection
from grainmesh_api.filters import Filter, Group
from grainmesh_api.limits import MAX_PAGE_RESULTS
from grainmesh_node.cal.fields import Column
from grainmesh_node.cal.syntax import Node

_LISTED_FOR_A_BUDGET = 200

Rows = Literal["grains", "values", "groups", "count"]


@dataclass(frozen=True, slots=True)
class Address:
    """An address, or the first digits of one."""

    at: Node
    digits: str


@dataclass(frozen=True, slots=True)
class SessionOf:
    grain: Address


@dataclass(frozen=True, slots=True)
class Awaited:
    """In a condition, the list for "in" while some of its values must still be read."""

    known: list[Any]
    lookups: list[Address | SessionOf | Pipeline]
    only_text: bool


@dataclass(slots=True)
class Find:
    """The grains of a selection: the newest first, or the best matches of `text` first."""

    selection: Selection
    awaits: bool = False  # whether its filter holds an Awaited
    text: str = ""
    about: str = ""  # a subject; without `text`, it is searched for if no grain has it
    mode: Mode | None = None
    explain: bool = False
    least_score: float | None = None
    contradicted: bool | None = None


def narrowed(selection: Selection, test: Filter) -> Selection:
    where = selection.where
    tests = where.filters if isinstance(where, Group) and where.quantifier == "all_of" else [where]
    joined = Group("all_of", [test, *filter(None, tests)]) if where else test
    return replace(selection, where=joined)


@dataclass(frozen=True, slots=True)
class Versions:
    of: Address


@dataclass(frozen=True, slots=True)
class Combination:
    operator: str  # union, intersect, except or coalesce
    operands: list[Pipeline]


@dataclass(frozen=True, slots=True)
class Sort:
    keys: list[tuple[Column, bool]]  # each with whether it descends


@dataclass(frozen=True, slots=True)
class Slice:
    offset: int
    limit: int | None


@dataclass(frozen=True, slots=True)
class Dedup:
    column: Column


@dataclass(frozen=True, slots=True)
class Extract:
    column: Column


@dataclass(frozen=True, slots=True)
class Tally:
    column: Column


@dataclass(frozen=True, slots=True)
class Count:
    pass


Stage = Sort | Slice | Dedup | Extract | Tally | Count


@dataclass(slots=True)
class Projection:
    content: list[Column] = field(default_factory=list)
    attributes: list[Column] = field(default_factory=list)


@dataclass(slots=True)
class Style:
    format: str = "markdown"
    level: str = "standard"  # or summary, full, or "fitting" for the fullest that fits
    iso_times: bool = False


@dataclass(slots=True, eq=False)
class Pipeline:
    at: Node
    source: Find | Versions | Combination
    stages: list[Stage] = field(default_factory=list)
    rows: Rows = "grains"
    default_limit: int = 20
    selected: list[Column] = field(default_factory=list)
    projection: Projection | None = None
    style: Style | None = None
    detects_contradictions: bool = False
    name: str = ""  # from LET

    @property
    def is_limited(self) -> bool:
        return any(type(stage) is Slice and stage.limit for stage in self.stages)

    @property
    def moment(self) -> Selection:
        """Its selection, less the type and the filter."""
        if not isinstance(self.source, Find):
            return Selection()
        return replace(self.source.selection, type=None, where=None)

    @property
    def most_rows(self) -> int:
        return MAX_PAGE_RESULTS if self.is_limited else self.default_limit

    @property
    def most_as_a_source(self) -> int:
        """A listing offers enough to fill a budget. Far down a search, there is only noise."""
        lists = isinstance(self.source, Find) and not (self.source.text or self.source.about)
        return max(self.most_rows, _LISTED_FOR_A_BUDGET) if lists else self.most_rows


@dataclass(slots=True)
class Assembly:
    at: Node
    sources: dict[str, Pipeline]  # by label, in the order of priority
    name: str = ""
    intent: str = ""
    budget: int = 4000
    unit: str = "tokens"
    style: Style = field(default_factory=Style)
    dedup: Column | None = None


@dataclass(frozen=True, slots=True)
class Exists:
    address: Address


@dataclass(frozen=True, slots=True)
class Diff:
    old: Address
    new: Address


@dataclass(frozen=True, slots=True)
class Describe:
    topic: str
    type: str | None


@dataclass(frozen=True, slots=True)
class Batch:
    entries: dict[str, Statement]


Statement = Pipeline | Assembly | Exists | Diff | Describe | Batch


@dataclass(frozen=True, slots=True)
class Program:
    at: Node
    statement: Statement
    bindings: list[Pipeline]
    explains: bool
    warnings: list[str]
    follows_the_clock: bool
