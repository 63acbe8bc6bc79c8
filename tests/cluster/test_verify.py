import json

import msgspec
import pytest

import grainmesh
from grainmesh_api import merging
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_node.state.transaction import TextChange
from grainmesh_node.storage import keys, records
from grainmesh_node.text.updates import update_of
from grainmesh_router.standalone import serve
from tests.support.cluster_load import note
from tests.support.nodes import opened, rows
from tests.support.processes import run_here


def first_row(node, name, kind):
    return min(rows(node.database, keys.prefix_of(name) + kind).items())


def corrupt_blob(node, name):
    key, value = first_row(node, name, keys.RECORD)
    record = records.decode_record(value)
    damaged = msgspec.structs.replace(record, blob=record.blob.replace(b"coffee", b"toffee"))
    node.database.write({key: records.encode(damaged)})


def garble_record(node, name):
    node.database.write({first_row(node, name, keys.RECORD)[0]: b"\xc1"})


def lose_index_key(node, name):
    node.database.write({first_row(node, name, keys.INDEX)[0]: None})


def break_journal(node, name):
    key, value = first_row(node, name, keys.JOURNAL)
    node.database.write({key: bytes(32) + value[32:]})


def let_index_drift(node, name):
    node.views.texts._take([update_of(name, TextChange(1))])


def diverge(node, name):
    node.database.write({first_row(node, name, keys.OUTCOME)[0]: None})


DAMAGE = {
    corrupt_blob: "does not match its address",
    garble_record: "damaged",
    lose_index_key: "missing from a structural index",
    break_journal: "journal is broken",
    let_index_drift: "keyword index lacks 1",
}


def verify(*options):
    result = run_here("verify", "--json", *options)
    findings = json.loads(result.out)
    assert (result.code != 0) == any(finding["problems"] for finding in findings)
    return findings


@pytest.mark.parametrize("damage", DAMAGE, ids=lambda damage: damage.__name__)
def test_damage_is_found_in_a_folder_and_through_a_server(tmp_path, damage):
    with opened(tmp_path) as (db, _):
        note(db, "coffee"), note(db, "tea")
    assert "sound" in run_here("verify", "--data", tmp_path).ok()
    with opened(tmp_path) as (db, node):
        damage(node, "default")
        note(db, "later")
    assert DAMAGE[damage] in verify("--data", tmp_path)[0]["problems"][0]
    with serve(tmp_path, port=0, embedder="none") as address:
        assert DAMAGE[damage] in verify("--server", address)[0]["problems"][0]
        assert "no replicas" in run_here("verify", "--server", address, "--repair").err


def test_each_kind_of_damage_is_found_in_its_replica_and_repaired(cluster):
    db, name = cluster.connect(), cluster.namespace_in(1)
    note(db, "coffee", name), note(db, "tea", name)
    for turn, (damage, problem) in enumerate({**DAMAGE, diverge: "digest differs"}.items()):
        node = cluster.node((1, turn % 3))
        node.log.barrier()
        damage(node, name)
        [faulty] = [found for found in verify("--server", cluster.address) if found["problems"]]
        assert (faulty["cell"], faulty["replica"]) == (1, f"r{turn % 3}")
        assert problem in faulty["problems"][0]
        after = verify("--server", cluster.address, "--repair")
        assert [found["replica"] for found in after if found["repaired"]] == [faulty["replica"]]
        assert not any(found["problems"] for found in after)


def test_a_corrupt_blob_is_never_served_and_another_replica_answers(cluster):
    name = cluster.namespace_in(0)
    added = note(cluster.connect(), "coffee", name)
    for key in ((0, 0), (0, 1)):
        cluster.node(key).log.barrier()
        corrupt_blob(cluster.node(key), name)
    with pytest.raises(grainmesh.Error, match="grainmesh verify"):
        cluster.connect((0, 0)).get(added, namespace=name)
    get = pb.GetRequest(namespace=name, hash=added).SerializeToString()
    router = cluster.cells.link(cluster.address).channel
    for _ in range(6):
        for db in (cluster.connect(), cluster.connect(cluster.nodes[:3])):
            assert db.get(added, namespace=name).fields["content"] == "coffee"
            assert db.recall("coffee", namespace=name)[0].grain.hash == added
        merged = router.invoke("Merge", merging.write_request([("Get", get)] * 2), 30)
        replies = map(pb.GetResponse.FromString, merging.read_reply(merged))
        assert [reply.grain.grain.event.content for reply in replies] == ["coffee"] * 2


def test_a_replica_that_meets_a_corrupt_blob_in_apply_restores_itself(cluster):
    db, name = cluster.connect((0, 1)), cluster.namespace_in(0)
    added = note(db, "coffee", name)
    cluster.node((0, 0)).log.barrier()
    corrupt_blob(cluster.node((0, 0)), name)
    newer = db.supersede(added, {"content": "tea"}, namespace=name)
    history = cluster.connect((0, 0)).history(newer, namespace=name)
    assert [grain.fields["content"] for grain in history] == ["coffee", "tea"]
