"""A recall whose query is an entity's name finds what is stored under its other names."""

from tests.support.grains import hashes


def test_a_name_finds_facts_under_the_others_while_the_entity_holds(stopped):
    db, p = stopped, stopped.primitives
    formal, short = p.fact("Robert Smith", "drinks", "tea"), p.fact("Bob", "likes", "chess")
    p.fact("Ann", "drinks", "coffee")
    before = db.now_ms
    db.wait(1)
    robert = p.entity("Robert Smith", aliases=["Bob"])

    def facts(query, **options):
        return set(hashes(db.recall(query, primitive="fact", **options)))

    assert facts("bob") == facts("Robert Smith") == {formal, short}
    assert facts("Bob", mode="keyword") == facts("Bob", known_at=before) == {short}
    db.forget(robert)
    assert facts("Bob") == {short}


def test_a_shared_alias_or_another_namespaces_adds_nothing(stopped):
    p = stopped.primitives
    for name in ("Robert", "Roberta"):
        p.entity(name, aliases=["Bob"])
        p.fact(name, "drinks", "tea")
    p.entity("Robert", aliases=["Bob"], namespace="other")
    own = p.fact("Robert", "likes", "chess", namespace="other")
    found = stopped.recall("Bob", primitive="fact", namespaces=["other", "default"])
    assert hashes(found) == [own]
