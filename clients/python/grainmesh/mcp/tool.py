"""A tool is one function, or several that `op` chooses from. Their signatures are its schema.

The functions have the form of operations.py: they yield calls and do no I/O.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_type_hints

import msgspec

from grainmesh.operations import Steps
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.json_values import from_json
from grainmesh_api.schema import suggest
from grainmesh_api.values import DEFAULT_NAMESPACE, check_namespace

Function = Callable[..., Steps[Any]]


def about(description: str, **schema: Any) -> msgspec.Meta:
    return msgspec.Meta(description=description, extra_json_schema=schema or None)


def signature_of(name: str, function: Callable[..., Any], hidden: tuple[str, ...]) -> str:
    """Such as `move(task, status, reason?)`."""
    shown = [
        p.name if p.default is p.empty else f"{p.name}?"
        for p in inspect.signature(function).parameters.values()
        if p.name not in hidden
    ]
    return f"{name}({', '.join(shown)})"


def _schema_of(hint: Any) -> dict[str, Any]:
    """Null is taken for any optional argument, and saying so each time would only cost tokens."""
    schema = msgspec.json.schema(hint)
    if choices := schema.pop("anyOf", None):
        choices.remove({"type": "null"})
        schema |= choices[0] if len(choices) == 1 else {"anyOf": choices}
    return {"type": "string"} | schema if "enum" in schema else schema


class _Argument(NamedTuple):
    hint: Any
    schema: dict[str, Any]
    required: bool

    def read(self, given: Any, others: Mapping[str, _Argument]) -> Any:
        choices = self.schema.get("enum")
        if choices and given not in choices:
            homes = [name for name, one in others.items() if given in one.schema.get("enum", ())]
            hint = f", which goes in {homes[0]}" if homes else suggest(str(given), choices)
            raise InvalidArgument(f"must be one of {', '.join(choices)}, not {given!r:.80}{hint}")
        if self.schema.get("type") == "integer" and type(given) is float and given.is_integer():
            given = int(given)  # an integer to JSON Schema, and some models write every number so
        try:
            return msgspec.convert(from_json(given), self.hint)
        except msgspec.ValidationError as error:
            raise InvalidArgument(str(error)[:200]) from None


class _Operation:
    def __init__(self, name: str, function: Function) -> None:
        self.function = function
        self.usage = signature_of(name, function, ("namespace",))
        hints = get_type_hints(function, include_extras=True)
        self.arguments = {
            p.name: _Argument(hints[p.name], _schema_of(hints[p.name]), p.default is p.empty)
            for p in inspect.signature(function).parameters.values()
            if p.name != "namespace"
        }

    def read(self, given: Mapping[str, Any]) -> dict[str, Any]:
        checked = {}
        for name, value in given.items():
            if name not in self.arguments:
                hint = suggest(name, [*self.arguments, "namespace"])
                cause = f"is not an argument of {self.usage}{hint}"
                raise InvalidArgument(cause, field=name[:80])
            try:
                checked[name] = self.arguments[name].read(value, self.arguments)
            except InvalidArgument as error:
                raise error.within(name) from None
        for name, argument in self.arguments.items():
            if argument.required and name not in checked:
                raise InvalidArgument(f"is required by {self.usage}", field=name)
        return checked


class Tool:
    def __init__(
        self,
        name: str,
        description: str,
        does: Function | Mapping[str, Function],
        *,
        reads_only: bool = False,
        erases: bool = False,
    ) -> None:
        self.name, self.reads_only, self.erases = name, reads_only, erases
        self._has_ops = isinstance(does, Mapping)
        functions = does if isinstance(does, Mapping) else {name: does}
        self._operations = {op: _Operation(op, function) for op, function in functions.items()}
        self._names = {name for op in self._operations.values() for name in op.arguments}
        lines = [f"{op.usage}: {op.function.__doc__}" for op in self._operations.values()]
        self.description = "\n".join([description, *lines]) if self._has_ops else description

    def schema(self, pinned: str | None) -> dict[str, Any]:
        """One flat object, since several model providers refuse a choice of schemas at the top."""
        properties: dict[str, Any] = {}
        required = ["op"] if self._has_ops else []
        if self._has_ops:
            properties["op"] = {"type": "string", "enum": list(self._operations)}
        for operation in self._operations.values():
            for name, argument in operation.arguments.items():
                known = properties.setdefault(name, dict(argument.schema))
                if "enum" in known:
                    known["enum"] = sorted({*known["enum"], *argument.schema["enum"]})
                if argument.required and not self._has_ops:
                    required.append(name)
        if pinned is None:
            properties["namespace"] = {"type": "string"}
        closed = {"type": "object", "properties": properties, "additionalProperties": False}
        return closed | {"required": required} if required else closed

    def start(self, arguments: Mapping[str, Any], pinned: str | None) -> Steps[Any]:
        # Some models fill in every argument of the schema, with null for those that they don't use.
        given = {k: v for k, v in arguments.items() if v is not None or k not in self._names}
        named = given.pop("namespace", None)
        namespace = (pinned or DEFAULT_NAMESPACE) if named is None else check_namespace(named)
        if pinned not in (None, namespace):
            cause = f"this server has only the namespace {pinned!r}; leave the argument out"
            raise InvalidArgument(cause, field="namespace")
        op = given.pop("op", None) if self._has_ops else self.name
        if not isinstance(op, str) or op not in self._operations:
            cause = f"must be one of {', '.join(self._operations)}"
            raise InvalidArgument(cause + suggest(str(op), self._operations), field="op")
        operation = self._operations[op]
        return operation.function(namespace=namespace, **operation.read(given))
