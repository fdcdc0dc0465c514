"""The sub-level set of a function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from uvar.errors import InputError
from uvar.sets import parameters
from uvar.sets.base import Set, is_traced
from uvar.sets.geometries import as_set
from uvar.sets.lazy import Implicit
from uvar.sets.near import Near
from uvar.sets.regions import unscaled
from uvar.tape.arrays import Exprs
from uvar.tape.conditions import LOWEST, ZERO, Region, Within
from uvar.tape.expr import Expr
from uvar.tape.graph import Tape
from uvar.tape.relations import RelationTracer, equal
from uvar.tape.tracing import Traced, Tracer


class Sublevel(Implicit):
    """The points x of `domain` where f(x) is defined and at most `level`. Each item of a vector must be.

    `f` is plain NumPy code. It is traced at once, so the set keeps no closure.
    """

    def __new__(cls, f: Callable[[Any], Any], level: Any, domain: Any) -> Any:
        if not callable(f) or not isinstance(domain := as_set(domain), Set | Traced):
            raise InputError(f"Sublevel needs a function, a level and a set, but got {f!r} and {domain!r}")
        active = Tracer.active()
        tracer = active or Tracer(Tape())
        if isinstance(domain, Set):
            space = domain.region().onto(tracer.tape)
            space = space.having(map(unscaled, space.conditions))
        else:
            space = Region(tracer.tape, (), tuple(item.slot for item in domain.items.flat))
        own = space.variables() if isinstance(domain, Set) else []
        x = Traced(tracer, _array(space)).reshape(domain.shape)
        heights = tracer.exprs(f(x) if active else tracer.call(f, x))
        region = space.having([*space.conditions, *_below(tracer, heights, level)])
        if set(region.variables()) <= set(own):
            self = object.__new__(cls)
            Implicit.__init__(self, region.onto(Tape()), domain.shape)
            return self
        if active is None:
            raise InputError("a Sublevel's function must not use a set; move the noise into the level")
        return _drawn(parameters.relating(active, "Sublevel"), region, own).reshape(domain.shape)

    def __init__(self, f: Callable[[Any], Any], level: Any, domain: Any) -> None:
        """`__new__` does the work, since only tracing shows whether the set depends on a model's unknowns."""


def _array(region: Region) -> Exprs:
    return np.array([Expr(region.tape, slot) for slot in region.outputs], dtype=object)


def _below(tracer: Tracer, heights: Exprs, level: Any) -> list[Within]:
    """A point estimate scales a positive level."""
    levels: Any = tracer.exprs(level) if is_traced(level) else Near.read(level, "a Sublevel's level", True)
    if levels.shape not in ((), (1,), heights.shape) or not heights.size:
        raise InputError(
            f"a Sublevel's function gives the shape {heights.shape}, but its level has {levels.shape}"
        )
    if not isinstance(levels, Near):
        return [Within((h - top).slot, LOWEST, ZERO, (-top).slot) for h, top in np.broadcast(heights, levels)]
    pairs = zip(
        heights.ravel().tolist(), levels.spread(*heights.shape or levels.shape).numbers(), strict=True
    )
    return [
        Within(h.slot, LOWEST, top, tracer.tape.number(ZERO) if 0 < top.value < np.inf else None)
        for h, top in pairs
    ]


def _drawn(tracer: RelationTracer, region: Region, own: list[int]) -> Any:
    """A point of a region that depends on the model's variables as well as on its own."""
    size = len(region.outputs)

    def conditions(w: Traced) -> list[Any]:
        slots = {slot: slot for slot in region.variables()}
        slots |= zip(own, (item.slot for item in w.items[size:]), strict=True)
        copy = region.onto(tracer.tape, slots)
        return [*copy.conditions, *equal(_array(copy), w.items[:size])]

    tracer.exact &= region.exact
    return tracer.solutions((size + len(own),), conditions)[:size]
