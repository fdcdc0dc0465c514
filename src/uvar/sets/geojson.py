"""Read polygons from vertices or from GeoJSON's dicts, and say where one is not valid."""

import math
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError, extra
from uvar.tape.graph import Number

MAX_DEPTH = 20  # of collections within collections
_LARGEST = 1e100
_MEMBERS = {
    "FeatureCollection": ("features", "feature"),
    "GeometryCollection": ("geometries", "geometry"),
    "MultiPolygon": ("coordinates", "polygon"),
}
_FAULTS = {
    "Hole lies outside shell": "a hole lies outside the outline, at {}; move it inside, or make it a polygon",
    "Holes are nested": "a hole lies in another, at {}; make the inner one a polygon of its own",
    "Interior is disconnected": "the holes cut it apart, at {}; give each part as a polygon of its own",
}
_CROSSING = (
    "its edges cross or touch at {}; list each ring's vertices in order, keep holes apart and inside the "
    "outline, or mend it with shapely.make_valid"
)


def geometry_of(source: Any) -> tuple[Any, float]:
    """The union of a source's polygons, and how far a true vertex may be from one of its own."""
    shapely = extra("maps", "shapely", "a Polygon")
    parts, blur = [], 0.0
    for place, given in _polygons(source, "", 0):
        names = ["the outline", *(f"hole {k}" for k in range(1, len(given)))]
        rings, errors = zip(*map(_ring, given, (place + name for name in names)), strict=True)
        parts.append(part := shapely.Polygon(rings[0], rings[1:]))
        blur = max(blur, *errors)
        if not part.is_valid:
            reason, x, y = re.split(r"\[|\]| (?=[-\d])", shapely.is_valid_reason(part))[:3]
            raise InputError(
                f"{place}the polygon is not valid: " + _FAULTS.get(reason, _CROSSING).format(f"({x}, {y})")
            )
    if not parts:
        raise InputError("there is no polygon in it; a map is an area, given as a Polygon or MultiPolygon")
    if not (whole := shapely.MultiPolygon(parts)).is_valid:
        # Where parts overlap, new vertices are rounded. Check that no old one was moved further.
        whole, blur = shapely.union_all(parts), blur + 8 * math.ulp(np.abs(whole.bounds).max())
        shapely.prepare(whole)
        if not shapely.dwithin(whole, shapely.points(shapely.get_coordinates(parts)), blur).all():
            raise InputError("its polygons nearly coincide; join them with shapely.union_all, and check that")
    return shapely.orient_polygons(parts[0] if len(parts) == 1 else whole), blur


def _polygons(source: Any, place: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Each one's place and rings. Points, which are labels on a map, are passed over."""
    source = getattr(source, "__geo_interface__", source)
    kind = str(source.get("type")) if isinstance(source, Mapping) else None
    if depth > MAX_DEPTH:
        raise InputError(f"its collections are nested more than {MAX_DEPTH} deep")
    if kind == "Feature":
        if source.get("geometry") is not None:
            yield from _polygons(source["geometry"], place, depth + 1)
    elif kind in _MEMBERS:
        key, noun = _MEMBERS[kind]
        for k, member in enumerate(_listed(source, key, place), 1):
            member = {"type": "Polygon", key: member} if kind == "MultiPolygon" else member
            yield from _polygons(member, f"{place}{noun} {k}: ", depth + 1)
    elif kind == "Polygon":
        if len(rings := _listed(source, "coordinates", place)):
            yield place, rings
    elif kind in ("LineString", "MultiLineString", "LinearRing"):
        raise InputError(
            f"{place}a {kind} has no inside; close it with shapely.polygonize, give it a width with "
            "shapely.buffer, or leave it out"
        )
    elif kind not in ("Point", "MultiPoint"):
        raise InputError(
            f"{place}expected a GeoJSON Polygon, MultiPolygon or Feature, but got {source!r:.80}"
        )


def _listed(source: Any, key: str, place: str) -> Any:
    if not isinstance(source.get(key), list | tuple | np.ndarray):
        raise InputError(f'{place}a {source["type"]} needs a list of "{key}"')
    return source[key]


def _ring(given: Any, place: str) -> tuple[Floats, float]:
    """Its vertices, less any height, and their largest error."""
    given = np.asanyarray(given) if hasattr(given, "__array__") else given  # a frame, or Shapely's `coords`
    if not isinstance(given, list | tuple | np.ndarray) or getattr(given, "ndim", 1) == 0:
        raise InputError(f"{place}: expected a list of vertices [x, y], but got {given!r:.80}")
    numbers = []
    for k, vertex in enumerate(given, 1):
        items = [*vertex] if np.iterable(vertex) and not isinstance(vertex, str) else [vertex]
        pair = [
            Number.of(x) for x in items[:2] if isinstance(x, float | int | Decimal | np.floating | np.integer)
        ]
        if len(pair) < 2 or len(items) > 4 or not all(abs(x.value) < _LARGEST for x in pair):
            raise InputError(
                f"{place}, vertex {k}: expected two finite numbers [x, y], but got "
                f"[{', '.join(map(str, items)):.80}]; correct it or leave it out"
            )
        numbers.append(pair)
    values, lo, hi = np.reshape(numbers, (-1, 2, 3)).transpose(2, 0, 1)
    if (count := len({*map(tuple, values.tolist())})) < 3:
        raise InputError(f"{place} has {count} distinct vertices; give at least 3")
    return values, float(np.maximum(hi - values, values - lo).max())
