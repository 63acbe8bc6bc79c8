"""The scale suites must notice what they are there to find."""

import time
import tracemalloc

import pytest

import grainmesh
from grainmesh_api import codec
from grainmesh_api.calls import Transfer
from grainmesh_api.formats import format_of
from grainmesh_bench.scale import capacity, soak
from grainmesh_bench.scale.figures import Figure
from grainmesh_bench.scale.growth.loading import Loader, Plan
from grainmesh_bench.scale.pacing import latency, paced
from grainmesh_bench.scale.processes import Command


def test_a_figure_is_printed_beside_its_target():
    assert str(Figure("start", 1.5, "s", under=2)).endswith("under 2: met")
    assert str(Figure("start", 2, "s", under=2)).endswith("under 2: NOT MET")
    assert str(Figure("start", 2, "s")).endswith(" 2 s")


def test_a_stall_counts_for_every_call_that_it_delays():
    def call(number):
        if number == 0:
            time.sleep(0.2)
        if number == 9:
            run.stopped.set()
        return lambda: True

    with paced(call, per_second=100, senders=1) as run:
        run.stopped.wait(30)
    assert latency(run).calls == 10
    assert latency(run).p50_ms > 140


def test_a_wrong_answer_stops_a_paced_load():
    with (
        pytest.raises(grainmesh.Error, match="call 3 gave a wrong answer"),
        paced(lambda number: lambda: number != 3, per_second=1000, senders=2) as run,
    ):
        run.stopped.wait(30)


def test_growth_catches_a_store_that_ignores_a_filter(embedded, monkeypatch):
    recall = embedded.recall

    def heedless(*arguments, where=None, **options):
        return recall(*arguments, where=None if "subject" in (where or ()) else where, **options)

    monkeypatch.setattr(embedded, "recall", heedless)
    with pytest.raises(grainmesh.Error, match=r"filter by subject: call \d+ gave a wrong answer"):
        list(Loader(embedded, "single", Plan(200, 400, 20, seed=1)).figures())


@pytest.mark.parametrize(("leak_mb_a_minute", "flat"), [(0, True), (6, False)])
def test_the_soak_tells_a_leak_from_a_saw(leak_mb_a_minute, flat):
    readings = [(s, 300 + s % 40 + leak_mb_a_minute * s / 60) for s in range(0, 400, 5)]
    slope, rise = soak.trend(readings)
    assert slope.value == pytest.approx(leak_mb_a_minute, abs=1)
    assert rise.met == flat


def test_the_model_is_bound_by_the_busiest_process():
    costs = {"node": 0.003, "etcd": 0.006, "router": 0.001}
    assert [f.value for f in capacity.model("an add", costs)] == pytest.approx([500, 5000, 5])


def test_a_failed_command_gives_its_reason(tmp_path):
    with (
        pytest.raises(grainmesh.Error, match=r"grainmesh import failed: .*does not exist"),
        Command("import", tmp_path / "absent.jsonl", "--data", tmp_path) as command,
    ):
        command.report()


@pytest.mark.parametrize("name", ["all.mg", "all.mgb"])
def test_an_export_does_not_hold_its_histories_in_memory(name, tmp_path):
    def superseded(grains):
        for number in range(1, grains + 1):
            draft = codec.encode("event", {"content": "old", "created_at": number}, "team")
            yield "team", Transfer(draft, superseded_by=f"{number:064x}", system_valid_to=number)

    path = tmp_path / name
    file_format = format_of(path)
    tracemalloc.start()
    try:
        file_format.write(superseded(6_000), path)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 3_000_000
    with path.open("rb") as file:
        read = [entry.transfer.system_valid_to for entry in file_format.read(file, None)]
    assert read == list(range(1, 6_001))
