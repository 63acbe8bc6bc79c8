"""BM25 over what tantivy has committed and the tail that lies over it, as if they were one."""

from collections import Counter
from collections.abc import Collection
from operator import itemgetter
from typing import NamedTuple

from grainmesh_node.text import analysis
from grainmesh_node.text.segments import Document, Searcher, gain, idf, spell


class Overlay(NamedTuple):
    """Some tenants of one namespace, at one moment."""

    tenants: list[str]
    searcher: Searcher
    fresh: list[Document]
    replaced: set[int]  # whatever the searcher has for these is out of date

    def size(self) -> tuple[int, int]:
        """The documents, and their length together."""
        documents, length = len(self.fresh), sum([doc.length for doc in self.fresh])
        for tenant in self.tenants:
            size = self.searcher.size(tenant, self.replaced)
            documents, length = documents + size[0], length + size[1]
        return documents, length

    def search(
        self,
        terms: list[str],
        limit: int,
        among: Collection[int] | None,
        size: tuple[int, int],
        has_deletions: bool,
    ) -> tuple[list[tuple[int, float]], dict[str, float]]:
        """As `TextIndex.search`."""
        tenants, searcher, fresh, replaced = self
        documents, length = size
        mean_length = length / documents
        scores: dict[int, float] = {}
        rarities: dict[str, float] = {}
        weights: list[tuple[str, str, int, float]] = []
        in_tail = _occurrences(fresh, [spell(t, term) for t in tenants for term in terms])
        for term in terms:
            matching, committed = 0, []
            counted: list[tuple[Document, int]] = []
            for tenant in tenants:
                spelled = spell(tenant, term)
                if listed := searcher.postings(spelled):
                    committed.append((spelled, listed))
                    stale = has_deletions or replaced
                    matching += searcher.live(tenant, spelled, listed) if stale else listed
                    matching -= searcher.matching(spelled, replaced) if replaced else 0
                counted += in_tail.get(spelled, ())
            rarity = rarities[term] = idf(matching + len(counted), documents)
            weights += [(term, spelled, listed, rarity) for spelled, listed in committed]
            for doc, count in counted:
                if among is None or doc.seq in among:
                    added = rarity * gain(count, doc.length, mean_length)
                    scores[doc.seq] = scores.get(doc.seq, 0.0) + added
        if weights:
            scores |= searcher.search(weights, mean_length, limit, among, replaced)
        return sorted(scores.items(), key=itemgetter(1, 0), reverse=True)[:limit], rarities


def _occurrences(
    documents: list[Document], spelled: list[str]
) -> dict[str, list[tuple[Document, int]]]:
    """By term, the documents that have it, with how often."""
    found: dict[str, list[tuple[Document, int]]] = {}
    if len(spelled) <= analysis.FEW_TERMS:
        for term in spelled if documents else ():
            whole = term + " "
            found[term] = [(doc, doc.terms.count(whole)) for doc in documents if whole in doc.terms]
        return found
    is_wanted = frozenset(spelled).__contains__
    for doc in documents:
        for term, count in Counter(filter(is_wanted, doc.terms.split())).items():
            found.setdefault(term, []).append((doc, count))
    return found
