"""Joins the keyword ranking and the vector ranking into one."""

from grainmesh_node.query.scoring import Ranking, Relevance

KEYWORD_WEIGHT, VECTOR_WEIGHT = 0.5, 0.5


class Matches:
    """The best `depth` grains by each index, on scales that hold across namespaces.

    BM25 counts as a share of the score of a typical grain with every term. A grain that one
    ranking lacks can score no more than that ranking's floor.
    """

    def __init__(
        self, keyword: Ranking, rarities: dict[str, float], vector: Ranking, depth: int
    ) -> None:
        self.bm25, self.cosines, self.rarities = dict(keyword), dict(vector), rarities
        self.scale = 1 / (sum(rarities.values()) or 1.0)
        self.keyword_floor = keyword[-1][1] if len(keyword) >= depth else 0.0
        self.cosine_floor = vector[-1][1] if len(vector) >= depth else 0.0
        self.complete = len(keyword) < depth and len(vector) < depth
        self._scores = self._fuse()
        self.order = sorted(self._scores, key=self._scores.__getitem__, reverse=True)

    def _fuse(self) -> dict[int, float]:
        scale, cosines = KEYWORD_WEIGHT * self.scale, self.cosines.copy()
        take, floor, least = cosines.pop, self.cosine_floor, scale * self.keyword_floor
        scores = {s: scale * bm25 + VECTOR_WEIGHT * take(s, floor) for s, bm25 in self.bm25.items()}
        for seq, cosine in cosines.items():
            scores[seq] = least + VECTOR_WEIGHT * cosine
        return scores

    def relevance(self) -> Relevance:
        ranking = zip(self.order, map(self._scores.__getitem__, self.order), strict=True)
        return Relevance(ranking, self._parts, self.complete)

    def _parts(self, seq: int) -> dict[str, float]:
        return {
            "keyword": KEYWORD_WEIGHT * self.scale * self.bm25.get(seq, self.keyword_floor),
            "vector": VECTOR_WEIGHT * self.cosines.get(seq, self.cosine_floor),
        }


def alone(name: str, ranking: Ranking, depth: int) -> Relevance:
    return Relevance(ranking, lambda seq: {name: dict(ranking)[seq]}, len(ranking) < depth)
