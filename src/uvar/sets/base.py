"""What every set can do. A subclass gives `region`, and overrides whatever it has a closed form for."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Floats, Ints
from uvar.errors import InputError
from uvar.sets.geometries import Exportable, as_set
from uvar.sets.values import Shape, Uncertain
from uvar.sets.verdicts import Verdict, verdict
from uvar.tape.tracing import Traced, Tracer

if TYPE_CHECKING:
    from uvar.sets import algebra, near, queries, shadows
    from uvar.sets.box import Box
    from uvar.sets.near import Near
    from uvar.sets.paving import Paving
    from uvar.solvers.convex.program import Program
    from uvar.tape.conditions import Region
    from uvar.tape.graph import Tape
    from uvar.tape.laws import Law
else:
    from uvar.sets.deferred import algebra, near, queries, shadows

_FROM_SHAPELY = {"intersection": np.bitwise_and, "union": np.bitwise_or}  # what its own & and | call


class Set(Uncertain, Exportable):
    """A set of numbers, vectors or labels. Its `kind` is "exact", or "outer" if it only encloses one.

    Operators are set algebra: `a & b`, `a | b`, `a + b`, `a - b`, `2 * a` and `M @ a`.
    Inside a model's function, each use of a set in arithmetic is a fresh point of it.
    """

    _angles: tuple[int, ...] = ()  # the axes on which `components` counts modulo 2 pi

    def region(self) -> Region:
        """The set as conditions on a tape of its own."""
        raise NotImplementedError

    def programs(self) -> list[Program] | None:
        """Convex pieces whose union is the set, if there are any."""
        return self._pieces

    @functools.cached_property
    def _pieces(self) -> list[Program] | None:
        return queries.pieces(self.region())

    @functools.cached_property
    def _fenced(self) -> Region:
        return queries.fenced(self)

    def noise_bounds(self) -> tuple[Any, ...]:
        raise InputError(f"a System's noise must be a Box, but got {self}; its bounds() is one")

    def uniform(self, tape: Tape) -> list[Law]:
        """A law for each axis that makes a draw uniform over the set, if there are such."""
        return []

    def membership(self, point: Any) -> Verdict:
        """True or False where that is proved, and otherwise None."""
        x = near.Near.read(point, "a point", infinite=True, missing=True)
        if x.value.size != self.dimension:
            raise InputError(f"the set has points of shape {self.shape}, but got one of shape {x.shape}")
        return verdict(self._holds(x.reshape(1, -1))[0]) if np.isfinite(x.value).all() else False

    def contains(self, point: Any) -> bool:
        """False only if the point is proved to be outside."""
        return self.membership(point) is not False

    def __contains__(self, point: Any) -> bool:
        return self.contains(point)

    def emptiness(self) -> Verdict:
        """True or False where that is proved, and otherwise None."""
        return self._emptiness

    @functools.cached_property
    def _emptiness(self) -> Verdict:
        return queries.emptiness(self)

    def is_empty(self) -> bool:
        """True only if the set is proved empty."""
        return self.emptiness() is True

    def bounds(self) -> Box:
        """A box that holds the set."""
        return queries.box(self._hull, self.shape)

    @functools.cached_property
    def _hull(self) -> Floats | None:
        """[axis, lo or hi], or None if the set is proved empty."""
        return queries.hull(self)

    def support(self, direction: ArrayLike) -> Any:
        """An upper bound on direction @ x, or -inf for an empty set. Rows of directions give an array."""
        d = near.Near.read(direction, "a direction")
        single = d.value.size == self.dimension and len(d.shape) <= max(len(self.shape), 1)
        if not single and (not d.shape or math.prod(d.shape[1:]) != self.dimension):
            raise InputError(f"the set has points of shape {self.shape}, but got a direction of {d.shape}")
        found = self._support(d.reshape(-1, self.dimension)) if d.value.size else np.zeros(0)
        return float(found[0]) if single else found

    def volume(self) -> tuple[float, float]:
        """At least, and at most."""
        return queries.volume(self)

    def components(self) -> Sequence[Set]:
        """Parts that are proved not to touch. One of them may still be in pieces."""
        return queries.components(self)

    def _sample(self, n: int, rng: np.random.Generator) -> Any:
        found = self._members(n, rng) if n else np.zeros((0, self.dimension))
        if n and not len(found):
            reason = "it is empty" if self.is_empty() else "no point is proved to be in it"
            raise InputError(f"cannot sample {self}: {reason}")
        if len(found) < n:
            found = np.concatenate([found, found[rng.integers(len(found), size=n - len(found))]])
        return found[:n].reshape(n, *self.shape)

    def vertices(self) -> Floats:
        """A polyhedron's corners, one a row. In the plane they go anticlockwise."""
        return queries.in_order(self._corners[0], self._corners[1]).reshape(-1, *self.shape)

    def rays(self) -> Floats:
        """The directions in which a polyhedron has no end, one a row."""
        return self._corners[1].reshape(-1, *self.shape).copy()

    @functools.cached_property
    def _corners(self) -> tuple[Floats, Floats]:
        return queries.corners(self)

    def pave(self, resolution: ArrayLike | None = None) -> Paving:
        """Boxes inside the set, and boxes on its boundary that are no wider than `resolution`."""
        return queries.pave(self, resolution)

    def to_cvxpy(self, variable: Any) -> list[Any]:
        """Constraints that keep a cvxpy expression in this convex set. They ignore rounding."""
        from uvar.sets.export import constraints

        return constraints(self, variable)

    def project(self, axes: int | Sequence[int]) -> Set:
        """The values that some axes can take. A single number gives a scalar set."""
        if isinstance(axes, int | np.integer):
            return self._projected(self._axes([axes]), ())
        chosen = self._axes(axes)
        return self._projected(chosen, (len(chosen),))

    def given(self, values: Mapping[int, Any]) -> Set:
        """The values that the other axes can take, where each of these axes has its value."""
        if not isinstance(values, Mapping):
            raise InputError(f"given needs a dict from axis to value, but got {values!r}")
        if not values:
            return self
        fixed = dict(zip(self._axes([*values]), values.values(), strict=True))
        if not (rest := [axis for axis in range(self.dimension) if axis not in fixed]):
            raise InputError("given leaves no axis; use contains to test a whole point")
        return self._given(fixed, rest)

    def __eq__(self, other: object) -> Any:
        return NotImplemented if isinstance(other, Traced) else self is other

    def __ne__(self, other: object) -> Any:
        return NotImplemented if isinstance(other, Traced) else not self == other

    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(value, Traced) for value in inputs):
            return NotImplemented
        tracer, inputs = Tracer.active(), (*map(as_set, inputs),)
        ufunc = _FROM_SHAPELY.get(ufunc.__name__, ufunc)
        joins_sets = ufunc in (np.bitwise_and, np.bitwise_or) and all(isinstance(x, Set) for x in inputs)
        if tracer is not None and not joins_sets:
            return Traced(tracer, []).__array_ufunc__(ufunc, method, *inputs, **options)
        if (
            method != "__call__"
            or set(options) - {"out"}
            or not isinstance(options.get("out", [self])[0], Set)
        ):
            raise InputError(f"np.{ufunc.__name__} cannot reduce a set, or store one in an array")
        return algebra.operate(ufunc.__name__, *inputs)

    # The rest is for subclasses. Points are flat, and `algebra` has checked the arguments.

    def _holds(self, points: Near) -> Ints:
        """A vote for each row."""
        return queries.holds(self, points)

    def _support(self, directions: Near) -> Floats:
        return queries.support(self, directions)

    def _members(self, n: int, rng: np.random.Generator) -> Any:
        """Up to `n` of them."""
        return queries.members(self, n, rng)

    def _exported(self, axes: list[int]) -> Any:
        return shadows.exported(self, axes)

    def _plain(self) -> Set:
        """The same set, in the form that algebra should use."""
        return self

    def _meet(self, other: Set) -> Set | None:
        """The intersection, if it has a closed form. So too the next three, for `|`, `+` and `product`."""
        return None

    def _join(self, other: Set) -> Set | None:
        return None

    def _plus(self, other: Set) -> Set | None:
        return None

    def _times(self, other: Set) -> Set | None:
        return None

    def _mapped(self, matrix: Near, shape: Shape) -> Set:
        return algebra.image(self, matrix, None, shape)

    def _scaled(self, factors: Near) -> Set:
        return self._mapped(factors.diagonal(), self.shape)

    def _shifted(self, offset: Near) -> Set:
        return algebra.image(self, near.Near.exact(np.ones(self.dimension)).diagonal(), offset, self.shape)

    def _projected(self, axes: list[int], shape: Shape) -> Set:
        return algebra.projection(self, axes, shape)

    def _given(self, values: dict[int, Any], rest: list[int]) -> Set:
        numbers = [near.Near.read(value, f"the value of axis {axis}") for axis, value in values.items()]
        if any(number.value.size != 1 for number in numbers):
            raise InputError(f"given needs one number for each axis, but got {values}")
        return self._sliced([*values], near.Near.joined(number.reshape(1) for number in numbers), rest)

    def _sliced(self, axes: list[int], values: Near, rest: list[int]) -> Set:
        return algebra.section(self, axes, values, rest)


def is_traced(*values: Any) -> bool:
    """Whether any of these holds a value that a model's function has yet to learn."""
    for value in values:
        nested = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object)
        if isinstance(value, Traced) or (nested and is_traced(*getattr(value, "flat", value))):
            return True
    return False
