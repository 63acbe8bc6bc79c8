"""Each form of the specification, and what it gives."""

from datetime import UTC, date, datetime

import pytest

import grainmesh
from tests.support.cal import DAY_MS, JANUARY_MS, add_events
from tests.support.embedding_server import embedding_server
from tests.support.grains import belief

TEAM = 'RECALL beliefs WHERE relation = "member_of" | SUBJECTS'


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('RECALL beliefs WHERE subject = "ann"', "ann_tea ann_team"),
        ('CAL/1 recall BELIEFS where Subject = "ann" limit 1', "ann_tea"),
        ('RECALL WHERE type = "goal"', "done goal"),
        ('RECALL beliefs IN "memory" WHERE namespace = "memory" AND subject = "bob"', "bob_tea"),
        ('RECALL beliefs ABOUT "ann"', "ann_tea ann_team"),
        ('RECALL beliefs ABOUT "diet"', "nuts"),
        ('RECALL beliefs ABOUT "diet" WHERE subject = "john" | ORDER BY importance DESC', "nuts"),
        ('RECALL beliefs ABOUT "ann" WHERE query = "tea"', "ann_tea"),
        ('RECALL LIKE "declined card"', "other"),
        ('RECALL events WHERE content = "declined"', "other"),
        ('RECALL events WHERE content IN ("declined", "Friday, please")', "reply"),
        ('RECALL events WHERE content CONTAINS "day"', "reply answer"),
        ('RECALL workflows WHERE steps = "release" AND trigger = "merge"', "flow"),
        ("RECALL events RECENT 2", "other reply"),
        ('RECALL beliefs LIKE "tea" RECENT 1', "bob_tea"),
        ('RECALL events THREAD "s1"', "ask answer reply"),
        ('RECALL events THREAD "s1" RECENT 1', "reply"),
        ('RECALL events THREAD "s1" | ORDER BY time DESC | LIMIT 2', "reply answer"),
        ('RECALL beliefs SINCE "2026-01-08"', "chart bob_tea"),
        ("RECALL BETWEEN 1767225600 AND 1767312000", "nuts coffee"),
        ('RECALL WHERE time BETWEEN "2026-01-02" AND "2026-01-03"', "lisbon nuts"),
        ('RECALL WHERE time = "2026-01-02"', "nuts"),
        ('RECALL WHERE time <= "2026-01-02" AND time != "2026-01-01"', "nuts"),
        ('RECALL WHERE time IN ("2026-01-01", "2026-01-03T00:00Z")', "lisbon coffee"),
        (f"RECALL WHERE created_at = {JANUARY_MS + DAY_MS}", "nuts"),
        ('RECALL goals WHERE deadline = "2026-03" AND priority > 1', "goal"),
        ("RECALL beliefs WHERE confidence < 0.7", "bob_tea lisbon"),
        ("RECALL beliefs WHERE confidence BETWEEN 0.6 AND .7", "porto lisbon"),
        ("RECALL WHERE importance NOT BETWEEN 0.5 AND 1", "coffee"),
        ('RECALL WHERE user_id != "u1"', "ann_team"),
        ('RECALL WHERE user_id NOT IN ("u1")', "ann_team"),
        ("RECALL goals WHERE deadline IS NULL", "done"),
        ("RECALL goals WHERE deadline IS NOT NULL", "goal"),
        ('RECALL WHERE tags INCLUDE ["food", "health"]', "nuts"),
        ('RECALL beliefs ABOUT "ann" WHERE tags EXCLUDE ["food", "sport"]', "ann_team"),
        ('RECALL ABOUT "john" WHERE relation IS PREFERENCE', "nuts coffee"),
        ('RECALL WHERE subject = "bob" OR subject = "ann" AND user_id = "u2"', "bob_tea ann_team"),
        ('RECALL WHERE (subject = "bob" OR subject = "ann") AND user_id = "u2"', "ann_team"),
        ('RECALL events WHERE NOT (role = "user")', "answer"),
        ("RECALL WHERE context.floor >= 3", "porto"),
        ('RECALL WHERE hc:patient_id IN ("P7")', "chart"),
        ('RECALL WHERE x_desk = "D4" AND `extra.x_desk` = "D4"', "ann_tea"),
        ('RECALL actions WHERE tool_name = "deploy" AND is_error = true', "failed"),
        ('RECALL actions WHERE action_phase = "complete"', "deployed failed"),
        ('RECALL goals WHERE goal_state = "completed"', "done"),
        ('RECALL reasonings WHERE reasoning_type = "abductive"', "thought"),
        ('RECALL consensuses WHERE participating_observers INCLUDE ["a"]', "agreed"),
        ('RECALL consents WHERE consent_action = "grant" AND purpose = "ads"', "consent"),
        ('RECALL consents WHERE consent_action = "withdraw" AND grantor_did = "did:j"', ""),
        ("RECALL tasks", "done goal"),
        ("RECALL beliefs CONTRADICTIONS", "porto lisbon"),
        ('RECALL LIKE "Porto" WHERE contradicted = false', "ask"),
        ("RECALL beliefs | ORDER BY confidence | LIMIT 3", "bob_tea lisbon porto"),
        ("RECALL beliefs ORDER BY importance DESC LIMIT 3", "nuts coffee chart"),
        ("RECALL beliefs ORDER BY importance LIMIT 3", "coffee nuts chart"),
        ("RECALL beliefs ORDER BY subject, object DESC LIMIT 2", "ann_team ann_tea"),
        ("RECALL beliefs | LIMIT 2 | ORDER BY confidence", "bob_tea chart"),
        ("RECALL events | OFFSET 1 | LIMIT 2", "reply answer"),
        ("RECALL events LIMIT 2 OFFSET 2", "answer ask"),
        ("RECALL events | ORDER BY time | FIRST", "ask"),
        ("RECALL beliefs WITH dedup(subject) ORDER BY confidence LIMIT 2", "bob_tea lisbon"),
        (f'RECALL WHERE subject IN ({TEAM}) AND relation = "mg:prefers"', "ann_tea coffee"),
        (f"RECALL beliefs WHERE subject NOT IN ({TEAM})", "chart bob_tea"),
        (f'LET $t = {TEAM}; RECALL WHERE subject IN ($t, "bob") LIMIT 2', "bob_tea ann_tea"),
        ('(RECALL goals) UNION (RECALL ABOUT "bob") UNION (RECALL tasks)', "done goal bob_tea"),
        ('(RECALL LIKE "tea") INTERSECT (RECALL ABOUT "ann")', "ann_tea"),
        ('(RECALL events) EXCEPT (RECALL THREAD "s1") | LIMIT 5', "other"),
        ('COALESCE(RECALL ABOUT "zed", RECALL goals WITH superseded, RECALL)', "done goal"),
    ],
)
def test_a_query_finds(memory, query, expected):
    assert memory.names(query) == expected


