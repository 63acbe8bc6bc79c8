"""A query that cannot be answered says where, why, and what to write instead."""

import random
import re
from itertools import groupby

import pytest

import grainmesh
from grainmesh_node.cal import parser

UNSUPPORTED, LIMIT = "ERR_UNSUPPORTED", "ERR_LIMIT"
HASH = "sha256:" + "ab" * 32


def nested(levels):
    return "RECALL WHERE subject IN (" * levels + "RECALL" + " | SUBJECTS)" * levels


# ▸ marks the place that the error must point to.
MISTAKES = [
    ("▸ -- nothing", "CAL-E014", "Try RECALL"),
    ("▸RECAL beliefs", "CAL-E002", "Did you mean RECALL?"),
    ('RECALL ▸WHRE subject = "a"', "CAL-E002", "Did you mean WHERE?"),
    ("RECALL beliefs ▸LIMITED 5", "CAL-E002", "Did you mean LIMIT?"),
    ("RECALL ▸beleifs", "CAL-E003", "Did you mean beliefs?"),
    ("RECALL ▸belief", "CAL-E003", "Did you mean beliefs?"),
    ("RECALL ▸toolcalls", "CAL-E003", "Did you mean actions?"),
    ("DESCRIBE fields ▸gaol", "CAL-E003", "goal"),
    ('RECALL beliefs\r\n  WHERE ▸subjct = "a"', "CAL-E004", "Did you mean subject?"),
    ("RECALL | ORDER BY ▸importnce", "CAL-E004", "Did you mean importance?"),
    ('RECALL goals WHERE ▸tool_name = "a"', "CAL-E060", "goal_state"),
    ("RECALL WHERE subject = ▸john", "CAL-E002", '"john"'),
    ("RECALL WHERE subject = ▸null", "CAL-E002", "IS NULL"),
    ('RECALL WHERE subject = ▸"john', "CAL-E005", "closing quote"),
    ("RECALL WHERE subject =▸", "CAL-E002", "Expected a value"),
    ("RECALL WHERE subject = ▸7", "CAL-E020", "quotes"),
    ('RECALL WHERE confidence > ▸"high"', "CAL-E020", "must be a number"),
    ('RECALL WHERE subject ▸LIKE "j%"', "CAL-E002", "CONTAINS"),
    ("RECALL SINCE ▸2026-01-15", "CAL-E006", '"2026-01-15"'),
    ('RECALL SINCE ▸"01/02/2026"', "CAL-E020", "last 7 days"),
    ('RECALL SINCE ▸"2026-01-15T10:00"', "CAL-E020", "no time zone"),
    ('RECALL goals WHERE goal_state = ▸"actve"', "CAL-E063", '"active"'),
    ("RECALL WHERE relation IS ▸PREFERENSE", "CAL-E002", "preference"),
    ("RECALL WHERE subject = ▸$who", "CAL-E008", "parameters"),
    ("RECALL ▸MY beliefs", "CAL-E008", "current_user_id"),
    ("RECALL WHERE subject = ▸?", "CAL-E002", "$name"),
    ("EXISTS ▸sha256:abc", "CAL-E015", "8 to 64"),
    ("RECALL LIMIT ▸0", "CAL-E006", "from 1"),
    ('RECALL LIKE ▸" "', "CAL-E020", "empty"),
    ('RECALL LIKE ▸"a\u202eb"', "CAL-E071", "reorders"),
    ("▸CAL/2 RECALL", "CAL-E100", "CAL/1"),
    ("RECALL ▸# all", "CAL-E002", "--"),
    ("RECALL ▸— all", "CAL-E002", "em dash"),
    ("▸```sql\nRECALL\n```", "CAL-E002", "backticks"),
    ("▸SELECT * FROM beliefs", "CAL-E002", "Start with RECALL"),
    ("RECALL goals; ▸RECALL events", "CAL-E002", "BATCH"),
    ("RECALL goals ▸UNION RECALL events", "CAL-E002", "brackets"),
    ("(RECALL) UNION (RECALL) ▸EXCEPT (RECALL)", "CAL-E060", "brackets"),
    ('RECALL ABOUT "a" ▸LIKE "b"', "CAL-E060", "ambiguous"),
    ("RECALL RECENT 5 | ▸LIMIT 2", "CAL-E060", "ambiguous"),
    ('RECALL SINCE "today" WHERE ▸time = "today"', "CAL-E060", "SINCE"),
    ('RECALL WHERE role = "a" ▸WHERE role = "b"', "CAL-E060", "AND"),
    ('RECALL WHERE role = "a" OR ▸query = "b"', "CAL-E021", "AND"),
    ("RECALL WHERE ▸score > 0.5", "CAL-E021", "LIKE"),
    ("RECALL | COUNT | ▸LIMIT 1", "CAL-E021", "left"),
    ('RECALL LIKE "a" WITH ▸explanation | COUNT', "CAL-E021", "grains"),
    ("RECALL | COUNT ▸AS sml", "CAL-E021", "grains"),
    ("RECALL | ▸SELECT subject AS sml", "CAL-E021", "PROJECT"),
    ("RECALL WHERE subject IN (▸RECALL goals)", "CAL-E021", "SUBJECTS"),
    ("COALESCE(RECALL, RECALL ▸gools)", "CAL-E003", "goals"),
    ("ASSEMBLE FROM a: (RECALL) PRIORITY ▸b", "CAL-E002", "The sources are a"),
    ("ASSEMBLE FROM a: (RECALL), ▸a: (RECALL)", "CAL-E009", "twice"),
    ("ASSEMBLE FROM (RECALL) FORMAT ▸markdwn", "CAL-E002", "markdown"),
    ("ASSEMBLE FROM (RECALL) WITH ▸superseded", "CAL-E021", "Move it"),
    ('ASSEMBLE FOR "a long intent" FROM (RECALL) ▸BUDGET 2 tokens', "CAL-E030", "Raise"),
    ('RECALL IN ▸"other"', "CAL-E045", "namespace"),
    ('RECALL WHERE namespace = ▸"other"', "CAL-E045", "namespace"),
    ('▸ADD belief SET subject = "a" REASON "b"', UNSUPPORTED, "only reads"),
    (f'EXPLAIN ▸SUPERSEDE {HASH} SET object = "a" REASON "b"', UNSUPPORTED, "only reads"),
    (f'▸REVERT {HASH} REASON "b"', UNSUPPORTED, "only reads"),
    (f"BATCH {{ a: RECALL, b: ▸FORGET {HASH} }}", UNSUPPORTED, "only reads"),
    ("▸DELETE beliefs", UNSUPPORTED, "only reads"),
    ("▸DEFINE TEMPLATE t ELEMENT { <{{grain.type}}> }", UNSUPPORTED, "PROJECT"),
    ("ASSEMBLE FROM (RECALL) FORMAT ▸TEMPLATE t", UNSUPPORTED, "PROJECT"),
    ("ASSEMBLE FROM (RECALL) FORMAT ▸TEMPLATE { ELEMENT { #x } }", UNSUPPORTED, "PROJECT"),
    ("DESCRIBE ▸templates", UNSUPPORTED, "formats"),
    ("ASSEMBLE FROM (RECALL) BUDGET 9 tokens ▸STREAM { all }", UNSUPPORTED, "one reply"),
    ("ASSEMBLE FROM (RECALL) BUDGET 9 ▸STREAM", UNSUPPORTED, "one reply"),
    ("ASSEMBLE FROM (RECALL ▸AS sml)", UNSUPPORTED, "end of the statement"),
    ('RECALL IN ▸SCOPE "a"', UNSUPPORTED, "namespace"),
    ('▸{"statement": "recall"}', UNSUPPORTED, "JSON"),
    ("RECALL WITH ▸provenance", UNSUPPORTED, "derived_from"),
    ("RECALL WITH ▸summarize", UNSUPPORTED, "progressive_disclosure"),
    ("RECALL WITH ▸diversity(mmr, lambda = 0.5)", UNSUPPORTED, "dedup"),
    ('RECALL WITH ▸locale("de")', UNSUPPORTED, "code point"),
    ("RECALL WITH ▸cache(ttl = 60)", UNSUPPORTED, "Leave it out"),
    ("RECALL WITH ▸x_hnsw_ef(200)", UNSUPPORTED, "x_mode"),
    ("RECALL WITH consistency(▸eventual)", UNSUPPORTED, "local"),
    ("RECALL WITH consistency(▸bounded(5))", UNSUPPORTED, "latest"),
    ("RECALL LIMIT ▸1001", LIMIT, "1,000"),
    ("ASSEMBLE FROM (RECALL) BUDGET ▸16001 tokens", LIMIT, "16,000"),
    ("ASSEMBLE FROM " + "(RECALL), " * 8 + "▸(RECALL)", LIMIT, "8 sources"),
    ("RECALL" + " | OFFSET 1" * 8 + " | ▸FIRST", LIMIT, "8 stages"),
    ("RECALL WHERE " + "(" * 12 + "▸" + "(" * 8000, LIMIT, "nested"),
    (nested(4).replace("(RECALL |", "(▸RECALL |"), LIMIT, "nested"),
]


