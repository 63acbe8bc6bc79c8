"""A real Kubernetes control plane on loopback, and helm."""

import json
import os
import secrets
import shutil
import ssl
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from grainmesh_router.local.layout import new_layout
from tests.support.processes import Result

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "helm" / "grainmesh"

_GROUPS = {
    "statefulsets": "apis/apps/v1",
    "deployments": "apis/apps/v1",
    "jobs": "apis/batch/v1",
    "cronjobs": "apis/batch/v1",
    "horizontalpodautoscalers": "apis/autoscaling/v2",
}


def program(name):
    path = shutil.which(name)
    assert path or not os.environ.get("CI"), f"{name} is missing"
    return path or pytest.skip(f"{name} is not on PATH; scripts/test installs it")


def eventually(condition, explain=lambda: ""):
    """Gives what the condition does once that is true. The deadline only ends a hang."""
    deadline = time.monotonic() + 150
    while not (result := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.1)
    return result


def free_ports():
    """Gives the first of a block of four ports, each time another."""
    layout = new_layout(1, 1)
    while True:
        replica = layout.add_replica(0)
        yield int(layout.cell(0).replicas[replica].address.rpartition(":")[2])


def run_helm(*words, values=None, env=None):
    given = ["--values=-"] if values else []
    done = subprocess.run(
        [program("helm"), *map(str, words), *given],
        input=json.dumps(values),
        env=os.environ | (env or {"KUBECONFIG": os.devnull}),
        capture_output=True,
        text=True,
        timeout=200,
    )
    return Result(done.returncode, done.stdout, done.stderr)


def rendered(values=None, release="memory"):
    """The chart's objects, by kind and name."""
    text = run_helm("template", release, CHART, "--namespace=agents", values=values).ok()
    return {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(text) if o}


class Namespace:
    """One that admits only pods of the restricted security standard."""

    def __init__(self, plane, name):
        self.name = name
        self._http, self._kubeconfig = plane
        labels = {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        body = {"metadata": {"name": name, "labels": labels}}
        self._http.post("/api/v1/namespaces", json=body).raise_for_status()

    def helm(self, *words, values=None):
        home = self._kubeconfig.parent / "helm"
        env = {f"HELM_{kind}_HOME": str(home) for kind in ("CACHE", "CONFIG", "DATA")}
        env |= {"KUBECONFIG": str(self._kubeconfig), "KUBECACHEDIR": str(home)}
        return run_helm(*words, f"--namespace={self.name}", values=values, env=env)

    def deploy(self, **values):
        return self.helm("upgrade", "--install", "grainmesh", CHART, values=values)

    def request(self, method, path, **options):
        group = _GROUPS.get(path.partition("/")[0], "api/v1")
        return self._http.request(method, f"/{group}/namespaces/{self.name}/{path}", **options)

    def get(self, path):
        return self.request("GET", path).raise_for_status().json()

    def all(self, plural):
        return {item["metadata"]["name"]: item for item in self.get(plural)["items"]}


@contextmanager
def _running(folder, name, flags):
    command = [program(name), *(f"--{flag}={value}" for flag, value in flags.items())]
    with (
        (folder / f"{name}.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        try:
            yield
        finally:
            process.kill()


def _client_when_ready(url, ca, token):
    with suppress(OSError, httpx.HTTPError), ExitStack() as stack:
        client = httpx.Client(
            base_url=url,
            verify=ssl.create_default_context(cafile=ca),
            headers={"Authorization": f"Bearer {token}"},
            timeout=60,
            trust_env=False,
        )
        stack.callback(client.close)
        client.get("/readyz").raise_for_status()
        stack.pop_all()
        return client


@contextmanager
def control_plane(folder):
    """etcd, the API server, and the controllers that turn workloads into pods."""
    port, token = next(free_ports()), secrets.token_hex()
    url, ca = f"https://127.0.0.1:{port}", folder / "apiserver.crt"
    clients, peers = (f"http://127.0.0.1:{port + offset}" for offset in (1, 2))
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    (folder / "accounts.key").write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    kubeconfig = folder / "kubeconfig"
    kubeconfig.touch(0o600)
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [
            {"name": "test", "cluster": {"server": url, "certificate-authority": str(ca)}}
        ],
        "users": [{"name": "test", "user": {"token": token}}],
    }
    kubeconfig.write_text(json.dumps(config))
    etcd = {
        "data-dir": folder / "etcd",
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
    }
    api = {
        "etcd-servers": clients,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "cert-dir": folder,
        "token-auth-file": folder / "tokens.csv",
        "service-account-key-file": folder / "accounts.key",
        "service-account-signing-key-file": folder / "accounts.key",
        "service-account-issuer": url,
        "service-cluster-ip-range": "10.0.0.0/24",  # only ever written into objects
        "endpoint-reconciler-type": "none",
        "disable-admission-plugins": "ServiceAccount,StorageObjectInUseProtection",
    }
    controllers = {
        "kubeconfig": kubeconfig,
        "secure-port": 0,
        "leader-elect": "false",
        "controllers": "statefulset,deployment,replicaset,job,garbagecollector",
    }
    with _running(folder, "etcd", etcd), _running(folder, "kube-apiserver", api):
        log = folder / "kube-apiserver.log"
        client = eventually(lambda: _client_when_ready(url, ca, token), log.read_text)
        try:
            with _running(folder, "kube-controller-manager", controllers):
                yield client, kubeconfig
        finally:
            client.close()
