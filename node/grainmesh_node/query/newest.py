"""A recall without a query: the newest matches, remembered until they change or one expires."""

from itertools import islice, repeat

from grainmesh_api.calls import Hit, Hits
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_node.query.plan import Plan
from grainmesh_node.storage import keys, validity
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.namespace import NamespaceReader, decoded_bytes
from grainmesh_node.storage.records import NamespaceState

_MAX_KEPT_BYTES = 256 * 1024  # of one answer
_PLAN_BYTES = 2048

_Answer = tuple[list[Grain], NamespaceState, float | None]  # and when the first of them expires


def read(database: Database, namespace: str, plan: Plan, k: int) -> tuple[Hits, NamespaceState]:
    # Every change to a namespace writes its state, and so drops what is kept under that key.
    key = keys.prefix_of(namespace) + keys.STATE
    cached = database.cache.entries.get(key)
    answer: _Answer | None = cached[1].get((plan, k)) if cached else None
    if answer is None or (answer[2] is not None and answer[2] <= database.now_ms()):
        answer = _find(database, namespace, key, plan, k)
    grains, state, _ = answer
    pairs = zip(map(Grain.__copy__, grains), repeat(0.0))
    return Hits(map(tuple.__new__, repeat(Hit), pairs)), state


def _find(database: Database, namespace: str, key: bytes, plan: Plan, k: int) -> _Answer:
    with database.read(namespace) as snapshot:
        reader = NamespaceReader(snapshot, namespace)
        grains = [grain for _, grain in islice(plan.grains(reader, k, keep=True), k)]
        state = reader.load_state()
    may_expire = state.has_lapses is not False and plan.moment.follows_the_clock
    answer = grains, state, _first_end(grains) if may_expire else None
    size_bytes = _PLAN_BYTES + sum(map(decoded_bytes, grains))
    # A consent can run out without any write.
    if plan.kept and not state.has_bases and size_bytes <= _MAX_KEPT_BYTES:
        cached = database.cache.entries.get(key)
        _, answers, kept_bytes = cached or (0, {}, 0)
        if database.cache.keep(snapshot.edition, key, answers, kept_bytes + size_bytes):
            answers[plan, k] = answer
            for grain in grains:
                grain.forms.wanted_again = True
    return answer


def _first_end(grains: list[Grain]) -> float | None:
    ending = filter(validity.can_end, grains)
    return min((validity.end_of(shared_payload(grain)) for grain in ending), default=None)
