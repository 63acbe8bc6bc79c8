"""What the chart renders, without a cluster."""

import base64
import json
import subprocess
import tomllib

import pytest
import yaml
from cryptography import x509
from cryptography.x509 import verification

from tests.support.kubernetes import CHART, ROOT, program, rendered, run_helm

EVERYTHING = {
    "cells": 2,
    "backup": {"enabled": True},
    "bench": {"enabled": True},
    "restore": {"claim": "old", "path": "one"},
    "recover": {"enabled": True, "cell": 1},
    "monitoring": {"serviceMonitor": True, "alerts": True, "dashboard": True},
}


@pytest.fixture(scope="module")
def objects():
    return rendered(EVERYTHING)


def pods(objects):
    for (kind, name), item in objects.items():
        if kind in ("StatefulSet", "Deployment", "Job", "CronJob"):
            yield name, item["spec"].get("jobTemplate", item)["spec"]["template"]


def secrets_of(pod):
    return {v["secret"]["secretName"] for v in pod["spec"]["volumes"] if "secret" in v}


def test_the_chart_has_the_version_of_the_package_and_passes_lint():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    run_helm("lint", "--strict", CHART, values=EVERYTHING).ok()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"cell": 2}, "'cell' not allowed"),
        ({"node": {"storage": {"clas": "ssd"}}}, "'clas' not allowed"),
        ({"cells": 0}, "/cells"),
        ({"replicas": 2}, "/replicas"),
        ({"node": {"storage": {"size": "20GB"}}}, "/node/storage/size"),
        ({"restore": {"claim": "old"}}, "restore.path"),
        ({"recover": {"enabled": True, "cell": 1}}, "which this release does not have"),
    ],
)
def test_bad_values_are_refused_by_name(values, cause):
    assert cause in run_helm("template", CHART, values=values).err


def test_every_container_is_read_only_and_has_requests(objects):
    specs = [pod["spec"] for _, pod in pods(objects)]
    assert len(specs) == 9
    for container in (c for s in specs for c in s.get("initContainers", []) + s["containers"]):
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["requests"].keys() == {"cpu", "memory"}


def test_only_the_clusters_own_pods_hold_its_certificate_and_reach_its_nodes(objects):
    [rule, *_] = objects["NetworkPolicy", "memory-grainmesh-nodes"]["spec"]["ingress"]
    peers = [peer["podSelector"]["matchLabels"].items() for peer in rule["from"]]
    outside = []
    for name, pod in pods(objects):
        admitted = any(peer <= pod["metadata"]["labels"].items() for peer in peers)
        assert admitted == ("memory-grainmesh-cluster-tls" in secrets_of(pod))
        outside += [name.removeprefix("memory-grainmesh-")] * (not admitted)
    assert sorted(outside) == ["backup", "bench-1", "tombstones"]


def test_each_certificate_fits_the_names_that_it_is_reached_by_and_no_other_ca(objects):
    def read(secret, key):
        pem = base64.b64decode(objects["Secret", f"memory-grainmesh-{secret}"]["data"][key])
        return x509.load_pem_x509_certificate(pem)

    def check(secret, host, authority):
        store = verification.Store([read(authority, "ca.crt")])
        builder = verification.PolicyBuilder().store(store)
        builder.build_server_verifier(x509.DNSName(host)).verify(read(secret, "tls.crt"), [])

    reached = [
        ("tls" if port == "7410" else "cluster-tls", host)
        for _, pod in pods(objects)
        for word in pod["spec"]["containers"][0]["args"]
        if word.startswith(("--server=", "--replicas=", "--nodes=", "--join="))
        for host, port in (entry.rpartition("=")[2].split(":") for entry in word.split(","))
    ]
    assert len(set(reached)) == 8
    for secret, host in set(reached):
        check(secret, host, secret)
    with pytest.raises(verification.VerificationError):
        check("tls", "localhost", "cluster-tls")


