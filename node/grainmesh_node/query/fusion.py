"""Joins the keyword ranking and the vector ranking into one."""

from operator import itemgetter

from grainmesh_node.query.scoring import Ranking, Relevance

KEYWORD_WEIGHT, VECTOR_WEIGHT = 0.5, 0.5


class Matches:
    """The best `depth` grains by each index, on scales that hold across namespaces.

    BM25 counts as a share of the score of a typical grain with every term. A grain that one
    ranking lacks can score no more than that ranking's floor.
    """

    __slots__ = (
        "bm25",
        "complete",
        "cosine_floor",
        "cosines",
        "keyword_floor",
        "rarities",
        "scale",
    )

    def __init__(
        self, keyword: Ranking, rarities: dict[str, float], vector: Ranking, depth: int
    ) -> None:
        self.bm25, self.cosines, self.rarities = dict(keyword), dict(vector), rarities
        self.scale = 1 / (sum(rarities.values()) or 1.0)
        self.keyword_floor = keyword[-1][1] if len(keyword) >= depth else 0.0
        self.cosine_floor = vector[-1][1] if len(vector) >= depth else 0.0
        self.complete = len(keyword) < depth and len(vector) < depth

    def fused(self) -> Relevance:
        scale, floor, cosines = KEYWORD_WEIGHT * self.scale, self.cosine_floor, self.cosines
        least = scale * self.keyword_floor
        scores = {seq: least + VECTOR_WEIGHT * cosine for seq, cosine in cosines.items()}
        for seq, bm25 in self.bm25.items():
            scores[seq] = scale * bm25 + VECTOR_WEIGHT * cosines.get(seq, floor)
        ranking = sorted(scores.items(), key=itemgetter(1, 0), reverse=True)
        return Relevance(ranking, self._parts, self.complete)

    def _parts(self, seq: int) -> dict[str, float]:
        return {
            "keyword": KEYWORD_WEIGHT * self.scale * self.bm25.get(seq, self.keyword_floor),
            "vector": VECTOR_WEIGHT * self.cosines.get(seq, self.cosine_floor),
        }


def alone(name: str, ranking: Ranking, depth: int) -> Relevance:
    return Relevance(ranking, lambda seq: {name: dict(ranking)[seq]}, len(ranking) < depth)