@pytest.mark.parametrize(("marked", "reason", "advice"), MISTAKES, ids=lambda text: text[:40])
def test_a_mistake_has_its_place_and_a_suggestion(memory, marked, reason, advice):
    before = marked.partition("▸")[0]
    line, column = before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1
    error = memory.mistake(marked.replace("▸", ""))
    assert str(error).startswith(f"query: line {line}, column {column}: ")
    assert (error.reason, error.metadata["start"]) == (reason, str(len(before)))
    assert advice in error.cause


@pytest.mark.parametrize(
    ("query", "params", "words"),
    [
        ("RECALL" + " " * 8192, None, "query: is longer than the limit of 8 KiB"),
        (None, None, "query: must be text"),
        ("RECALL \ud800", None, "surrogate"),
        ("RECALL", ["a"], "params: must be a map"),
        ("RECALL", {1: "a"}, "keys must be text"),
        ("RECALL", {"a": object()}, "params.a: must be"),
        ("RECALL", {f"p{n}": n for n in range(21)}, "limit of 20"),
        ("RECALL", {"a": "x" * (2 << 20)}, "1 MiB"),
        ("COALESCE(RECALL WHERE role = $a, RECALL LIKE $a)", {"a": "x" * 600_000}, "at each use"),
        ("RECALL WHERE role = $a", {"a": None}, "IS NULL"),
        ("RECALL WHERE role IN ($a)", {"a": ["x"] * 1001}, "1,000 values"),
        ("RECALL LIKE $a", {"a": "x" * 9000}, "8,192 bytes"),
        ("RECALL LIMIT $a", {"a": "5"}, "whole number"),
        ("RECALL SINCE $a", {"a": True}, "not a time"),
        ("LET $a = RECALL; RECALL", {"a": 1}, "twice"),
    ],
    ids=lambda given: ascii(given)[:30] if isinstance(given, str) else type(given).__name__,
)
def test_bad_arguments_are_refused(store, query, params, words):
    with pytest.raises(grainmesh.InvalidArgument, match=re.escape(words)):
        store.query(query, params)


