"""What an event gains from the match of the events around it.

Neighbours only make up for what an event lacks. So repeating a word earns nothing, and a
conversation cannot outscore a grain that matches as well by itself.
"""

import numpy as np

from grainmesh_node.query.conversation import REACH
from grainmesh_node.query.wording import Column

# How much of an event's match goes to the one so many places after it. A reply seldom repeats
# what it is about, so more goes forwards than backwards, and most from a question to its answer.
SHARES = {1: 0.7, 2: 0.7, -1: 0.6, -2: 0.4}
ANSWER_SHARE = 0.9

_DISTANCES = np.array([[distance] for distance in SHARES])
_OF_OTHERS = np.array([[share] for share in SHARES.values()])
_OF_A_QUESTION = np.where(_DISTANCES == 1, ANSWER_SHARE, _OF_OTHERS)
_GAP = (0,) * REACH  # no grain has this seq, so it keeps two runs of events apart


class Context:
    def __init__(self, seqs: list[int], runs: list[list[int]], asks: list[bool]) -> None:
        """A run has events that follow each other. The other lists have a row for each grain."""
        row_of = {seq: row for row, seq in enumerate(seqs)}
        rows = np.array([row_of.get(seq, -1) for run in runs for seq in (*run, *_GAP)], np.intp)
        places = np.flatnonzero(rows >= 0)
        givers = rows[places - _DISTANCES]  # before the first run, this reads the last gap
        which, at = (givers >= 0).nonzero()
        # For each distance, the row of each grain's neighbour there, or else its own.
        self._lenders = np.arange(len(seqs))[None].repeat(len(SHARES), 0)
        self._lenders[which, rows[places[at]]] = givers[which, at]
        self._shares = np.where(np.array(asks)[self._lenders], _OF_A_QUESTION, _OF_OTHERS)

    def more_of(self, terms: Column) -> Column:
        """Of each term, beyond what the grain has."""
        more: Column = (self._shares[:, :, None] * terms[self._lenders] - terms).max(0, initial=0)
        return more

    def nearer(self, cosines: Column) -> Column:
        """What each cosine rises by."""
        rise: Column = (self._shares * (cosines[self._lenders] - cosines)).max(0, initial=0)
        return rise
