"""The answers to DESCRIBE that do not depend on what is stored."""

from typing import Any

from grainmesh_api import cal, limits
from grainmesh_api.schema import COMMON, STATUS, TYPES, Field
from grainmesh_node.cal import compiler, fields, options, parser, reading, searches, stages
from grainmesh_node.cal.formats import FORMATS
from grainmesh_node.query.conditions import ATTRIBUTES

_SEARCHING = {"query": "text", "score": "number", "contradicted": "flag"}


def _row(name: str, kind: str, indexed: bool = False, note: str = "") -> dict[str, Any]:
    return {"field": name, "kind": kind, "indexed": indexed, "note": note}


def _declared(field: Field, note: str = "") -> dict[str, Any]:
    kind = f"list of {field.kind}" if field.repeated else field.kind
    values = " | ".join(field.one_of or (field.shape.fields if field.shape else ()))
    indexed = bool(field.rule.index) or field.name == "created_at"
    return _row(field.name, kind, indexed, "; ".join(filter(None, (note, values))))


def field_rows(type_name: str | None) -> list[dict[str, Any]]:
    """A type's own fields come first. Without a type, those of all the types come last."""
    kinds = [TYPES[type_name]] if type_name else list(TYPES.values())
    owners: dict[str, list[str]] = {}
    own: dict[str, Field] = {}
    for kind in kinds:
        for name in kind.fields.keys() - COMMON.fields.keys():
            owners.setdefault(name, []).append(fields.plural(kind.name))
            own.setdefault(name, kind.fields[name])
    typed = [_declared(own[name], f"of {', '.join(owners[name])}") for name in sorted(own)]
    common = [*map(_declared, COMMON.fields.values())]
    for name in ATTRIBUTES:
        if name in STATUS.fields:
            common.append(_declared(STATUS.fields[name]))
        elif name not in COMMON.fields:
            common.append(_row(name, "flag" if name == "tallied" else "text", name != "tallied"))
    common += [_row(name, kind) for name, kind in _SEARCHING.items()]
    rows = typed + common if type_name else common + typed
    by_name = {row["field"]: row for row in rows}
    return rows + [
        by_name[name] | {"field": alias, "note": f"the same as {name}"}
        for alias, name in fields.ALIASES.items()
        if name in by_name
    ]


def capabilities() -> dict[str, Any]:
    return {
        "cal_version": "1.0",
        "tier": 0,
        "keywords": parser.keywords()[:],
        "types": [*fields.TYPES_BY_PLURAL, *fields.PRIMITIVES_BY_PLURAL],
        "topics": [*compiler.TOPICS],
        "options": [*options.OPTIONS],
        "formats": [*FORMATS],
        "unsupported": [
            *("ADD", "SUPERSEDE", "REVERT", "STREAM", "templates", "IN SCOPE", "the JSON form"),
            *(f"WITH {option}" for option in options.UNSUPPORTED_OPTIONS),
        ],
        "limits": {
            "query_bytes": limits.MAX_QUERY_BYTES,
            "parameters": cal.MAX_PARAMETERS,
            "limit": limits.MAX_PAGE_RESULTS,
            "stages": stages.MAX_STAGES,
            "subquery_nesting": compiler.MAX_NESTING,
            "bindings": compiler.MAX_BINDINGS,
            "operands": compiler.MAX_OPERANDS,
            "batch_statements": compiler.MAX_ENTRIES,
            "sources": compiler.MAX_SOURCES,
            **{f"budget_{unit}": most for unit, most in compiler.MAX_BUDGETS.items()},
            "held_rows": searches.MAX_HELD,
            "read_grains": reading.MAX_READ_GRAINS,
            "seconds": reading.MAX_SECONDS,
        },
    }