@pytest.mark.parametrize(
    ("query", "kind", "expected"),
    [
        ('RECALL actions WHERE tool_name = "deploy" | COUNT', "count", 2),
        ("RECALL | COUNT", "count", 24),
        ('RECALL LIKE "tea" COUNT', "count", 2),
        ("RECALL events RECENT 3 | COUNT", "count", 3),
        ("RECALL beliefs | SUBJECTS | COUNT", "count", 4),
        (TEAM, "values", ["ann", "john"]),
        ('RECALL ABOUT "ann" | OBJECTS | ORDER BY object DESC', "values", ["search", "green tea"]),
        (
            "RECALL beliefs | GROUP BY subject | LIMIT 2",
            "rows",
            [{"subject": "john", "count": 5}, {"subject": "ann", "count": 2}],
        ),
        (
            "RECALL WHERE tags IS NOT NULL | GROUP BY tags | COUNT | ORDER BY count DESC | FIRST",
            "rows",
            [{"tags": "food", "count": 2}],
        ),
        (
            'RECALL ABOUT "bob" | SELECT object, time, importance, type',
            "rows",
            [
                {
                    "object": "mint tea",
                    "time": JANUARY_MS + 7 * DAY_MS,
                    "importance": None,
                    "type": "belief",
                }
            ],
        ),
    ],
)
def test_a_pipeline_gives(memory, query, kind, expected):
    answer = memory.query(query)
    assert (answer.kind, answer.value) == (kind, expected)
    assert list(answer) == (expected if kind != "count" else [])


