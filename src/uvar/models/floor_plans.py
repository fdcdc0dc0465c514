"""The maps of a system: those that it names, those that its states always lie in, and those that it reads."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from uvar.compiled import Flags, Floats
from uvar.errors import InputError, suggest
from uvar.models.entries import Entry, State, stem
from uvar.sets.geometries import as_set
from uvar.tape.conditions import LOWEST, ZERO, Within
from uvar.tape.graph import Tape

if TYPE_CHECKING:
    from uvar.sets.polygon import Polygon
    from uvar.tape.walls import Walls


@dataclasses.dataclass(frozen=True)
class FloorPlan:
    """A map, and the places of the two states that are its x and y. They may `always` lie in it."""

    walls: "Walls"
    axes: tuple[int, int]
    always: bool

    @property
    def rings(self) -> Sequence[Floats]:
        """Each is [vertex, axis]. Outlines go anticlockwise and holes clockwise."""
        return self.walls.rings

    def condition(self, tape: Tape, states: Sequence[int] | Mapping[int, int]) -> Within:
        """That the values in these slots, one for each state, lie in the map."""
        return Within(tape.apply("overstep", *(states[k] for k in self.axes), data=self.walls), LOWEST, ZERO)

    def holds(self, states: Any) -> Flags:
        """Which points lie in the map, up to rounding. `states[k]` has their values of a state."""
        return self.walls.at_points("is_inside", *(states[k] for k in self.axes)) > 0


# A polygon, and an entry that names two states, a vector or nothing.
Confinement = tuple["Polygon", Entry]


def _is_geojson(value: Any) -> bool:
    return isinstance(value, Mapping) and isinstance(value.get("type"), str)


def read_maps(maps: Entry) -> Iterator[tuple[str, "Polygon", Entry]]:
    """Each map's name and polygon, and its entry with the states that always lie in it, if any."""
    for name, item in maps.names():
        from uvar.sets.polygon import Polygon

        is_table = isinstance(item.value, Mapping) and not _is_geojson(item.value)
        keys = item.only("polygon", "holes", "always") if is_table else item.having({"polygon": item.value})
        if (given := keys["polygon"].value) is None:
            raise item.fail('expected a map, as in { path = "floor.geojson" } or { polygon = [[0, 0], ...] }')
        try:
            holes = keys["holes"].value
            polygon = given if isinstance(given, Polygon) and holes is None else Polygon(given, holes or ())
        except InputError as error:
            raise item.fail(str(error)) from None
        yield name, polygon, keys["always"]


def split_always(always: Entry) -> tuple[Entry, list[Confinement]]:
    """The bounds among what the states always lie in, and then the polygons."""
    is_table = isinstance(always.value, Mapping | None) and not _is_geojson(always.value)
    given = always.value if is_table else {None: always.value}
    bounds, polygons = {}, []
    for key, value in (given or {}).items():
        item = (
            always
            if key is None
            else always.child(", ".join(map(str, key)) if type(key) is tuple else str(key), key)
        )
        try:
            if _is_geojson(value):
                from uvar.sets.polygon import Polygon

                value = Polygon(value)
            value = as_set(value)
        except InputError as error:
            raise item.fail(str(error)) from None
        if hasattr(value, "walls"):
            polygons.append((value, item.having(key)))
        elif isinstance(key, str):
            bounds[key] = value
        else:
            raise item.fail(
                f"expected a Polygon, or a Box for each state by its name, but got {value!r:.80}; "
                "uv.Polygon(...) makes one round any set in the plane"
            )
    return always.having(bounds), polygons


def confine(states: dict[str, State], polygon: "Polygon", chosen: Entry) -> FloorPlan:
    """Cut two states' `always` bounds down to a polygon's."""
    names = _chosen(states, chosen)
    for name, (lo, hi) in zip(names, polygon._hull.tolist(), strict=True):
        old = states[name].always
        states[name] = dataclasses.replace(states[name], always=(max(lo, old[0]), min(hi, old[1])))
    ends = [states[name].first for name in names]
    if any(lo > hi for lo, hi in ends) or not polygon._may_touch(np.array(ends)):
        raise chosen.fail(
            f"{' and '.join(names)} start outside the map, which is a {polygon}; "
            "check their bounds, and that the map is the free space, in the same units"
        )
    return FloorPlan(polygon.walls, ([*states].index(names[0]), [*states].index(names[1])), True)


def _chosen(states: Mapping[str, State], chosen: Entry) -> list[str]:
    """With no names, or a vector's, the states are the only two that are not angles, or else x and y."""
    given, listed = chosen.value, [*states]
    if isinstance(given, list | tuple):
        names = [listed[k] if isinstance(k, int) and 0 <= k < len(listed) else str(k) for k in given]
    else:
        names = [name for name in listed if given in (None, stem(name)) and not states[name].angle]
        names = ["x", "y"] if {"x", "y"} <= {*names} else names
    for name in (name for name in names if name not in states):
        raise chosen.fail(f"there is no state {name!r}; {suggest(name, states)}")
    if len({*names}) != 2 or len(names) != 2 or any(states[name].angle for name in names):
        example = '["x", "y"]' if chosen.path[0] == "maps" else '{("x", "y"): floor} or {(0, 1): floor}'
        raise chosen.fail(f"name the map's two states, which cannot be angles, as in always = {example}")
    return names


def read_by_rays(tape: Tape, states: Mapping[str, State], known: Sequence[FloorPlan]) -> list[FloorPlan]:
    """The other maps on a tape, where each ray starts from a formula of one state for x and one for y."""
    plain = {name: k for k, (name, state) in enumerate(states.items()) if not state.angle}
    found: dict[Walls, FloorPlan] = {}
    for op, args, walls in tape.nodes:
        if op == "ray" and all(walls is not plan.walls for plan in known):
            xs, ys = ([plain[v.name] for v in tape.variables([a]) if v.name in plain] for a in args[:2])
            found |= {walls: FloorPlan(walls, (xs[0], ys[0]), False)} if len(xs) == len(ys) == 1 else {}
    return [*found.values()]
