"""The calls that name their namespaces in a way of their own."""

import pytest

from grainmesh import Denied
from grainmesh_api import codec
from grainmesh_api.v1 import service_pb2 as pb

NOTE = {"content": "the launch code"}


def test_a_recall_over_several_needs_each(door):
    first, second, theirs = (door.namespace() for _ in range(3))
    for namespace in (first, second, theirs):
        door.admin.add("event", NOTE, namespace=namespace)
    agent = door.agent("read", first, second)
    assert len(agent.recall("launch", namespaces=[first, second])) == 2
    with pytest.raises(Denied, match=theirs):
        agent.recall("launch", namespaces=[first, theirs, second])


def test_a_recall_passes_the_token_to_every_cell(cluster):
    with cluster.door() as router, cluster.door(0) as one, cluster.door(1) as other:
        names = [one.namespace("both/"), other.namespace("both/")]
        agent = router.agent("read write", prefixes="both/")
        for namespace in names:
            agent.add("event", NOTE, namespace=namespace)
        assert len(agent.recall("launch", namespaces=names)) == 2


def test_a_field_that_the_method_ignores_does_not_choose_the_namespace(door):
    ours, theirs = door.namespace(), door.namespace()
    opened = door.channel(door.token("read", ours).secret)
    for namespace in (theirs, ""):
        request = pb.Routed(namespace=namespace, namespaces=[ours]).SerializeToString()
        with pytest.raises(Denied):
            opened.invoke("Count", request, 30)


def test_a_blob_needs_its_own_namespace(door):
    ours, theirs = door.namespace(), door.namespace()
    opened = door.channel(door.token("write", ours, "default").secret)

    def put(namespace):
        blob = codec.encode("event", NOTE | {"created_at": 1}, namespace).blob
        return opened.ask("PutBlob", pb.PutBlobRequest(blob=blob), 30).hash

    assert door.admin.get(put(ours), namespace=ours)
    with pytest.raises(Denied, match=theirs):
        put(theirs)
    assert door.admin.count(namespace=theirs) == 0


def test_only_what_the_token_reaches_is_listed(door):
    stem = door.namespace() + "/"
    names = [door.namespace(stem + part) for part in ("a/", "a/", "b", "c")]
    for namespace in names:
        door.admin.add("event", NOTE, namespace=namespace)
    agent = door.agent("read", names[2], prefixes=stem + "a/")
    assert {found.name for found in agent.namespaces()} == set(names[:3])


def test_a_name_is_exact_and_compared_in_its_canonical_form(server):
    opened = server.channel(server.token("read", "cafe\u0301", "team/*", prefixes="e").secret)
    for allowed in ("caf\u00e9", "cafe\u0301", "team/*", "east"):
        assert opened.ask("Count", pb.CountRequest(namespace=allowed), 30).count == 0
    for refused in ("cafe", "team/a", "e\u0301ast"):
        with pytest.raises(Denied):
            opened.ask("Count", pb.CountRequest(namespace=refused), 30)
