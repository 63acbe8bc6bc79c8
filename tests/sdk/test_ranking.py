"""The signals of hybrid recall, and the explanation of a score."""

from datetime import UTC, datetime, timedelta

import pytest

from grainmesh_api.slots import SLOTS, slot_of
from grainmesh_node.text import analysis
from tests.support.grains import belief, hashes, item
from tests.support.processes import run_here

EAST, NORTH = [1, 0, 0, 0], [0, 1, 0, 0]
MARCH_3 = datetime(2024, 3, 3, 12, tzinfo=UTC)
ASKED, ANSWER = "Which database shall we pick?", "Postgres, I think."


def turn(content, session="s", vector=NORTH, **fields):
    return item("event", vector, content=content, session_id=session, **fields)


def parts(db, query, **options):
    """By address, best first."""
    hits = db.recall(query, explain=True, **{"vector": EAST, "k": 100} | options)
    for hit in hits:
        assert sum(hit.explanation.values()) == pytest.approx(hit.score, abs=1e-12)
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    return {hit.grain.hash: hit.explanation for hit in hits}


def test_the_parts_of_a_score_add_up_in_one_namespace_and_in_several(db):
    old, asked, answer = db.add_batch(
        [
            item("belief", EAST, **belief("ann", "filed", "OPS-12", created_at=MARCH_3)),
            turn(ASKED),
            turn("Postgres, since yesterday."),
        ]
    )
    query = "When did Ann pick a database for OPS-12, on 3 March 2024?"
    found = parts(db, query)
    assert set(found[old]) == {"keyword", "vector", "subject", "date", "identifier", "decay"}
    assert set(found[asked]) == {"keyword", "vector"}
    assert set(found[answer]) == {"keyword", "vector", "context", "when"}
    assert set(parts(db, query, mode="keyword")[old]) == {"keyword", "decay"}
    assert set(parts(db, query, mode="vector")[answer]) == {"vector"}
    plain = db.recall(query, vector=EAST)
    assert [hit.explanation for hit in plain] == [None] * 3
    assert [(grain.hash, score) for grain, score in plain] == [
        (address, pytest.approx(sum(named.values()))) for address, named in found.items()
    ]
    assert [hit.explanation for hit in db.recall(explain=True)] == [{}] * 3

    # Namespaces are ranked together, and lend each other nothing.
    chat, *_, facts = sorted((f"team-{number}" for number in range(6)), key=slot_of)
    assert slot_of(chat) < SLOTS // 2 <= slot_of(facts)  # in two cells of a cluster
    asked, answer = db.add_batch([turn(ASKED), turn(ANSWER)], namespace=chat)
    exact, stranger = db.add_batch(
        [item("belief", EAST, **belief("we", "pick", "a database")), turn("Lunch?")],
        namespace=facts,
    )
    found = parts(db, "pick a database", namespaces=[chat, facts])
    assert list(found) == [exact, asked, answer, stranger]
    assert "context" not in found[stranger]


def test_an_answer_is_found_by_its_question_among_many_sessions(embedded):
    chatter = [turn(f"Chat {n}", f"other-{n % 9}", [1, 9, 0, 0]) for n in range(200)]
    results = [item("action", NORTH, tool_name="search", session_id="s")] * 3
    session = [turn("Far"), turn("Hello"), turn("Hi"), turn(ASKED), *results, turn(ANSWER)]
    far, second, first, asked, *_, answer = embedded.add_batch(chatter + session)[200:]
    found = parts(embedded, "pick a database", k=10)
    assert list(found)[:4] == [asked, answer, first, second]
    assert far not in found
    assert hashes(embedded.recall("pick a database", vector=EAST, k=2)) == [asked, answer]


def test_a_session_is_in_the_order_of_creation_not_of_arrival(embedded):
    lines = {"c": 3, ANSWER: 6, "a": 1, ASKED: 5, "d": 4, "b": 2}
    added = embedded.add_batch([turn(line, created_at=at) for line, at in lines.items()])
    assert list(parts(embedded, "database"))[:4] == [added[n] for n in (3, 1, 4, 0)]


