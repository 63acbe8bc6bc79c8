"""One cell of real processes with TLS, mutual TLS and tokens, which the tests share."""

import shutil
import ssl
from contextlib import closing
from dataclasses import replace

import psutil
import pytest

import grainmesh
from grainmesh_api.addresses import Address
from grainmesh_api.channel import PATHS, Channel
from grainmesh_api.dialing import Trust
from grainmesh_api.tls import TlsFolder
from grainmesh_api.v1.cluster_pb2 import GetStatusRequest
from grainmesh_consensus.etcd import member
from grainmesh_consensus.etcd.client import Etcd
from grainmesh_router.admin.status import cluster_status
from grainmesh_router.init import folder as files
from grainmesh_router.local import layout as layouts
from grainmesh_router.local.cluster import ROUTER, LocalCluster, Options
from grainmesh_router.local.processes import Key
from tests.support.certificates import Secrets, issue_into, shown_certificate
from tests.support.cluster_load import assert_sound, note, under_load
from tests.support.hosted_cluster import succeeds
from tests.support.nodes import wait_until
from tests.support.processes import run_here
from tests.support.telemetry import get

# Connections to it come from 127.0.0.1, as a pod's come from an address that no certificate has.
HOST = "127.0.3.1"
NODE_NAMES = [HOST, "*.cell.invalid"]
NODES, MEMBERS = ([Key(role, 0, n) for n in range(3)] for role in ("node", "etcd"))


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "LOOPBACK", ())
        return Secrets.made_in(tmp_path_factory.mktemp("secrets"), ["127.0.0.1", HOST], NODE_NAMES)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, secrets):
    folder, layout = tmp_path_factory.mktemp("cluster"), layouts.new_layout(1, 3)
    for replica in layout.cells[0].replicas.values():
        replica.address = replica.address.replace("localhost", HOST)
    layouts.write_json(folder / layouts.FILE, layout)
    options = Options(
        port=layout.free_port(),
        embedder="none",
        tls=secrets.tls,
        cluster_tls=secrets.cluster_tls,
        admin_token_file=secrets.token_file,
    )
    with LocalCluster(folder, options) as local:
        local.up()
        yield local


def config_of(cluster, key):
    return cluster.layout.config(cluster.folder, key.cell, key.replica)


def await_whole(cluster):
    def is_whole():
        (cell,) = cluster_status(cluster.cells, sizes=False).cells
        return cell.healthy and [replica.voter for replica in cell.replicas] == [True] * 3

    wait_until(lambda: succeeds(is_whole))


def internal_ports(cluster):
    nodes = map(Address.parse, cluster.layout.nodes())
    return [str(node.shifted(n)) for node in nodes for n in range(3)]


def http_ports(cluster):
    return [str(Address.parse(at).shifted(layouts.HTTP_OFFSET)) for at in cluster.layout.nodes()]


def open_ports(cluster):
    """Whatever the replicas' processes and their children listen on, as the system tells it."""
    parents = [psutil.Process(cluster.processes.children[key].pid) for key in NODES + MEMBERS]
    family = [process for parent in parents for process in (parent, *parent.children(True))]
    sockets = [found for process in family for found in process.net_connections("all")]
    listening = [found.laddr for found in sockets if found.status == psutil.CONN_LISTEN]
    return sorted(str(Address(ip.removeprefix("::ffff:"), port)) for ip, port in listening)


def terminate(cluster, *keys):
    children = [cluster.processes.children[key] for key in keys]
    for child in children:
        child.terminate()
    return [child.wait(60) for child in children]


def test_every_internal_port_needs_the_certificate_of_the_cluster(cluster, secrets, tmp_path):
    ca, ports = secrets.cluster_tls / "ca.crt", internal_ports(cluster)
    assert open_ports(cluster) == sorted(ports + http_ports(cluster))
    foreign = Secrets.made_in(tmp_path / "foreign", NODE_NAMES).cluster_tls
    # What a certificate for clients is where one CA issues both.
    authority = files._authorities(secrets.folder, files._SIDES[1])[-1]
    for_serving = issue_into(tmp_path / "for-serving", authority, NODE_NAMES)
    for port in ports:
        assert shown_certificate(port, ca, secrets.cluster_tls)
        for own in (None, secrets.tls, foreign, for_serving):
            with pytest.raises((ssl.SSLError, ConnectionError)):
                shown_certificate(port, ca, own)
    with (
        closing(Channel(cluster.layout.nodes()[0])) as plain,
        pytest.raises(grainmesh.Unavailable, match="--cluster-tls"),
    ):
        plain.ask("GetStatus", GetStatusRequest(), 30)
    address = str(member.client_address(config_of(cluster, MEMBERS[0]).address))
    with closing(Etcd(address)) as plain, pytest.raises(grainmesh.Unavailable, match="hung up"):
        plain.status()


