"""Joins the keyword ranking and the vector ranking into one."""

from operator import itemgetter

Ranking = list[tuple[int, float]]  # (seq, score), best first

KEYWORD_WEIGHT, VECTOR_WEIGHT = 0.5, 0.5


def fuse(keyword: Ranking, full_match: float, vector: Ranking, depth: int) -> Ranking:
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
    return sorted(fused.items(), key=itemgetter(1, 0), reverse=True)
