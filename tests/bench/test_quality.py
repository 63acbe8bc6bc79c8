"""The measures of recall's quality, and the floors that default recall must keep."""

import json

import pytest

import grainmesh
from grainmesh.files import import_file
from grainmesh_bench.quality import lookups, measures, questions
from tests.support.embedding_server import embedding_server
from tests.support.processes import run_here
from tests.support.shared import shared_file

TURNS = [
    {"grain_type": "event", "fields": {"content": content, "turn": number}}
    for number, content in enumerate(["red kite", "red kite in a tall tree", "blue whale"], 1)
]
QUESTIONS = [
    {"question": "whale", "evidence": [3], "category": "a", "answer": "blue"},
    {"question": "kite", "evidence": ["2", "3"], "category": "b"},
    {"question": "zebra", "evidence": "9", "category": "b"},
    {"question": "tree", "evidence": []},
]


def quality(folder, asked, *options):
    """The files are as Windows saves them."""
    for name, lines in (("turns.jsonl", TURNS), ("questions.jsonl", asked)):
        text = "".join(f"{json.dumps(line)}\n\n" for line in lines)
        (folder / name).write_text(text, "utf-8-sig", newline="\r\n")
    files = (folder / "turns.jsonl", folder / "questions.jsonl")
    return run_here("bench", "quality", *files, "--embedder", "none", *options)


def test_the_measures_of_a_small_pair_of_files(tmp_path):
    report = quality(tmp_path, QUESTIONS, "-k", "1", "-k", "2", "--json").json()
    assert (report["grains"], report["without_evidence"], report["unknown_evidence"]) == (3, 1, 1)
    overall, a, b = report["rows"]
    assert (overall["questions"], overall["mrr"], a["mrr"], b["mrr"]) == (3, 0.5, 1, 0.25)
    assert overall["hit"] == {"1": 0.3333, "2": 0.6667}
    assert overall["recall"] == {"1": 0.3333, "2": 0.5}
    assert "0.667" in quality(tmp_path, QUESTIONS).ok()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"Question": "kite", "evidence": [1]}, 'line 1: lacks "question"'),
        ({"question": "kite", "evidence": [1.5]}, "line 1: evidence"),
        ({"question": " ", "evidence": [1]}, "line 1: question"),
        (QUESTIONS, "one JSON object"),
        ({"question": "kite", "evidence": []}, "no question has any evidence"),
        ({"question": "kite", "evidence": ["D1:1"]}, "--id-field"),
        ({"question": "kite", "evidence": [1], "namespace": "x"}, "'x', which has no turns"),
    ],
)
def test_questions_that_cannot_be_scored_are_refused(tmp_path, line, cause):
    assert cause in quality(tmp_path, [line]).refusal()


def test_the_cost_of_a_recall_is_reported_beside_its_target():
    with embedding_server(16) as model:
        options = ["--grains", "100", "--questions", "2", "--embedder", model.source, "--json"]
        figures = run_here("bench", "recall", *options).json()["figures"]
    assert [figure["under"] for figure in figures if "under" in figure] == [3, 3]
    assert all(figure["value"] > 0 for figure in figures)


@pytest.fixture
def with_the_model(tmp_path):
    with grainmesh.open(tmp_path) as db:
        yield db


def test_exact_lookups_are_not_spoilt(with_the_model):
    generated = lookups.Lookups(seed=1, grains=400)
    generated.load(with_the_model)
    asked = generated.questions(each=15)
    report = measures.run(with_the_model, asked, lookups.ID_FIELD, [1], ["hybrid"])
    assert len(report.rows) == 7
    assert [row for row in report.rows if row.hit[1] < 0.9] == []


def test_the_evidence_of_long_conversations_is_found(with_the_model):
    import_file(with_the_model, shared_file("locomo-turns.jsonl"))
    asked = questions.read(shared_file("locomo-questions.jsonl"))
    assert measures.run(with_the_model, asked, "turn", [10], ["hybrid"]).rows[0].hit[10] >= 0.86
