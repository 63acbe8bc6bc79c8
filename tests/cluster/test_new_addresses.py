"""Replicas are known by name. Each process gets a hosts file of its own, in a mount namespace."""

from contextlib import closing

import grainmesh
from grainmesh_api.addresses import Address
from grainmesh_router.local import layout as layouts
from grainmesh_router.local.processes import GRAINMESH, Key, Processes, replica_arguments
from tests.support.cluster_load import note
from tests.support.hosted_cluster import succeeds
from tests.support.nodes import wait_until

_BIND_FILES = (
    'for f in hosts nsswitch.conf; do mount --bind "$0/$f" "/etc/$f" || exit; done; exec "$@"'
)


def test_a_cell_regains_its_quorum_when_every_replica_has_a_new_ip(tmp_path):
    layout, hosts, processes = layouts.new_layout(1, 3), tmp_path / "hosts", Processes(tmp_path)
    ports = [Address.parse(address).port for address in layout.nodes()]
    for number, replica in layout.cells[0].replicas.items():
        replica.address = f"r{number}.cell.localhost:{ports[number]}"
    program = ["unshare", "-rm", "sh", "-c", _BIND_FILES, str(tmp_path), *GRAINMESH]
    (tmp_path / "nsswitch.conf").write_text("hosts: files\n")  # so no name server is asked
    router = f"127.0.0.1:{layout.free_port()}"

    def start_replicas(subnet):
        lines = [f"127.0.{subnet}.{n + 1} r{n}.cell.localhost\n" for n in range(3)]
        hosts.write_text("".join(lines))
        keys = []
        for number in range(3):
            arguments = replica_arguments(layout.config(tmp_path, 0, number))
            for role, words in (("etcd", ["member"]), ("node", ["node", "--embedder=none"])):
                keys.append(Key(role, 0, number))
                processes.start(keys[-1], "", [*program, *words, *arguments])
        return keys

    try:
        keys = start_replicas(subnet=1)
        options = [f"--nodes={','.join(layout.nodes())}", f"--port={Address.parse(router).port}"]
        processes.start(Key("router"), router, [*program, "router", *options])
        with closing(grainmesh.connect(router)) as db:
            wait_until(lambda: succeeds(db.count))
            before = note(db, "on the old addresses")
            for number, port in enumerate(ports):
                with grainmesh.connect(f"127.0.1.{number + 1}:{port}") as node:
                    wait_until(lambda node=node: succeeds(node.count))
            processes.stop(keys)
            layout.cells[0].founded = True
            start_replicas(subnet=2)
            after = note(db, "on the new ones, through the router that kept running")
        with grainmesh.connect(f"127.0.2.3:{ports[2]}") as node:
            wait_until(lambda: succeeds(node.count))
            assert [grain.hash for grain in node.scan()] == [after, before]
    finally:
        processes.stop(list(processes.children))
