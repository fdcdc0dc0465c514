"""Operators on sets. Each tries the closed forms of its operands, and otherwise gives a lazy set."""

from typing import Any

import numpy as np

from uvar.errors import InputError
from uvar.sets import regions
from uvar.sets.base import Set, is_traced
from uvar.sets.finite import Finite
from uvar.sets.geometries import as_set
from uvar.sets.lazy import Implicit, set_of
from uvar.sets.mixed import has_labels, mixed_product
from uvar.sets.near import Near
from uvar.sets.union import union
from uvar.sets.values import Shape
from uvar.sets.zonotope import zonotope
from uvar.tape.conditions import Region
from uvar.tape.simplify import simplified
from uvar.tape.tracing import Traced, Tracer

__all__ = [
    "closed",
    "has_labels",
    "image",
    "meet",
    "operate",
    "plus",
    "product",
    "projection",
    "section",
    "zonotope",
]


def operate(name: str, a: Any, b: Any = None) -> Set:
    """One of NumPy's universal functions, on a set."""
    both = isinstance(a, Set) and isinstance(b, Set)
    if name in ("bitwise_and", "bitwise_or"):
        symbol = "&" if name == "bitwise_and" else "|"
        if not both:
            raise InputError(f"{symbol} needs two sets, but got {a!r} and {b!r}; a point p is Finite([p])")
        a, b = _alike(a, b, symbol)
        return meet(a, b) if symbol == "&" else union([a, b], a.shape)
    for operand in (a, b):
        if has_labels(operand):
            raise InputError(f"arithmetic needs numbers, but {operand} has labels")
    if name in ("positive", "negative"):
        return a if name == "positive" else _scaled(a, Near.exact(-1))
    if name in ("add", "subtract"):
        a, b = (x if isinstance(x, Set) else Near.read(x, "what is added to a set") for x in (a, b))
        return _added(a, b if name == "add" else _scaled(b, Near.exact(-1)) if isinstance(b, Set) else -b)
    if name == "multiply" and not both:
        a, b = (a, b) if isinstance(a, Set) else (b, a)
        return _scaled(a, Near.read(b, "a set's factor"))
    if name == "divide" and not isinstance(b, Set):
        if (divisor := Near.read(b, "a set's divisor")).zero.any():
            raise InputError("a set cannot be divided by zero")
        return _scaled(a, Near.exact(1) / divisor)
    if name == "matmul" and not both:
        matrix = Near.read(b if isinstance(a, Set) else a, "a matrix")
        return _mapped(a, matrix.T) if isinstance(a, Set) else _mapped(b, matrix)
    raise InputError(
        f"np.{name} of {'two sets' if both else 'a set'} works only inside a model's function. "
        "Outside, sets have a & b, a | b, a + b, a - b, number * a and matrix @ a"
    )


def _alike(a: Set, b: Set, symbol: str) -> tuple[Set, Set]:
    if a.shape == b.shape:
        return a, b
    if any(isinstance(x, Finite) and not x.shape and not x for x in (a, b)):  # Finite([]) has any shape
        return (a if a.shape else Finite.empty(b.shape)), (b if b.shape else Finite.empty(a.shape))
    if not a.dimension == b.dimension == 1:
        raise InputError(f"{symbol} needs sets of one shape, but got {a.shape} and {b.shape}")
    return a._projected([0], a.shape or b.shape), b._projected([0], a.shape or b.shape)


def _spread(values: Set, shape: Shape) -> Set:
    """A scalar set acts on each component of a vector independently."""
    if values.shape == shape or not shape or (values.dimension > 1 and len(shape) == 1 == shape[0]):
        return values
    if values.dimension > 1 or not np.prod(shape):
        raise InputError(f"a set of shape {values.shape} cannot be combined with shape {shape}")
    power = product(*[values] * int(np.prod(shape)))
    return power if power.shape == shape else power._projected([*range(power.dimension)], shape)


