"""What a right answer is. Each rule holds whatever other agents write at the same time."""

import hashlib
import itertools
from collections.abc import Sequence

from grainmesh import Grain, Hit
from grainmesh_api import codec
from grainmesh_bench.load.content import fields_of, type_of
from grainmesh_bench.load.ledger import Known


class WrongAnswer(Exception):
    def __init__(self, rule: str, evidence: str) -> None:
        super().__init__(f"{rule}: {evidence}")
        self.rule = rule
        self.evidence = evidence


def _descending(values: Sequence[float]) -> bool:
    return all(first >= second for first, second in itertools.pairwise(values))


def addresses(answer: Sequence[str], sent: Sequence[Known], namespace: str) -> None:
    blobs = (codec.encode(type_of(grain), fields_of(grain), namespace).blob for grain in sent)
    if list(answer) != [hashlib.sha256(blob).hexdigest() for blob in blobs]:
        raise WrongAnswer("the addresses are not those of the grains sent", ", ".join(answer[:3]))


def successor(answer: str, old: Known) -> None:
    """The server builds the new version, so its content is checked when a get comes to it."""
    if answer == old.address:
        raise WrongAnswer("the new version has the old address", answer)


def _intact(grain: Grain, namespace: str) -> None:
    if hashlib.sha256(grain.blob).hexdigest() != grain.hash:
        raise WrongAnswer("a grain's bytes do not match its address", grain.hash)
    if grain.fields.get("namespace") != namespace:
        raise WrongAnswer("a grain is from another namespace", grain.hash)


def grain(answer: Grain, asked: Known, superseded_by: str | None, namespace: str) -> None:
    _intact(answer, namespace)
    if answer.hash != asked.address or not fields_of(asked).items() <= answer.fields.items():
        raise WrongAnswer("the grain is not the one that was written", asked.address)
    if superseded_by and answer.superseded_by != superseded_by:
        raise WrongAnswer("an acknowledged supersede does not show", asked.address)


def _hits(hits: Sequence[Hit], least: int, most: int, namespace: str) -> None:
    if not least <= len(hits) <= most:
        raise WrongAnswer("too few or too many hits", f"{len(hits)}, not {least} to {most}")
    seen: set[str] = set()
    for found, _ in hits:
        _intact(found, namespace)
        if found.hash in seen:
            raise WrongAnswer("a hit comes twice", found.hash)
        if found.superseded_by:
            raise WrongAnswer("a hit is superseded", found.hash)
        seen.add(found.hash)


def newest(
    hits: Sequence[Hit], k: int, subject: str, written: int, written_at: int, namespace: str
) -> None:
    """`written` beliefs, the last of them `written_at`, were acknowledged before the call."""
    _hits(hits, min(written, k), k, namespace)
    if any(hit.grain.fields.get("subject") != subject for hit in hits):
        raise WrongAnswer("a hit is about another subject", subject)
    times = [hit.grain.fields["created_at"] for hit in hits]
    if not _descending(times):
        raise WrongAnswer("the hits are not newest first", subject)
    if times and times[0] < written_at:
        raise WrongAnswer("an acknowledged write is missing", subject)


def ranked(hits: Sequence[Hit], k: int, best: Known | None, namespace: str) -> None:
    _hits(hits, 1, k, namespace)
    if not _descending([hit.score for hit in hits]):
        raise WrongAnswer("the hits are not best first", hits[0].grain.hash)
    if best and all(hit.grain.hash != best.address for hit in hits):
        raise WrongAnswer("the best match is missing", best.address)