def test_by_keywords_alone_a_hit_has_one_of_them(embedded):
    lines = [turn(ASKED), turn("Ann: Postgres"), turn("Fine"), turn("Ann: Hello", "other")]
    asked, answer, _, hello = embedded.add_batch(lines)
    assert list(parts(embedded, "ann database", vector=None)) == [answer, asked, hello]


def test_a_conversation_does_not_outscore_a_grain_that_matches_by_itself(embedded):
    near = [9, 1, 0, 0]
    embedded.add_batch([turn("red kite red kite", vector=near)] * 9)
    alone = embedded.add("event", {"content": "red kite red kite"}, vector=EAST)
    assert next(iter(parts(embedded, "red kite"))) == alone


def test_a_long_event_counts_less_for_having_a_word(embedded):
    padding = " ".join(f"w{n}" for n in range(2000))
    lines = [turn("a kite", "1"), turn(f"kite {padding}", "2"), turn(f"{padding} kite", "3")]
    short, *long = embedded.add_batch(lines)
    found = parts(embedded, "kite")
    assert all(0 < found[each]["keyword"] < found[short]["keyword"] for each in long)


@pytest.mark.parametrize(
    "way", ["forgotten", "superseded", "filtered", "hidden", "expired", "not yet known"]
)
def test_a_grain_that_the_call_may_not_return_lends_nothing(stopped, way):
    db, began_ms = stopped, stopped.now_ms
    consent = db.consents.grant("ann", "bot", {"store"}, valid_to=began_ms + 5000)
    answer = db.add_batch([turn(ANSWER, created_at=began_ms, role="user")])[0]
    db.wait(1)
    more = {"hidden": {"processing_basis": consent}, "expired": {"valid_to": began_ms + 5000}}
    fields = {"created_at": began_ms - 1, **more.get(way, {})}
    asked = db.add_batch([turn(ASKED, vector=EAST, **fields)])[0]
    assert parts(db, "database")[answer]["context"] > 0.5
    db.wait(10)
    if way == "forgotten":
        db.forget(asked)
    if way == "superseded":
        db.supersede(asked, {"content": "Lunch?"}, vector=NORTH)
    options = {"filtered": {"where": {"role": "user"}}, "not yet known": {"known_at": began_ms}}
    found = parts(db, "database", **options.get(way, {}))
    assert asked not in found
    assert found[answer] == {"keyword": 0, "vector": 0}


def test_a_version_that_was_current_then_lends_to_a_question_about_then(stopped):
    asked, answer = stopped.add_batch([turn(ASKED), turn(ANSWER)])
    stopped.wait(1)
    then_ms = stopped.now_ms
    stopped.wait(1)
    stopped.supersede(asked, {"content": "Lunch?"}, vector=NORTH)
    assert "context" in parts(stopped, "database", known_at=then_ms)[answer]


def test_the_query_must_name_the_whole_subject(embedded):
    by, about, namesake = embedded.add_batch(
        [
            item("belief", NORTH, **belief("Ann Lee", "thanked", "Bob")),
            item("belief", NORTH, **belief("Bob", "thanked", "Ann Lee")),
            item("belief", NORTH, **belief("Ann Roy", "thanked", "Lee")),
        ]
    )
    found = parts(embedded, "whom did ann lee thank?")
    assert next(iter(found)) == by
    assert ["subject" in found[each] for each in (by, about, namesake)] == [True, False, False]