def _added(a: Set | Near, b: Set | Near) -> Set:
    if isinstance(a, Set) and isinstance(b, Set):
        a = _spread(a, b.shape)
        return plus(a, _spread(b, a.shape))
    if isinstance(a, Set) and isinstance(b, Near):
        a = _spread(a, b.shape)
        return a._plain()._shifted(b.spread(*a.shape or b.shape).reshape(-1))
    return _added(b, a)


def _scaled(values: Set, factors: Near) -> Set:
    values = _spread(values, factors.shape)
    return values._plain()._scaled(factors.spread(*values.shape or factors.shape).reshape(-1))


def _mapped(values: Set, matrix: Near) -> Set:
    columns = matrix.shape[-1:]
    if len(matrix.shape) not in (1, 2) or not matrix.value.size or values.shape not in ((), columns):
        raise InputError(f"@ cannot apply a matrix of shape {matrix.shape} to a set of shape {values.shape}")
    return _spread(values, columns)._plain()._mapped(matrix.reshape(-1, *columns), matrix.shape[:-1])


def closed(hook: str, a: Set, b: Set) -> Set | None:
    found: Set | None = getattr(a, hook)(b)
    return getattr(b, hook)(a) if found is None else found


def meet(a: Set, b: Set) -> Set:
    a, b = a._plain(), b._plain()
    found = closed("_meet", *((b, a) if isinstance(b, Finite) else (a, b)))
    return _lazy(regions.intersection(a.region(), b.region()), a.shape) if found is None else found


def plus(a: Set, b: Set) -> Set:
    a, b = a._plain(), b._plain()
    found = closed("_plus", a, b)
    return _lazy(regions.total(a.region(), b.region()), a.shape) if found is None else found


def product(*sets: Set) -> Set:
    """The set of vectors that join one point of each set, in order."""
    sets = (*map(as_set, sets),)
    if (tracer := Tracer.active()) and is_traced(*sets):
        return Traced(tracer, np.concatenate([tracer.exprs(part).ravel() for part in sets]))  # type: ignore[return-value]
    if not sets or not all(isinstance(part, Set) for part in sets):
        raise InputError(f"product needs one set or more, as in product(a, b), but got {sets!r:.200}")
    parts = [part._plain() for part in sets]
    if len(parts) == 1:
        return parts[0]._projected([*range(parts[0].dimension)], (parts[0].dimension,))
    # Halving keeps the work near linear in the number of sets.
    a, b = (half[0] if len(half) == 1 else product(*half) for half in _halves(parts))
    shape = (a.dimension + b.dimension,)
    if (found := a._times(b)) is not None:
        return found
    if any(has_labels(part) for part in (a, b)):
        return mixed_product(a, b)
    return _lazy(regions.product([a.region(), b.region()]), shape)


def _halves(parts: list[Set]) -> tuple[list[Set], list[Set]]:
    return parts[: len(parts) // 2], parts[len(parts) // 2 :]


def image(values: Set, matrix: Near, offset: Near | None, shape: Shape) -> Set:
    region = values.region()
    # Conditions on the outputs suit a paving, but a blurred inverse would tilt a convex set's rays.
    inverse = matrix.inverse() if regions.is_direct(region) else None
    if inverse is not None and (not inverse.error.any() or values.programs() is None):
        return _lazy(regions.preimage(region, inverse, offset), shape)
    return _lazy(regions.image(region, matrix, offset), shape)


def projection(values: Set, axes: list[int], shape: Shape) -> Set:
    region = values.region()
    return _lazy(regions.with_outputs(region, [region.outputs[axis] for axis in axes]), shape)


def section(values: Set, axes: list[int], numbers: Near, rest: list[int]) -> Set:
    return _lazy(regions.section(values.region(), axes, numbers, rest), (len(rest),))


def _lazy(region: Region, shape: Shape) -> Set:
    found = set_of(region, shape)
    return Implicit(simplified(region), shape) if isinstance(found, Implicit) else found
