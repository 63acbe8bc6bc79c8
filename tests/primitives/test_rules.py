"""What the primitives refuse, and how their filter, promotion and hints meet the other rules."""

from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grainmesh import Denied, InvalidArgument
from grainmesh_api import codec
from grainmesh_api.primitives import HOMES
from grainmesh_node.storage.namespace import NamespaceReader
from tests.support.clients import client_for
from tests.support.clocks import records_read, refused
from tests.support.grains import belief, hashes

ADDRESSES = [f"{n:064x}" for n in range(3)]
KINDS = [
    ("belief", belief(), "fact"),
    ("belief", belief(primitive="fact"), "fact"),
    ("belief", belief(primitive="decision"), "decision"),
    ("belief", belief(primitive="entity"), "entity"),
    (
        "belief",
        belief(primitive="hyperedge", related_to=[{"hash": a} for a in ADDRESSES]),
        "hyperedge",
    ),
    ("event", {"content": "a"}, "event"),
    ("event", {"content": "a", "primitive": "episode"}, "episode"),
    ("observation", {"observer_id": "a", "observer_type": "b"}, "event"),
    ("workflow", {"steps": ["a"]}, "workflow"),
    ("workflow", {"steps": ["a"], "trigger": "b", "primitive": "strategy"}, "strategy"),
    ("action", {"tool_name": "a"}, None),
    ("action", {"tool_name": "a", "action_phase": "definition", "primitive": "skill"}, "skill"),
    ("goal", {"description": "a"}, "task"),
    ("reasoning", {"conclusion": "a"}, "reasoning"),
    ("state", {"context": {"a": 1}}, None),
    (
        "consensus",
        {"participating_observers": ["a"], "threshold": 1}
        | {"agreement_count": 1, "dissent_count": 0},
        "decision",
    ),
]


def test_the_filter_agrees_with_a_list(embedded):
    namespaces = map(str, range(1000))

    @settings(max_examples=25)
    @given(
        st.lists(st.tuples(st.sampled_from(KINDS), st.booleans()), min_size=5, max_size=25),
        st.lists(st.sampled_from(list(HOMES)), min_size=1, max_size=3),
        st.booleans(),
    )
    def check(written, wanted, old_too):
        within, model = {"namespace": next(namespaces)}, {}
        for (kind, fields, primitive), superseded in written:
            address = embedded.add(kind, fields, **within)
            if superseded:
                model |= {address: primitive} if old_too else {}
                address = embedded.supersede(address, {"importance": 0.5}, **within)
            model[address] = primitive
        for where, passes in (
            ({"primitive": {"in": wanted}}, lambda p: p in wanted),
            ({"or": [{"primitive": p} for p in wanted]}, lambda p: p in wanted),
            ({"primitive": {"ne": wanted[0]}}, lambda p: p not in (None, wanted[0])),
            ({"primitive": {"exists": False}}, lambda p: p is None),
        ):
            found = embedded.scan(where=where, include_superseded=old_too, page_size=3, **within)
            assert sorted(g.hash for g in found) == sorted(a for a in model if passes(model[a]))

    check()


def test_the_filter_reads_only_the_grains_that_it_returns(embedded, monkeypatch):
    fact = embedded.add("belief", belief())
    decisions = [{"grain_type": "belief", "fields": belief(primitive="decision")}] * 200
    embedded.add_batch(decisions)
    entity = embedded.primitives.entity("Ann")
    read, grain_at = [], NamespaceReader.grain_at
    monkeypatch.setattr(
        NamespaceReader, "grain_at", lambda *a, **k: read.append(a) or grain_at(*a, **k)
    )
    assert [g.hash for g in embedded.scan(primitive="fact")] == [fact]
    assert [g.hash for g in embedded.scan(primitive="entity")] == [entity]
    assert len(read) == 2


