"""Errors quote what callers send, so their words must not reach a log."""

import json
import logging
import subprocess
import sys

import pytest

import grainmesh
from grainmesh_api.telemetry.redaction import words_of
from grainmesh_node.state import operations
from grainmesh_node.telemetry import logs
from tests.support.embedding_server import embedding_server
from tests.support.nodes import wait_until

SECRET = "".join(["zebra", "crossing"])  # a traceback shows this file's lines


def test_a_fault_in_a_rule_is_logged_by_place_and_trace(embedded, application, caplog, monkeypatch):
    def faulty(*_):
        try:
            raise grainmesh.InvalidArgument(SECRET, field=SECRET)
        except grainmesh.Error:
            return {}[SECRET]

    monkeypatch.setattr(operations, "run", faulty)
    with application.span("agent") as agent, pytest.raises(grainmesh.Error):
        embedded.add("event", {"content": SECRET})
    (record,) = caplog.records
    line = json.loads(logs._Json().format(record))
    assert line["trace_id"] == f"{agent.context.trace_id:032x}"
    assert "in faulty" in line["exception"]
    assert line["exception"].endswith("KeyError: (words withheld)")
    assert SECRET not in caplog.text + logs._Text().format(record) + json.dumps(line)


def test_a_model_that_quotes_the_text_it_fails_on_leaks_it_nowhere(tmp_path, application, caplog):
    with embedding_server(8) as model, grainmesh.open(tmp_path, embedder=model.source) as db:
        model.answer = lambda texts, _: (404, {"error": f"cannot embed {texts}"})
        db.add("event", {"content": SECRET})
        with pytest.raises(grainmesh.Unavailable, match="404") as failure:
            db.flush()
        wait_until(lambda: "HTTP 404" in caplog.text)
    assert application.spans("embed")[0].attributes["error.type"] == "ERR_UNAVAILABLE"
    spans = "".join(span.to_json() for span in application.spans())
    assert SECRET not in caplog.text + str(failure.value) + spans


def wrapped(inner, spell):
    try:
        try:
            raise inner
        except Exception as error:
            raise grainmesh.Unavailable(f"it failed ({spell(error)})") from None
    except grainmesh.Error as outer:
        return outer


@pytest.mark.parametrize("spell", [str, repr])
def test_only_words_about_disks_networks_and_set_up_are_kept(spell):
    for inner in (
        KeyError(SECRET),
        ValueError(SECRET),
        Exception(SECRET),
        grainmesh.Denied(SECRET),
    ):
        assert SECRET not in words_of(inner)
        assert words_of(wrapped(inner, spell)).startswith("it failed (")
        assert SECRET not in words_of(wrapped(inner, spell))
    for inner in (OSError(28, "No space left"), Exception("IO error: No space left")):
        assert "No space left" in words_of(wrapped(inner, spell))


def test_a_text_line_is_one_line():
    record = logging.makeLogRecord({"msg": "a\nb\x1b[2J", "levelname": "WARNING"})
    assert logs._Text().format(record).endswith(r" WARNING a\nb\x1b[2J")


def test_with_nothing_set_up_warnings_still_show_and_opentelemetry_is_not_loaded(tmp_path):
    program = f"""
import logging, sys, grainmesh
with grainmesh.open({str(tmp_path)!r}, embedder="none") as db:
    db.get(db.add("event", dict(content="tea")))
    logging.getLogger("grainmesh_node.ticker").warning("late: %s", KeyError("tea"))
print([name for name in sys.modules if name.startswith(("opentelemetry", "uvicorn", "prom"))])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "late: KeyError\n")
