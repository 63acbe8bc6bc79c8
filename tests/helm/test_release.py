"""The chart against a real API server and its controllers, and its pods as local processes."""

import base64
import re
import shutil
from contextlib import contextmanager

import httpx
import pytest

import grainmesh
from tests.support.cluster_load import note, under_load
from tests.support.kubelet import Kubelet
from tests.support.kubernetes import CHART, Namespace, control_plane, eventually


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as running:
        yield running


def secrets(namespace):
    ours = namespace.all("secrets").items()
    return {name: secret["data"] for name, secret in ours if name.startswith("grainmesh")}


def cells(namespace):
    return sorted(int(name.rpartition("-")[2]) for name in namespace.all("statefulsets"))


def test_every_option_installs_and_secrets_last_through_upgrade_and_reinstall(plane):
    namespace = Namespace(plane, "options")
    values = {
        "router": {"autoscaling": {"enabled": True}, "nodeSelector": {"pool": "front"}},
        "node": {"spread": "preferred", "storage": {"className": "ssd"}},
        "image": {"pullSecrets": ["registry"]},
        "qdrant": {"url": "https://qdrant:6333", "apiKeySecret": "qdrant"},
        "env": [{"name": "OTEL_TRACES_SAMPLER", "value": "always_off"}],
        "backup": {"enabled": True},
        "bench": {"enabled": True},
        "restore": {"claim": "old", "path": "one", "tombstones": "later"},
        "monitoring": {"dashboard": True},
    }
    installed = namespace.deploy(**values)
    installed.ok()
    assert "PodSecurity" not in installed.err
    first = secrets(namespace)
    assert len(first) == 5

    namespace.deploy(**values, cells=3, replicas=5).ok()
    assert secrets(namespace) == first
    assert "replicas cannot go from 5 to 3" in namespace.deploy(cells=3).err
    # No pod runs here, so no resize ever finishes.
    for _ in range(2):
        namespace.deploy(cells=1, replicas=5, tls={"names": ["memory.example"]}).ok()
        assert cells(namespace) == [0, 1, 2]

    renamed = secrets(namespace)
    assert [name for name in first if renamed[name] != first[name]] == ["grainmesh-tls"]
    assert renamed["grainmesh-tls"]["ca.crt"] == first["grainmesh-tls"]["ca.crt"]

    namespace.helm("uninstall", "grainmesh").ok()
    namespace.deploy().ok()
    again = secrets(namespace)
    for kept in ("grainmesh-admin-token", "grainmesh-tls-ca", "grainmesh-cluster-tls-ca"):
        assert again[kept] == first[kept]

    namespace.deploy(cells=2).ok()
    assert "before-rollback" in namespace.helm("rollback", "grainmesh", 1, "--timeout=1s").err
    assert cells(namespace) == [0, 1]


def test_a_cell_stays_while_the_job_of_a_failed_upgrade_may_still_give_it_slots(plane):
    namespace = Namespace(plane, "reverted")

    def finish(revision):
        def pods():
            return [p for p in namespace.all("pods") if f"-resize-{revision}-" in p]

        [pod] = eventually(pods)
        namespace.request(
            "PATCH",
            f"pods/{pod}/status",
            json={"status": {"phase": "Succeeded"}},
            headers={"Content-Type": "application/merge-patch+json"},
        ).raise_for_status()
        job = f"jobs/grainmesh-resize-{revision}"
        eventually(lambda: namespace.get(job)["status"].get("succeeded"))

    namespace.deploy().ok()
    namespace.helm("upgrade", "grainmesh", CHART, "--set=cells=2", "--wait", "--timeout=1s")
    namespace.deploy(cells=1).ok()
    finish(3)
    assert "grainmesh-resize-2" in namespace.all("jobs")
    namespace.deploy(cells=1).ok()
    assert cells(namespace) == [0, 1]

    namespace.request("DELETE", "jobs/grainmesh-resize-2?propagationPolicy=Background")
    finish(4)
    namespace.deploy(cells=1).ok()
    assert cells(namespace) == [0]


