"""The primitives as users meet them: embedded, served, by asyncio and on a cluster."""

from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from grainmesh import Conflict, Denied, Hint, InvalidArgument, NotFound
from grainmesh_api import codec
from grainmesh_api.calls import Transfer, Use
from tests.support.clocks import race, refused
from tests.support.grains import hashes

DAY_S = 86_400
LONG_AGO = {"created_at": "2020-01-01T00:00:00Z"}


def one_of_each(db):
    p = db.primitives
    made = {
        "fact": p.fact("deploy", "takes", "an hour"),
        "decision": p.decision("deploy", "on Mondays", rationale="quiet", alternatives=["daily"]),
        "entity": p.entity("deploy bot", "agent", aliases=("shipper",)),
        "strategy": p.strategy("a deploy fails", "roll back"),
        "workflow": p.workflow("deploy", ["build", "ship"], checkpoints=["build"]),
        "skill": p.skill("summarize", "Sum up the deploy {log}", context={"words": 50}),
        "task": p.task("deploy v2"),
        "event": p.event("deploy done", source="ci", at=5000, metadata={"version": 2}),
    }
    made["episode"] = p.episode("the long deploy", start=1000, end=9000, facts=[made["fact"]])
    made["reasoning"] = p.reasoning("why did the deploy fail?", "disk", premises=[made["event"]])
    made["hyperedge"] = p.hyperedge("deploy crew", [made[n] for n in ("entity", "task", "skill")])
    return made


def test_each_helper_stores_an_ordinary_grain_that_every_read_finds_by_primitive(db):
    made = one_of_each(db)
    for primitive, address in made.items():
        assert db.get(address).primitive == primitive
        assert hashes(db.recall("deploy", primitive=primitive)) == [address]
        assert [grain.hash for grain in db.scan(primitive=primitive)] == [address]
        assert db.count(primitive=primitive) == 1
        assert next(db.watch(primitive=primitive)).hash == address
    types = {db.get(address).type for address in made.values()}
    assert types == {"belief", "event", "workflow", "action", "goal", "reasoning"}
    episode = db.get(made["episode"]).fields
    assert (episode["timestamp_ms"], episode["episode_end"]) == (1000, 9000)
    assert episode["related_to"] == [{"hash": made["fact"], "relation_type": "supports"}]
    assert db.tasks.claim(agent="worker").hash == db.tasks.get(made["task"]).grain.hash
    assert hashes(db.recall("shipper", mode="keyword")) == [made["entity"]]
    by_alias, by_name = (hashes(db.recall(name, k=20)) for name in ("shipper", "deploy"))
    assert by_alias[0] == made["entity"] and set(by_alias) == set(by_name)
    assert db.count(primitive="fact", where={"subject": "other"}) == 0
    with refused(InvalidArgument, field="where.primitive"):
        db.count(where={"primitive": "decisions"})


def test_a_name_or_alias_resolves_to_its_entity(db):
    p = db.primitives
    robert = p.entity("Robert Smith", "person", aliases=["Bob", "Straße"])
    for name in ("Robert Smith", " robert  SMITH", "bob", "STRASSE"):
        assert p.resolve(name).hash == robert
    assert (p.resolve("Rob"), p.resolve("Bob", namespace="elsewhere")) == (None, None)
    more = p.add_aliases(robert, ["Rob", "BOB"])
    assert p.add_aliases(robert, ["rob"]) == p.resolve("Rob").hash == more
    assert db.get(more).fields["entity_aliases"] == ["Bob", "Straße", "Rob"]

    roberta = p.entity("Roberta", aliases=["Bob"])
    with refused(Conflict, "ERR_AMBIGUOUS"):
        p.resolve("Bob")
    db.set_verification(roberta, "retracted")
    assert p.resolve("Bob").hash == more
    again = p.entity("ROBERT SMITH", "author")
    assert p.resolve("Bob").hash == again
    bob = p.entity("Bob")
    assert p.resolve("Bob").hash == bob


def test_aliases_that_race_all_take_effect(db):
    entity, names = db.primitives.entity("Acme"), [f"alias {n}" for n in range(5)]
    race(lambda name: db.primitives.add_aliases(entity, [name]), names)
    assert sorted(db.primitives.resolve("acme").fields["entity_aliases"]) == names


