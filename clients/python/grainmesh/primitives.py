"""The SDK's methods for the primitives, their worth and decay, in the form of operations.py."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from math import ceil
from typing import Any

from grainmesh import operations
from grainmesh.arguments import Fields, Named, Span, call_of, map_of, seconds_of
from grainmesh.operations import Steps, When
from grainmesh_api import primitive_calls
from grainmesh_api.arguments import check_addresses, joined
from grainmesh_api.calls import Call, Page
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.grain import Grain
from grainmesh_api.primitive_calls import CachedReasoning, Decay, Worth
from grainmesh_api.primitives import HOMES, NATURAL, Primitive
from grainmesh_api.schema import TYPES
from grainmesh_api.values import DEFAULT_NAMESPACE, Vector

Object = str | Mapping[str, Any]


@contextmanager
def _known_as(arguments: Mapping[str, str]) -> Iterator[None]:
    """An error names the caller's argument, not the field that it became."""
    try:
        yield
    except InvalidArgument as error:
        field, bracket, rest = error.field.partition("[")
        error.field = arguments.get(field, field) + bracket + rest
        raise


def _require(**texts: object) -> None:
    """For those that the grain's type would let a caller leave out."""
    for name, text in texts.items():
        if text is None or (isinstance(text, str) and not text.strip()):
            raise InvalidArgument("must not be empty", reason="ERR_EMPTY", field=name)


def _add(
    primitive: Primitive,
    own: Mapping[str, Any],
    fields: Fields,
    vector: Vector | None,
    namespace: str,
    **known_as: str,
) -> Steps[str]:
    kind = TYPES[HOMES[primitive]]
    fields = map_of(fields)
    if "primitive" in fields:
        raise InvalidArgument("is set by the call itself", field="primitive")
    mark = None if NATURAL.get(kind.code) == primitive else primitive
    listed = {n: [*value] if isinstance(value, tuple | set) else value for n, value in own.items()}
    given = joined(fields, listed | {"primitive": mark})
    with _known_as(known_as):
        return (yield from operations.add(kind.name, given, vector=vector, namespace=namespace))


