"""The union of sets."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.errors import InputError
from uvar.sets import boxes, regions
from uvar.sets.base import Set
from uvar.sets.box import Box
from uvar.sets.near import Near
from uvar.sets.values import Shape
from uvar.sets.verdicts import IN, OUT, Verdict, any_true, opposite
from uvar.solvers.convex.bridge import MAX_PIECES
from uvar.solvers.convex.program import Program
from uvar.tape.conditions import Region

if TYPE_CHECKING:
    from uvar.sets import algebra, queries
else:
    from uvar.sets.deferred import algebra, queries

_MAX_OVERLAPS = 64  # inclusion and exclusion measures no more than these


class Union(Set):
    """All points that are in any of the `parts`, which may overlap."""

    def __init__(self, parts: Iterable[Set]) -> None:
        self.parts = tuple(parts)
        if not self.parts or not all(isinstance(part, Set) for part in self.parts):
            raise InputError(f"Union needs a list of one set or more, but got {self.parts!r:.200}")
        if len({part.shape for part in self.parts}) > 1 and any(part.dimension > 1 for part in self.parts):
            raise InputError(f"Union needs sets of one shape, but got {[part.shape for part in self.parts]}")
        self.shape = self.parts[0].shape
        self.kind = "exact" if all(part.kind == "exact" for part in self.parts) else "outer"

    def __repr__(self) -> str:
        more = f", and {len(self.parts) - 3} more" if len(self.parts) > 3 else ""
        return f"Union([{', '.join(map(repr, self.parts[:3]))}{more}])"

    def region(self) -> Region:
        return regions.union([part.region() for part in self.parts], self.dimension)

    def programs(self) -> list[Program] | None:
        found = [part.programs() for part in self.parts]
        return None if None in found else [program for each in found for program in each or ()]

    def emptiness(self) -> Verdict:
        return opposite(any_true(opposite(part.emptiness()) for part in self.parts))

    @functools.cached_property
    def _hull(self) -> Floats | None:
        return boxes.hull([part._hull for part in self.parts if part._hull is not None])

    def volume(self) -> tuple[float, float]:
        if len(plain := [part for part in self.parts if isinstance(part, Box)]) == len(self.parts):
            hulls = np.array([box._hull for box in plain if not box.is_empty()]).reshape(
                -1, self.dimension, 2
            )
            return boxes.volume(np.array([box._core for box in plain]), hulls)
        volumes = np.array([part.volume() for part in self.parts])
        least, most = volumes[:, 0].max(), float(Near.exact(volumes[:, 1]).sum().hi)
        if least == math.inf or most == 0:
            return float(least), most
        solid = [(part, v) for part, v in zip(self.parts, volumes, strict=True) if v[1] > 0]
        found = _inclusion_exclusion(solid, itertools.count()) if self.programs() is not None else None
        lo, hi = self.pave().volume() if found is None else (float(found.lo), float(found.hi))
        return max(float(least), lo), min(most, hi)

    def components(self) -> Sequence[Set]:
        pieces, groups = [piece for part in self.parts for piece in part.components()], dict[int, list[Set]]()
        owners, hulls = np.arange(len(pieces)), np.full((len(pieces), self.dimension, 2), np.nan)
        for k, piece in enumerate(pieces):
            copies = [piece]
            for unit in np.eye(self.dimension)[[*self._angles]]:
                turn = Box(*(unit.reshape(self.shape) * end for end in boxes.TURN))
                copies += [turned for own in copies for turned in (own + turn, own - turn)]
            touched = set[int]()
            for own, hull in ((own, own._hull) for own in copies if own._hull is not None):
                for j in np.flatnonzero(boxes.touch(hulls[:k], hull)):
                    if owners[j] not in touched and not algebra.meet(own, pieces[j]).is_empty():
                        touched.add(owners[j])
            groups[k] = [*itertools.chain(*map(groups.pop, sorted(touched))), piece]
            owners[np.isin(owners, [*touched])], hulls[k] = k, np.nan if piece._hull is None else piece._hull
        return [union(group, self.shape) for group in groups.values()]

    def _holds(self, points: Near) -> Ints:
        votes = np.full(points.shape[0], OUT)
        for part in self.parts:
            if (left := votes != IN).any():
                votes[left] = np.maximum(votes[left], part._holds(points[left]))
        return votes

    def _support(self, directions: Near) -> Floats:
        return np.asarray(np.max([part._support(directions) for part in self.parts], axis=0))

    def _members(self, n: int, rng: np.random.Generator) -> Any:
        draws = [functools.partial(part._members, rng=rng) for part in self.parts]
        return queries.pooled(draws, n, rng)

    def _each(self, function: Callable[[Set], Set], shape: Shape) -> Set:
        return union([function(part._plain()) for part in self.parts], shape)

    def _paired(self, function: Callable[[Set, Set], Set], other: Set, shape: Shape) -> Set | None:
        count = len(other.parts) if isinstance(other, Union) else 1
        if count > 1 and count * len(self.parts) > MAX_PIECES:
            return None
        return self._each(lambda part: function(part, other), shape)

    def _meet(self, other: Set) -> Set | None:
        # A curved set is better paved once than once for each part.
        return None if other.programs() is None else self._paired(algebra.meet, other, self.shape)

    def _plus(self, other: Set) -> Set | None:
        return self._paired(algebra.plus, other, self.shape)

    def _times(self, other: Set) -> Set | None:
        if algebra.has_labels(other):
            return None
        return self._paired(algebra.product, other, (self.dimension + other.dimension,))

    def _mapped(self, matrix: Near, shape: Shape) -> Set:
        return self._each(lambda part: part._mapped(matrix, shape), shape)

    def _scaled(self, factors: Near) -> Set:
        return self._each(lambda part: part._scaled(factors), self.shape)

    def _shifted(self, offset: Near) -> Set:
        return self._each(lambda part: part._shifted(offset), self.shape)

    def _projected(self, axes: list[int], shape: Shape) -> Set:
        return self._each(lambda part: part._projected(axes, shape), shape)

    def _sliced(self, axes: list[int], values: Near, rest: list[int]) -> Set:
        return self._each(lambda part: part._sliced(axes, values, rest), (len(rest),))


def union(sets: Iterable[Set], shape: Shape) -> Set:
    """The union of any number of sets of one shape, in the simplest form at hand."""
    parts: list[Set] = []
    for part in (x for each in sets for x in (each.parts if isinstance(each, Union) else [each])):
        if parts and (joined := algebra.closed("_join", parts[-1], part)) is not None:
            parts[-1] = joined
        elif not parts or part is not parts[-1]:
            parts.append(part)
    if len(parts) > 1 and any(map(algebra.has_labels, parts)):
        raise InputError(f"| cannot join a set of labels to a set of numbers, but got {parts}")
    return Union(parts) if len(parts) > 1 else parts[0] if parts else Box.empty(shape)


def _inclusion_exclusion(parts: list[tuple[Set, Any]], work: "itertools.count[int]") -> Near | None:
    """The volume of a union, from each part and its own volume. None if there are too many overlaps."""
    total = Near.exact(0)
    for k, (part, volume) in enumerate(parts):
        overlaps = []
        for other, _ in parts[:k]:
            if part._hull is not None and other._hull is not None and boxes.touch(part._hull, other._hull):
                if next(work) > _MAX_OVERLAPS:
                    return None
                overlap = algebra.meet(part, other)
                overlaps += [(overlap, size)] if (size := overlap.volume())[1] > 0 else []
        if (repeated := _inclusion_exclusion(overlaps, work)) is None:
            return None
        total = total + Near.between(*volume) - repeated
    return total