PROMOTIONS = {
    "decision": ("belief", {"decision_rationale": "it works"}),
    "entity": ("belief", {"entity_aliases": ["cache"]}),
    "episode": ("event", {"episode_end": datetime(2030, 1, 1, tzinfo=UTC)}),
    "event": ("event", {}),
    "strategy": ("workflow", {"trigger": "it is slow", "steps": ["flush"]}),
    "workflow": ("workflow", {"steps": ["flush"]}),
    "skill": ("action", {}),
    "task": ("goal", {}),
    "reasoning": ("reasoning", {}),
}


def test_a_fact_is_promoted_to_each_primitive_with_its_history_and_worth(db):
    for primitive, (kind, fields) in PROMOTIONS.items():
        own = {"tags": ["pii:x"], "mine": 1}
        fact = db.primitives.fact("redis", "needs", "flushing", fields=own, vector=[1, 0])
        db.feedback(fact, True)
        new = db.get(db.primitives.promote(fact, primitive, fields))
        assert (new.type, new.primitive, db.worth(new).successes) == (kind, primitive, 1)
        assert own.items() <= new.fields.items() and new.blob[1] >> 6 == 2
        assert [(g.hash, g.primitive) for g in db.history(new.hash)] == [
            (fact, "fact"),
            (new.hash, primitive),
        ]
        assert hashes(db.recall(vector=[1, 0], mode="vector", primitive=primitive)) == [new.hash]
    assert db.count(primitive="fact") == 0
    assert db.get(db.tasks.claim(agent="worker").hash).fields["description"] == (
        "redis needs flushing"
    )


def test_of_two_promotions_one_wins_and_a_locked_fact_has_none(db):
    fact = db.primitives.fact("a", "b", "c")
    results = race(lambda to: db.primitives.promote(fact, to), ["decision", "task"])
    [loser] = [result for result in results if isinstance(result, Conflict)]
    assert loser.winner in results
    locked = db.primitives.fact("a", "b", "c", fields={"invalidation_policy": {"mode": "locked"}})
    with refused(Denied, "ERR_INVALIDATION_DENIED"):
        db.primitives.promote(locked, "event", {"invalidation_policy": None})


def test_a_hit_has_the_other_members_of_its_hyperedges_as_hints(db):
    p = db.primitives
    ann, bob, cat, dan = (p.fact(name, "attended", "it") for name in ("ann", "bob", "cat", "dan"))
    meeting, lunch = p.hyperedge("meeting", [cat, ann, bob]), p.hyperedge("lunch", [bob, dan, ann])
    both = [Hint(lunch, "lunch", [bob, dan]), Hint(meeting, "meeting", [cat, bob])]
    assert db.recall("ann")[0].hints == both
    assert db.recall(where={"subject": "ann"})[0].hints == both
    assert db.recall("ann", namespace="default", namespaces=[db.namespace])[0].hints == both
    assert not db.recall("meeting")[0].hints

    new_ann, new_bob = (db.supersede(old, {"object": "twice"}) for old in (ann, bob))
    db.forget(cat)
    db.forget(lunch)
    assert db.recall("ann")[0].hints == [Hint(meeting, "meeting", [new_bob])]
    assert [grain.hash for grain in p.hyperedges(new_ann)] == [meeting]
    with refused(NotFound):
        p.hyperedge("ghosts", [ann, bob, cat])
    for members in ([ann, bob], [ann, bob, ann]):
        with refused(InvalidArgument, field="members"):
            p.hyperedge("too few", members)


def test_feedback_and_finished_actions_move_worth(db):
    fact, other = db.primitives.fact("a", "b", "c"), db.primitives.event("d")
    start = db.worth(fact)
    assert (start.value, start.lower_bound, start.used_at) == (0.5, 0, None)
    race(lambda success: db.feedback(fact, success), [True] * 7 + [False])
    for end in ("confirmed", "failed"):
        action = db.actions.move(db.actions.plan("deploy", because=[fact]), "executing")
        assert db.worth(other).successes + db.worth(other).failures == (end == "failed")
        db.supersede(db.actions.move(action, end, because=[other, fact]), {"importance": 0.5})
    worth = db.worth(fact)
    assert (worth.successes, worth.failures, worth.value) == (8, 2, 0.8)
    assert worth.lower_bound == pytest.approx(0.4902, abs=1e-4)
    with refused(NotFound):
        db.feedback(fact, True, namespace="elsewhere")
    with refused(InvalidArgument, field="success"):
        db.feedback(fact, "no")


