"""Joins the keyword ranking and the vector ranking into one."""

from operator import itemgetter

from grainmesh_node.query.scoring import Ranking, Relevance

KEYWORD_WEIGHT, VECTOR_WEIGHT = 0.5, 0.5


def fuse(keyword: Ranking, full_match: float, vector: Ranking, depth: int) -> Relevance:
    """Adds the cosine to the keyword score as a share of `full_match`, that of a typical grain
    with every term. Neither depends on the other hits, so namespaces can be ranked together.

    A grain that one ranking lacks gets that ranking's last score if it was cut at `depth`.
    """
    keyword_scale = KEYWORD_WEIGHT / full_match if full_match else 0.0
    keyword_floor = keyword[-1][1] if len(keyword) >= depth else 0.0
    vector_floor = vector[-1][1] if len(vector) >= depth else 0.0
    cosines = dict(vector)
    fused = {
        seq: keyword_scale * score + VECTOR_WEIGHT * cosines.pop(seq, vector_floor)
        for seq, score in keyword
    }
    for seq, cosine in cosines.items():
        fused[seq] = keyword_scale * keyword_floor + VECTOR_WEIGHT * cosine

    def parts(seq: int) -> dict[str, float]:
        by_vector = VECTOR_WEIGHT * dict(vector).get(seq, vector_floor)
        return {"keyword": fused[seq] - by_vector, "vector": by_vector}

    complete = len(keyword) < depth and len(vector) < depth
    return Relevance(sorted(fused.items(), key=itemgetter(1, 0), reverse=True), parts, complete)


def alone(name: str, ranking: Ranking, depth: int) -> Relevance:
    return Relevance(ranking, lambda seq: {name: dict(ranking)[seq]}, len(ranking) < depth)