class Release:
    def __init__(self, namespace, kubelet, folder):
        self.namespace, self.kubelet, self.ca = namespace, kubelet, folder / "ca.crt"
        self.revision = 0

    def deploy(self, **values):
        out = self.namespace.deploy(router={"replicas": 1}, **values).ok()
        self.revision = int(re.search(r"REVISION: (\d+)", out)[1])

    def await_job(self, name):
        name = f"grainmesh-{name.format(self.revision)}"
        self.kubelet.wait_for(lambda: self.namespace.get(f"jobs/{name}")["status"].get("succeeded"))
        return self.kubelet.logs(f"{name}-*")

    def resize(self, count, **values):
        self.deploy(cells=count, **values)
        return self.await_job("resize-{}")

    def await_slots(self, wanted):
        """Of each cell that has a StatefulSet."""

        def slots(cell):
            exposed = self.metrics(f"grainmesh-cell-{cell}-0", 7503)
            return float(re.search(r"(?m)^grainmesh_replica_slots.* (.*)", exposed)[1])

        self.kubelet.wait_for(lambda: list(map(slots, cells(self.namespace))) == wanted)

    def run_now(self, name):
        job = self.namespace.get(f"cronjobs/grainmesh-{name}")["spec"]["jobTemplate"]
        job["metadata"] = {"name": f"grainmesh-{name}-now"}
        self.namespace.request("POST", "jobs", json=job).raise_for_status()
        self.await_job(f"{name}-now")

    def await_nodes(self, count):
        self.kubelet.wait_for(lambda: len(self.kubelet.ready("node")) == count)

    @property
    def address(self):
        [router] = self.kubelet.wait_for(lambda: self.kubelet.ready("router"))
        return f"localhost:{self.kubelet.port(router, 7410)}"

    def connect(self):
        data = secrets(self.namespace)
        self.ca.write_bytes(base64.b64decode(data["grainmesh-tls"]["ca.crt"]))
        self.token = base64.b64decode(data["grainmesh-admin-token"]["token"]).decode()
        return grainmesh.connect(self.address, token=self.token, ca=self.ca)

    def lose(self, *pods):
        """Deletes the pods and their volumes, as the manual does."""
        before = len(self.kubelet.started)
        for pod in pods:
            self.kubelet.discard(f"data-{pod}")
            self.namespace.request("DELETE", f"pods/{pod}").raise_for_status()
        self.kubelet.wait_for(lambda: set(pods) <= set(self.kubelet.started[before:]))

    def metrics(self, pod, port):
        url = f"https://127.0.0.1:{self.kubelet.port(pod, port)}/metrics"
        return httpx.get(url, verify=False, trust_env=False).text


@contextmanager
def released(plane, folder, **values):
    folder.mkdir()
    namespace = Namespace(plane, folder.name)
    with Kubelet(namespace, folder) as kubelet:
        release = Release(namespace, kubelet, folder)
        release.deploy(**values)
        release.await_job("resize-{}")
        yield release


def test_the_pods_form_a_tls_cluster_that_outlives_lost_volumes(plane, tmp_path):
    with released(plane, tmp_path / "running") as release, release.connect() as db:
        declined = note(db, "The card was declined")
        db.flush()
        assert db.recall("payment problem", mode="vector")[0].grain.hash == declined
        stranger = grainmesh.connect(release.address, ca=release.ca)
        with stranger, pytest.raises(grainmesh.Denied):
            stranger.get(declined)

        release.await_nodes(3)
        exposed = release.metrics(*release.kubelet.ready("router"), 7411)
        exposed += release.metrics("grainmesh-cell-0-0", 7503)
        used = "".join(file.read_text() for file in (CHART / "files").iterdir())
        assert set(re.findall(r"(\w+)\{RELEASE", used)) <= set(re.findall(r"(?m)^\w+", exposed))

        release.lose("grainmesh-cell-0-0")
        release.await_nodes(3)

        release.lose("grainmesh-cell-0-1", "grainmesh-cell-0-2")
        release.deploy(recover={"enabled": True})
        assert "The cell now rests on grainmesh-cell-0-0" in release.await_job("recover")
        release.deploy()
        release.await_nodes(3)
        assert db.get(declined).fields["content"] == "The card was declined"


def test_the_jobs_grow_shrink_back_up_restore_and_load_test(plane, tmp_path):
    small = {"replicas": 1, "embedder": {"source": "none"}}
    with released(plane, tmp_path / "old", **small) as old:
        with old.connect() as db:
            with under_load(db, ["a", "b", "c", "d"]):
                old.resize(2, **small)
                old.await_slots([512, 512])
                old.resize(1, **small)
                old.await_slots([1024, 0])
                assert "Removed cell 1" in old.resize(1, **small, backup={"enabled": True})
                old.await_slots([1024])
            assert old.kubelet.started.count("grainmesh-cell-0-0") == 1
            kept, erased = note(db, "kept"), note(db, "erased")
            old.run_now("backup")
            db.forget(erased)
        old.run_now("tombstones")
    with released(plane, tmp_path / "new", **small) as new, new.connect() as db:
        shutil.copytree(old.kubelet.claim("grainmesh-backups"), new.kubelet.claim("old"))
        new.deploy(
            **small, restore={"claim": "old", "path": "scheduled", "tombstones": "scheduled"}
        )
        new.await_job("restore-{}")
        assert db.get(kept).fields["content"] == "kept"
        assert db.get_many([erased]) == [None]
        args = ["--duration=0.3", "--warmup=0", "--preload=20", "--namespaces=2", "--agents=2"]
        new.deploy(**small, bench={"enabled": True, "args": args})
        new.await_job("bench-{}")