def test_age_and_worth_break_ties_and_show_in_the_explanation(db):
    new = db.primitives.fact("tea", "is", "hot")
    old = db.primitives.fact("tea", "is", "hot", fields=LONG_AGO)
    hits = db.recall("tea", mode="keyword", explain=True)
    assert hashes(hits) == [new, old]
    assert hits[1].explanation["decay"] == pytest.approx(-0.05 * hits[1].explanation["keyword"])
    db.feedback(old, True)
    hits = db.recall("tea", mode="keyword", explain=True, k=1)
    assert hashes(hits) == [old] and hits[0].explanation["worth"] > 0
    assert hits[0].score == pytest.approx(sum(hits[0].explanation.values()))


def test_decay_is_set_for_one_namespace(db):
    default = db.get_decay()
    assert {name: s // DAY_S for name, s in default.half_lives.items() if s} == {
        "fact": 58,
        "decision": 58,
        "episode": 35,
        "reasoning": 58,
        "strategy": 173,
        "workflow": 173,
        "skill": 173,
    }
    fact = db.primitives.fact("a", "b", "c", fields=LONG_AGO)
    event = db.primitives.event("d", fields=LONG_AGO)
    assert (db.worth(fact).activation, db.worth(event).activation) == (0, 1)
    db.set_decay({"fact": None, "event": timedelta(days=7)}, strength=0.2)
    assert (db.worth(fact).activation, db.worth(event).activation) == (1, 0)
    changed = db.get_decay()
    assert changed.half_lives == default.half_lives | {"fact": 0, "event": 7 * DAY_S}
    assert (changed.strength, db.get_decay(namespace="elsewhere")) == (0.2, default)
    assert [*db.journal.read()][-1].changes[0].kind == "decay_set"
    db.set_decay()
    assert db.get_decay() == default
    assert [change.kind for change in islice(db.watch(), 2)] == ["added"] * 2


def test_a_reasoning_is_reused_if_it_is_similar_and_proven(db):
    p = db.primitives
    proven = {"success_count": 3}
    untried = p.reasoning("why slow?", "guess", vector=[1, 0])
    near = p.reasoning("why is it slow?", "index", vector=[1, 0.4], fields=proven | LONG_AGO)
    p.reasoning("why red?", "paint", vector=[1, 0.6], fields=proven)
    [found] = p.find_reasoning(vector=[1, 0], k=5)
    assert (found.grain.hash, found.worth.successes) == (near, 3)
    assert found.similarity == pytest.approx(0.92848, abs=1e-5)  # not lowered by its age
    assert len(p.find_reasoning(vector=[1, 0], k=5, min_similarity=0.8, min_worth=0.4)) == 3
    db.feedback(untried, True)
    assert [r.grain.hash for r in p.find_reasoning(vector=[1, 0])] == [untried]
    assert [r.grain.hash for r in p.find_reasoning("why slow?", k=5)] == [untried]
    db.feedback(untried, False)
    db.feedback(near, False)
    assert p.find_reasoning(vector=[1, 0])[0].worth.value == 0.75
    db.feedback(near, False)
    assert p.find_reasoning(vector=[1, 0]) == []


def test_worth_travels_with_a_transfer(db):
    fact = db.primitives.fact("a", "b", "c")
    used_at = db.feedback(fact, True).used_at
    [sent] = db.export_transfers()
    assert sent.use == Use(1, 0, used_at)
    draft = codec.encode("event", {"content": "a", "created_at": 1000}, db.namespace)
    with refused(InvalidArgument, field="transfers[0].use"):
        db.import_transfers([Transfer(draft, use=Use(-1))])
    db.import_transfers([Transfer(draft, use=Use(2, 3, 2**50))])
    worth = db.worth(codec.address_of(draft.blob))
    assert (worth.successes, worth.failures) == (2, 3) and used_at <= worth.used_at < 2**50
