"""Joins the keyword ranking and the vector ranking into one."""

from operator import itemgetter

Ranking = list[tuple[int, float]]  # (seq, score), best first

KEYWORD_WEIGHT, VECTOR_WEIGHT = 0.6, 0.4


def fuse(keyword: Ranking, vector: Ranking, depth: int) -> Ranking:
    """Scores from 0 to 1. Fusing scores, not ranks, lets a clear winner in one ranking count.

    Each ranking is scaled from its floor to its best score. The floor is what a grain that it does
    not list may have: its last score if it was cut at `depth`, and otherwise nothing.
    """
    fused: dict[int, float] = {}
    for ranking, weight in ((keyword, KEYWORD_WEIGHT), (vector, VECTOR_WEIGHT)):
        if not ranking:
            continue
        best, worst = ranking[0][1], ranking[-1][1]
        floor = worst if len(ranking) >= depth and worst < best else min(worst, 0.0)
        scale = weight / (best - floor) if best > floor else 0.0
        for seq, score in ranking:
            fused[seq] = fused.get(seq, 0.0) + (score - floor) * scale
    return sorted(fused.items(), key=itemgetter(1, 0), reverse=True)
