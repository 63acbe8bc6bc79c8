"""`grainmesh graph`, and the options for time."""

HOSTILE = "\x1b[2J[bold]\u202e"


def test_the_graph_and_its_past(cli):
    def add(subject, relation, object, *more):
        words = (f"subject={subject}", f"relation={relation}", f"object={object}", *more)
        return cli("add", "belief", *words).ok().strip()

    def ids(*words):
        return [node["id"] for node in cli("graph", *words, "--json").json()["nodes"]]

    knows = add("ann", "knows", HOSTILE)
    oslo = add(HOSTILE, "in", "Oslo", "valid_to=2020-01-01T00:00:00Z")
    rome = add(HOSTILE, "in", "Rome")
    why = cli("add", "reasoning", f'{{"premises": ["{knows}"]}}').ok().strip()
    past = ("--valid-at", "2019-01-01T00:00:00Z")

    assert len(cli("recall", "--type=belief", "--json").json()) == 2
    assert len(cli("recall", "--type=belief", "--include-expired", "--json").json()) == 3
    assert cli("recall", "--known-at", "0", "--json").json() == []
    assert "known_at" in cli("recall", "--known-at", "today").refusal()

    assert [g["hash"] for g in cli("graph", "triples", "-r", "in", "--json").json()] == [rome]
    assert ids("walk", "ann") == ["ann", HOSTILE, "Rome"]
    assert ids("path", "Oslo", "ann", *past) == ["Oslo", HOSTILE, "ann"]
    assert "no path" in cli("graph", "path", "Oslo", "ann").refusal()
    assert "--limit" in cli("graph", "walk", "ann", "--limit=1").err
    [link] = cli("graph", "links", knows, "--json").json()
    assert (link["relation"], link["grain"]["hash"]) == ("premises", why)
    [found] = cli("graph", "conflicts", *past, "--json").json()
    assert [belief["hash"] for belief in found["beliefs"]] == [rome, oslo]

    for words in (["triples"], ["walk", "ann"], ["links", why], ["conflicts"]):
        shown = cli("graph", *words, *past).ok()
        assert "[bold]" in shown and "\x1b" not in shown and "\u202e" not in shown