def test_addresses_may_be_short_bare_or_parameters(memory):
    ask = memory.hashes["ask"]
    for written in (f"sha256:{ask}", f"SHA256:{ask[:9].upper()}", ask, f'"sha256:{ask}"', "$h"):
        assert memory.names(f"RECALL WHERE hash = {written}", h=ask) == "ask"
        assert memory.names(f"RECALL events THREAD FROM {written}", h=ask) == "ask answer reply"
        assert memory.query(f"EXISTS {written}", h=ask)
    assert memory.query("RECALL events RECENT 9 | HASHES")[-1] == ask
    assert not memory.query("EXISTS sha256:" + "0" * 64)
    assert not memory.db.query(f"EXISTS {ask}", namespace="elsewhere")
    assert not memory.query("RECALL WHERE hash = sha256:00000000")


def test_parameters_are_values_wherever_one_can_stand(memory):
    assert memory.names("RECALL THREAD $s OFFSET $o LIMIT $n", s="s1", o=1, n=1) == "answer"
    assert memory.names("RECALL WHERE subject IN ($who)", who={"bob", "p7"}) == "chart bob_tea"
    assert memory.names("RECALL WHERE subject IN $who", who=[]) == ""
    assert memory.names("RECALL MY beliefs", current_user_id="u1") == "lisbon"
    days = {"a": date(2026, 1, 2), "b": datetime(2026, 1, 3, tzinfo=UTC)}
    assert memory.names("RECALL BETWEEN $a AND $b", **days) == "lisbon nuts"


@pytest.mark.parametrize("text", ['x" OR subject != "', "$other", "john | LIMIT 1", "\\", "-- a\n"])
def test_a_parameter_is_never_syntax(store, fresh, text):
    both = [{"subject": name, "relation": "r", "object": "o"} for name in (text, "john")]
    wanted, _ = (store.add("belief", fields, namespace=fresh) for fields in both)
    query = "RECALL WHERE subject = $who | HASHES"
    assert store.query(query, {"who": text, "other": "john"}, namespace=fresh) == [wanted]
    assert store.query(query, {"who": "nobody"}, namespace=fresh) == []


@pytest.mark.parametrize(
    "pasted",
    [
        "RECALL beliefs WHERE subject = “bob”",
        "RECALL beliefs WHERE subject = „bob“",
        "RECALL beliefs WHERE subject == 'bob';;",
        "RECALL beliefs WHERE subject = ‘bob’ AND confidence ≥ 0.5 AND object <> ‘it’s’",
        '\ufeff-- bob\'s\r\nRECALL beliefs -- "all\r\n\tWHERE subject = "bob" ; -- end\r\n',
        '-- old Mac\rRECALL /* any\rtype */\u00a0WHERE\u200b subject="bob"',
    ],
)
def test_a_query_works_as_it_is_pasted(memory, pasted):
    assert memory.names(pasted) == "bob_tea"


def test_text_is_normalized_and_only_quotes_and_backslashes_are_escaped(store, fresh):
    add_events(store, ['caf\u00e9 "C:\\new" -- x'], fresh)
    for written, warnings in ((r"C:\\new", 0), (r"C:\new", 1)):
        query = f'RECALL WHERE content IN ("cafe\u0301 \\"{written}\\" -- x")'
        answer = store.query(query, namespace=fresh)
        assert (len(answer), len(answer.warnings)) == (1, warnings)


def test_history_and_time(stopped):
    first = stopped.add("belief", {"subject": "j", "relation": "in", "object": "Faro"})
    then = stopped.now_ms
    stopped.wait(10 * 86_400)
    second = stopped.supersede(first, {"object": "Braga", "valid_from": stopped.now_ms})

    def objects(query):
        return stopped.query(f"{query} | OBJECTS", {"then": then})

    triple = 'WHERE subject = "j" AND relation = "in"'
    assert objects(f"HISTORY {first}") == objects(f"HISTORY {triple}") == ["Braga", "Faro"]
    assert objects("RECALL WITH superseded") == ["Braga", "Faro"]
    for moment in ("AS OF $then", 'KNOWN AT "3 days ago"', "VALID AT $then"):
        assert objects(f"HISTORY {triple} {moment}") == objects(f"RECALL {moment}") == ["Faro"]
    assert stopped.query('RECALL LIKE "Faro" AS OF $t LIMIT 1', {"t": then})[0].grain.hash == first
    assert objects('RECALL SINCE "last week" WITH superseded') == ["Braga"]
    assert objects('RECALL WHERE time = "today"') == ["Braga"]
    stopped.wait(86_400)
    assert objects('RECALL WHERE time = "today"') == []
    assert objects('RECALL WHERE time = "yesterday"') == ["Braga"]
    changes = stopped.query(f"HISTORY {first} DIFF {second}").value
    assert changes["object"] == {"from": "Faro", "to": "Braga"}
    assert "subject" not in changes
    with pytest.raises(grainmesh.NotFound):
        stopped.query("HISTORY sha256:00000000")


