"""The tools that store, change, rate and erase grains."""

import inspect
from collections.abc import Callable
from typing import Annotated

from grainmesh import fleet, governance, operations, primitives
from grainmesh.mcp.results import present
from grainmesh.mcp.tool import Tool, about, signature_of
from grainmesh.mcp.tools.arguments import Map, PrimitiveName, TypeName, declared
from grainmesh.operations import Steps
from grainmesh_api import calls, codec, limits
from grainmesh_api.codec import Draft
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.primitives import HOMES, primitive_named
from grainmesh_api.schema import TYPES, type_named, type_of
from grainmesh_api.values import wrong_kind

_NOT_FIELDS = ("fields", "vector", "namespace")
_HELPERS: dict[str, Callable[..., Steps[str]]] = {
    name: fleet.create_task if name == "task" else getattr(primitives, name) for name in HOMES
}
_PARAMETERS = {
    name: {
        p.name: p.default is p.empty
        for p in inspect.signature(helper).parameters.values()
        if p.name not in _NOT_FIELDS
    }
    for name, helper in _HELPERS.items()
}
_USAGE = {name: signature_of(name, helper, _NOT_FIELDS) for name, helper in _HELPERS.items()}
# What a type needs where a rule over several fields decides, which no descriptor can say.
_USUAL = {"event": "content", "workflow": "steps", "action": "tool_name", "reasoning": "conclusion"}
_ITEM_KEYS = frozenset(("type", "primitive", "fields"))
_MAX_LISTED = 100


def _of_primitive(namespace: str, primitive: str, fields: Map) -> Steps[str]:
    parameters = _PARAMETERS[primitive]
    rest = declared(TYPES[HOMES[primitive_named(primitive)]], fields, parameters)
    own = {name: rest[name] for name in parameters if rest.get(name) is not None}
    for name, is_required in parameters.items():
        if is_required and name not in own:
            raise InvalidArgument(f"is required by {_USAGE[primitive]}", field=f"fields.{name}")
    others = {name: value for name, value in rest.items() if name not in parameters}
    return _HELPERS[primitive](**own, fields=others, namespace=namespace)


def _check_kind(type: object, primitive: object) -> None:
    if (type is None) == (primitive is None):
        raise InvalidArgument('give either "primitive" or "type", with "fields"')


def _draft(namespace: str, item: Map) -> Draft:
    if not _ITEM_KEYS.issuperset(item):
        cause = 'is not "primitive", "type" or "fields"'
        raise InvalidArgument(cause, field=min(item.keys() - _ITEM_KEYS)[:80])
    name, primitive, fields = item.get("type"), item.get("primitive"), item.get("fields")
    _check_kind(name, primitive)
    if type(fields) is not dict:
        raise wrong_kind("a map", fields).within("fields")
    if primitive is None:
        kind = type_named(name)
        return codec.encode(kind.name, declared(kind, fields), namespace)
    call = next(_of_primitive(namespace, primitive_named(primitive), fields))
    if not isinstance(call, calls.Add):
        raise InvalidArgument(f"a {primitive} needs a call of its own", field="primitive")
    return call.drafts[0]


def _remember(
    namespace: str,
    primitive: PrimitiveName | None = None,
    type: TypeName | None = None,
    fields: Map | None = None,
    grains: Annotated[
        list[Map] | None, about("Instead, several {primitive or type, fields}: all or none")
    ] = None,
) -> Steps[Map]:
    if grains is not None:
        if primitive or type or fields:
            cause = 'goes alone; each item has its "primitive" or "type" and its "fields"'
            raise InvalidArgument(cause, field="grains")
        limits.check_batch(len(grains), 0)
        drafts = calls.collect_batch(_draft(namespace, item) for item in grains)
        return {"hashes": (yield calls.Add(namespace, drafts)) if drafts else []}
    _check_kind(type, primitive)
    if type:
        adding = operations.add(type, declared(TYPES[type], fields or {}), namespace=namespace)
    else:
        adding = _of_primitive(namespace, str(primitive), fields or {})
    return {"hash": (yield from adding)}


def changes_to(namespace: str, hash: str, changes: Map, primitive: str | None = None) -> Steps[Map]:
    old = yield from operations.get(hash, namespace=namespace)
    kind = TYPES[HOMES[primitive_named(primitive)]] if primitive else type_of(old.blob[2])
    return declared(
        kind, changes, [name for name in old.fields if name != "type" and name not in kind.accepted]
    )


def _supersede(
    namespace: str,
    hash: str,
    changes: Annotated[Map, about("Fields as recall names them; null removes one")],
    primitive: Annotated[PrimitiveName | None, about("Promotes a fact to this primitive")] = None,
) -> Steps[Map]:
    changes = yield from changes_to(namespace, hash, changes, primitive)
    if primitive:
        step = primitives.promote(hash, primitive_named(primitive), changes, namespace=namespace)
    else:
        step = operations.supersede(hash, changes, namespace=namespace)
    return {"hash": (yield from step)}


def _feedback(namespace: str, hash: str, success: bool) -> Steps[Map]:
    worth = yield from primitives.feedback(hash, success, namespace=namespace)
    return {"successes": worth.successes, "failures": worth.failures}


def _forget_grain(namespace: str, hash: str, justification: str = "") -> Steps[Map]:
    """one version; the others stay"""
    yield from operations.forget(hash, justification=justification, namespace=namespace)
    return {"erased": 1}


def _forget_subject(namespace: str, name: str, mentions: bool = False) -> Steps[Map]:
    """all that has this subject, object or user_id; with mentions, all that names it"""
    done = yield from governance.forget_subject(name, mentions=mentions, namespace=namespace)
    return {"erased": done.count} | present(
        kept=done.kept[:_MAX_LISTED],
        more_kept=len(done.kept[_MAX_LISTED:]),
        derived=done.derived[:_MAX_LISTED],
        more_derived=len(done.derived[_MAX_LISTED:]),
    )


def _needs(name: str) -> str:
    return f"{name}({', '.join(field.name for field in TYPES[name].required) or _USUAL[name]})"


REMEMBER = Tool(
    "remember",
    "Store something for later sessions and other agents. Give a primitive (when in doubt, fact) "
    "or a grain type, and its fields. To correct a memory, supersede it instead.\n"
    f"Primitives: {', '.join(_USAGE.values())}\n"
    f"Types: {', '.join(map(_needs, TYPES))}\n"
    "Any may also have tags, importance and confidence (0 to 1), user_id, session_id, "
    "valid_from, valid_to, derived_from (hashes), and extra (a map of your own fields).",
    _remember,
)
SUPERSEDE = Tool(
    "supersede",
    "Correct or update a memory: stores a new version with these changes. The old one leaves "
    "recall and stays in history.",
    _supersede,
)
FEEDBACK = Tool(
    "feedback", "Report whether using a memory went well, which moves its rank.", _feedback
)
FORGET = Tool(
    "forget",
    "Erase for good, only when the user asks for it. Grains listed as derived are not erased.",
    {"grain": _forget_grain, "subject": _forget_subject},
    erases=True,
)
