"""Uses and worth among replicas, across a slot move, and through the stubs."""

import grpc
import pytest

from grainmesh_api import request_ids
from grainmesh_api.v1 import grain_pb2, primitives_pb2, service_pb2, value_pb2
from grainmesh_api.v1.primitives_pb2_grpc import PrimitiveServiceStub
from grainmesh_api.v1.service_pb2_grpc import MemoryServiceStub
from tests.support.cluster_load import assert_sound
from tests.support.grains import belief
from tests.support.hosted_cluster import hosted_cluster
from tests.support.nodes import wait_until
from tests.support.processes import run_here


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with hosted_cluster(tmp_path_factory.mktemp("cluster")) as hosted:
        yield hosted


def test_the_stubs_write_filter_and_retry(cluster):
    with grpc.insecure_channel(cluster.address) as channel:
        memory, stub = MemoryServiceStub(channel), PrimitiveServiceStub(channel)
        entity = grain_pb2.Grain(
            primitive="entity",
            subject="Robert",
            relation="is_a",
            object=value_pb2.Value(string_value="person"),
            belief=grain_pb2.Belief(entity_aliases=["Bob"]),
        )
        address = memory.Add(service_pb2.AddRequest(grain=entity)).hash
        found = stub.ResolveEntity(primitives_pb2.ResolveEntityRequest(name="bob")).entity
        assert (found.hash, found.grain.primitive) == (address, "entity")
        count = service_pb2.CountRequest()
        count.selection.where.condition.field = "primitive"
        for primitive, expected in (("entity", 1), ("fact", 0)):
            count.selection.where.condition.value.string_value = primitive
            assert memory.Count(count).count == expected

        feedback = primitives_pb2.GiveFeedbackRequest(hash=address)
        with pytest.raises(grpc.RpcError, match="success"):
            stub.GiveFeedback(feedback)
        feedback.success, feedback.request_id = False, request_ids.mint().hex()
        assert [stub.GiveFeedback(feedback).worth.failures for _ in range(4)] == [1] * 4


def test_replicas_agree_on_uses_and_a_move_keeps_everything(cluster):
    db, name = cluster.connect(), cluster.namespace_in(1)
    within = {"namespace": name}
    facts = [db.add("belief", belief(created_at=1000 + n), **within) for n in range(3)]
    db.primitives.hyperedge("drinks", facts, **within)
    db.primitives.entity("Ann", aliases=["Annie"], **within)
    db.feedback(facts[0], False, **within)
    db.set_decay({"fact": 10**9}, strength=0.3, **within)
    for replica in range(3):
        cluster.connect((1, replica)).recall("coffee", **within)
    wait_until(lambda: all(db.worth(fact, **within).used_at for fact in facts))
    assert_sound(cluster.cells)

    def observed():
        return (
            [(w.failures, w.used_at) for w in (db.worth(fact, **within) for fact in facts)],
            {hit.grain.hash: hit.hints for hit in db.recall(**within)},
            db.primitives.resolve("annie", **within).hash,
            db.get_decay(**within),
        )

    before = observed()
    run_here("cluster", "drain", "--server", cluster.address, "--cell", 1).ok()
    assert observed() == before
    assert_sound(cluster.cells)