def test_a_recovery_knows_its_own_name_and_no_job_waits_for_its_cell(objects):
    spec = objects["Job", "memory-grainmesh-recover"]["spec"]["template"]["spec"]
    given = dict(word.split("=", 1) for word in spec["containers"][0]["args"] if "=" in word)
    [host] = spec["hostAliases"][0]["hostnames"]
    assert f"{given['--name']}={host}:7500" in given["--replicas"].split(",")
    assert ("Job", "memory-grainmesh-resize-1") not in objects


def test_a_new_claim_for_backups_is_mounted_at_once_so_that_it_binds():
    objects = rendered({"backup": {"enabled": True}})
    spec = objects["Job", "memory-grainmesh-resize-1"]["spec"]["template"]["spec"]
    claim = spec["volumes"][-1]["persistentVolumeClaim"]["claimName"]
    assert ("PersistentVolumeClaim", claim) in objects


def test_a_restarted_replica_holds_up_the_next_until_its_old_address_has_left_dns(objects):
    spec = objects["StatefulSet", "memory-grainmesh-cell-0"]["spec"]["template"]["spec"]
    assert spec["containers"][0]["readinessProbe"]["initialDelaySeconds"] >= 30


def test_existing_secrets_take_the_place_of_the_charts_own():
    tls = {"existingSecret": "ours", "existingClusterSecret": "inner"}
    objects = rendered(EVERYTHING | {"tls": tls, "adminToken": {"existingSecret": "root"}})
    assert not any(kind == "Secret" for kind, _ in objects)
    assert {name for _, pod in pods(objects) for name in secrets_of(pod)} == {
        "ours",
        "inner",
        "root",
    }


def test_cert_manager_fills_the_mounted_secrets_and_a_shared_issuer_serves_only_clients():
    shared = {"name": "company", "kind": "ClusterIssuer"}
    tls = {"names": ["memory.example", "192.0.2.7"]}
    objects = rendered({"tls": tls | {"certManager": {"enabled": True, "issuerRef": shared}}})
    issued = {
        o["spec"]["secretName"]: o["spec"] for o in objects.values() if o["kind"] == "Certificate"
    }
    made = {name for kind, name in objects if kind == "Secret"}
    assert {name for _, pod in pods(objects) for name in secrets_of(pod)} <= made | issued.keys()
    public = issued.pop("memory-grainmesh-tls")
    assert public["issuerRef"] == shared
    assert "client auth" not in public["usages"]
    assert "memory.example" in public["dnsNames"]
    assert "192.0.2.7" in public["ipAddresses"]
    assert len(issued) == 2
    assert all(("Issuer", spec["issuerRef"]["name"]) in objects for spec in issued.values())


def test_text_in_values_stays_one_literal_argument():
    text = "https://host/v1#a: $(POD_NAME)\n- --reindex"
    objects = rendered({"embedder": {"source": text}})
    [node] = objects["StatefulSet", "memory-grainmesh-cell-0"]["spec"]["template"]["spec"][
        "containers"
    ]
    assert node["args"][-1] == "--embedder=" + text.replace("$", "$$")


def test_promtool_accepts_the_alerts_and_the_dashboards_queries(objects, tmp_path):
    [text] = objects["ConfigMap", "memory-grainmesh-dashboard"]["data"].values()
    queries = [
        target["expr"] for panel in json.loads(text)["panels"] for target in panel["targets"]
    ]
    rules = objects["PrometheusRule", "memory-grainmesh"]["spec"]
    recorded = [{"record": f"panel_{n}", "expr": query} for n, query in enumerate(queries)]
    (tmp_path / "rules").write_text(
        json.dumps({"groups": [*rules["groups"], {"name": "panels", "rules": recorded}]})
    )
    checked = subprocess.check_output([program("promtool"), "check", "rules", tmp_path / "rules"])
    assert b"SUCCESS: 20 rules found" in checked
