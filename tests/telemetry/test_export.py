"""Real processes that export by the standard variables, to a receiver and to Prometheus."""

import json
import os
import re
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import httpx
import pytest

import grainmesh
from grainmesh_api.addresses import Address
from grainmesh_api.telemetry import instruments
from grainmesh_router.local.layout import HTTP_OFFSET
from tests.support.certificates import Secrets
from tests.support.embedding_server import embedding_server
from tests.support.nodes import wait_until
from tests.support.otlp import attributes_of, receiving
from tests.support.processes import finish, serving
from tests.support.running_cluster import running_cluster
from tests.support.telemetry import Scrape, get, url_of

MARK = "zebracrossing"
MANUAL = (Path(__file__).resolve().parents[2] / "docs/telemetry.md").read_text("utf-8")

AGENT = f"""
import contextlib, sys, grainmesh
mark, address, ca, token = {MARK!r}, *sys.argv[1:]
with grainmesh.connect(address, token, ca=ca) as db:
    first = db.add("event", {{"content": mark, "user_id": mark}}, namespace=mark)
    db.flush(namespace=mark)
    db.recall(mark, namespace=mark)
    for wrong in (
        lambda: db.supersede(first, {{"importance": mark}}, namespace=mark),
        lambda: db.recall(mark, where={{mark: mark}}, namespace=mark),
        lambda: db.query(mark, namespace=mark),
        lambda: grainmesh.connect(address, mark * 4, ca=ca).count(namespace=mark),
    ):
        try:
            wrong()
            sys.exit("it was not refused")
        except grainmesh.Error:
            pass
"""


