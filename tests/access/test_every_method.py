"""Walks the service descriptors, so that a method that is added later is tested too."""

import importlib
import pkgutil

import pytest
from google.protobuf import message_factory

import grainmesh
from grainmesh import Denied, Unauthenticated
from grainmesh_api import channel, codec, merging, v1
from grainmesh_api.access import VERBS
from grainmesh_api.v1 import options_pb2 as options
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_node.access import needs
from tests.support.nodes import wait_until

FILES = [
    importlib.import_module(f"{v1.__name__}.{found.name}").DESCRIPTOR
    for found in pkgutil.iter_modules(v1.__path__)
    if found.name.endswith("_pb2")
]
DESCRIBED = [m for file in FILES for s in file.services_by_name.values() for m in s.methods]
METHODS = [method for service in channel.SERVICES for method in service.methods]
PUBLIC = [m for m in METHODS if m.name in channel.PUBLIC_METHODS]
OF_NODES = [m for m in METHODS if m.name not in channel.PUBLIC_METHODS]


def request_of(method, namespace):
    request = message_factory.GetMessageClass(method.input_type)()
    if "namespace" in method.input_type.fields_by_name:
        request.namespace = namespace
    if method.name == "PutBlob":
        request.blob = codec.encode("event", {"content": "x"}, namespace or "default").blob
    return request


def outcome(opened, method, namespace):
    """The error of the call, if it has one."""
    try:
        if method.server_streaming:
            next(opened.stream(method.name, request_of(method, namespace)), None)
        else:
            opened.ask(method.name, request_of(method, namespace), 30)
    except grainmesh.Error as error:
        return error
    return None


def asked_with_tokens(door):
    """A node's own methods go by the certificate, which its door has."""
    return PUBLIC if "cluster_tls" in door._trust else METHODS


@pytest.mark.parametrize("method", DESCRIBED, ids=lambda method: method.name)
def test_it_declares_what_it_needs(method):
    declared = needs.declared(method)
    assert declared, "give it `option (needs)`; see options.proto"
    assert [other.name for other in DESCRIBED].count(method.name) == 1
    assert declared.verbs | declared.any_of <= set(VERBS)
    assert not method.client_streaming
    assert (declared.scope == options.SCOPE_CLUSTER) == (method in OF_NODES)
    names = {f.name: f.number for f in method.input_type.fields if "namespace" in f.name}
    if declared.scope == options.SCOPE_UNSPECIFIED:
        assert names.items() <= {"namespace": 1, "namespaces": 14}.items()
    elif declared.scope in (options.SCOPE_OWN, options.SCOPE_PARTS):
        assert method.name in ("ListNamespaces", "Describe", "GetOwnToken", "Merge")
    if method.name in channel.WRITES:
        assert "read" not in declared.any_of and declared.verbs != {"read"}


def test_a_method_that_declares_nothing_is_refused_even_to_the_administrator(server, monkeypatch):
    monkeypatch.delitem(needs.NEEDS, "Count")
    with pytest.raises(Denied, match="does not say what it needs"):
        server.admin.count()


def test_a_bad_token_gets_nothing(door):
    namespace, everything = door.namespace(), {"all_namespaces": True}
    revoked = door.token(" ".join(VERBS), **everything)
    assert door.connect(revoked.secret).count(namespace=namespace) == 0
    door.admin.tokens.revoke(revoked)
    expired = door.token(" ".join(VERBS), ttl=0.001, **everything)
    wait_until(lambda: outcome(door.channel(expired.secret), _named("Describe"), ""))
    for reason, secret in {
        "ERR_NO_TOKEN": "",
        "ERR_TOKEN_UNKNOWN": "gm_" + "x" * 43,
        "ERR_TOKEN_EXPIRED": expired.secret,
        "ERR_TOKEN_REVOKED": revoked.secret,
    }.items():
        opened = door.channel(secret)
        for method in asked_with_tokens(door):
            error = outcome(opened, method, namespace)
            assert isinstance(error, Unauthenticated), (method.name, reason, error)
            assert error.reason == reason, method.name


