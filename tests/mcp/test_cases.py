"""Faults that other memory stores shipped, as far as the tools have the feature."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.grains import belief

MODES = ("hybrid", "keyword", "vector")


def every_read(model, query, **options):
    found = [model.found(query, mode=mode, **options) for mode in MODES]
    return [sorted(one) for one in (*found, model.found(**options))]


def test_mcp_case_foo_and_foobar(model, ns):
    own, other = model.fact(), model.within(ns + "bar").fact(object="strong coffee")
    assert every_read(model, "coffee") == [[own]] * 4
    assert "strong" not in model.text("assemble_context", query="coffee", subject="john")
    assert [edge[3] for edge in model("graph", op="walk", start="john")["edges"]] == [own]
    assert model("get", hashes=[other])["missing"] == [other]
    assert model.refusal("history", hash=other)["reason"] == "ERR_NOT_FOUND"


def test_mcp_case_interleaved_writes_from_many_threads(model, ns):
    sides = [model.within(ns + side) for side in "ab"]
    with ThreadPoolExecutor(8) as pool:
        added = list(pool.map(lambda n: sides[n % 2].add("event", content=f"n{n}"), range(32)))
    for start, side in enumerate(sides):
        assert sorted(side.found(k=100)) == sorted(added[start::2])


def test_mcp_case_a_misspelled_option_or_filter_field_is_named(model):
    assert 'did you mean "namespace"' in model.refusal("recall", namespce="other")["error"]
    assert "where.subjct" in model.refusal("recall", where={"subjct": "john"})["error"]


def test_mcp_case_equal_content_forgotten_in_one_namespace(model, ns):
    other = model.within(ns + "b")
    gone, kept = model.fact(created_at=1000), other.fact(created_at=1000)
    model("forget", op="grain", hash=gone)
    assert (every_read(model, "coffee"), every_read(other, "coffee")) == ([[]] * 4, [[kept]] * 4)


def test_mcp_case_3_beliefs_among_500_matching_events(model):
    model("remember", grains=[{"type": "event", "fields": {"content": "coffee"}}] * 500)
    beliefs = model("remember", grains=[{"primitive": "fact", "fields": belief()}] * 3)["hashes"]
    assert every_read(model, "coffee", type="belief", k=3) == [sorted(beliefs)] * 4


def test_mcp_case_superseded_and_forgotten_grains_are_in_no_result(model):
    old = model.fact()
    new = model("supersede", hash=old, changes={"confidence": 0.5})["hash"]
    assert every_read(model, "coffee") == [[new]] * 4
    assert every_read(model, "coffee", include_superseded=True) == [sorted([old, new])] * 4
    model("forget", op="grain", hash=new)
    assert every_read(model, "coffee") == [[]] * 4
    assert model("graph", op="walk", start="john") == {"edges": []}


def test_mcp_case_erasing_a_subject_lists_the_derived_grains(model):
    derived = model.add("reasoning", conclusion="Buy beans", derived_from=[model.fact()])
    assert model("forget", op="subject", name="john") == {"erased": 1, "derived": [derived]}


def test_mcp_case_two_writers_supersede_one_version(model):
    first = model.fact()

    def attempt(number):
        result = model.result("supersede", hash=first, changes={"object": f"drink {number}"})
        return json.loads(result.content[0].text)

    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(attempt, range(4)))
    (winner,) = [one["hash"] for one in outcomes if "hash" in one]
    assert [one["winner"] for one in outcomes if "fix" in one] == [winner] * 3


def test_mcp_case_scripts_without_spaces(model):
    for text, query in {
        "我喜欢机器学习": "学习",
        "東京でラーメンを食べました": "ラーメン",
        "나는 커피를 좋아합니다": "커피",
        "ฉันชอบกินข้าวผัด": "ข้าวผัด",
        "मुझे हिन्दी पसंद है": "हिन्दी",
    }.items():
        assert [model.add("event", content=text)] == model.found(query, mode="keyword")
        assert text in model.text("recall", k=1)


def test_mcp_case_numbers_keep_their_values_and_types(model):
    context = {"a": 2**63 - 1, "b": 2**64 - 1, "c": 1, "d": 1.0, "e": [None, {"$bytes": "eA=="}]}
    assert repr(model.fields(model.add("state", context=context))["context"]) == repr(context)


def test_mcp_case_times_in_two_zones_are_one_instant(model):
    times = ["2026-01-15T12:00+02:00", "2026-01-15T10:00Z", 1768471200000]
    (address,) = {model.fact(created_at=time) for time in times}
    assert model.fields(address)["created_at"] == "2026-01-15T10:00:00Z"
    naive = belief(created_at="2026-01-15T10:00")
    assert "no time zone" in model.refusal("remember", type="belief", fields=naive)["error"]
