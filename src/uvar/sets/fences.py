"""Limits for a region's unbounded variables, from which the paver can start.

Slanted rows bound a set only together, which the convex solver sees and the paver may not.
"""

import collections
import math
from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np

from uvar.compiled import Floats
from uvar.sets import boxes
from uvar.sets.base import Set
from uvar.sets.lazy import set_of
from uvar.sets.near import Near
from uvar.solvers.convex.bridge import convex_among
from uvar.tape.conditions import AtLeast, Condition, Region, Within, any_of, flattened, slots_of

_MAX_LOOSE = 16  # variables. The paver propagates along a longer chain
_MAX_GROUPS = 32
_MAX_SAMPLE = 100

C = TypeVar("C", bound=Condition)


def fenced(values: Set) -> Region:
    """The set's region, with further conditions that it is proved to meet."""
    region = values.region()
    if values.programs() is not None:
        return _limited(region, region.outputs, values._hull)
    listed = [*flattened(region.conditions)]
    simple = [c for c in listed if isinstance(c, Within)]
    bounded = {c.slot for c in simple if -math.inf < c.lo.lo and c.hi.hi < math.inf and not c.angle}
    if (
        bounded.issuperset(region.variables())
        or not 0 < len(loose := _loose(region, listed, bounded)) <= _MAX_LOOSE
    ):
        return region
    own = [c for c in simple if region.tape.nodes[c.slot].op == "variable"]
    others = _some([c for c in simple if region.tape.nodes[c.slot].op != "variable"])
    if rows := convex_among(region.tape, others):
        region = _limited(
            region, loose, ends := _hull(region, [*(c for c in own if not c.angle), *rows], loose)
        )
        if ends is None or np.isfinite(ends).all():
            return region
    # If q parts may fail, one of q + 1 separate groups of them holds in full.
    spare = {c: len(c.parts) - c.needed for c in listed if isinstance(c, AtLeast) and c.needed > 1}
    if not (choices := [c for c in spare if 0 <= spare[c] < _MAX_GROUPS]):
        return region
    choice = max(choices, key=lambda c: len(c.parts) / (spare[c] + 1))
    groups = (choice.parts[k :: spare[choice] + 1] for k in range(spare[choice] + 1))
    hulls = (_hull(region, [*own, *others, *_some(group)], loose) for group in groups)
    return _limited(region, loose, boxes.hull([ends for ends in hulls if ends is not None]))


def _some(conditions: Sequence[C]) -> Sequence[C]:
    """A fence need not be tight, so a sample of many conditions will do."""
    return conditions[:: len(conditions) // _MAX_SAMPLE + 1]


def _loose(region: Region, conditions: Sequence[Condition], bounded: set[int]) -> list[int]:
    """The unbounded variables that the outputs use, or that several conditions share."""
    parts = (p for c in conditions for p in (c.parts if isinstance(c, AtLeast) else [c]))
    uses = collections.Counter(v for part in parts for v in region.tape.variables(slots_of([part])).values())
    wanted = {*region.tape.variables(region.outputs).values(), *(v for v, n in uses.items() if n > 1)}
    return sorted(wanted - bounded)


def _hull(region: Region, conditions: Iterable[Condition], slots: Sequence[int]) -> Floats | None:
    return set_of(region.having(conditions, slots), (len(slots),))._hull


def _limited(region: Region, slots: Sequence[int], hull: Floats | None) -> Region:
    if hull is None:
        return region.having([any_of([])])
    ends = Near.read(hull, "the bounds", infinite=True)
    lo, hi = Near.exact(ends.lo[:, 0]).numbers(), Near.exact(ends.hi[:, 1]).numbers()
    return region.having([*region.conditions, *map(Within, slots, lo, hi)])
