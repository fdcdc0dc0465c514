"""The finite set: of numbers, of vectors, or of labels."""

import functools
import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.errors import InputError
from uvar.sets import boxes, parameters, regions
from uvar.sets.base import Set
from uvar.sets.box import Box
from uvar.sets.near import Near
from uvar.sets.rows import Row, as_row, blur, errors_of, is_number, is_vector, picked
from uvar.sets.union import union
from uvar.sets.values import Shape
from uvar.sets.verdicts import Verdict, verdict, voted
from uvar.solvers.convex.bridge import MAX_PIECES
from uvar.solvers.convex.program import Blurred
from uvar.tape.conditions import Region, Within, all_of, any_of

if TYPE_CHECKING:
    from uvar.sets import algebra
else:
    from uvar.sets.deferred import algebra

_MAX_PAIRS = 2_000_000
_MAX_COPIES = 10_000  # of a convex set, in a sum that is kept as a union


class Finite(Set):
    """A list of values: numbers, vectors, labels such as strings, or tuples of labels and numbers.

    `values` has each once, in the order first seen, and a vector as a tuple.
    """

    # Each value as a row. A number that was computed, or given in single precision, has its errors beside it.
    _rows: dict[Row, Row | None]

    def __new__(cls, values: Iterable[Any]) -> Any:
        if isinstance(values, str | bytes) or not np.iterable(values):
            raise InputError(f"Finite needs a list of values, but got {values!r}")
        items = values if isinstance(values, np.ndarray) and values.dtype != object else list(values)
        if tracer := parameters.tracer_of(items):
            return parameters.relating(tracer, "Finite").either(list(items))
        rows, shapes = [*map(as_row, items)], {(len(x),) if is_vector(x) else () for x in items}
        if len({*map(len, rows)}) > 1 or () in rows:
            raise InputError(f"Finite needs values of one length, but got {sorted({*map(len, rows)})}")
        if any(x != x or (is_number(x) and abs(x) > sys.float_info.max) for row in rows for x in row):
            raise InputError("a Finite's numbers must not be NaN or infinite, or too large for floats")
        shape = max(shapes, default=np.shape(items)[1:])
        return Finite._made(zip(rows, map(errors_of, items), strict=True), shape)

    @staticmethod
    def empty(shape: Shape = ()) -> "Finite":
        return Finite._made([], shape)

    @staticmethod
    def of_rows(rows: Iterable[Row], shape: Shape, exact: bool) -> "Finite":
        """From flat tuples, which are not checked. Unless it is `exact`, some of them may be impossible."""
        return Finite._made(((row, None) for row in rows), shape, exact)

    @staticmethod
    def _made(rows: Iterable[tuple[Row, Row | None]], shape: Shape, exact: bool = True) -> "Finite":
        self = object.__new__(Finite)
        self._rows, self.shape = {}, shape
        for row, errors in rows:
            if (known := self._rows.setdefault(row, errors)) != errors:
                self._rows[row] = tuple(np.maximum(known or blur(row), errors or blur(row)).tolist())
        self.kind = "exact" if exact or not self._rows else "outer"
        return self

    def _moved(self, points: Near, shape: Shape, exact: bool = True) -> "Finite":
        parameters.finite(points, points)
        rows = zip(points.value.tolist(), points.error.tolist(), points.given.tolist(), strict=True)
        made = ((tuple(row), None if all(given) else tuple(errors)) for row, errors, given in rows)
        return Finite._made(made, shape, exact and self.kind == "exact")

    @functools.cached_property
    def values(self) -> tuple[Any, ...]:
        return tuple(self._rows) if self.shape else tuple(row[0] for row in self._rows)

    @functools.cached_property
    def labelled(self) -> tuple[int, ...]:
        """The axes that hold anything but numbers."""
        return tuple(k for k in range(self.dimension) if not all(is_number(row[k]) for row in self._rows))

    @functools.cached_property
    def _points(self) -> Near:
        if self.labelled:
            raise InputError(f"this needs a set of numbers, but {self} has labels")
        return _points_of([*self._rows.items()], self.dimension)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __eq__(self, other: object) -> Any:
        return self._rows.keys() == other._rows.keys() if isinstance(other, Finite) else super().__eq__(other)

    def __hash__(self) -> int:
        return hash(frozenset(self._rows))

    def __repr__(self) -> str:
        more = f", and {len(self) - 8} more" if len(self) > 8 else ""
        return f"Finite([{', '.join(map(repr, self.values[:8]))}{more}])"

    def region(self) -> Region:
        space, size = regions.free(self.dimension), self.dimension
        pins = [Within(space.outputs[k % size], x, x) for k, x in enumerate(self._points.numbers())]
        options = any_of(all_of(pins[k : k + size]) for k in range(0, len(pins), size))
        return Region(space.tape, (options,), space.outputs, self.kind == "exact")

    def membership(self, point: Any) -> Verdict:
        row = as_row(point)
        if len(row) != self.dimension and self._rows:
            raise InputError(f"the set has points of shape {self.shape}, but got {point!r}")
        if self._rows.get(row, ()) is None:
            return self.kind == "exact" or None
        if not self._is_rounded and errors_of(point) is None:
            return False
        numeric = [k for k, x in enumerate(row) if is_number(x)]
        same = self._some(
            [
                all(is_number(a) if is_number(b) else a == b for a, b in zip(own, row, strict=True))
                for own in self._rows
            ]
        )
        numbers = [(point if is_vector(point) else [point])[k] for k in numeric]
        return bool(same and numeric) and Set.membership(same._projected(numeric, (len(numeric),)), numbers)

    @functools.cached_property
    def _is_rounded(self) -> bool:
        return any(self._rows.values())

    def emptiness(self) -> Verdict:
        return not self._rows if self.kind == "exact" else None

    @functools.cached_property
    def _hull(self) -> Floats | None:
        return boxes.hull(np.stack([self._points.least, self._points.most], axis=-1))

    def volume(self) -> tuple[float, float]:
        return 0.0, 0.0

    def components(self) -> Sequence["Finite"]:
        """Values that are within rounding of each other may be one point."""
        if not self._is_rounded:
            return self._singles()
        numeric, groups = [k for k in range(self.dimension) if k not in self.labelled], dict[Any, list[Any]]()
        items = [
            (picked(row, numeric), errors and picked(errors, numeric)) for row, errors in self._rows.items()
        ]
        points = _points_of(items, len(numeric))
        places = boxes.clusters(np.stack([points.least, points.most], axis=-1)).tolist()
        for item, place in zip(self._rows.items(), places, strict=True):
            groups.setdefault((*picked(item[0], self.labelled), *place), []).append(item)
        return [Finite._made(group, self.shape, self.kind == "exact") for group in groups.values()]

    def _singles(self) -> list["Finite"]:
        return [Finite._made([item], self.shape, self.kind == "exact") for item in self._rows.items()]

    @functools.cached_property
    def _corners(self) -> tuple[Floats, Floats]:
        return self._points.value, np.zeros((0, self.dimension))

    def _holds(self, points: Near) -> Ints:
        own, spots = self._points, points[:, None]
        near = np.asarray(((own.least <= spots.most) & (spots.least <= own.most)).all(axis=2))
        same = (near & own.given.all(axis=1)).any(axis=1) & points.given.all(axis=1)
        return voted(same & (self.kind == "exact"), ~near.any(axis=1))

    def _support(self, directions: Near) -> Floats:
        return np.asarray((directions @ self._points.T).hi.max(axis=1, initial=-np.inf))

    def _members(self, n: int, rng: np.random.Generator) -> Any:
        if self.emptiness() is not False:
            return []
        rows = np.array([*self._rows], dtype=object if self.labelled else None)
        return rows[rng.integers(len(self), size=n)]

    def _some(self, verdicts: list[Verdict]) -> "Finite":
        """Without the values that are proved to fail a test."""
        kept = itertools.compress(self._rows.items(), (each is not False for each in verdicts))
        return Finite._made(kept, self.shape, self.kind == "exact" and None not in verdicts)

    def _meet(self, other: Set) -> Set | None:
        if not self._is_rounded and (isinstance(other, Finite) or algebra.has_labels(other)):
            return self._some([*map(other.membership, self._rows)])
        if algebra.has_labels(other):  # it cannot be asked about a rounded number
            return self._some(
                [None if errors else other.membership(row) for row, errors in self._rows.items()]
            )
        numeric = self._some([all(map(is_number, row)) for row in self._rows])
        return numeric._some([*map(verdict, other._holds(numeric._points))]) if numeric else numeric

    def _join(self, other: Set) -> Set | None:
        if not self._rows or not isinstance(other, Finite):
            return None if self._rows else other
        return Finite._made(
            [*self._rows.items(), *other._rows.items()], self.shape, self.kind == other.kind == "exact"
        )

    def _plus(self, other: Set) -> Set | None:
        if isinstance(other, Finite):
            sums = (self._points[:, None] + _paired(self, other)._points).reshape(-1, self.dimension)
            return self._moved(sums, self.shape, other.kind == "exact")
        if len(self) > (MAX_PIECES if other.programs() is None else _MAX_COPIES) or self.kind != "exact":
            return None
        return union([other._shifted(self._points[k]) for k in range(len(self))], self.shape)

    def _times(self, other: Set) -> Set | None:
        shape = (self.dimension + other.dimension,)
        if isinstance(other, Finite):
            pairs = itertools.product(self._rows.items(), _paired(self, other)._rows.items())
            rows = ((a + b, (e or blur(a)) + (f or blur(b)) if e or f else None) for (a, e), (b, f) in pairs)
            return Finite._made(rows, shape, self.kind == other.kind == "exact")
        if self.labelled or algebra.has_labels(other) or len(self) > MAX_PIECES:
            return None
        points, exact = [self._points[k] for k in range(len(self))], self.kind == "exact"
        return union([algebra.product(Box._between(p, p, p.shape, exact), other) for p in points], shape)

    def _mapped(self, matrix: Near, shape: Shape) -> Set:
        return self._moved(self._points @ matrix.T, shape)

    def _scaled(self, factors: Near) -> Set:
        return self._moved(self._points * factors, self.shape)

    def _shifted(self, offset: Near) -> Set:
        return self._moved(self._points + offset, self.shape)

    def _projected(self, axes: list[int], shape: Shape) -> "Finite":
        rows = ((picked(row, axes), errors and picked(errors, axes)) for row, errors in self._rows.items())
        return Finite._made(
            ((row, e if any(e or ()) else None) for row, e in rows), shape, self.kind == "exact"
        )

    def _given(self, values: dict[int, Any], rest: list[int]) -> Set:
        axes, wanted = [*values], Finite([[*values.values()]])
        if self._is_rounded or wanted._is_rounded:
            verdicts = [
                one._projected(axes, wanted.shape).membership([*values.values()]) for one in self._singles()
            ]
        else:
            verdicts = [picked(row, axes) in wanted._rows for row in self._rows]
        return self._some(verdicts)._projected(rest, (len(rest),))

    def _sliced(self, axes: list[int], values: Near, rest: list[int]) -> Set:
        votes = Box._between(values, values, values.shape)._holds(self._points[:, axes])
        return self._some([*map(verdict, votes)])._projected(rest, (len(rest),))


def _points_of(items: list[tuple[Row, Row | None]], size: int) -> Near:
    points = Near.read(np.array([row for row, _ in items], dtype=float).reshape(len(items), size), "a value")
    errors = np.array([each or (0.0,) * size for _, each in items]).reshape(points.shape)
    given = (errors == 0) & (np.abs(points.value) < 2**53)  # a longer integer may have been rounded
    return points.where(given, Near.made(Blurred(points.value, np.maximum(errors, points.error))))


def _paired(a: Finite, b: Finite) -> Finite:
    if len(a) * len(b) > _MAX_PAIRS:
        raise InputError(f"{len(a):,} values times {len(b):,} are more than the limit of {_MAX_PAIRS:,}")
    return b