def _named(name):
    return next(method for method in METHODS if method.name == name)


def test_a_token_for_other_namespaces_gets_nothing(door):
    theirs = door.namespace("team/a")
    close = {"prefixes": [theirs + "/", "eam/", "Team/"]}
    opened = door.channel(door.token(" ".join(VERBS), theirs[:-1], theirs + "x", **close).secret)
    for method in asked_with_tokens(door):
        if needs.NEEDS[method.name].scope not in (options.SCOPE_OWN, options.SCOPE_PARTS):
            for namespace in (theirs, ""):
                error = outcome(opened, method, namespace)
                assert getattr(error, "reason", None) == "ERR_SCOPE", (method.name, error)


def test_no_other_verb_stands_in_for_the_one_that_is_needed(door):
    namespace, channels = door.namespace(), {}
    for method in asked_with_tokens(door):
        declared = needs.NEEDS[method.name]
        for lacking in filter(None, [*({verb} for verb in declared.verbs), declared.any_of]):
            verbs = " ".join(verb for verb in VERBS if verb not in lacking)
            if verbs not in channels:
                channels[verbs] = door.channel(door.token(verbs, all_namespaces=True).secret)
            error = outcome(channels[verbs], method, namespace)
            assert getattr(error, "reason", None) == "ERR_VERB", (method.name, error)


def test_the_declared_verbs_are_enough(door):
    namespace, channels = door.namespace(), {}
    door.admin.add("event", {"content": "so that Changes need not wait"}, namespace=namespace)
    for method in PUBLIC:
        declared = needs.NEEDS[method.name]
        if declared.scope != options.SCOPE_STORE:
            verbs = " ".join(sorted([*declared.verbs, *sorted(declared.any_of)[:1]])) or "vote"
            if verbs not in channels:
                channels[verbs] = door.channel(door.token(verbs, namespace).secret)
            assert not isinstance(outcome(channels[verbs], method, namespace), Denied), method.name


def test_a_reader_changes_nothing(door):
    namespace = door.namespace()
    door.admin.add("event", {"content": "kept"}, namespace=namespace)
    head = door.admin.journal.head(namespace=namespace)
    opened = door.channel(door.token("read", all_namespaces=True).secret)
    for method in PUBLIC:
        error = outcome(opened, method, namespace)
        assert isinstance(error, Denied) or method.name not in channel.WRITES, method.name
    assert door.admin.journal.head(namespace=namespace) == head


def test_each_part_of_a_merge_is_checked_by_itself(door):
    ours, theirs = door.namespace(), door.namespace()
    hidden = door.admin.add("event", {"content": "hidden"}, namespace=theirs)
    shown = door.admin.add("event", {"content": "shown"}, namespace=ours)
    names = sorted(merging.WRITES | merging.READS)
    parts = [(name, request_of(_named(name), theirs).SerializeToString()) for name in names]
    get = pb.GetRequest(namespace=theirs, hash=hidden).SerializeToString()
    parts += [
        ("Merge", merging.write_request([("Get", get)])),
        ("ListTokens", b""),
        ("Forget", pb.ForgetRequest(namespace=ours, hash=shown).SerializeToString()),
        ("Get", pb.GetRequest(namespace=ours, hash=shown).SerializeToString()),
    ]
    opened = door.channel(door.token("read write vote", ours).secret)
    reply = opened.invoke("Merge", merging.write_request(parts), 30)
    *foreign, nested, listing, forget, allowed = merging.read_reply(reply)
    assert all(isinstance(error, Denied) for error in [*foreign, forget])
    assert "cannot be merged" in str(nested) and "cannot be merged" in str(listing)
    assert pb.GetResponse.FromString(allowed).grain.hash == shown