def fact(
    subject: str,
    relation: str,
    object: Object,
    *,
    fields: Fields = None,
    vector: Vector | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Stores something that is true. When in doubt write this; it can be promoted later."""
    own = {"subject": subject, "relation": relation, "object": object}
    return _add("fact", own, fields, vector, namespace)


def decision(
    subject: str,
    choice: Object,
    *,
    rationale: str | None = None,
    alternatives: Sequence[str] = (),
    fields: Fields = None,
    vector: Vector | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Stores a policy or choice, with why it was made. To change it, supersede its `object`."""
    own = {"subject": subject, "relation": "decided", "object": choice}
    why = {"decision_rationale": rationale, "decision_alternatives": alternatives}
    names = {"decision_rationale": "rationale", "decision_alternatives": "alternatives"}
    return _add("decision", own | why, fields, vector, namespace, object="choice", **names)


def episode(
    summary: str,
    *,
    start: When | None = None,
    end: When | None = None,
    facts: Collection[Named] = (),
    fields: Fields = None,
    vector: Vector | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Stores something that went on for a while, linked to the facts that it gave rise to."""
    links = [{"hash": h, "relation_type": "supports"} for h in check_addresses(facts, "facts")]
    own = {"content": summary, "timestamp_ms": start, "episode_end": end, "related_to": links}
    names = {"content": "summary", "timestamp_ms": "start", "episode_end": "end"}
    return _add("episode", own, fields, vector, namespace, **names)


def entity(
    name: str,
    kind: str = "thing",
    *,
    aliases: Collection[str] = (),
    fields: Fields = None,
    vector: Vector | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Stores a person, organization, project, place or other thing, with its other names."""
    own = {"subject": name, "relation": "is_a", "object": kind, "entity_aliases": aliases}
    names = {"subject": "name", "object": "kind", "entity_aliases": "aliases"}
    return _add("entity", own, fields, vector, namespace, **names)


def strategy(
    when: str,
    do: str | Sequence[str],
    *,
    fields: Fields = None,
    vector: Vector | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Stores a pattern of behaviour: when this happens, do that."""
    _require(do=do)
    own = {"trigger": when, "steps": [do] if isinstance(do, str) else do}
    return _add("strategy", own, fields, vector, namespace, trigger="when", steps="do", nodes="do")


def workflow(
    name: str,
    steps: Sequence[str],
    *,
    checkpoints: Collection[str] = (),
    fields: Fields = None,
    vector: Vector | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Stores a recipe. `checkpoints` are the steps after which a run can be taken up again."""
    _require(name=name)
    own = {"subject": name, "steps": steps, "workflow_checkpoints": checkpoints}
    names = {"subject": "name", "nodes": "steps", "workflow_checkpoints": "checkpoints"}
    return _add("workflow", own, fields, vector, namespace, **names)


def skill(
    name: str,
    template: str,
    *,
    description: str | None = None,
    context: Mapping[str, Any] | None = None,
    fields: Fields = None,
    vector: Vector | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Stores a capability, as a prompt template with the context that it needs."""
    _require(template=template)
    own = {"tool_name": name, "skill_template": template, "tool_description": description}
    rest = {"context": context, "action_phase": "definition"}
    names = {"tool_name": "name", "skill_template": "template", "tool_description": "description"}
    return _add("skill", own | rest, fields, vector, namespace, **names)


def event(
    content: str,
    *,
    source: str | None = None,
    at: When | None = None,
    metadata: Mapping[str, Any] | None = None,
    fields: Fields = None,
    vector: Vector | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Stores something that happened at one moment."""
    own = {"content": content, "source_type": source, "timestamp_ms": at, "context": metadata}
    names = {"source_type": "source", "timestamp_ms": "at", "context": "metadata"}
    return _add("event", own, fields, vector, namespace, **names)


def reasoning(
    question: str,
    conclusion: str,
    *,
    thinking: str | None = None,
    premises: Collection[Named] = (),
    fields: Fields = None,
    vector: Vector | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Stores a chain of thought under its question, which alone is embedded."""
    _require(question=question, conclusion=conclusion)
    own = {"subject": question, "embedding_text": question, "conclusion": conclusion}
    how = {"thinking_content": thinking, "premises": check_addresses(premises, "premises")}
    names = {"subject": "question", "thinking_content": "thinking"}
    return _add("reasoning", own | how, fields, vector, namespace, **names)


def hyperedge(
    label: str,
    members: Sequence[Named],
    *,
    fields: Fields = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Joins 3 to 100 grains, in order. A hit on one has the others in its `hints`."""
    given = map_of(fields)
    hash: str = yield call_of(primitive_calls.AddHyperedge, namespace, label, members, given)
    return hash


def hyperedges(grain: Named, *, namespace: str = DEFAULT_NAMESPACE) -> Call[Page[Grain]]:
    """Iterates over the hyperedges that a grain, or an earlier version, is in; newest first."""
    call: Call[Page[Grain]] = call_of(
        primitive_calls.ListHyperedges, namespace, grain, "", hash="grain"
    )
    return call


def promote(
    fact: Named, primitive: Primitive, fields: Fields = None, *, namespace: str = DEFAULT_NAMESPACE
) -> Steps[str]:
    """Supersedes a fact with a version that is another primitive, and has these fields set.

    It raises as `supersede` does. The fact stays in the history, and its worth carries over.
    """
    terms = (fact, primitive, map_of(fields))
    hash: str = yield call_of(primitive_calls.Promote, namespace, *terms, hash="fact")
    return hash


def resolve(name: str, *, namespace: str = DEFAULT_NAMESPACE) -> Steps[Grain | None]:
    """The entity with that name or alias, in any case. Raises `Conflict` for a shared alias."""
    found: Grain | None = yield call_of(primitive_calls.ResolveEntity, namespace, name)
    return found


def add_aliases(
    entity: Named, aliases: Collection[str], *, namespace: str = DEFAULT_NAMESPACE
) -> Steps[str]:
    """Gives an entity more names, by any of its versions, and returns the one that has them."""
    hash: str = yield call_of(primitive_calls.AddAliases, namespace, entity, aliases, hash="entity")
    return hash


def find_reasoning(
    question: str = "",
    *,
    vector: Vector | None = None,
    min_similarity: float | None = None,
    min_worth: float | None = None,
    k: int = 1,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[list[CachedReasoning]]:
    """Reasonings to use again: by default at a cosine of 0.88 or more, and a worth above 0.7."""
    terms = (question, vector, min_similarity, min_worth, k)
    found: list[CachedReasoning] = yield call_of(primitive_calls.FindReasoning, namespace, *terms)
    return found


def feedback(grain: Named, success: bool, *, namespace: str = DEFAULT_NAMESPACE) -> Steps[Worth]:
    """Records that using a grain went well or badly, and returns its worth."""
    after: Worth = yield call_of(
        primitive_calls.GiveFeedback, namespace, grain, success, hash="grain"
    )
    return after


def worth(grain: Named, *, namespace: str = DEFAULT_NAMESPACE) -> Steps[Worth]:
    """A grain's successes and failures, their share with its Wilson bound, and its activation."""
    found: Worth = yield call_of(primitive_calls.GetWorth, namespace, grain, hash="grain")
    return found


def set_decay(
    half_lives: Mapping[str, Span | None] | None = None,
    *,
    strength: float | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[None]:
    """Replaces a namespace's settings for decay. What is not given goes back to its default.

    A half-life is a timedelta or seconds; None or 0 means no decay. `strength` is the share of its
    score that a grain can lose to age, and gain or lose by its worth.
    """
    given: Any = {} if half_lives is None else half_lives
    if isinstance(given, Mapping):
        spans = {name: timedelta() if span is None else span for name, span in given.items()}
        given = {n: ceil(seconds_of(span, f"half_lives.{n!s:.80}")) for n, span in spans.items()}
    yield call_of(primitive_calls.SetDecay, namespace, given, strength)


def get_decay(*, namespace: str = DEFAULT_NAMESPACE) -> Steps[Decay]:
    """Every primitive's half-life in seconds, 0 if it does not decay, and the strength."""
    decay: Decay = yield call_of(primitive_calls.GetDecay, namespace)
    return decay
