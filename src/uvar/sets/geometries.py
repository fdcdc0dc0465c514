"""To and from Shapely and GeoJSON. This is loaded with every set, so the work waits in other modules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError, extra


class Exportable:
    """A set whose shadow on two axes can be handed to other programs."""

    @property
    def dimension(self) -> int:
        raise NotImplementedError

    def to_shapely(self, axes: Sequence[int] | None = None) -> Any:
        """A Shapely geometry that holds the whole set, or its shadow on two `axes`. It may be larger."""
        extra("maps", "shapely", "exporting a set")
        count = self.dimension
        chosen = [*range(count)] if axes is None else np.ravel(axes).tolist()
        if (
            len({*chosen}) != 2
            or len(chosen) != 2
            or any(type(k) is not int or not 0 <= k < count for k in chosen)
        ):
            raise InputError(
                f"a geometry needs two of this set's {count} axes, as in axes=[0, 1], but got {axes}"
            )
        return self._exported(chosen)

    def to_geojson(self, axes: Sequence[int] | None = None) -> dict[str, Any]:
        """The same as a GeoJSON feature, for `json.dump`. Its property "kind" is "outer"."""
        geometry = extra("maps", "shapely", "exporting a set").orient_polygons(self.to_shapely(axes))
        return {"type": "Feature", "geometry": geometry.__geo_interface__, "properties": {"kind": "outer"}}

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        if self.dimension != 2:
            raise AttributeError("only a set in the plane has a __geo_interface__; use to_geojson(axes)")
        return self.to_geojson()

    def _exported(self, axes: list[int]) -> Any:
        raise NotImplementedError


def covering(hulls: Sequence[Floats], geometries: Sequence[Any] = ()) -> Any:
    """A geometry round some others, and round the convex hull of each group of points, with room to round."""
    import shapely

    points = np.concatenate([*hulls, shapely.get_coordinates(geometries)])
    if not len(points):
        return shapely.Polygon()
    if not (np.abs(points) < 1e150).all():
        raise InputError("an unbounded set has no geometry; cut it down first, as in a & uv.Box(lo, hi)")
    # Shapely may move a vertex by a share of its size, so the work is done near zero.
    origin, size = points[0], np.ptp(points, axis=0).max()
    room = 8 * np.spacing(np.abs(points).max()) + 1e-9 * size + 1e-150
    spread = (points[: sum(map(len, hulls)), None] - origin) + room * np.array(
        [[1, 1], [1, -1], [-1, 1], [-1, -1]]
    )
    owners = np.repeat(np.arange(len(hulls)), [4 * len(hull) for hull in hulls])
    parts = (
        [*shapely.convex_hull(shapely.linestrings(spread.reshape(-1, 2), indices=owners))]
        if len(hulls)
        else []
    )
    parts += [
        shapely.transform(own, lambda x: x - origin).buffer(room, join_style="mitre") for own in geometries
    ]
    whole = shapely.transform(shapely.union_all(parts).simplify(room / 4), lambda x: x + origin)
    return whole if whole.is_valid else shapely.make_valid(whole, method="structure", keep_collapsed=False)


def as_set(value: Any) -> Any:
    """A Shapely geometry, or the like, as a `Polygon`. Anything else is left as it is."""
    if isinstance(value, Exportable) or not hasattr(type(value), "__geo_interface__"):
        return value
    from uvar.sets.polygon import Polygon

    return Polygon(value)
