"""A joint set over labelled and numeric axes."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from uvar.errors import InputError
from uvar.sets.base import Set
from uvar.sets.box import Box
from uvar.sets.finite import Finite
from uvar.sets.lazy import enclosing
from uvar.sets.near import Near
from uvar.sets.rows import Row, as_row, picked
from uvar.sets.union import union
from uvar.sets.values import Shape
from uvar.sets.verdicts import Verdict, any_true, opposite
from uvar.tape.conditions import Region

if TYPE_CHECKING:
    from uvar.sets import algebra, queries
else:
    from uvar.sets.deferred import algebra, queries


class Mixed(Set):
    """For each tuple of labels, a set of numbers.

    The labels are on the axes `labelled`, by default the first ones, and the numbers on the rest in order.
    """

    def __init__(self, parts: Mapping[Any, Set], labelled: Sequence[int] | None = None) -> None:
        if not isinstance(parts, Mapping) or not all(
            isinstance(x, Set) and not has_labels(x) for x in parts.values()
        ):
            raise InputError(f"Mixed needs a dict from labels to sets of numbers, but got {parts!r:.200}")
        self.parts = {as_row(labels): part for labels, part in parts.items()}
        if len(sizes := {(len(labels), part.dimension) for labels, part in self.parts.items()}) != 1:
            raise InputError("Mixed needs one part or more, all with the same number of labels and of axes")
        ((count, size),) = sizes
        self.shape = (count + size,)
        self.labelled = tuple(self._axes(range(count) if labelled is None else labelled))
        if len(self.labelled) != count or sorted(self.labelled) != [*self.labelled]:
            raise InputError(f"Mixed needs {count} labelled axes in rising order, but got {labelled}")
        self._numeric = [axis for axis in range(count + size) if axis not in self.labelled]
        self.kind = "exact" if all(part.kind == "exact" for part in parts.values()) else "outer"

    def __repr__(self) -> str:
        shown = [
            f"{labels if labels[1:] else labels[0]!r}: {part}" for labels, part in [*self.parts.items()][:3]
        ]
        more = f", and {len(self.parts) - 3} more" if len(self.parts) > 3 else ""
        return f"Mixed({{{', '.join(shown)}{more}}}, labelled={[*self.labelled]})"

    def region(self) -> Region:
        raise InputError(
            f"this needs a set of numbers, but the axes {[*self.labelled]} hold labels; project them away"
        )

    def membership(self, point: Any) -> Verdict:
        if len(row := as_row(point)) != self.dimension:
            raise InputError(f"the set has points of shape {self.shape}, but got {point!r}")
        part = self.parts.get(picked(row, self.labelled))
        return part is not None and part.membership(picked(point, self._numeric))

    def emptiness(self) -> Verdict:
        return opposite(any_true(opposite(part.emptiness()) for part in self.parts.values()))

    def bounds(self) -> Box:
        """A box over the numeric axes."""
        return self.project(self._numeric).bounds()

    def support(self, direction: ArrayLike) -> Any:
        """Along a direction over the numeric axes."""
        return self.project(self._numeric).support(direction)

    def volume(self) -> tuple[float, float]:
        """The sum over the labels."""
        least, most = np.array([part.volume() for part in self.parts.values()]).T
        total = np.inf if np.inf in least else max(float(Near.exact(least).sum().lo), 0.0)
        return total, float(Near.exact(most).sum().hi)

    def components(self) -> Sequence[Set]:
        pieces = ((labels, piece) for labels, part in self.parts.items() for piece in part.components())
        return [Mixed({labels: piece}, self.labelled) for labels, piece in pieces]

    def _members(self, n: int, rng: np.random.Generator) -> Any:
        def draw(labels: Row, count: int) -> Any:
            numbers = np.reshape(self.parts[labels]._members(count, rng), (-1, len(self._numeric)))
            rows = np.empty((len(numbers), self.dimension), dtype=object)
            rows[:, self._numeric] = numbers
            for axis, label in zip(self.labelled, labels, strict=True):
                rows[:, axis].fill(label)
            return rows

        return queries.pooled([functools.partial(draw, labels) for labels in self.parts], n, rng)

    def _matching(self, other: Set) -> dict[Row, Set]:
        if not isinstance(other, Mixed | Finite) or (
            isinstance(other, Mixed) and other.labelled != self.labelled
        ):
            raise InputError(
                f"{self} combines only with a set that has labels on the same axes, but got {other}"
            )
        return other.parts if isinstance(other, Mixed) else _split(other, self.labelled)

    def _meet(self, other: Set) -> Set | None:
        theirs = self._matching(other)
        shared = ((key, algebra.meet(part, theirs[key])) for key, part in self.parts.items() if key in theirs)
        return _gathered(shared, self.labelled, self.shape)

    def _join(self, other: Set) -> Set | None:
        if other.is_empty():
            return self
        return _gathered([*self.parts.items(), *self._matching(other).items()], self.labelled, self.shape)

    def _projected(self, axes: list[int], shape: Shape) -> Set:
        labels = [self.labelled.index(axis) for axis in axes if axis in self.labelled]
        numbers = [self._numeric.index(axis) for axis in axes if axis in self._numeric]
        if not numbers:
            return _labels_of(
                {key: opposite(part.emptiness()) for key, part in self.parts.items()}, labels, shape
            )
        inner = (len(numbers),) if labels else shape
        parts = ((picked(key, labels), part._projected(numbers, inner)) for key, part in self.parts.items())
        return _gathered(parts, [k for k, axis in enumerate(axes) if axis in self.labelled], shape)

    def _given(self, values: dict[int, Any], rest: list[int]) -> Set:
        fixed = {k: values[axis] for k, axis in enumerate(self.labelled) if axis in values}
        numbers = {k: values[axis] for k, axis in enumerate(self._numeric) if axis in values}
        labels, shape = [k for k in range(len(self.labelled)) if k not in fixed], (len(rest),)
        parts = {key: part for key, part in self.parts.items() if picked(key, fixed) == (*fixed.values(),)}
        if len(numbers) == len(self._numeric):
            return _labels_of(
                {key: part.membership([*numbers.values()]) for key, part in parts.items()}, labels, shape
            )
        sliced = ((picked(key, labels), part.given(numbers)) for key, part in parts.items())
        return _gathered(sliced, [k for k, axis in enumerate(rest) if axis in self.labelled], shape)


def has_labels(values: Any) -> bool:
    return isinstance(values, Mixed | Finite) and bool(values.labelled)


def mixed_product(a: Set, b: Set) -> Set:
    """The product of two sets, of which one at least has labels, and one at least is not finite."""
    labelled = [*getattr(a, "labelled", ()), *(a.dimension + axis for axis in getattr(b, "labelled", ()))]
    pairs = ((p + q, [*x, *y]) for p, x in _factors(a) for q, y in _factors(b))
    parts = ((labels, sets[0] if len(sets) == 1 else algebra.product(*sets)) for labels, sets in pairs)
    if "outer" in (a.kind, b.kind):  # a label that is in doubt proves none of its numbers
        parts = ((labels, enclosing(part)) for labels, part in parts)
    return _gathered(parts, labelled, (a.dimension + b.dimension,))


def _factors(values: Set) -> list[tuple[Row, list[Set]]]:
    """Each tuple of labels, with its set of numbers if there are any numeric axes."""
    if isinstance(values, Finite) and len(values.labelled) == values.dimension:
        return [(row, []) for row in values._rows]
    if isinstance(values, Finite) and values.labelled:
        return [(labels, [part]) for labels, part in _split(values, values.labelled).items()]
    return (
        [(key, [part]) for key, part in values.parts.items()]
        if isinstance(values, Mixed)
        else [((), [values])]
    )


def _split(values: Finite, labelled: Sequence[int]) -> dict[Row, Set]:
    numeric, groups = [k for k in range(values.dimension) if k not in labelled], dict[Row, list[Any]]()
    for item in values._rows.items():
        groups.setdefault(picked(item[0], labelled), []).append(item)
    made = {key: Finite._made(items, values.shape, values.kind == "exact") for key, items in groups.items()}
    return {key: part._projected(numeric, (len(numeric),)) for key, part in made.items()}


def _gathered(parts: Iterable[tuple[Row, Set]], labelled: Sequence[int], shape: Shape) -> Set:
    """Parts with the same labels are joined."""
    groups: dict[Row, list[Set]] = {}
    for labels, part in parts:
        groups.setdefault(labels, []).append(part)
    if not labelled:
        return union(groups.get((), []), shape)
    joined = {labels: union(sets, sets[0].shape) for labels, sets in groups.items()}
    return Mixed(joined, labelled) if joined else Finite.empty(shape)


def _labels_of(possible: dict[Row, Verdict], axes: list[int], shape: Shape) -> Finite:
    sure = {picked(key, axes) for key, verdict in possible.items() if verdict}
    rows = [picked(key, axes) for key, verdict in possible.items() if verdict is not False]
    return Finite.of_rows(rows, shape, sure.issuperset(rows))
