"""Stands in for a kubelet: runs each pod's containers as local processes, and reports on them.

Commands, environment, secrets and probes are the pod's own and the image's. Only addresses and
mount paths are mapped.
"""

import base64
import os
import re
import subprocess
import sys
import threading
from collections import Counter, defaultdict
from datetime import UTC, datetime
from pathlib import Path

import httpx
from huggingface_hub.constants import HF_HOME

from tests.support.kubernetes import ROOT, eventually, free_ports


def _image_environment():
    last_stage = (ROOT / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    return dict(re.findall(r"^ENV (\w+)=(\S+)$", last_stage, re.MULTILINE))


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class _Pod:
    def __init__(self, manifest):
        self.name, self.spec = manifest["metadata"]["name"], manifest["spec"]
        self.component = manifest["metadata"]["labels"]["app.kubernetes.io/component"]
        self.containers = [*self.spec.get("initContainers", ()), *self.spec["containers"]]
        self.processes = []
        self.state = None
        self.stopping = None


class Kubelet:
    def __init__(self, namespace, folder):
        self._namespace = namespace
        self._folder = folder
        ports = free_ports()
        self._ports = defaultdict(lambda: next(ports))
        self._pods = {}
        self._discarded = Counter()
        self._http = httpx.Client(verify=False, trust_env=False)  # as a kubelet probes
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._failure = None
        self.started = []  # the name of each pod that was ever started
        self.crashes = []  # and of each one in which a container ended with an error

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._thread.join()
        for process in (p for pod in self._pods.values() for p in pod.processes):
            process.kill()
            process.wait()
        self._http.close()

    def wait_for(self, condition):
        def checked():
            if self._failure:
                raise self._failure
            assert not self.crashes, self.logs()
            return condition()

        return eventually(checked, self.logs)

    def logs(self, pod="*"):
        files = sorted(self._folder.glob(f"{pod}.*.log"))
        return "\n".join(f"== {file.stem}\n{file.read_text()[-1500:]}" for file in files)

    def claim(self, name):
        return self._folder / "claims" / f"{name}-{self._discarded[name]}"

    def discard(self, claim):
        """The next pod that mounts the claim gets an empty volume."""
        self._discarded[claim] += 1

    def port(self, pod, number):
        return self._ports[pod] + number % 10

    def ready(self, component):
        pods = list(self._pods.values())
        return [p.name for p in pods if p.component == component and p.state == ("Running", True)]

    def _run(self):
        try:
            while not self._closing.wait(0.25):
                self._reconcile(self._namespace.all("pods").values())
        except Exception as error:
            self._failure = error

    def _reconcile(self, manifests):
        for manifest in manifests:
            uid, name = manifest["metadata"]["uid"], manifest["metadata"]["name"]
            if "deletionTimestamp" in manifest["metadata"]:
                self._end(uid, name)
            elif uid in self._pods:
                self._watch(self._pods[uid])
            elif self._fits(pod := _Pod(manifest)):
                binding = {"metadata": {"name": name}, "target": {"name": "local"}}
                self._namespace.request("POST", f"pods/{name}/binding", json=binding)
                self._pods[uid] = pod
                self._start(pod)

    def _fits(self, pod):
        """A claim is mounted by one pod at a time."""

        def claims(spec):
            return {v.get("persistentVolumeClaim", {}).get("claimName") for v in spec["volumes"]}

        running = [p for p in self._pods.values() if any(c.poll() is None for c in p.processes)]
        return not any(claims(pod.spec) & claims(other.spec) - {None} for other in running)

    def _start(self, pod):
        volumes = {volume["name"]: self._volume(pod, volume) for volume in pod.spec["volumes"]}
        self.started.append(pod.name)
        for container in pod.containers:
            mounts = {m["mountPath"]: volumes[m["name"]] for m in container["volumeMounts"]}
            mounts["/opt/models"] = HF_HOME
            own = {v["name"]: self._variable(pod, v) for v in container.get("env", ())}
            command = [
                self._mapped(pod, mounts, _expanded(word, own))
                for word in (*container["command"], *container["args"])
            ]
            variables = _image_environment() | {"TMPDIR": "/tmp"} | own
            env = {name: self._mapped(pod, mounts, value) for name, value in variables.items()}
            env |= {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
            env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            with (self._folder / f"{pod.name}.{container['name']}.log").open("a") as log:
                pod.processes.append(subprocess.Popen(command, env=env, stdout=log, stderr=log))

    def _secret(self, name):
        data = self._namespace.get(f"secrets/{name}")["data"]
        return {key: base64.b64decode(value) for key, value in data.items()}

    def _variable(self, pod, variable):
        source = variable.get("valueFrom", {})
        if key := source.get("secretKeyRef"):
            return self._secret(key["name"])[key["key"]].decode()
        if field := source.get("fieldRef"):
            return {"metadata.name": pod.name}[field["fieldPath"]]
        return variable["value"]

    def _volume(self, pod, volume):
        claim = volume.get("persistentVolumeClaim")
        path = self._folder / f"{len(self.started)}-{volume['name']}"
        path = self.claim(claim["claimName"]) if claim else path
        path.mkdir(parents=True, exist_ok=True)
        if secret := volume.get("secret"):
            data = self._secret(secret["secretName"])
            names = {item["key"]: item["path"] for item in secret.get("items", ())}
            for key, name in (names or {key: key for key in data}).items():
                (path / name).write_bytes(data[key])
                (path / name).chmod(secret["defaultMode"])
        return path

    def _mapped(self, pod, mounts, text):
        def address(found):
            labels, number = found[1].split("."), int(found[2])
            if found[1] == "0.0.0.0":
                return f"127.0.0.1:{self.port(pod.name, number)}"
            if labels[2] == "svc":  # a Service, which leads to one of its pods
                behind = self.ready("node" if number == 7500 else "router")
                labels[0] = max(behind, default="nothing")
            return f"localhost:{self.port(labels[0], number)}"

        text = re.sub(r"(0\.0\.0\.0|[\w.-]+\.svc\.cluster\.local):(\d+)", address, text)
        text = re.sub(r"(?<=port=)\d+", lambda found: str(self.port(pod.name, int(found[0]))), text)
        paths = "|".join(map(re.escape, mounts))
        text = re.sub(f"(?:^|(?<==))({paths})(?=/|$)", lambda found: str(mounts[found[0]]), text)
        return text.replace("=0.0.0.0", "=127.0.0.1")

    def _watch(self, pod):
        codes = [process.poll() for process in pod.processes]
        if pod.state and pod.state[0] != "Running":
            return
        if any(codes):
            self.crashes.append(pod.name)
            self._report(pod, "Failed", False)
        elif codes[-1] == 0:
            self._report(pod, "Succeeded", False)
        else:
            self._report(pod, "Running", self._probe(pod, pod.containers[-1]))

    def _probe(self, pod, container):
        if "readinessProbe" not in container:
            return True
        ports = {port["name"]: port["containerPort"] for port in container["ports"]}
        once = () if pod.state == ("Running", True) else ("startupProbe", "livenessProbe")
        try:
            for kind in (*once, "readinessProbe"):
                get = container[kind]["httpGet"]
                port = self.port(pod.name, ports[get["port"]])
                url = f"{get['scheme'].lower()}://127.0.0.1:{port}{get['path']}"
                self._http.get(url).raise_for_status()
        except httpx.HTTPError:
            return False
        return True

    def _report(self, pod, phase, ready):
        if pod.state != (phase, ready):
            condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": _now()}
            self._namespace.request(
                "PATCH",
                f"pods/{pod.name}/status",
                json={"status": {"phase": phase, "conditions": [condition]}},
                headers={"Content-Type": "application/merge-patch+json"},
            )
            pod.state = phase, ready

    def _end(self, uid, name):
        """Containers stop one by one, last first, which leaves a sidecar to the end."""
        if pod := self._pods.get(uid):
            running = [process for process in pod.processes if process.poll() is None]
            if running:
                self._report(pod, "Running", False)
                if pod.stopping is not running[-1]:
                    pod.stopping = running[-1]
                    pod.stopping.terminate()
                return
            del self._pods[uid]
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
        self._namespace.request("DELETE", f"pods/{name}", json=options)


def _expanded(word, variables):
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: variables.get(found[1], "$"), word)
