"""A graph that stops to ask. As a program, it answers a thread's question through a server."""

import json
import operator
import sys
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

import grainmesh
from grainmesh.langgraph import GrainmeshSaver, GrainmeshStore


class Order(TypedDict):
    steps: Annotated[list, operator.add]


def draft(state, runtime):
    runtime.store.put(("orders",), "draft", {"by": "the first run"})
    return {"steps": ["drafted"]}


def approve(state):
    return {"steps": [interrupt("ship it?")]}


def ship(state, runtime):
    return {"steps": [f"shipped for {runtime.store.get(('orders',), 'draft').value['by']}"]}


def ordering(db, space):
    builder = StateGraph(Order).add_sequence([draft, approve, ship]).add_edge(START, "draft")
    saver = GrainmeshSaver(db, namespace=f"{space}/checkpoints")
    return builder.compile(saver, store=GrainmeshStore(db, namespace=f"{space}/store"))


def thread(name, **more):
    return {"configurable": {"thread_id": name, **more}}


if __name__ == "__main__":
    address, space, name, answer = sys.argv[1:]
    with grainmesh.connect(address, timeout=120) as db:
        print(json.dumps(ordering(db, space).invoke(Command(resume=answer), thread(name))))
