"""The answers for any set, from its convex pieces if it has them and otherwise from its region."""

import functools
from collections.abc import Callable, Sequence
from math import inf
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Floats, Ints
from uvar.errors import InputError
from uvar.sets import boxes, regions
from uvar.sets.algebra import meet
from uvar.sets.base import Set
from uvar.sets.box import Box
from uvar.sets.fences import fenced as fenced
from uvar.sets.lazy import Convex
from uvar.sets.near import Near, quiet
from uvar.sets.paving import Paving
from uvar.sets.union import union
from uvar.sets.values import Shape
from uvar.sets.verdicts import Verdict, any_true, opposite, vote
from uvar.sets.volumes import convex_volume
from uvar.sets.volumes import product_between as product_between
from uvar.solvers.convex import queries as convex
from uvar.solvers.convex.bridge import pieces as pieces
from uvar.solvers.paving import queries as paving
from uvar.solvers.polyhedra.budget import TooLarge
from uvar.solvers.polyhedra.polyhedron import Polyhedron


def holds(values: Set, points: Near) -> Ints:
    return np.array([vote(_holds(values, points[k])) for k in range(points.shape[0])], dtype=np.int64)


def _holds(values: Set, point: Near) -> Verdict:
    if not point.given.all():
        return opposite(meet(values, Box._between(point, point, values.shape)).emptiness())
    if (programs := values.programs()) is None:
        return paving.contains(values.region(), point.value)
    return any_true(convex.contains(program, point.value) for program in programs)


def emptiness(values: Set) -> Verdict:
    if (programs := values.programs()) is None:
        return paving.is_empty(values._fenced)
    return opposite(any_true(opposite(convex.is_empty(program)) for program in programs))


def hull(values: Set) -> Floats | None:
    if (programs := values.programs()) is None:
        return paving.bounds(values._fenced)
    return boxes.hull([ends for ends in map(convex.bounds, programs) if ends is not None])


def box(ends: Floats | None, shape: Shape) -> Box:
    return Box.empty(shape) if ends is None else Box(ends[:, 0].reshape(shape), ends[:, 1].reshape(shape))


def support(values: Set, directions: Near) -> Floats:
    if (programs := values.programs()) is None:
        images = (regions.image(values._fenced, directions[[k]], None) for k in range(directions.shape[0]))
        return np.array([-inf if (ends := paving.bounds(image)) is None else ends[0, 1] for image in images])
    found = (convex.support(program, directions.value, directions.error) for program in programs)
    return functools.reduce(np.maximum, found, np.full(directions.shape[0], -inf))


def volume(values: Set) -> tuple[float, float]:
    if (programs := values.programs()) is None:
        return values.pave().volume()
    return convex_volume(values, programs[0]) if len(programs) == 1 else _in_pieces(values).volume()


def components(values: Set) -> Sequence[Set]:
    if (programs := values.programs()) is None:
        return values.pave().components()
    if len(programs) == 1:
        return [] if values.is_empty() else [values]
    return _in_pieces(values).components()


def _in_pieces(values: Set) -> Set:
    return union([Convex(program, values.shape) for program in values.programs() or ()], values.shape)


def members(values: Set, n: int, rng: np.random.Generator) -> Any:
    if (programs := values.programs()) is None:
        return paving.members(values._fenced, n, rng)
    return pooled([functools.partial(convex.members, program, rng=rng) for program in programs], n, rng)


def pooled(draws: Sequence[Callable[[int], Any]], n: int, rng: np.random.Generator) -> Any:
    """Up to `n` points from several sources, each as likely as the next. One that gives none is dropped."""
    found, live = list[Any](), dict(enumerate(draws))
    while live and (missing := n - sum(map(len, found))) > 0:
        for key, count in zip([*live], rng.multinomial(missing, [1 / len(live)] * len(live)), strict=True):
            points = live[key](int(count)) if count else []
            found += [points] if len(points) else []
            if len(points) < count:
                del live[key]
    return rng.permutation(np.concatenate(found)) if found else []


def corners(values: Set) -> tuple[Floats, Floats]:
    """The vertices and the rays."""
    programs = values.programs()
    if programs is None or len(programs) > 1 or any(len(p.ball_starts) > 1 for p in programs):
        raise InputError(f"only a convex set with flat faces has vertices, but this is {values}")
    try:
        polyhedra = [*map(Polyhedron.of, programs)]
        found = [[x for p in polyhedra for x in getattr(p, name)] for name in ("vertices", "rays")]
    except TooLarge as error:
        raise InputError(f"cannot list the vertices: {error}; project the set onto fewer axes") from None
    return as_corners(found[0], found[1], values.dimension)


def as_corners(vertices: Any, rays: Any, dimension: int) -> tuple[Floats, Floats]:
    """Exact vertices and rays, rounded to floats."""
    try:
        vertices, rays = (np.array(points, dtype=float).reshape(-1, dimension) for points in (vertices, rays))
    except OverflowError:
        raise InputError("the set's vertices are too large for floats; use larger units") from None
    return np.unique(vertices, axis=0), rays


@quiet
def in_order(vertices: Floats, rays: Floats) -> Floats:
    """In the plane, anticlockwise. The corners of an unbounded polygon go from one ray to the other."""
    if vertices.shape[1] != 2 or len(vertices) < 2:
        return vertices.copy()
    units = np.where(np.ptp(vertices, axis=0) > 0, np.ptp(vertices, axis=0), 1)
    points = (vertices - vertices[0]) / units
    away = (rays / units / np.abs(rays / units).max(axis=1, keepdims=True, initial=0)).sum(axis=0)
    offsets = (points - points.mean(axis=0) - away) @ [1, 1j]
    return vertices[np.argsort(np.angle(offsets / (-(away @ [1, 1j]) or 1)), kind="stable")]


def pave(values: Set, resolution: ArrayLike | None) -> Paving:
    widths = None if resolution is None else Near.read(resolution, "the resolution", infinite=True).value
    if widths is not None:
        if widths.size not in (1, values.dimension) or not (widths > 0).all():
            raise InputError(f"the resolution must be a positive width, or one an axis, but got {widths}")
        widths = widths.ravel() * np.ones(values.dimension)
    found = Paving._of(paving.pave(values._fenced, widths), values._plain())
    found._angles = values._angles
    return found
