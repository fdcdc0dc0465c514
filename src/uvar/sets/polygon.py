"""An area of the plane with straight edges: a floor plan, a field or a lake."""

import functools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Floats, Ints
from uvar.errors import InputError, extra
from uvar.sets.base import Set
from uvar.sets.geojson import geometry_of
from uvar.sets.near import Near
from uvar.sets.text import extent
from uvar.sets.verdicts import IN, Verdict, voted
from uvar.tape.arrays import each, operands
from uvar.tape.conditions import LOWEST, ZERO, Region, Within, fresh
from uvar.tape.evaluation import over_boxes
from uvar.tape.graph import Number, Tape, Variable
from uvar.tape.tracing import Traced, Tracer
from uvar.tape.walls import Walls


class Polygon(Set):
    """An area with its edges. It may have holes and several parts.

    `outline` is its vertices in order, as rows [x, y], and each of the `holes` is the same. Or it is a
    Shapely geometry or a GeoJSON dict, whose polygons are joined. `uv.load` reads a GeoJSON file.
    """

    shape = (2,)

    def __init__(self, outline: Any, holes: Sequence[ArrayLike] = ()) -> None:
        if isinstance(outline, str) or hasattr(outline, "__fspath__"):
            raise InputError("Polygon needs vertices or a geometry; to read a GeoJSON file, use uv.load")
        if not isinstance(holes, list | tuple | np.ndarray):
            raise InputError(f"holes must be a list, with a list of vertices for each, but got {holes!r:.80}")
        if not (isinstance(outline, Mapping) or hasattr(outline, "__geo_interface__")):
            outline = {"type": "Polygon", "coordinates": [outline, *holes]}
        elif len(holes):
            raise InputError("holes go with a list of vertices; a geometry has its own")
        self._set(*geometry_of(outline))

    def _set(self, geometry: Any, blur: float) -> "Polygon":
        shapely = _shapely()
        closed = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(geometry)))
        self._geometry, self._blur = geometry, blur
        self.walls = Walls([ring[:-1][np.diff(ring, axis=0).any(axis=1)] for ring in closed], blur)
        return self

    def __repr__(self) -> str:
        return f"Polygon({sum(map(len, self.rings))} vertices, {extent(self._hull)})"

    @property
    def rings(self) -> list[Floats]:
        """Each part's outline, anticlockwise, and then its holes, clockwise. Each is [vertex, axis]."""
        return [ring.copy() for ring in self.walls.rings]

    def ray(self, x: Any, y: Any, angle: Any) -> Any:
        """The distance from (x, y) to the first edge in a direction, anticlockwise from the x axis.

        It is infinite if there is none. The arguments may be arrays, or the unknowns of a model's function.
        """
        if (tracer := Tracer.active()) is not None:
            given = operands(tracer.exprs, x, y, angle)
            return Traced(tracer, each(lambda a, *rest: a.apply("ray", *rest, data=self.walls), *given))
        values = [Near.read(a, "a ray's x, y and angle", missing=True).value for a in (x, y, angle)]
        try:
            return self.walls.at_points("ray", *values)[()]
        except ValueError:
            raise InputError(f"a ray's x, y and angle differ in shape: {[a.shape for a in values]}") from None

    def region(self) -> Region:
        tape = Tape()
        point = fresh(tape), fresh(tape)
        ends = ([Number(end, end, end) for end in side] for side in self._hull.tolist())
        box = (Within(slot, lo, hi) for slot, (lo, hi) in zip(point, ends, strict=True))
        return Region(
            tape, (*box, Within(tape.apply("overstep", *point, data=self.walls), LOWEST, ZERO)), point
        )

    def programs(self) -> None:
        return None

    def emptiness(self) -> Verdict:
        return False

    def vertices(self) -> Floats:
        """Those of all the `rings`."""
        return np.concatenate(self.walls.rings)

    @functools.cached_property
    def _points(self) -> Near:
        points = self.vertices()
        return Near(points, np.full(points.shape, self._blur), np.full(points.shape, not self._blur))

    @functools.cached_property
    def _hull(self) -> Floats:
        return np.column_stack([self._points.lo.min(axis=0), self._points.hi.max(axis=0)])

    @property
    def _reach(self) -> float:
        """What is further off by Shapely's arithmetic is surely apart."""
        return float(4 * self._blur + 1e-14 * np.diff(self._hull).max())

    def volume(self) -> tuple[float, float]:
        area, error = Fraction(0), 0.0
        for ring in self.walls.rings:
            x, y = np.vectorize(Fraction, [object])(ring.T)
            area += (x * np.roll(y, -1) - y * np.roll(x, -1)).sum() / 2
            error += 2 * self._blur * float((np.abs(ring - np.roll(ring, 1, axis=0)) + self._blur).sum())
        error += 2 * math.ulp(area) * bool(error or float(area) != area)
        return max(float(area) - error, 0.0), float(area) + error

    def components(self) -> Sequence[Set]:
        from scipy.sparse import coo_array, csgraph

        shapely = _shapely()
        parts = shapely.get_parts(self._geometry)
        pairs = shapely.STRtree(parts).query(parts, "dwithin", self._reach)
        count, labels = csgraph.connected_components(coo_array((np.ones(pairs.shape[1]), tuple(pairs))))
        groups = (shapely.multipolygons(parts[labels == k]) for k in range(count))
        return [self] if count == 1 else [object.__new__(Polygon)._set(own, self._blur) for own in groups]

    def _may_touch(self, ends: Floats) -> bool:
        """Could it meet a box, given as [axis, lo or hi]?"""
        return bool(self._geometry.dwithin(_shapely().multipoints(ends.T).envelope, self._reach))

    def _holds(self, points: Near) -> Ints:
        tape = Tape()
        root = tape.apply("overstep", *(tape.variable(Variable("state", k)) for k in "xy"), data=self.walls)
        lo, hi = over_boxes(tape, [root], "xy", np.stack([points.lo.T, points.hi.T], axis=1))[0]
        return voted(hi <= 0, lo > 0)

    def _support(self, directions: Near) -> Floats:
        return np.asarray((directions @ self._points.T).hi.max(axis=1))

    def _members(self, n: int, rng: np.random.Generator) -> Any:
        """Uniformly, from its triangles."""
        shapely = _shapely()
        triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(self._geometry))
        corners, areas = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3], shapely.area(triangles)
        chosen, weights = corners[rng.choice(len(areas), n, p=areas / areas.sum())], rng.dirichlet([1] * 3, n)
        points = chosen[:, 0] + np.einsum("nk,nki->ni", weights, chosen - chosen[:, :1])
        return points[self._holds(Near.read(points, "a point")) == IN]

    def _exported(self, axes: list[int]) -> Any:
        return self._geometry if axes == [0, 1] else _shapely().transform(self._geometry, np.fliplr)


def _shapely() -> Any:
    return extra("maps", "shapely", "a Polygon")