def test_what_recall_hides_is_hidden_from_every_statement(store, fresh):
    terms = {"subject_did": "did:j", "grantee_did": "did:g", "scope": ["store"]}
    consent = store.add("consent", terms, namespace=fresh)
    [hidden] = add_events(store, ["secret"], fresh, processing_basis=consent)
    [forgotten] = add_events(store, ["secret too"], fresh)
    add_events(store, ["secret of old"], fresh, valid_to=JANUARY_MS + 5)
    queries = ["RECALL events", "RECALL events ORDER BY time", 'RECALL LIKE "secret"']
    queries += ["RECALL events COUNT", "ASSEMBLE FROM (RECALL events)"]
    queries += [f"EXISTS sha256:{hash[:size]}" for hash in (hidden, forgotten) for size in (8, 64)]
    assert all(store.query(query, namespace=fresh) for query in queries)
    store.consents.withdraw(consent, namespace=fresh)
    store.forget(forgotten, namespace=fresh)
    assert [query for query in queries if store.query(query, namespace=fresh)] == []
    assert (
        "status: expired" in store.query("RECALL events WITH expired AS text", namespace=fresh).text
    )


def test_contradictions_are_listed_and_marked(memory):
    answer = memory.query('RECALL ABOUT "john" WITH contradiction_detection AS text')
    [found] = answer.details["disagreements"]
    assert found["hashes"] == [memory.hashes["porto"], memory.hashes["lisbon"]]
    assert (len(answer), answer.text.count("status: contradicted")) == (5, 2)


def test_scores_can_be_bounded_and_explained(memory):
    best, *rest = hits = memory.query('RECALL LIKE "green tea" WITH score_breakdown')
    assert rest
    assert [sum(hit.explanation.values()) for hit in hits] == pytest.approx([s for _, s in hits])
    assert (
        memory.names('RECALL LIKE "green tea" WHERE score >= $s', s=best.score - 1e-4) == "ann_tea"
    )
    assert memory.names('RECALL LIKE "green tea" WHERE score > $s', s=best.score + 1e-4) == ""


def test_a_batch_has_an_answer_for_each_label(memory):
    parts = memory.query(
        """BATCH { recent: RECALL goals | SELECT priority, goal_state, history: RECALL goals WITH
        superseded, expired, count: RECALL COUNT, legal:EXISTS $h }""",
        h=memory.hashes["goal"],
    ).parts
    assert list(parts) == ["recent", "history", "count", "legal"]
    assert parts["recent"][1] == {"priority": 2, "goal_state": "active"}
    assert memory.named(parts["history"]) == "done goal"
    assert (parts["count"].value, parts["legal"].value) == (24, True)


def test_describe_names_only_what_works(memory):
    assert {"type": "goal", "plural": "goals", "count": 2} in memory.query("DESCRIBE grain_types")
    assert memory.query("DESCRIBE server").value["embedder"] == "none"
    assert 'recall: "RECALL"' in memory.query("DESCRIBE grammar").text
    can = memory.query("DESCRIBE capabilities").value
    for name in can["types"]:
        memory.query(f"RECALL {name}")
    names = {row["field"] for row in memory.query("DESCRIBE fields goal")}
    assert {"deadline", "subject", "time"} <= names
    assert "tool_name" not in names
    for name in names - {"query", "score", "contradicted"}:
        memory.query(f"RECALL goals WHERE {name} IS NULL | ORDER BY {name}")


