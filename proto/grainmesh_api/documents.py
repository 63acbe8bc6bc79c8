"""The shapes of results in JSON, on the command line and over HTTP."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from grainmesh_api.calls import Change, Hit, Namespace
    from grainmesh_api.grain import Grain


def of_grain(grain: Grain) -> dict[str, Any]:
    return {
        "hash": grain.hash,
        "type": grain.type,
        "namespace": grain.namespace,
        "fields": grain.fields,
        "superseded_by": grain.superseded_by,
        "system_valid_to": grain.system_valid_to,
        "verification_status": grain.verification_status,
        "tallied": grain.tallied,
        "stored_at": grain.stored_at,
    }


def of_hit(hit: Hit) -> dict[str, Any]:
    document = {"score": hit.score, "grain": of_grain(hit.grain)}
    if hit.explanation is not None:
        document["explanation"] = hit.explanation
    if hit.hints:
        document["hints"] = [hint._asdict() for hint in hit.hints]
    return document


def of_namespace(namespace: Namespace) -> dict[str, Any]:
    return {
        "name": namespace.name,
        "grains": namespace.grains,
        "types": namespace.types,
        "superseded": namespace.superseded,
        "forgotten": namespace.forgotten,
    }


def of_change(change: Change) -> dict[str, Any]:
    return {
        "kind": change.kind,
        "hash": change.hash,
        "successor": change.successor,
        "time_ms": change.time_ms,
        "cursor": change.cursor,
        "grain": of_grain(change.grain) if change.grain else None,
    }
