"""A set as boxes inside it and boxes on its boundary."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.errors import InputError
from uvar.sets import boxes
from uvar.sets.algebra import meet
from uvar.sets.base import Set
from uvar.sets.box import Box
from uvar.sets.near import Near
from uvar.sets.text import extent
from uvar.sets.union import Union, union
from uvar.sets.values import Shape
from uvar.sets.verdicts import UNSURE, Verdict, voted
from uvar.solvers.convex.program import Program
from uvar.solvers.paving.queries import Paved, touching
from uvar.tape.conditions import Region

_MAX_CHECKED = 16  # components with no inner box, each of which gets a second try at proving it empty


class Paving(Set):
    """Boxes that are inside a set, and boxes that are undecided. Together they hold it.

    Each is a list of `Box`, or an array [box, axis, lo or hi]. A paving from `pave` remembers its set,
    and answers as tightly as that can. It is not `complete` if work ran out before the resolution was met.
    """

    _whole: Set | None = None  # the set that was paved
    _among: tuple[Floats, Ints] | None = (
        None  # of a component: all of that set's boxes, and which are its own
    )
    _paved: Paved

    def __init__(self, inner: Any, boundary: Any = ()) -> None:
        (core, first, shape), (_, second, other) = _read(inner), _read(boundary)
        if len(shapes := {s for s in (shape, other) if s is not None}) != 1:
            raise InputError(
                f"Paving needs one box or more, all of one shape, but got the shapes {[*shapes]}"
            )
        (self.shape,) = shapes
        core, first, second = (each.reshape(-1, self.dimension, 2) for each in (core, first, second))
        # The rim that rounding adds to an inner box is undecided.
        second = np.concatenate([second, first[(core != first).any(axis=(1, 2))]])
        self._paved = Paved(core[(core[..., 0] <= core[..., 1]).all(axis=1)], second)
        self.kind = "outer" if len(second) else "exact"

    @staticmethod
    def _of(paved: Paved, whole: Set) -> "Paving":
        self = object.__new__(Paving)
        self._paved, self._whole, self.shape = paved, whole, whole.shape
        self.kind = "outer" if len(paved.boundary) else whole.kind
        return self

    @property
    def inner(self) -> Floats:
        return self._paved.inner

    @property
    def boundary(self) -> Floats:
        return self._paved.boundary

    @property
    def outer(self) -> Floats:
        return np.concatenate([self.inner, self.boundary])

    @property
    def complete(self) -> bool:
        return self._paved.complete

    def __repr__(self) -> str:
        short = "" if self.complete else ", incomplete: work ran out before the resolution was met"
        counts = f"{len(self.inner):,} inner and {len(self.boundary):,} boundary boxes"
        return f"Paving({counts}, {extent(boxes.hull(self.outer))}{short})"

    def _plain(self) -> Set:
        return self._source

    @functools.cached_property
    def _source(self) -> Set:
        if self._whole is None:
            return union([*self._boxes(self.inner), *self._boxes(self.boundary, exact=False)], self.shape)
        if self._among is None:
            return self._whole
        cover = boxes.cover(self.outer, np.delete(*self._among, axis=0))
        return meet(self._whole, union(self._boxes(cover), self.shape))

    def _boxes(self, array: Any, exact: bool = True) -> list[Box]:
        made = [Box(box[:, 0].reshape(self.shape), box[:, 1].reshape(self.shape)) for box in array]
        for box in made:
            box.kind = "exact" if exact else "outer"
        return made

    def region(self) -> Region:
        return self._source.region()

    def programs(self) -> list[Program] | None:
        return self._source.programs()

    def emptiness(self) -> Verdict:
        return self._source.emptiness() if len(self.boundary) and not len(self.inner) else not len(self.inner)

    @functools.cached_property
    def _hull(self) -> Floats | None:
        if (outline := boxes.hull(self.outer)) is None or self._whole is None or not len(self.boundary):
            return outline
        if (tight := self._source._hull) is None or not boxes.touch(outline, tight):
            return None
        return np.clip(tight, outline[:, :1], outline[:, 1:])

    def volume(self) -> tuple[float, float]:
        return boxes.volume(self.inner, self.outer) if self._whole is None else self._paved.volume()

    def components(self) -> Sequence[Set]:
        everything, found = self.outer, []
        labels = _groups(everything, self._angles)
        if not labels.any():
            return [] if self.is_empty() else [self]
        order = np.argsort(labels, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
            inside = members < len(self.inner)
            part = object.__new__(Paving)
            part._paved = self._paved.take(members[inside], members[~inside] - len(self.inner))
            part.shape, part.kind = self.shape, self.kind if inside.all() else "outer"
            part._angles = self._angles
            if self._whole is not None:
                part._whole, part._among = self._source, (everything, members)
            found.append(part)
        doubtful = sum(not len(part.inner) for part in found)
        return [part for part in found if doubtful > _MAX_CHECKED or not part.is_empty()]

    def _holds(self, points: Near) -> Ints:
        places = np.stack([points.least, points.most], axis=-1)
        inner, boundary = (
            np.array([boxes.touch(part, at).any() for at in places], dtype=bool)
            for part in (self.inner, self.boundary)
        )
        votes = voted(inner & points.given.all(axis=1), ~inner & ~boundary)
        if self._whole is not None and (left := votes == UNSURE).any():
            votes[left] = self._source._holds(points[left])
        return votes

    def _support(self, directions: Near) -> Floats:
        outer = self.outer
        lo, hi = (Near.read(outer[..., side], "a box", infinite=True) for side in (0, 1))
        found = np.empty(directions.shape[0])
        for k in range(len(found)):
            terms = hi.where(directions.value[k] > 0, lo) * directions[k]
            found[k] = np.inf if np.isinf(terms.hi).any() else terms.sum().hi.max(initial=-np.inf)
        return found if self._whole is None else np.minimum(found, self._source._support(directions))

    def _members(self, n: int, rng: np.random.Generator) -> Any:
        if len(found := self._source._members(n, rng)) or not len(self.inner):
            return found
        return Union(self._boxes(self.inner[rng.integers(len(self.inner), size=n)]))._members(n, rng)

    def _projected(self, axes: list[int], shape: Shape) -> Set:
        return self._source._projected(axes, shape)

    def _sliced(self, axes: list[int], values: Near, rest: list[int]) -> Set:
        return self._source._sliced(axes, values, rest)


def _groups(given: Floats, angles: Sequence[int]) -> Ints:
    """A label for each box, shared by those that a chain of touching boxes joins, across any angle's seam."""
    every, owners = given, np.arange(len(given))
    for axis in angles:
        turned = every.copy()
        turned[:, axis] += boxes.TURN
        near = turned[:, axis, 0] <= every[:, axis, 1].max(initial=-np.inf)
        every, owners = np.concatenate([every, turned[near]]), np.append(owners, owners[near])
    labels = touching(every)
    while len(apart := np.flatnonzero(labels != labels[owners])):
        pair = labels[[apart[0], owners[apart[0]]]]
        labels[labels == pair.max()] = pair.min()
    return labels[: len(given)]