def run_python(program, *arguments, variables):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def prometheus(folder, jobs):
    """Gives a function that evaluates a query."""
    config = {"global": {"scrape_interval": "2s", "scrape_timeout": "2s"}, "scrape_configs": jobs}
    (folder / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"

    def query(expression):
        with suppress(httpx.HTTPError):
            reply = get(f"http://{address}/api/v1/query", params={"query": expression})
            return [float(r["value"][1]) for r in reply.raise_for_status().json()["data"]["result"]]

    command = ["prometheus", "--config.file=prometheus.yml", f"--web.listen-address={address}"]
    command += [f"--storage.tsdb.path={folder / 'series'}", "--log.level=error"]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            yield query
        finally:
            process.kill()


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """A cell of three with TLS and tokens, which an agent has used and misused."""
    folder = tmp_path_factory.mktemp("exporting")
    secrets, http_port = Secrets.made_in(folder / "secrets"), free_port()
    with ExitStack() as stack:
        receiver, model = stack.enter_context(receiving()), stack.enter_context(embedding_server(8))
        variables = receiver.variables() | {"OTEL_METRIC_EXPORT_INTERVAL": "2000"}
        options = ["--config", secrets.config, "--cells", 1, "--embedder", model.source]
        options += ["--http-port", http_port, "--log-level", "debug"]
        with mock.patch.dict(os.environ, variables):
            cluster = stack.enter_context(running_cluster(folder / "cluster", *options))
        nodes = [Address.parse(p["address"]) for p in cluster.processes() if p["role"] == "node"]
        targets = {
            secrets.ca: [f"localhost:{http_port}"],
            secrets.cluster_tls / "ca.crt": [str(node.shifted(HTTP_OFFSET)) for node in nodes],
        }
        jobs = [
            {"job_name": ca.parent.name, "scheme": "https", "tls_config": {"ca_file": str(ca)}}
            | {"static_configs": [{"targets": addresses}]}
            for ca, addresses in targets.items()
        ]
        query = stack.enter_context(prometheus(folder, jobs))
        run_python(AGENT, cluster.address, secrets.ca, secrets.token, variables=variables)
        ports = [
            (f"https://{address}", ssl.create_default_context(cafile=ca))
            for ca, addresses in targets.items()
            for address in addresses
        ]

        def scrapes():
            return [Scrape(url, verify=verify) for url, verify in ports]

        def log_lines():
            paths = [p for p in (cluster.folder / "logs").iterdir() if "etcd" not in p.name]
            lines = [line for path in paths for line in path.read_text().splitlines()]
            announced = ("listening on", "health and metrics on", "console on")
            return [line for line in lines if not line.startswith(announced)]

        yield SimpleNamespace(**locals())


def trace_of(scene, name):
    return next(span.trace for span in scene.receiver.spans() if span.name == name)


def test_one_trace_goes_through_every_process(scene):
    trace = trace_of(scene, "grainmesh add")

    def named(name):
        return [span for span in scene.receiver.spans(trace) if span.name == name]

    def is_whole():
        spans = scene.receiver.spans(trace)
        return sum(span.parent not in {s.id for s in spans} for span in spans) == 1

    wait_until(lambda: len(named("vector index copy")) == len(named("text index commit")) == 3)
    wait_until(is_whole)
    for name in ("apply", "text index", "vector index"):
        assert len({span.instance for span in named(name)}) == 3
    by_id, span, path = {s.id: s for s in scene.receiver.spans(trace)}, named("vector index")[0], []
    while span:
        path.insert(0, f"{span.service.removeprefix('grainmesh-')} {span.name.rpartition('/')[2]}")
        span = by_id.get(span.parent)
    assert path == [
        *("client grainmesh add", "router AddBatch", "node AddBatch"),
        *("node log append", "node apply", "node embed"),
        *("node log append", "node apply", "node vector index"),
    ]


def test_log_lines_are_json_with_the_calls_trace_id_and_go_by_otlp_too(scene):
    trace = trace_of(scene, "grainmesh query")
    lines = [line for line in map(json.loads, scene.log_lines()) if line.get("trace_id") == trace]
    assert [(x["level"], x["method"], x["code"]) for x in lines] == [
        ("INFO", "Query", "INVALID_ARGUMENT")
    ] * 2
    wait_until(lambda: sum(log.trace_id.hex() == trace for log in scene.receiver.logs()) == 2)


def test_prometheus_scrapes_every_metric_and_otlp_brings_them_too(scene):
    expected = {
        "sum(up)": [4],
        "sum(grainmesh_ready)": [4],
        'sum(grainmesh_calls_total{method="AddBatch", code="OK", role="router"})': [1],
        'sum(grainmesh_errors_total{reason="ERR_TOKEN_UNKNOWN"})': [1],
        'histogram_quantile(0.5, grainmesh_call_duration_seconds_bucket{method="Recall",'
        'role="router"}) > bool 0': [1],
        "sum(grainmesh_replica_has_quorum)": [3],
        "sum(grainmesh_replica_is_leader)": [1],
        "sum(grainmesh_embedding_lag_grains)": [0],
        "count(grainmesh_log_size_bytes > 0)": [3],
        'count(grainmesh_disk_used_bytes{part="log"} > 0)': [3],
        "grainmesh_cell_replicas_serving": [3],
        "count(grainmesh_certificate_expiry_timestamp_seconds > time())": [5],
        'count(count by (__name__) ({__name__=~"grainmesh_.*", le=""}))': [
            len(instruments.INSTRUMENTS) + 3  # a histogram has a sum and a count
        ],
    }
    for expression, values in expected.items():
        wait_until(lambda e=expression, v=values: scene.query(e) == v)
    everything = {instrument.name for instrument in instruments.INSTRUMENTS}
    wait_until(lambda: {name for _, name in scene.receiver.metrics()} == everything)
    for scrape in scene.scrapes()[:2]:
        for name in re.findall(r"# TYPE (grainmesh\w+)", scrape.text):
            assert f"`{name}`" in MANUAL
        check = ["promtool", "check", "metrics"]
        done = subprocess.run(check, input=scrape.text, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")


def test_more_namespaces_make_no_more_series_and_no_signal_has_content_or_tokens(scene):
    def label_values():
        samples = [sample for scrape in scene.scrapes() for sample in scrape.samples]
        return {label for sample in samples for label in sample.labels.items()}

    before = label_values()
    with scene.secrets.connect(scene.cluster.address) as db:
        for number in range(20):
            db.add("event", {"content": MARK}, namespace=f"{MARK}-{number}")
    assert label_values() == before

    wait_until(lambda: sum(s.name == "text index" for s in scene.receiver.spans()) >= 3 * 21)
    logs = b"".join(path.read_bytes() for path in (scene.cluster.folder / "logs").iterdir())
    pages = "".join(scrape.text for scrape in scene.scrapes()).encode()
    for signal in (scene.receiver.everything(), logs, pages):
        assert b"ERR_TOKEN_UNKNOWN" in signal
        assert MARK.encode() not in signal
        assert scene.secrets.token.encode() not in signal


def test_an_embedded_store_exports_over_http_and_flushes_at_exit(tmp_path):
    program = """
import sys, grainmesh
with grainmesh.open(sys.argv[1], embedder="none") as db:
    db.get(db.add("event", {"content": "tea"}))
"""
    with receiving() as receiver:
        variables = receiver.variables("http/protobuf") | {"OTEL_SERVICE_NAME": "agent"}
        run_python(program, tmp_path, variables=variables | {"OTEL_BSP_SCHEDULE_DELAY": "600000"})
    assert {("agent", "grainmesh get"), ("agent", "apply")} <= {
        (span.service, span.name) for span in receiver.spans()
    }
    points = receiver.metrics()["agent", "grainmesh.call.duration"].histogram.data_points
    assert {attributes_of(p)["method"]: p.count for p in points} == {"add": 1, "get": 1}


def test_the_manuals_application_gets_spans_and_metrics_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (program,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    with receiving() as receiver:
        run_python(program, variables=receiver.variables())
    (plan,) = (span for span in receiver.spans() if span.name == "plan")
    names = [span.name for span in receiver.spans(plan.trace) if span.service == plan.service]
    assert [names.count(name) for name in ("grainmesh add", "apply", "text index")] == [1, 1, 1]
    assert {s for s, name in receiver.metrics() if name == "grainmesh.calls"} == {plan.service}


def test_a_setting_that_cannot_be_used_is_reported_and_stops_nothing(tmp_path):
    with receiving() as receiver:
        variables = receiver.variables() | {
            "OTEL_BSP_MAX_QUEUE_SIZE": "-1",
            "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL": "http/json",
            "OTEL_EXPORTER_OTLP_HEADERS": f"key=\x01{MARK}",
        }
        with mock.patch.dict(os.environ, variables), serving(tmp_path, "--embedder=none") as server:
            os.environ.pop("OTEL_EXPORTER_OTLP_ENDPOINT")
            with grainmesh.connect(server.address) as db:
                db.count()
            server.process.terminate()
            result = finish(server.process)
    assert result.code == 0
    said = " ".join(json.loads(line)["message"] for line in result.err.splitlines())
    assert all(cause in said for cause in ("max_queue_size", "http/json", "Header format"))
    assert MARK not in said
    assert receiver.metrics()


@pytest.mark.parametrize(
    ("setting", "arrives"),
    [
        ("OTEL_SDK_DISABLED=true", set()),
        ("OTEL_TRACES_SAMPLER=always_off", {"/v1/metrics"}),
        ("OTEL_METRICS_EXPORTER=none", {"/v1/traces"}),
    ],
)
def test_the_standard_variables_turn_signals_off(tmp_path, setting, arrives):
    with receiving() as receiver:
        variables = receiver.variables("http/protobuf") | dict([setting.split("=")])
        with mock.patch.dict(os.environ, variables), serving(tmp_path, "--embedder=none") as server:
            os.environ.pop("OTEL_EXPORTER_OTLP_ENDPOINT")
            with grainmesh.connect(server.address) as db:
                db.count()
            assert Scrape(url_of(server.process))("grainmesh_calls_total") == (
                (arrives and 1) or None
            )
    assert {path for path, requests in receiver.requests.items() if requests} == arrives


def test_a_collector_that_hangs_holds_up_no_call_and_no_exit(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        variables |= {"OTEL_EXPORTER_OTLP_TIMEOUT": "100000", "OTEL_BSP_SCHEDULE_DELAY": "1"}
        with mock.patch.dict(os.environ, variables), serving(tmp_path, "--embedder=none") as server:
            os.environ.pop("OTEL_EXPORTER_OTLP_ENDPOINT")
            with grainmesh.connect(server.address) as db:
                db.get(db.add("event", {"content": "tea"}))
            server.process.terminate()
            assert finish(server.process).code == 0