def test_the_http_port_of_a_node_needs_none_and_has_only_probes(cluster, secrets):
    verify = ssl.create_default_context(cafile=secrets.cluster_tls / "ca.crt")
    url = f"https://{http_ports(cluster)[0]}"
    assert get(f"{url}/healthz", verify).status_code == 200
    for path in ("/", PATHS["GetStatus"], PATHS["Get"]):
        assert get(url + path, verify).status_code == 404


def test_the_certificate_for_clients_does_not_pass_for_a_node(cluster, secrets):
    trust = Trust.of(secrets.ca, secrets.cluster_tls).of_nodes()
    with (
        closing(Channel(cluster.address, trust=trust)) as channel,
        pytest.raises(grainmesh.Unavailable, match="not from a CA that is trusted"),
    ):
        channel.ask("GetStatus", GetStatusRequest(), 30)


def test_a_node_reaches_its_member_before_its_own_name_resolves(cluster):
    config = config_of(cluster, NODES[0])
    unborn = Address("r0.cell.invalid", config.address.port)
    with closing(
        replace(config, replicas={"r0": unborn}, listen=config.address).own_etcd()
    ) as etcd:
        assert etcd.status().leader
    everywhere = replace(config, listen=Address("0.0.0.0", 7500))
    with closing(everywhere.own_etcd()) as etcd:
        assert etcd.address == "127.0.0.1:7501"


def test_operators_reach_it_by_folder_router_or_node(cluster, secrets):
    router = ["--server", cluster.address, *secrets.client_options]
    node = ["--server", cluster.layout.nodes()[0], "--token-file", secrets.token_file]
    inside = ["--cluster-tls", secrets.cluster_tls]
    for place in (["--data", cluster.folder], router + inside, node + inside):
        (cell,) = run_here("cluster", "status", "--json", *place).json()["cells"]
        assert [replica["state"] for replica in cell["replicas"]] == ["serving"] * 3
    assert run_here("verify", *router, *inside).ok().count("sound") == 3
    assert "need --cluster-tls" in run_here("cluster", "status", *router).refusal()
    with secrets.connect(cluster.layout.nodes(), ca=None, cluster_tls=secrets.cluster_tls) as db:
        assert db.get(note(db, "straight to a node")).fields["content"] == "straight to a node"


def test_certificates_are_renewed_under_load(cluster, secrets):
    ca, key = secrets.cluster_tls / "ca.crt", secrets.cluster_tls / "tls.key"
    pids = {key: child.pid for key, child in cluster.processes.children.items()}
    with secrets.connect(cluster.address) as db, under_load(db, ["a", "b"]) as await_more:
        whole = key.read_bytes()
        key.write_bytes(whole[:50])
        await_more()
        key.write_bytes(whole)
        run_here("init", secrets.folder, "--renew").ok()
        await_more()
        outer, inner = (
            TlsFolder(at).current().chain[0] for at in (secrets.tls, secrets.cluster_tls)
        )
        assert shown_certificate(cluster.address, secrets.ca) == outer
        for port in open_ports(cluster):
            assert shown_certificate(port, ca, secrets.cluster_tls) == inner
    assert all(map(cluster.processes.is_running, pids))


def test_a_rolling_restart_onto_new_cas_fails_no_call(cluster, secrets):
    with secrets.connect(cluster.address) as db, under_load(db, ["c", "d"]) as await_more:
        run_here("init", secrets.folder, "--add-ca").ok()
        for node, its_member in zip(NODES, MEMBERS, strict=True):
            assert terminate(cluster, node, its_member)[0] == 0  # together, as in a pod
            cluster.start(its_member)
            cluster.start(node)
            await_whole(cluster)
            await_more()
        run_here("init", secrets.folder, "--renew").ok()
        run_here("init", secrets.folder, "--drop-old-ca").ok()
        # This member now refuses the certificate that its running node began with.
        cluster.processes.stop(MEMBERS[:1])
        cluster.start(MEMBERS[0])
        with closing(config_of(cluster, MEMBERS[0]).own_etcd()) as etcd:
            wait_until(lambda: succeeds(lambda: etcd.status().leader != 0))
        await_whole(cluster)
        assert terminate(cluster, ROUTER) == [0]
        cluster.start(ROUTER)
        await_more()
    assert_sound(cluster.cells)


def test_a_stopped_leader_hands_over_and_a_wiped_replica_rejoins(cluster, secrets):
    leader = int(cluster_status(cluster.cells, sizes=False).cells[0].leader.removeprefix("r"))
    with closing(config_of(cluster, MEMBERS[leader - 1]).own_etcd()) as other:
        before = other.status().leader
        terminate(cluster, NODES[leader])
        terminate(cluster, MEMBERS[leader])
        assert other.status().leader not in (0, before)  # long before an election would begin
    shutil.rmtree(config_of(cluster, NODES[leader]).data)
    cluster.start(MEMBERS[leader])
    cluster.start(NODES[leader])
    await_whole(cluster)
    assert_sound(cluster.cells)