SEEDS = [
    'RECALL beliefs ABOUT "tea" WHERE confidence >= 0.8 AND tags INCLUDE [ "food" ] | ORDER BY '
    "importance DESC , time | LIMIT 5 AS sml",
    'RECALL MY events LIKE $t SINCE "last week" WHERE NOT ( role = "a" OR role IN ( $l ) ) AND '
    "score > 0 WITH superseded , dedup ( subject ) RECENT 3",
    "LET $v = RECALL | SUBJECTS ; LET $g = RECALL WHERE subject NOT IN ( $v ) ; EXPLAIN ASSEMBLE c "
    "FOR $t FROM a : $g , b : ( RECALL THREAD FROM $h ) BUDGET 99 tokens PRIORITY b > a",
    "ASSEMBLE FROM ( RECALL PROJECT content ( object , tags ) , attr ( time , hc:x ) ) , ( RECALL "
    "CONTRADICTIONS ) BUDGET $n grains FORMAT toon WITH progressive_disclosure ( full )",
    "BATCH { a : HISTORY $h DIFF $h , b : EXISTS $h , c : DESCRIBE fields goal , d : HISTORY WHERE "
    'subject = "john" AS OF "now" }',
    "( RECALL WHERE time BETWEEN 1 AND $n ) UNION ( COALESCE ( RECALL goals , RECALL ) ) | "
    "GROUP BY context | ORDER BY count | OFFSET 1",
    "RECALL WHERE hash IN ( RECALL | HASHES ) AND relation IS PREFERENCE AND object != $m AND "
    'deadline IN ( $n ) VALID AT "2026" | SELECT related_to.hash , score',
]
WORDS = [
    *{word for seed in SEEDS for word in seed.split()},
    *parser.keywords(),
    *("true", "-1", "1e99", "9" * 30, '""', '"0001"', '"999999 years ago"', "[ ]", "[ [ 1 ] ]"),
    *("type", "primitive", "namespace", "query", "content", "premises", "contradicted", "extra"),
    *("consent_action", "action_phase", "goal_state", "superseded_by", "tallied", "x_mode"),
    *(
        "related_to",
        "invalidation_policy.mode",
        "subject.a",
        "`a b`",
        "`.`",
        "$z",
        "$b",
        "$x",
        HASH[:17],
    ),
    *"\"'`\\\0\n\ufeff\u202e“ſ😀$.:<=*",
]
WORDS.sort()