@pytest.mark.parametrize(
    ("mark", "primitive"), [("skill", "fact"), (7, "fact"), (["x", "decision"], "decision")]
)
def test_a_foreign_mark_of_any_kind_stays_readable(embedded, mark, primitive):
    payload = {"t": "belief", "ns": "default", "ca": 1, "s": "a", "primitive": mark}
    address = embedded.put_blob(codec.pack(1, payload))
    assert [p for p in HOMES if hashes(embedded.recall(primitive=p)) == [address]] == [primitive]


def test_bad_input_names_the_argument_and_stores_nothing(embedded):
    db, p = embedded, embedded.primitives
    for field, attempt in [
        ("primitive", lambda: db.add("belief", belief(primitive="desicion"))),
        ("primitive", lambda: db.add("belief", belief(primitive="episode"))),
        ("primitive", lambda: db.recall(primitive="facts")),
        ("primitive", lambda: p.fact("a", "b", "c", fields={"primitive": "entity"})),
        ("subject", lambda: p.fact("a", "b", "c", fields={"subject": "d"})),
        ("fields", lambda: p.fact("a", "b", "c", fields=["x"])),
        ("choice", lambda: p.decision("a", "")),
        ("alternatives", lambda: p.decision("a", "b", alternatives="c")),
        ("end", lambda: p.episode("a", start=2000, end=1000)),
        ("facts[0]", lambda: p.episode("a", facts=["b"])),
        ("name", lambda: p.entity("x" * 257)),
        ("aliases", lambda: p.entity("a", aliases="Bob")),
        ("aliases[1]", lambda: p.entity("a", aliases=["b", " "])),
        ("aliases", lambda: p.entity("a", aliases=[str(n) for n in range(101)])),
        ("when", lambda: p.strategy("", "b")),
        ("do", lambda: p.strategy("a", [])),
        ("checkpoints", lambda: p.workflow("a", ["b"], checkpoints=["c"])),
        ("name", lambda: p.workflow("", ["b"])),
        ("template", lambda: p.skill("a", "")),
        ("question", lambda: p.reasoning(" ", "b")),
        ("question", lambda: p.find_reasoning()),
        ("vector", lambda: p.find_reasoning(vector=[0, 0])),
        ("min_worth", lambda: p.find_reasoning("a", min_worth=70)),
        ("primitive", lambda: p.promote(ADDRESSES[0], "fact")),
        ("half_lives.fact", lambda: db.set_decay({"fact": 58})),
        ("half_lives.fact", lambda: db.set_decay({"fact": timedelta(days=-1)})),
        ("half_lives", lambda: db.set_decay({"consent": 86_400})),
        ("strength", lambda: db.set_decay(strength=float("nan"))),
    ]:
        with pytest.raises(InvalidArgument) as raised:
            attempt()
        assert raised.value.field == field
    assert db.namespaces() == []


def test_only_a_fact_is_promoted_and_only_to_a_whole_primitive(embedded):
    p = embedded.primitives
    fact = p.fact("a", "b", "c")
    with refused(InvalidArgument, field="trigger"):
        p.promote(fact, "strategy", {"steps": ["d"]})
    for other in (p.decision("a", "b"), p.task("a"), embedded.actions.plan("a")):
        with refused(InvalidArgument, field="hash"):
            p.promote(other, "event")
    with refused(InvalidArgument, field="hash"):
        p.add_aliases(fact, ["d"])
    assert embedded.get(fact).superseded_by is None


def test_promotion_is_no_way_round_a_policy(embedded):
    def guarded(**policy):
        return embedded.add("belief", belief(invalidation_policy=policy))

    promote = embedded.primitives.promote
    child = belief(derived_from=[guarded(mode="locked", scope="subtree")])
    soft, delegated = guarded(mode="soft_locked"), guarded(mode="delegated", authorized=["ann"])
    for fact in (guarded(mode="hold"), embedded.add("belief", child), soft, delegated):
        with refused(Denied, "ERR_INVALIDATION_DENIED"):
            promote(fact, "task")
    justified = embedded.get(promote(soft, "event", {"supersession_justification": "misfiled"}))
    assert (justified.type, justified.fields["requires_human_review"]) == ("event", True)
    event = embedded.acting_as("ann").primitives.promote(delegated, "event")
    with refused(Denied, "ERR_INVALIDATION_DENIED"):
        embedded.forget(event)


