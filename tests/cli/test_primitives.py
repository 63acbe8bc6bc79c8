"""The commands for primitives, worth and decay."""

from tests.support.processes import run_here

WORDS = {
    "fact": ("john", "likes", "tea", "created_at=1000"),
    "decision": ("database", "postgres", "--rationale", "known", "--alternative", "mysql"),
    "episode": ("outage", "--start", "2026-01-01T10:00:00Z", "--end", "2026-01-01T11:00:00Z"),
    "entity": ("Robert", "--kind", "person", "--alias", "Bob"),
    "strategy": ("it fails", "roll back"),
    "workflow": ("release", "--step", "build", "--step", "ship", "--checkpoint", "build"),
    "skill": ("summarize", "Sum up {text}", "--description", "shortens"),
    "task": ("ship v2",),
    "event": ("deployed", "--source", "ci", "--at", "5000"),
    "reasoning": ("why?", "because", "--thinking", "hm", "--vector", "[1, 0]"),
}


def test_a_tour(cli):
    made = {name: cli("remember", name, *words).ok().strip() for name, words in WORDS.items()}
    for name, address in made.items():
        assert [
            h["grain"]["hash"] for h in cli("recall", "--primitive", name, "--json").json()
        ] == [address]
    assert made["skill"] in cli("watch", "--primitive", "skill", "--limit", 1).ok()

    members = [word for name in ("fact", "task", "event") for word in ("--member", made[name])]
    cli("remember", "hyperedge", "crew\x1b[2J", *members).ok()
    [hit] = cli("recall", "tea", "--json").json()
    assert hit["hints"][0]["members"] == [made["task"], made["event"]]
    assert f"in crew\\x1b[2J: {made['task']}" in cli("recall", "tea").ok()

    named = cli("entity", "alias", made["entity"], "Rob").ok().strip()
    assert cli("entity", "resolve", "rob", "--json").json()["hash"] == named
    assert "no entity" in cli("entity", "resolve", "Ann").refusal()

    assert cli("reasoning", "why?", "--json").json() == []
    assert cli("feedback", made["reasoning"], "success", "--json").json()["successes"] == 1
    assert made["reasoning"] in cli("reasoning", "--vector", "[1, 0.1]").ok()
    assert "1.00, and at least 0.21" in cli("worth", made["reasoning"]).ok()

    promoted = cli("promote", made["fact"], "workflow", 'steps=["brew"]', "--json").json()
    assert (promoted["type"], promoted["fields"]["steps"]) == ("workflow", ["brew"])

    decay = cli("decay", "set", "episode=7d", "fact=never", "--strength", 0.2, "--json").json()
    assert (decay["half_lives"]["episode"], decay["half_lives"]["fact"]) == (604_800, 0)
    assert "Strength: 0.2" in cli("decay", "show").ok()
    assert "Strength: 0.05" in cli("decay", "reset").ok()


def test_a_faulty_primitive_makes_no_folder(tmp_path):
    result = run_here("remember", "entity", "Ann", "--alias", " ", "--data", tmp_path / "data")
    assert "aliases[0]" in result.refusal() and not (tmp_path / "data").exists()