def mutated(rng):
    words = rng.choice(SEEDS).split()
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at = rng.randrange(len(words))
        match rng.randrange(10):
            case 0:
                words.insert(at, rng.choice(WORDS))
            case 1:
                words[at : at + rng.randint(1, 4)] = [""]
            case 2:
                other = rng.choice(SEEDS).split()
                words[at:at] = other[(start := rng.randrange(len(other))) : start + 4]
            case 3:
                words[at] = words[at][: rng.randrange(4)]
            case _:  # a word of the same sort mostly still parses, and so reaches further
                words[at] = rng.choice(SORTS[sort_of(words[at])])
    return " ".join(words)


CLAUSES = [
    *("ABOUT $t", 'ABOUT "john"', "LIKE $t", 'SINCE "2026"', 'THREAD "s1"', "THREAD FROM $h"),
    *("RECENT 3", "CONTRADICTIONS", 'VALID AT "now"', 'AS OF "today"', "WITH superseded"),
    *("WITH dedup(F)", "WITH explanation", "WITH contradiction_detection", "WITH x_mode(vector)"),
    *("WITH progressive_disclosure", "AS markdown", "AS toon", "AS yaml", "AS sml", "AS triples"),
    *("ORDER BY F", "ORDER BY F DESC", "LIMIT 2", "OFFSET 1", "FIRST", "COUNT", "SUBJECTS"),
    *("OBJECTS", "HASHES", "GROUP BY F", "SELECT F", "PROJECT content(F)", "PROJECT attr(F)"),
    *("WHERE F = V", "WHERE F != V", "WHERE F > V", "WHERE F NOT IN (V)", "WHERE F INCLUDE V"),
    *("WHERE F EXCLUDE V", "WHERE F BETWEEN V AND V", "WHERE F IS NULL"),
    *("WHERE F IN (RECALL | OBJECTS)",),
]
FRAMES = [
    *("RECALL C C", "RECALL C C C", "RECALL beliefs C", "HISTORY $h C C", "EXPLAIN RECALL C C C"),
    *("(RECALL C) INTERSECT (RECALL C) C", "COALESCE(RECALL C, RECALL C) C"),
    *("ASSEMBLE FROM (RECALL C), (RECALL C) BUDGET 200 FORMAT toon", "BATCH { a: RECALL C C }"),
]


def composed(rng):
    """Well-formed clauses in any company."""
    fields = [*SORTS["name"], "time", "object", "context", "tags", "hash"]
    query = rng.choice(FRAMES)
    for mark, choices in (("C", CLAUSES), ("F", fields), ("V", SORTS["value"])):
        query = re.sub(rf"\b{mark}\b", lambda _, choices=choices: rng.choice(choices), query)
    return query


def sort_of(word):
    is_value = word[:1] in '"$[-' or word[:1].isdigit() or word in ("true", HASH[:17])
    return "value" if is_value else "name" if word.islower() else str(word.isupper())


SORTS = {sort: [*words] for sort, words in groupby(sorted(WORDS, key=sort_of), sort_of)}


def fuzz(memory, seed, rounds):
    """How many of the queries had an answer."""
    rng, answered = random.Random(seed), 0
    params = {"t": "tea", "l": ["a", "b"], "n": 3, "m": {"a": [1]}, "z": [], "b": b"\0"}
    params |= {"x": [None, 1.5, {}], "h": memory.hashes["ask"], "current_user_id": "u1"}
    for query in SEEDS:
        memory.query(query, **params)
    for _ in range(rounds):
        query = rng.choice([mutated, composed])(rng)
        try:
            memory.query(query, **params)
            answered += 1
        except grainmesh.NotFound:
            pass
        except grainmesh.InvalidArgument as error:
            assert re.fullmatch(r"line \d+, column \d+: .+\. .+[.?]", error.cause), (query, error)
            assert 0 <= int(error.metadata["start"]) <= int(error.metadata["end"]) <= len(query)
        except Exception as error:
            raise AssertionError(query) from error
    return answered


def test_mutated_queries_get_an_answer_or_a_clean_error(memory):
    assert 200 < fuzz(memory, seed=1, rounds=2000) < 1500