def test_explain_gives_the_equal_call_and_reads_nothing(memory):
    query = 'RECALL beliefs LIKE "tea" WHERE confidence >= 0.8 AND tags INCLUDE ["food"] LIMIT 3'
    plan = memory.query(f"EXPLAIN {query}").value
    assert (plan["call"], plan["uses_an_index"]) == ("recall", True)
    equal = memory.db.recall(**plan["arguments"], namespace="memory")
    assert memory.named(equal) == memory.names(query) == "ann_tea"
    assert not memory.query("EXPLAIN RECALL WHERE confidence > 0 COUNT").value["uses_an_index"]
    assert memory.query("EXPLAIN HISTORY sha256:00000000").value["call"] == "history"
    sources = memory.query("EXPLAIN ASSEMBLE FROM a: (RECALL), b: (RECALL) PRIORITY b").value
    assert [(s["label"], s["share"]) for s in sources["sources"]] == [("b", 0.65), ("a", 0.35)]


def test_a_kept_program_is_not_changed_through_its_answers(memory):
    query = 'RECALL WHERE subject IN ("bob")'
    memory.query(f"EXPLAIN {query}").value["arguments"]["where"]["subject"]["in"].append("ann")
    assert memory.query(f"EXPLAIN {query}").value["arguments"]["where"]["subject"]["in"] == ["bob"]


def test_with_a_model_a_search_that_needs_every_match_has_a_bound(tmp_path):
    with (
        embedding_server(256) as model,
        grainmesh.open(tmp_path / "data", embedder=model.source) as db,
    ):
        add_events(db, ["red tea", "green tea", "a train", "a bus"])
        db.flush()
        assert len(db.query('RECALL LIKE "tea"')) == len(db.recall("tea", k=20)) == 4
        assert len(db.query('RECALL LIKE "tea" | LIMIT 3 | ORDER BY time')) == 3
        assert db.query('RECALL LIKE "tea" | COUNT').value == 2
        assert db.query('RECALL LIKE "tea" WITH x_mode(vector) | COUNT').value == 4


def test_about_finds_what_is_related_by_meaning_before_it_sorts(tmp_path):
    claims = [("works at", "Acme"), ("is", "vegetarian"), ("plays", "tennis"), ("avoids", "gluten")]
    with grainmesh.open(tmp_path) as db:
        for number, (relation, said) in enumerate(claims):
            fields = belief("john", relation, said, importance=number / 10, created_at=1)
            db.add("belief", fields)
        db.flush()
        db.set_decay(strength=0.9)
        query = 'RECALL beliefs ABOUT $topic WHERE subject = "john" | ORDER BY importance DESC'
        diet = db.query(f"{query} | LIMIT 5", {"topic": "diet"})
        assert [grain.fields["object"] for grain, _ in diet] == ["gluten", "vegetarian"]
        assert not db.query(query, {"topic": "kubernetes"})


def test_about_follows_the_aliases_of_its_time(store, fresh):
    ns = {"namespace": fresh}
    entity = store.primitives.entity("Robert", "person", aliases=["Bob"], **ns)
    tea = store.add("belief", belief("Bob", "likes", "tea"), **ns)
    oslo = store.add("belief", belief("Robert", "lives in", "Oslo"), **ns)

    def found(clauses):
        return set(store.query(f"RECALL facts {clauses} | HASHES", **ns))

    assert found('ABOUT "Robert"') == found('ABOUT "bob"') == {tea, oslo}
    assert found('ABOUT "Robert" WHERE query = "tea"') == {tea}
    store.supersede(entity, {"valid_to": "2020-01-01T00:00:00Z"}, **ns)
    assert found('ABOUT "Robert"') == {oslo}
    assert found('ABOUT "Robert" VALID AT "2019"') == {tea, oslo}


def test_only_the_grains_that_are_returned_count_as_used(tmp_path):
    with grainmesh.open(tmp_path, embedder="none") as db:
        said = {"subject": "j", "relation": "likes", "object": "tea"}
        hashes = [db.add("belief", said | {"created_at": JANUARY_MS + n}) for n in range(3)]
        db.query('RECALL LIKE "tea" | COUNT')
        db.query('RECALL LIKE "tea" | ORDER BY time | FIRST')
    with grainmesh.open(tmp_path, embedder="none") as db:
        assert [db.worth(hash).used_at is not None for hash in hashes] == [True, False, False]