def test_promotion_is_no_way_round_a_lifecycle(embedded):
    promote = embedded.primitives.promote
    fact = embedded.add("belief", belief(task_status="completed", action_status="confirmed"))
    with refused(InvalidArgument, field="action_status"):
        promote(fact, "skill")
    with refused(InvalidArgument, field="task_status"):
        promote(fact, "task", {"task_status": "completed"})
    first = embedded.tasks.create("first", queue="other")
    task = embedded.get(promote(fact, "task", {"depends_on": [first]}))
    assert (task.fields["task_status"], task.fields["goal_state"]) == ("pending", "suspended")
    assert embedded.tasks.claim(agent="worker") is None


def test_a_withdrawn_consent_hides_an_entity_and_a_member(embedded):
    p = embedded.primitives
    consent = embedded.add("consent", {"subject_did": "a", "grantee_did": "b", "scope": ["store"]})
    ann = p.entity("Ann", fields={"processing_basis": consent})
    tea, cake = p.fact("tea", "is", "hot"), p.fact("cake", "is", "sweet")
    p.hyperedge("party", [ann, tea, cake])
    embedded.consents.withdraw(consent)
    assert (p.resolve("Ann"), embedded.recall("tea")[0].hints[0].members) == (None, [cake])


def test_erasing_a_name_takes_the_entity_that_has_it_as_an_alias(embedded):
    p = embedded.primitives
    p.add_aliases(p.entity("Robert", aliases=["Bob"]), ["Rob"])
    assert embedded.forget_subject("Bob").count == 2
    assert p.resolve("Rob") is None


def test_hints_cost_nothing_without_hyperedges_and_fit_a_full_reply(embedded, tmp_path):
    embedded.add("belief", belief())
    with records_read() as count:
        assert not embedded.recall()[0].hints
    assert not count
    with client_for("server", tmp_path / "served") as db:
        members = db.add_batch([{"grain_type": "belief", "fields": belief()}] * 100)
        edges = [db.primitives.hyperedge("x" * 256, members) for _ in range(12)]
        [first] = db.recall(primitive="fact", k=1)
        assert [hint.hyperedge for hint in first.hints] == edges[:1:-1]
        sent = [h for hit in db.recall(primitive="fact", k=50) for h in hit.hints]
        assert 0 < sum(len(hint.members) for hint in sent) * 66 < 400 * 1024
        assert len([*db.primitives.hyperedges(members[0])]) == 12


def test_a_proven_reasoning_is_found_behind_many_failed_ones(embedded):
    def reasoning(vector, **record):
        return {"grain_type": "reasoning", "fields": {"conclusion": "a"} | record, "vector": vector}

    failed = [reasoning([1, 0], failure_count=1)] * 60
    equals = [reasoning([1, 0.1], success_count=n) for n in (1, 9, 2)]
    best = embedded.add_batch(failed + equals)[-2]
    assert [r.grain.hash for r in embedded.primitives.find_reasoning(vector=[1, 0])] == [best]


def test_the_default_model_finds_a_reworded_question(tmp_path):
    with client_for("embedded", tmp_path / "data", embedder=None) as db:
        asked = "Why is the checkout service slow?"
        cached = db.primitives.reasoning(asked, "No index on orders", thinking="EXPLAIN shows it")
        db.feedback(cached, True)
        [found] = db.primitives.find_reasoning("why is the checkout service so slow")
        assert found.grain.hash == cached and 0.88 <= found.similarity < 1
        assert db.primitives.find_reasoning("Who owns the checkout service?") == []
