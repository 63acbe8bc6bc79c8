"""What ranking reads from a grain's text. It is kept with the decoded grain, and goes with it."""

from functools import lru_cache
from itertools import repeat
from operator import contains

import msgspec
import numpy as np
from numpy.typing import NDArray

from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.schema import COMMON
from grainmesh_node.text import analysis, dates
from grainmesh_node.text.forms import keyword_text
from grainmesh_node.text.segments import gain

Column = NDArray[np.float64]  # a row for each candidate
Mask = NDArray[np.bool]

_LONG_TERMS = 100  # a longer text has many terms by chance
_READ_CHARS = 4000
_MAX_SUBJECT_CHARS = 200
_NOBODY = frozenset[str]()
_SUBJECT = COMMON.fields["subject"].key


class Wording(msgspec.Struct, gc=False):
    """Of the start of a text."""

    text: str = ""  # in lower case
    terms: str = ""  # each between spaces
    length: int = 0  # in terms, estimated for the whole text
    weight: float = 0.0  # of each term: 1 unless the text is long
    whole: bool = False
    asks: bool = False
    tells_when: bool | None = None  # once that was wanted


UNREAD = Wording()


def _text_of(grain: Grain) -> str:
    return keyword_text(grain.blob[2], shared_payload(grain))


def lower_text(grain: Grain) -> str:
    wording: Wording | None = grain.forms.wording
    return wording.text if wording and wording.whole else _text_of(grain).lower()


def wording_of(grain: Grain) -> Wording:
    wording: Wording | None = grain.forms.wording
    if wording is None:
        text = _text_of(grain)
        terms = analysis.terms(start := text[:_READ_CHARS])
        length = len(terms) * max(len(text), _READ_CHARS) // _READ_CHARS
        wording = grain.forms.wording = Wording(
            start.lower(),
            f" {' '.join(terms)} ",
            length,
            gain(1, length, _LONG_TERMS) if length > _LONG_TERMS else 1.0,
            whole=len(text) <= _READ_CHARS,
            asks="?" in start or "\N{FULLWIDTH QUESTION MARK}" in start,
        )
    return wording


def tells_when(grain: Grain) -> bool:
    wording = wording_of(grain)
    if wording.tells_when is None:
        wording.tells_when = dates.tells_when(wording.text)
    return wording.tells_when


def named_subject(grain: Grain, terms: frozenset[str]) -> frozenset[str]:
    """The telling words of the grain's subject, if all of them are among those terms."""
    own: frozenset[str] | None = grain.forms.subject_terms
    if own is None:
        subject = shared_payload(grain).get(_SUBJECT)
        readable = type(subject) is str and len(subject) <= _MAX_SUBJECT_CHARS
        own = grain.forms.subject_terms = _subject_terms(subject) if readable else _NOBODY
    return own if own <= terms else _NOBODY


@lru_cache(maxsize=4096)  # many grains have one subject
def _subject_terms(subject: str) -> frozenset[str]:
    return frozenset(analysis.query_terms(subject))


def term_weights(wordings: list[Wording], terms: list[str]) -> Column:
    """How much each text has of each term."""
    has = np.zeros((len(wordings), len(terms)))
    if len(terms) <= analysis.FEW_TERMS:
        texts = [wording.terms for wording in wordings]
        for column, term in enumerate(terms):
            has[:, column] = np.frombuffer(bytes(map(contains, texts, repeat(f" {term} "))), bool)
    else:
        columns = {term: column for column, term in enumerate(terms)}
        for row, wording in zip(has, wordings, strict=True):
            row[[columns[term] for term in columns.keys() & wording.terms.split()]] = 1
    has *= np.array([wording.weight for wording in wordings])[:, None]
    return has
