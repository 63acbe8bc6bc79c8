"""The cluster's own quorum outcomes, as Consensus grains."""

from contextlib import closing

import pytest

import grainmesh
from grainmesh import SYSTEM_NAMESPACE
from grainmesh_api.slots import slot_of
from grainmesh_consensus.etcd.client import rpc
from grainmesh_consensus.etcd.identity import Identity
from grainmesh_node.cell import outcomes
from grainmesh_node.cell.outcomes import ELECTED, HAS_MEMBERS, TOOK_SLOTS
from grainmesh_node.state import commands
from grainmesh_router.admin import balancing
from tests.support.cluster_load import assert_sound
from tests.support.embedding_server import embedding_server
from tests.support.hosted_cluster import KEYS, etcd_of, hosted_cluster
from tests.support.nodes import wait_until
from tests.support.running_cluster import running_cluster

NAMES = ["r0", "r1", "r2"]


@pytest.fixture
def endpoint():
    with embedding_server(16) as server:
        yield server


@pytest.fixture
def cluster(endpoint, tmp_path):
    with hosted_cluster(tmp_path, endpoint.source, attests=True) as hosted:
        yield hosted


def recorded(db, cell, relation):
    where = {"subject": f"cell {cell}", "relation": relation}
    return list(db.scan(where=where, namespace=SYSTEM_NAMESPACE))[::-1]


def awaited(db, cell, relation, **details):
    """The fields of the one grain that has these details."""

    def matching():
        grains = recorded(db, cell, relation)
        return [g for g in grains if details.items() <= g.fields["agreed_content"].items()]

    wait_until(matching)
    [grain] = matching()
    assert (grain.type, grain.tallied) == ("consensus", True)
    return grain.fields


def attestation_of(cluster, key):
    wait_until(lambda: cluster.replicas[key].running)
    return cluster.replicas[key].running.duties.attestation


def has_proposed_all(cluster, key, count):
    attestation = attestation_of(cluster, key)
    seen = list(attestation._witnessed.values())
    return len(seen) >= count and not any(seen) and not attestation._unrecorded


def elect_another(cell):
    """Hands the lead to the next member, and returns its name and term."""
    with closing(etcd_of(cell)) as etcd:
        before, ids = etcd.status(), {m.name: m.ID for m in etcd.members()}
    old = next(number for number, name in enumerate(NAMES) if ids[name] == before.leader)
    new = NAMES[old - 1]
    with closing(etcd_of(cell, old)) as etcd:
        etcd._maintenance.MoveLeader(rpc.MoveLeaderRequest(targetID=ids[new]), 30)
        wait_until(lambda: etcd.status().raftTerm > before.raftTerm)
        return new, etcd.status().raftTerm


def test_each_outcome_is_recorded_once_and_the_record_moves_with_its_slot(cluster, endpoint):
    db = cluster.connect()
    for cell in range(2):
        members = awaited(db, cell, HAS_MEMBERS, members=NAMES, generation=1)
        status = cluster.replicas[cell, 0].status()
        election = awaited(db, cell, ELECTED, term=status.term, log_epoch=status.log_epoch)
        assert election["object"] == election["agreed_content"]["leader"] == status.leader
        for fields in (members, election):
            witnesses = fields["participating_observers"]
            assert set(witnesses) <= set(NAMES)
            assert fields["agreement_count"] == len(set(witnesses)) >= fields["threshold"] == 2
            assert fields["dissent_count"] == 0
    first = awaited(db, 1, TOOK_SLOTS, move=1, source=0, slots=list(range(512, 1024)))
    assert slot_of(SYSTEM_NAMESPACE) in first["agreed_content"]["slots"]

    balancing.rebalance(cluster.cells, {1: True})
    assert awaited(db, 0, TOOK_SLOTS, move=2)["object"] == "cell 1"
    cluster.await_whole()
    cluster.stop((1, 2))
    cluster.start((1, 2))  # which sees its cell's leader and members anew
    wait_until(lambda: all(has_proposed_all(cluster, key, 2) for key in KEYS))
    contents = [g.fields["agreed_content"] for g in db.scan(namespace=SYSTEM_NAMESPACE)]
    assert [contents.count(content) for content in contents] == [1] * len(contents)
    assert [len(recorded(db, cell, TOOK_SLOTS)) for cell in range(2)] == [1, 1]
    assert db.namespaces() == []
    db.flush(namespace=SYSTEM_NAMESPACE)
    assert [text for text in endpoint.texts if "cell" in text] == []
    assert_sound(cluster.cells)


def test_terms_that_pass_while_the_owning_cell_is_down_are_recorded_later(cluster):
    owners = [key for key in KEYS if key[0] == 1]
    cluster.stop(*owners)
    waiting, elected = attestation_of(cluster, (0, 0))._unrecorded, []
    for _ in range(2):
        elected.append(elect_another(0))
        wait_until(
            lambda: any(
                attest.fields["agreed_content"].get("term") == elected[-1][1]
                for attest in list(waiting)
            )
        )
    for key in owners:
        cluster.start(key)
    for leader, term in elected:
        assert awaited(cluster.connect(), 0, ELECTED, term=term)["object"] == leader


def test_only_those_who_saw_it_are_named_and_only_once_they_are_a_majority(cluster):
    db, (one, two, three) = cluster.connect(), [attestation_of(cluster, (0, n)) for n in range(3)]
    one._see(outcomes.election("r0", 10**6))
    two._see(outcomes.election("r1", 10**6))
    for witness in (one, three):
        witness._see(outcomes.election("r2", 10**6 + 1))
    fields = awaited(db, 0, ELECTED, term=10**6 + 1)
    assert (fields["participating_observers"], fields["dissent_count"]) == (["r0", "r2"], 0)
    assert 10**6 not in [g.fields["agreed_content"]["term"] for g in recorded(db, 0, ELECTED)]

    with pytest.raises(grainmesh.Denied, match="read-only"):
        cluster.cells.client(1).propose(commands.Admit({SYSTEM_NAMESPACE: (1, b"h")}, None, False))
    for id, given in ((b"", fields), (b"id", {"subject": "cell 0"})):
        with pytest.raises(grainmesh.InvalidArgument):
            cluster.cells.client(1).propose(commands.Attest(id, given, 0))


def test_a_membership_that_returns_to_an_earlier_set_is_another_outcome(tmp_path):
    with (
        running_cluster(tmp_path, "--cells", 1, "--replicas", 1, "--embedder", "none") as up,
        grainmesh.connect(up.address) as db,
    ):
        awaited(db, 0, HAS_MEMBERS, members=["r0"], generation=1)
        up.command("add-replica", "--cell", 0).ok()
        grown = awaited(db, 0, HAS_MEMBERS, members=["r0", "r1"], generation=2)
        assert grown["participating_observers"] == ["r0", "r1"]
        up.command("remove-replica", "--cell", 0, "--replica", "r1").ok()
        awaited(db, 0, HAS_MEMBERS, members=["r0"], generation=3)


def test_ids_tell_apart_cells_logs_and_kinds():
    logs = [Identity("c", 0, "first"), Identity("c", 1, "first"), Identity("c", 0, "recovered")]
    seen = [outcomes.election("r0", 2), outcomes.election("r0", 3), outcomes.membership(["r0"], 2)]
    assert len({outcome.attested(log, ["r0"], 1, 0).id for log in logs for outcome in seen}) == 9