def _read(given: Any) -> tuple[Floats, Floats, Shape | None]:
    """The boxes as arrays, rounded inward and outward, and the shape of a point if that shows."""
    if isinstance(given, list | tuple) and all(isinstance(box, Box) for box in given):
        if len(shapes := {box.shape for box in given}) > 1:
            raise InputError(f"Paving needs boxes of one shape, but got {sorted(shapes)}")
        kept = [box for box in given if not box.is_empty()]
        return (
            np.array([box._core for box in kept]),
            np.array([box._hull for box in kept]),
            next(iter(shapes), None),
        )
    ends = Near.read(given, "a Paving's boxes", infinite=True)
    if len(ends.shape) not in (2, 3) or ends.shape[-1] != 2 or 0 in ends.shape[1:]:
        raise InputError(
            f"Paving needs a list of Box or an array [box, axis, lo or hi], but got the shape {ends.shape}"
        )
    lo, hi = ends[..., 0].least, ends[..., 1].most
    if not ((lo <= hi) & (lo < np.inf) & (hi > -np.inf)).all():
        raise InputError("Paving needs lo <= hi in every box")
    return (
        np.stack([ends[..., 0].most, ends[..., 1].least], axis=-1),
        np.stack([lo, hi], axis=-1),
        ends.shape[1:-1],
    )
