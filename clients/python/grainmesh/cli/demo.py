"""The demo command: a tour of the product on a real server."""

import sys
import tempfile
from shlex import quote
from shutil import which
from typing import TYPE_CHECKING, Any

import click

import grainmesh
from grainmesh.cli.options import embedder_option
from grainmesh.cli.text import say

if TYPE_CHECKING:
    from grainmesh.client import Client

_NAMESPACE = "trip-planner"
_GRAINS: dict[str, dict[str, Any]] = {
    "belief": {"subject": "Maya", "relation": "drinks", "object": "coffee", "confidence": 0.9},
    "event": {"content": "Maya asked for a weekend in Lisbon in May", "role": "user"},
    "state": {"context": {"step": "choose a hotel", "budget_eur": 600}},
    "workflow": {
        "nodes": ["search", "compare", "book"],
        "edges": [{"src": "search", "dst": "compare"}, {"src": "compare", "dst": "book"}],
    },
    "action": {
        "tool_name": "book_flight",
        "input": {"to": "LIS"},
        "content": "The card was declined",
        "is_error": True,
    },
    "observation": {
        "observer_id": "forecast",
        "observer_type": "api",
        "subject": "Lisbon",
        "object": "sunny, 24 °C",
    },
    "goal": {"description": "Book the whole trip for under 600 euros"},
    "reasoning": {"conclusion": "A hotel in Alfama saves the cost of taxis"},
    "consensus": {
        "participating_observers": ["did:key:planner", "did:key:accountant"],
        "threshold": 2,
        "agreement_count": 2,
        "dissent_count": 0,
        "agreed_content": "Fly on Friday evening",
    },
    "consent": {
        "subject_did": "did:key:maya",
        "grantee_did": "did:key:planner",
        "scope": ["store", "retrieve"],
    },
}
_RECALLS: list[tuple[str, dict[str, Any]]] = [
    ("By keyword", {"query": "Lisbon weekend", "mode": "keyword", "k": 2}),
    ("By filter", {"type": "action", "where": {"is_error": True}}),
]
_BY_MEANING = ("By meaning", {"query": "payment problem", "k": 1})


@click.command()
@embedder_option
def demo(embedder: str | None) -> None:
    """See it work, on a temporary server.

    It stores a grain of each type, recalls some, and supersedes one.
    """
    from grainmesh_router.standalone import serve

    with (
        tempfile.TemporaryDirectory(prefix="grainmesh-demo-") as folder,
        serve(folder, port=0, embedder=embedder) as address,
        grainmesh.connect(address) as db,
    ):
        say(f"Started a server on {address}, in a temporary folder.")
        _tour(db)
    _heading("The server is stopped and its folder removed. To keep memories of your own:")
    # After scripts/demo, the virtual environment is not active.
    program = "grainmesh" if which("grainmesh") else f"{quote(sys.executable)} -m grainmesh"
    say(f"  {program} add belief subject=me relation=likes object=tea --data memory")
    say(f'  {program} recall "what do I drink?" --data memory')
    say(f"  {program} serve --data memory    # then open the console that it names")


def _tour(db: Client) -> None:
    from grainmesh.cli import tables

    _heading("Storing one grain of each type")
    addresses = {}
    for type_name, fields in _GRAINS.items():
        addresses[type_name] = db.add(type_name, fields, namespace=_NAMESPACE)
        say(f"{type_name:<13}{addresses[type_name]}")
    db.flush(namespace=_NAMESPACE)

    for title, arguments in [_BY_MEANING, *_RECALLS] if db.describe().dimensions else _RECALLS:
        written = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
        _heading(f"{title}: db.recall({written})")
        tables.show_hits(db.recall(**arguments, namespace=_NAMESPACE), scored="query" in arguments)

    changes = {"object": "green tea"}
    _heading(f"Maya changes her mind: db.supersede(belief, {changes})")
    successor = db.supersede(addresses["belief"], changes, namespace=_NAMESPACE)
    tables.show_history(db.history(successor, namespace=_NAMESPACE))

    _heading("Recall sees only the current version: db.recall('Maya', type='belief')")
    tables.show_hits(db.recall("Maya", type="belief", namespace=_NAMESPACE), scored=True)


def _heading(title: str) -> None:
    click.secho(f"\n{title}", fg="cyan", bold=True)
