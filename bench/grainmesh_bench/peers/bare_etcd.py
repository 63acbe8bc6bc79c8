"""Three etcd members with their default settings, and puts sent straight to the leader."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
from aetcd.rpc import rpc_pb2_grpc

from grainmesh_api.addresses import Address
from grainmesh_bench.peers.children import running
from grainmesh_bench.peers.corpus import Corpus
from grainmesh_bench.peers.rounds import Work
from grainmesh_bench.scratch import REPLICAS, wait_for
from grainmesh_consensus.etcd import member
from grainmesh_consensus.etcd.client import Etcd, rpc
from grainmesh_router.local.layout import new_layout


@contextmanager
def leader(folder: Path) -> Iterator[Etcd]:
    places = [Address.parse(node).loopback() for node in new_layout(1, REPLICAS).nodes()]
    founders = ",".join(f"m{place.port}={member.peer_url(place)}" for place in places)
    with ExitStack() as stack:
        clients = []
        for place in places:
            address, peer_url = member.client_address(place), member.peer_url(place)
            command = [
                *(member.executable(), f"--name=m{place.port}", f"--initial-cluster={founders}"),
                f"--data-dir={folder / f'm{place.port}'}",
                f"--listen-client-urls=http://{address}",
                f"--advertise-client-urls=http://{address}",
                f"--listen-peer-urls={peer_url}",
                f"--initial-advertise-peer-urls={peer_url}",
            ]
            child = stack.enter_context(running(command, stderr=subprocess.DEVNULL))
            stack.callback(child.kill)  # asked to stop, a leader would first wait for a successor
            clients.append(stack.enter_context(closing(Etcd(str(address)))))

        def leading() -> Etcd | None:
            statuses = [(client, client.status()) for client in clients]
            return next((c for c, s in statuses if s.leader == s.header.member_id), None)

        yield wait_for("a leader of the bare etcd", leading)


def puts(corpus: Corpus, etcd: Etcd, channel: Any, concurrent: bool) -> Work[tuple[bytes, bytes]]:
    """Each stores one grain's fields under a key of its own."""
    put = rpc_pb2_grpc.KVStub(channel).Put

    def draw() -> tuple[bytes, bytes]:
        sample = corpus.fresh()
        return b"grain/%d" % sample.fields["created_at"], msgspec.msgpack.encode(sample.fields)

    def are_stored(answers: list[tuple[tuple[bytes, bytes], Any]]) -> bool:
        stored = etcd.under(b"grain/")
        return all(stored.get(key.removeprefix(b"grain/")) == value for (key, value), _ in answers)

    return Work(
        "the bare etcd",
        draw,
        lambda pair: put(rpc.PutRequest(key=pair[0], value=pair[1])),
        are_stored,
        concurrent,
    )
