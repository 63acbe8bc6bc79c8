"""Seeded points for the vector engines, and the search that they must agree with."""

import numpy as np

from grainmesh_node.vectors.engine import Point

DIMENSIONS = 16


def random_points(count, tenant="a", seed=0):
    random = np.random.default_rng(seed)
    vectors = random.standard_normal((count, DIMENSIONS), dtype=np.float32)
    return [Point(random.bytes(16), tenant, vector.tobytes()) for vector in vectors]


def nearest(points, vector, limit):
    """The (id, cosine) of the nearest points, by brute force."""
    matrix = np.frombuffer(b"".join(p.vector for p in points), "<f4").reshape(-1, DIMENSIONS)
    query = np.frombuffer(vector, "<f4")
    cosines = matrix @ query / np.linalg.norm(matrix, axis=1) / np.linalg.norm(query)
    return [(points[at].id, float(cosines[at])) for at in np.argsort(-cosines)[:limit]]


def assert_same_hits(found, expected):
    # Near ties may come in either order.
    assert dict(found).keys() == dict(expected).keys()
    assert len(found) == len(expected)
    truth = dict(expected)
    assert all(abs(score - truth[point_id]) < 1e-5 for point_id, score in found)
    scores = [score for _, score in found]
    assert scores == sorted(scores, reverse=True)


def assert_holds(engine, points, tenants=("a", "b")):
    """The engine has these points, each with its vector and tenant, and no others."""
    query = random_points(1, seed=999)[0].vector
    for tenant in tenants:
        own = [point for point in points if point.tenant == tenant]
        found = engine.search([tenant], query, 1_000_000, None)
        assert_same_hits(found, nearest(own, query, len(own)))
