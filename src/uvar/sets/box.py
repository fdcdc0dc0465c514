"""The axis-aligned box."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from uvar.compiled import Flags, Floats, Ints
from uvar.errors import InputError
from uvar.sets.base import Set, is_traced
from uvar.sets.text import brief
from uvar.sets.values import Shape
from uvar.sets.verdicts import IN, OUT, Verdict, voted
from uvar.tape.conditions import HIGHEST, LOWEST, Region, Within, any_of, fresh
from uvar.tape.expr import lift
from uvar.tape.graph import Number, Tape
from uvar.tape.laws import UNIFORM, Law
from uvar.tape.tracing import Tracer

if TYPE_CHECKING:
    from uvar.sets import algebra, near, queries
    from uvar.sets.near import Near
else:
    from uvar.sets.deferred import algebra, near, queries

_NUMBERS, _DOUBLE = frozenset({int, float, np.float64}), np.dtype(float)
_WHOLE = 2.0**53  # every integer below this is a double
_MAX_CORNER_AXES = 20


class Box(Set):
    """All points between `lo` and `hi`, which may be numbers or arrays, and may be infinite.

    Inside a model's function, each use of a box is a fresh noise. There its bounds may depend on the
    function's arguments, as in `Box(-accuracy, accuracy)`.
    """

    _limits: tuple[Any, Any]  # in their own number type
    plain_limits: tuple[Any, Any] | None = None  # the same, if they were given and doubles stand for them
    _void = False

    def __new__(cls, lo: Any, hi: Any) -> Box:
        # A large network builds thousands of boxes, so the usual cases come first and avoid NumPy.
        self, kind = object.__new__(cls), type(lo)
        if kind in _NUMBERS and type(hi) in _NUMBERS:
            if -_WHOLE < lo <= hi < _WHOLE:
                self._limits = self.plain_limits = lo, hi
                self.shape = ()
                return self
        elif kind is type(hi) and (kind in (list, tuple) or (kind is np.ndarray and _are_short(lo, hi))):
            a, b = (lo.tolist(), hi.tolist()) if kind is np.ndarray else ([*lo], [*hi])
            if 0 < len(a) == len(b) and _NUMBERS.issuperset(map(type, a + b)):
                if all(map(operator.le, a, b)) and -_WHOLE < min(a) and max(b) < _WHOLE:
                    self._limits = self.plain_limits = a, b
                    self.shape = (len(a),)
                    return self
        if (tracer := Tracer.active()) and is_traced(lo, hi):
            return cast(Box, tracer.between(lo, hi))
        self._limits = _checked(lo, hi)
        self.plain_limits = self._limits if all(map(_is_plain, self._limits)) else None
        self.shape = self._limits[0].shape
        return self

    @staticmethod
    def empty(shape: int | Shape = ()) -> Box:
        """The box with no points. Its `lo` is inf and its `hi` is -inf."""
        box = object.__new__(Box)
        box._limits, box._void = (np.full(shape, np.inf), np.full(shape, -np.inf)), True
        box.shape = box._limits[0].shape
        return box

    @staticmethod
    def _between(lo: Near, hi: Near, shape: Shape, exact: bool = True) -> Box:
        """A box with computed limits. If it is `exact`, the caller knows that it has a point."""
        if (lo.least > hi.most).any():
            return Box.empty(shape)
        box = Box(lo.least.reshape(shape), hi.most.reshape(shape))
        vars(box).update(_ends=(lo, hi), plain_limits=None, kind="exact" if exact else "outer")
        return box

    @functools.cached_property
    def lo(self) -> Floats:
        lo = np.asarray(self._limits[0])
        return lo.astype(float) if _is_plain(lo) else self._ends[0].least.reshape(self.shape)

    @functools.cached_property
    def hi(self) -> Floats:
        hi = np.asarray(self._limits[1])
        return hi.astype(float) if _is_plain(hi) else self._ends[1].most.reshape(self.shape)

    @functools.cached_property
    def _ends(self) -> tuple[Near, Near]:
        lo, hi = (near.Near.read(limit, "a limit", infinite=True).reshape(-1) for limit in self._limits)
        return lo, hi

    @property
    def _flat(self) -> Flags:
        lo, hi = self._ends
        return np.asarray(lo.least == hi.most)

    def __repr__(self) -> str:
        return f"Box.empty({self.shape})" if self._void else f"Box({brief(self.lo)}, {brief(self.hi)})"

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, Box):
            return super().__eq__(other)
        return all(map(np.array_equal, (self.lo, self.hi), (other.lo, other.hi)))

    def noise_bounds(self) -> tuple[Any, ...]:
        """The bounds in their own number type, which sets how far the tracer widens them."""
        if self._void:
            raise InputError("the box is empty, so it has no value to give")
        return np.asarray(self._limits[0]), np.asarray(self._limits[1])

    def uniform(self, tape: Tape) -> list[Law]:
        ends = [] if self._void else zip(*(np.ravel(limit).tolist() for limit in self._limits), strict=True)
        return [Law(UNIFORM, (lift(tape, lo).slot, lift(tape, hi).slot)) for lo, hi in ends]

    def region(self) -> Region:
        tape = Tape()
        slots = tuple(fresh(tape) for _ in range(self.dimension))
        if self._void:
            return Region(tape, (any_of([]),), slots)
        if "_ends" in vars(self):
            limits = [end.numbers() for end in self._ends]
        else:
            limits = [[*map(Number.of, np.ravel(limit))] for limit in self._limits]
        conditions = []
        for slot, lo, hi in zip(slots, *limits, strict=True):
            middle = lo.value / 2 + hi.value / 2
            scaled = lo.value < hi.value and math.isfinite(middle)
            if (lo, hi) != (LOWEST, HIGHEST):
                conditions.append(
                    Within(slot, lo, hi, tape.number(Number(*[middle] * 3)) if scaled else None)
                )
        return Region(tape, (*conditions,), slots, self.kind == "exact")

    def emptiness(self) -> Verdict:
        return self._void if self._void or self.kind == "exact" else None

    def bounds(self) -> Box:
        return self

    @functools.cached_property
    def _hull(self) -> Floats | None:
        return None if self._void else np.column_stack([self.lo.ravel(), self.hi.ravel()])

    @property
    def _core(self) -> Floats:
        """As `_hull`, for what is sure to be inside. If nothing is, its ends are crossed."""
        lo, hi = (self if self.kind == "exact" else Box.empty(self.shape))._ends
        return np.column_stack([lo.most, hi.least])

    def volume(self) -> tuple[float, float]:
        if self._void or self._flat.any():
            return 0.0, 0.0
        widths = self._ends[1] - self._ends[0]
        return queries.product_between(widths.lo if self.kind == "exact" else [0.0], widths.hi)

    def components(self) -> Sequence[Set]:
        return [] if self._void else [self]

    @functools.cached_property
    def _corners(self) -> tuple[Floats, Floats]:
        lo, hi = (end.value for end in self._ends)
        if self._void or not np.isfinite([lo, hi]).all():
            return queries.corners(self)
        if (count := np.count_nonzero(lo < hi)) > _MAX_CORNER_AXES:
            raise InputError(f"the box has 2^{count} vertices, which is too many; project it first")
        sides = (sorted({a, b}) for a, b in zip(lo.tolist(), hi.tolist(), strict=True))
        return np.array([*itertools.product(*sides)]), np.zeros((0, self.dimension))

    def _holds(self, points: Near) -> Ints:
        lo, hi = self._ends
        inside = ((lo.most <= points.least) & (points.most <= hi.least)).all(axis=1) & (self.kind == "exact")
        return voted(inside, ((points.most < lo.least) | (points.least > hi.most)).any(axis=1))

    def _support(self, directions: Near) -> Floats:
        if self._void:
            return np.full(directions.shape[0], -np.inf)
        terms = self._ends[1].where(directions.value > 0, self._ends[0]) * directions
        return np.where(np.isinf(terms.hi).any(axis=1), np.inf, terms.sum().hi)

    @np.errstate(all="ignore")
    def _members(self, n: int, rng: np.random.Generator) -> Any:
        if self.emptiness() is not False or not np.isfinite([end.error for end in self._ends]).all():
            return []
        lo, hi = self._ends[0].most, self._ends[1].least
        lo, hi = (np.where(lo <= hi, end, self._ends[0].value) for end in (lo, hi))
        share, steps = rng.random((n, self.dimension)), rng.normal(size=(n, self.dimension))
        edge = np.nan_to_num(np.where(lo > -np.inf, lo, hi), posinf=0)
        steps = np.where(lo > -np.inf, abs(steps), np.where(hi < np.inf, -abs(steps), steps))
        points = lo * (1 - share) + hi * share
        points = np.where(np.isfinite(points), points, edge + steps * np.maximum(abs(edge), 1))
        return np.nan_to_num(np.clip(points, lo, hi))

    def _meet(self, other: Set) -> Set | None:
        if self._void:
            return self
        if not isinstance(other, Box):
            return None
        (a, b), (c, d) = self._ends, other._ends
        # Each box has a point, so they meet if each starts before the other ends.
        sure = self.kind == other.kind == "exact" and bool(((a.most <= d.least) & (c.most <= b.least)).all())
        return Box._between(a.greater(c), -(-b).greater(-d), self.shape, sure)

    def _join(self, other: Set) -> Set | None:
        return other if self._void else None

    def _plus(self, other: Set) -> Set | None:
        if self._void:
            return self
        if not isinstance(other, Box) or other._void:
            return None
        (a, b), (c, d) = self._ends, other._ends
        return Box._between(a + c, b + d, self.shape, self.kind == other.kind == "exact")

    def _times(self, other: Set) -> Set | None:
        if not isinstance(other, Box):
            return None
        lo, hi = map(near.Near.joined, zip(self._ends, other._ends, strict=True))
        return Box._between(lo, hi, lo.shape, self.kind == other.kind == "exact")

    def _mapped(self, matrix: Near, shape: Shape) -> Set:
        if self._void:
            return Box.empty(shape)
        if self._is_zonotope:
            return algebra.zonotope(self)._mapped(matrix, shape)
        return super()._mapped(matrix, shape)

    @property
    def _is_zonotope(self) -> bool:
        return self.kind == "exact" and bool(np.isfinite([self.lo, self.hi]).all())

    def _scaled(self, factors: Near) -> Set:
        (lo, hi), rising = self._ends, factors.value > 0
        return self._moved(lo.where(rising, hi) * factors, hi.where(rising, lo) * factors, self.shape)

    def _shifted(self, offset: Near) -> Set:
        return self._moved(self._ends[0] + offset, self._ends[1] + offset, self.shape)

    def _projected(self, axes: list[int], shape: Shape) -> Set:
        return self._moved(self._ends[0][axes], self._ends[1][axes], shape)

    def _moved(self, lo: Near, hi: Near, shape: Shape) -> Box:
        return Box.empty(shape) if self._void else Box._between(lo, hi, shape, self.kind == "exact")

    def _sliced(self, axes: list[int], values: Near, rest: list[int]) -> Set:
        if (held := self._projected(axes, values.shape)._holds(values[None])[0]) == OUT:
            return Box.empty(len(rest))
        return Box._between(self._ends[0][rest], self._ends[1][rest], (len(rest),), held == IN)


def _are_short(lo: Any, hi: Any) -> bool:
    return bool(lo.ndim == hi.ndim == 1 and lo.itemsize == hi.itemsize == 8 and lo.size < 64)


def _checked(lo: Any, hi: Any) -> tuple[Any, Any]:
    try:
        limits = np.array(lo), np.array(hi)
        if limits[0].shape != limits[1].shape:
            limits = tuple(map(np.array, np.broadcast_arrays(*limits)))  # type: ignore[assignment]
        lo, hi = (limit.astype(float, casting="same_kind") for limit in limits)
    except (TypeError, ValueError) as error:
        raise InputError(f"Box needs two numbers, or two arrays of one shape: {error}") from None
    if not ((lo <= hi) & (lo < np.inf) & (hi > -np.inf)).all():
        raise InputError(f"Box needs lo <= hi, but got lo = {lo} and hi = {hi}")
    return limits


def _is_plain(limit: Any) -> bool:
    """Whether doubles stand for the same numbers."""
    return bool(limit.dtype == _DOUBLE or (limit.dtype.kind != "f" and (abs(limit * 1.0) < _WHOLE).all()))
