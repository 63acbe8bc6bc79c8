from collections import Counter

import pytest

import grainmesh
from grainmesh import telemetry
from grainmesh_api.telemetry import instruments, metrics


def test_the_sdk_counts_each_call_by_its_code_and_times_them_together(
    embedded, application, monkeypatch
):
    monkeypatch.setattr(instruments, "collected", True)

    def exported():
        (scope,) = telemetry.metric_producer().produce()
        found = Counter()
        for metric in scope.metrics:
            for point in metric.data.data_points:
                if point.attributes.get("method") == "get":
                    amount = (
                        point.count if metric.name == metrics.CALL_DURATION.name else point.value
                    )
                    found[metric.name, point.attributes.get("code")] += amount
        return found

    before, address = exported(), embedded.add("event", {"content": "tea"})
    for _ in range(3):
        embedded.get(address)
    with pytest.raises(grainmesh.NotFound):
        embedded.get(address, namespace="other")

    def refuse(_call):
        raise grainmesh.Denied("no")

    with pytest.raises(grainmesh.Denied):
        telemetry.call("get", refuse, None)
    assert exported() - before == {
        ("grainmesh.calls", "OK"): 4,  # a get that finds nothing is an answered GetMany
        ("grainmesh.calls", "PERMISSION_DENIED"): 1,
        ("grainmesh.errors", None): 1,
        ("grainmesh.call.duration", None): 5,
    }