def test_a_date_brings_up_a_grain_that_is_far_down_by_its_words(embedded):
    days = [MARCH_3 + timedelta(n) for n in range(-150, 150) if not -1 < n < 30]
    embedded.add_batch([item("event", EAST, content="backup failed", created_at=d) for d in days])
    that_day, next_day, filtered = embedded.add_batch(
        item("event", [3, 1, 0, 0], content="backup failed again", created_at=at, role=role)
        for at, role in [(MARCH_3, "user"), (MARCH_3 + timedelta(1), "user"), (MARCH_3, "tool")]
    )
    where = {"not": {"role": "tool"}}
    found = list(parts(embedded, "which backup failed on 3 March 2024?", k=10, where=where))
    assert found[:2] == [that_day, next_day]
    assert filtered not in found
    assert that_day not in parts(embedded, "which backup failed?", k=10)


def test_yesterday_counts_from_the_time_that_is_asked_about(stopped):
    added = []
    for _ in range(3):
        added.append(stopped.add("event", {"content": "backup failed"}))
        stopped.wait(86_400)
    assert stopped.recall("backup yesterday")[0].grain.hash == added[2]
    earlier = stopped.recall("backup yesterday", known_at=stopped.now_ms - 86_400_000)
    assert earlier[0].grain.hash == added[1]


def test_an_identifier_outweighs_a_nearer_vector(embedded):
    exact = embedded.add("event", {"content": "Read /srv/a/b.py."}, vector=[1, 1, 0, 0])
    others = ["/srv/b/a.py", "/srv/a/b.py.bak", "/old/srv/a/b.py"]
    embedded.add_batch([item("event", EAST, content=f"Read {path}") for path in others])
    found = parts(embedded, "who read /srv/a/b.py?")
    assert next(iter(found)) == exact
    assert [address for address in found if "identifier" in found[address]] == [exact]


def test_irregular_forms_match(embedded):
    address = embedded.add("event", {"content": "The children broke it, were my thoughts"})
    for query in ("child", "breaks", "thought", "thinking"):
        assert hashes(embedded.recall(query, mode="keyword")) == [address], query


def test_the_command_line_shows_the_parts(tmp_path):
    store = ("--data", tmp_path, "--embedder", "none")
    run_here("add", "belief", "subject=ann", "relation=likes", "object=tea", *store).ok()
    assert (
        "keyword +0.5 vector +0 subject +0.15"
        in run_here("recall", "ann", "--explain", *store).ok()
    )
    (hit,) = run_here("recall", "ann", "--explain", "--json", *store).json()
    assert sum(hit["explanation"].values()) == pytest.approx(hit["score"])


def test_a_long_query_is_scored_like_a_short_one(embedded, monkeypatch):
    embedded.add_batch([turn(ASKED), turn(f"{ANSWER} Postgres!"), turn("Fine"), item("reasoning")])
    query = "which postgres database, or none?"
    short = [parts(embedded, query, mode=mode) for mode in ("hybrid", "keyword")]
    monkeypatch.setattr(analysis, "FEW_TERMS", 1)
    assert [parts(embedded, query, mode=mode) for mode in ("hybrid", "keyword")] == short


def test_a_short_turn_gains_less_from_a_name_than_one_that_says_something(embedded):
    told = "I took up the cello this spring, and practise " + "again and " * 12 + "again"
    thanks, long, unnamed = embedded.add_batch(
        [
            turn("Thanks!", "1", [3, 4, 0, 0], subject="Ann"),
            turn(told, "2", [1, 2, 0, 0], subject="Ann"),
            turn("Thanks!", "3", [3, 4, 0, 0], subject="Bob"),
        ]
    )
    found = parts(embedded, "ann's hobbies")
    assert list(found) == [long, thanks, unnamed]
    assert [address for address in found if "brevity" in found[address]] == [thanks]


def test_more_goes_from_a_question_than_from_a_statement(embedded):
    lines = [
        turn("The database?", "1"),
        turn("Yes", "1"),
        turn("The database.", "2"),
        turn("Yes", "2"),
    ]
    _, answer, _, remark = embedded.add_batch(lines)
    found = parts(embedded, "database")
    assert found[answer]["context"] > found[remark]["context"] > 0
