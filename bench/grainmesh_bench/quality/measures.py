"""Asks a store the questions, and works out hit@k, recall@k and the mean reciprocal rank."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import msgspec

from grainmesh import Client, Grain, InvalidArgument
from grainmesh_api.calls import Mode
from grainmesh_bench.quality.questions import Question, id_of

ALL = "all"

_Answer = tuple[Question, list[set[str]]]  # with the evidence that each hit stands for


class Row(msgspec.Struct):
    mode: Mode
    category: str
    questions: int
    hit: dict[int, float]  # by k: the share of questions with some evidence among the first k
    recall: dict[int, float]  # the mean share of a question's evidence among them
    mrr: float  # evidence that is not among the most hits asked for counts as 0


class Report(msgspec.Struct):
    grains: int
    embedder: str
    without_evidence: int  # questions, which are left out
    unknown_evidence: int  # ids that no grain has, which count as not found
    rows: list[Row]


def run(
    db: Client,
    questions: Sequence[Question],
    id_field: str,
    ks: Sequence[int],
    modes: Sequence[Mode],
) -> Report:
    asked = [question for question in questions if question.evidence]
    unknown = _unknown_evidence(db, asked, id_field)
    for namespace in {question.namespace for question in asked}:
        db.flush(namespace=namespace)
    rows = []
    for mode in modes:
        answers = [_ask(db, question, id_field, max(ks), mode) for question in asked]
        categories: dict[str, list[_Answer]] = defaultdict(list)
        for answer in answers:
            categories[answer[0].category].append(answer)
        rows.append(_row(mode, ALL, answers, ks))
        if len(categories) > 1:
            rows += [_row(mode, name, categories[name], ks) for name in sorted(categories)]
    grains = sum(namespace.grains for namespace in db.namespaces())
    return Report(grains, db.describe().embedder, len(questions) - len(asked), unknown, rows)


def _names(grain: Grain, id_field: str) -> set[str | None]:
    return {grain.hash, id_of(grain.fields.get(id_field))}


def _unknown_evidence(db: Client, questions: Sequence[Question], id_field: str) -> int:
    """Refuses files that do not belong together, which would otherwise just score badly."""
    if not questions:
        raise InvalidArgument("no question has any evidence")
    known: dict[str, set[str | None]] = {}
    for name in dict.fromkeys(question.namespace for question in questions):
        known[name] = {n for grain in db.scan(namespace=name) for n in _names(grain, id_field)}
        if not known[name]:
            raise InvalidArgument(f"a question is for the namespace {name!r}, which has no turns")
    if all(known[question.namespace].isdisjoint(question.evidence) for question in questions):
        raise InvalidArgument(
            f"no evidence, such as {min(questions[0].evidence)!r:.80}, is a turn's address or its "
            f"field {id_field!r}; name the field that holds the ids with --id-field"
        )
    return sum(len(question.evidence - known[question.namespace]) for question in questions)


def _ask(db: Client, question: Question, id_field: str, k: int, mode: Mode) -> _Answer:
    hits = db.recall(question.text, k=k, mode=mode, namespace=question.namespace)
    return question, [set(question.evidence & _names(hit.grain, id_field)) for hit in hits]


def _row(mode: Mode, category: str, answers: Sequence[_Answer], ks: Sequence[int]) -> Row:
    shares = {
        k: [len(set().union(*found[:k])) / len(question.evidence) for question, found in answers]
        for k in ks
    }
    reciprocals = (
        next((1 / rank for rank, evidence in enumerate(found, 1) if evidence), 0.0)
        for _, found in answers
    )
    return Row(
        mode,
        category,
        len(answers),
        {k: round(fmean(share > 0 for share in shares[k]), 4) for k in ks},
        {k: round(fmean(shares[k]), 4) for k in ks},
        round(fmean(reciprocals), 4),
    )
