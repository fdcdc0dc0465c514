"""A set of each kind in the plane, with an account of it that does not use uvar."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import uvar as uv

FRAMES = {"unit": (1.0, 0.0), "tiny": (1e-9, 0.0), "huge": (1e9, 0.0), "far": (1.0, 5400123.41)}
Q, G = np.array([[0.9, 0.3], [0.3, 0.4]]), np.array([[0.5, 0.1, 0.3], [0.0, 0.6, -0.3]])
A, B = np.array([[-1, 0.2], [0.1, -1], [1, 1]]), np.array([0.7, 0.6, 0.9])
POINTS = np.array([[0.1, 0.2], [-0.9, 0.45], [1.2, -1.1]])
STEP = 0.02
GRID = np.stack(np.meshgrid(*[np.arange(-2, 2, STEP) + 0.37 * STEP] * 2), axis=-1).reshape(-1, 2)


class Case(NamedTuple):
    """`make(scale, offset)` is the set. `height` is negative inside it, at unit scale and no offset."""

    make: Callable
    height: Callable
    area: float
    pieces: int = 1


def box(lo, hi):
    lo, hi = np.array(lo), np.array(hi)
    return Case(
        lambda s, o: uv.Box(lo * s + o, hi * s + o),
        lambda p: np.maximum(lo - p, p - hi).max(axis=1),
        np.prod(hi - lo),
    )


def zonotope_height(p):
    normals = G.T @ [[0, 1], [-1, 0]]
    return (np.abs((p - 0.1) @ normals.T) - np.abs(normals @ G).sum(axis=1)).max(axis=1)


def islands(s, o):
    def f(x):
        u = (x - o) / s
        return np.hypot(abs(u[0]) - 0.8, u[1])

    return uv.Sublevel(f, 0.5, uv.Box([o - 2 * s] * 2, [o + 2 * s] * 2))


def triangle_area():
    a, b, c = (np.linalg.solve(A[rows], B[rows]) for rows in ([0, 1], [1, 2], [0, 2]))
    return abs(np.linalg.det([b - a, c - a])) / 2


BOX, CORNER, SPECK = (
    box([-0.7, -0.3], [0.6, 0.9]),
    box([0.3, -0.8], [1.1, 0.1]),
    box([-1.5, -1.4], [-1.2, -1]),
)
ELLIPSOID = Case(
    lambda s, o: uv.Ellipsoid(np.array([0.2, -0.1]) * s + o, Q * s * s, 1.5),
    lambda p: np.einsum("ki,ij,kj->k", p - [0.2, -0.1], np.linalg.inv(Q), p - [0.2, -0.1]) - 1.5,
    math.pi * 1.5 * math.sqrt(np.linalg.det(Q)),
)
POLYTOPE = Case(
    lambda s, o: uv.Polytope(A, B * s + A @ [o, o]), lambda p: (p @ A.T - B).max(axis=1), triangle_area()
)
ISLANDS = Case(islands, lambda p: np.hypot(abs(p[:, 0]) - 0.8, p[:, 1]) - 0.5, math.pi / 2, 2)
# An L with a square hole, and a triangle beside it.
RINGS = [
    np.array([[-1.2, -1.1], [0.9, -1.1], [0.9, -0.2], [0.1, -0.2], [0.1, 1.0], [-1.2, 1.0]]),
    np.array([[-0.9, -0.7], [-0.3, -0.7], [-0.3, -0.1], [-0.9, -0.1]]),
    np.array([[0.5, 0.3], [1.3, 0.3], [0.5, 1.1]]),
]


def polygon(s, o):
    shell, hole, triangle = (ring * s + o for ring in RINGS)
    return uv.Polygon({"type": "MultiPolygon", "coordinates": [[shell, hole], [triangle]]})


def polygon_height(p):
    arms = np.minimum(box([-1.2, -1.1], [0.9, -0.2]).height(p), box([-1.2, -1.1], [0.1, 1]).height(p))
    triangle = (p @ np.array([[-1, 0], [0, -1], [1, 1]]).T - [-0.5, -0.3, 1.6]).max(axis=1)
    return np.minimum(np.maximum(arms, -box([-0.9, -0.7], [-0.3, -0.1]).height(p)), triangle)


CASES = {
    "box": BOX,
    "ellipsoid": ELLIPSOID,
    "polytope": POLYTOPE,
    "zonotope": Case(
        lambda s, o: uv.Zonotope([0.1 * s + o] * 2, G * s), zonotope_height, 4 * (0.3 + 0.15 + 0.21)
    ),
    "finite": Case(
        lambda s, o: uv.Finite(POINTS * s + o), lambda p: np.abs(p[:, None] - POINTS).max(2).min(1), 0, 3
    ),
    "sublevel": ISLANDS,
    "paving": ISLANDS._replace(make=lambda s, o: islands(s, o).pave(0.1 * s)),
    "union": Case(
        lambda s, o: BOX.make(s, o) | CORNER.make(s, o) | SPECK.make(s, o),
        lambda p: np.min([part.height(p) for part in (BOX, CORNER, SPECK)], axis=0),
        BOX.area + CORNER.area + SPECK.area - 0.3 * 0.4,
        2,
    ),
    "polygon": Case(polygon, polygon_height, 2.1 * 0.9 + 1.3 * 1.2 - 0.36 + 0.32, 2),
    "convex": Case(
        lambda s, o: uv.Ellipsoid([o, o], np.eye(2) * s * s) & uv.Polytope([1, 0], o),
        lambda p: np.maximum(np.hypot(*p.T) - 1, p[:, 0]),
        math.pi / 2,
    ),
}


def inside(case):
    """Points that fill the set."""
    return POINTS if case.area == 0 else GRID[case.height(GRID) < -1e-4]


def outside(case):
    return GRID[case.height(GRID) > 1e-2]


def some(points, count, seed=0):
    return np.random.default_rng(seed).permutation(points)[:count]
