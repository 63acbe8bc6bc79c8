"""A recall without a query: the newest matches, remembered until the namespace next changes."""

from itertools import islice, repeat

from grainmesh_api.calls import Hit, Hits
from grainmesh_api.grain import Grain
from grainmesh_node.query.plan import Plan
from grainmesh_node.storage import keys
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.namespace import NamespaceReader, decoded_bytes
from grainmesh_node.storage.records import NamespaceState

_MAX_KEPT_BYTES = 256 * 1024  # of one answer
_PLAN_BYTES = 2048

_Answers = dict[tuple[Plan, int], tuple[list[Grain], NamespaceState]]


def read(database: Database, namespace: str, plan: Plan, k: int) -> tuple[Hits, NamespaceState]:
    # Every change to a namespace writes its state, and so drops what is kept under that key.
    key = keys.prefix_of(namespace) + keys.STATE
    cached = database.cache.entries.get(key)
    grains, state = (cached and cached[1].get((plan, k))) or _find(
        database, namespace, key, plan, k
    )
    pairs = zip(map(Grain.__copy__, grains), repeat(0.0))
    return Hits(map(tuple.__new__, repeat(Hit), pairs)), state


def _find(
    database: Database, namespace: str, key: bytes, plan: Plan, k: int
) -> tuple[list[Grain], NamespaceState]:
    with database.read(namespace) as snapshot:
        reader = NamespaceReader(snapshot, namespace)
        grains = [grain for _, grain in islice(plan.grains(reader, k, keep=True), k)]
        answer = grains, reader.load_state()
    size_bytes = _PLAN_BYTES + sum(map(decoded_bytes, grains))
    # A consent can run out without any write.
    if plan.kept and not answer[1].has_bases and size_bytes <= _MAX_KEPT_BYTES:
        cached = database.cache.entries.get(key)
        answers: _Answers = cached[1] if cached else {}
        if database.cache.keep(snapshot.edition, key, answers, size_bytes):
            answers[plan, k] = answer
            for grain in grains:
                grain.forms.wanted_again = True
    return answer
