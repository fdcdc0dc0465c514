"""Choose which hypotheses to merge, from their bounds and ledgers. No choice can make a bound wrong."""

import math
from typing import NamedTuple

import numpy as np

from uvar.compiled import Flags, Floats, Ints, inlined, internal, kernel
from uvar.interval.circular import TURN, arc, turned
from uvar.interval.rounding import INF, Interval, centre, hull, least, meet, most
from uvar.tracking.loop import ESTIMATE, HI, LO
from uvar.tracking.outliers.budgets import TOTAL

# Merging across levels of tokens hands out new ones, so it costs more than anything else can.
_A_TOKEN, _A_TOKEN_IN_TOTAL = 1e4, 1e8
_A_PROOF = 1e-12


class Rules(NamedTuple):
    angles: Flags  # for each quantity
    states: int
    tokens: int  # as in `Budgets`
    limits: int
    room: int  # for so many hypotheses
    cheap: float  # a merge that costs no more is made even while there is room
    are_boxes: bool  # each set is all of its bounds


@inlined
def _bounds(values: Floats, quantity: int) -> Interval:
    return values[quantity, LO], values[quantity, HI]


@inlined
def _beside(a: Interval, b: Interval, is_angle: bool) -> Interval:
    """The copy of b that is nearest to a."""
    return turned(b, np.rint((centre(a) - centre(b)) / TURN[0])) if is_angle else b


@internal
def _widen(values: Floats, other: Floats, angles: Flags) -> None:
    """To the hull of the two. The estimate stays, so it is always that of one hypothesis."""
    for quantity in range(len(values)):
        own, estimate = _bounds(values, quantity), values[quantity, ESTIMATE]
        lo, hi = hull(own, _beside(own, _bounds(other, quantity), angles[quantity]))
        if angles[quantity]:
            lo, hi = arc((lo, hi))
            if not lo <= estimate <= hi:
                estimate += TURN[0] * np.rint((centre((lo, hi)) - estimate) / TURN[0])
        values[quantity, LO], values[quantity, HI] = lo, hi
        values[quantity, ESTIMATE] = least(most(estimate, lo), hi)


@kernel
def unite(values: Floats, lasted: Ints, angles: Flags, out: Floats) -> None:
    """The hull at each step, of the hypotheses that last to it. `values` has an `out` for each."""
    filled = 0
    for k in range(len(lasted)):
        for step in range(lasted[k]):
            if step < filled:
                _widen(out[step], values[k, step], angles)
                continue
            for quantity in range(len(angles)):
                for column in range(3):
                    out[step, quantity, column] = values[k, step, quantity, column]
        filled = max(filled, lasted[k])


@kernel
def cap(values: Floats, lasted: Ints, angles: Flags, outer: Floats) -> None:
    """Cut each hypothesis's bounds down to `outer`, wherever they overlap."""
    for k in range(len(lasted)):
        for step in range(lasted[k]):
            own = values[k, step]
            for quantity in range(len(angles)):
                lo, hi = meet(_bounds(own, quantity), _bounds(outer[step], quantity))
                if lo <= hi and not angles[quantity]:
                    own[quantity, LO], own[quantity, HI] = lo, hi
                    own[quantity, ESTIMATE] = least(most(own[quantity, ESTIMATE], lo), hi)


@inlined
def _beyond(a: Interval, b: Interval) -> float:
    """The share of their hull that lies beyond b."""
    lo, hi = hull(a, b)
    extra = most(b[0] - lo, 0.0) + most(hi - b[1], 0.0)
    return most(least(extra / (hi - lo), 1.0), 1e-9) if extra > 0 else 0.0


@inlined
def _blames_alone(ledger: Ints, other: Ints, first: int) -> int:
    count = 0
    for column in range(first, len(ledger)):
        count += ledger[column] > other[column]
    return count


@internal
def _cost(values: Floats, ledgers: Ints, i: int, j: int, rules: Rules) -> float:
    """What merging loses: states that only one holds gain the other's freedom, and a gap may be filled."""
    only_i = only_j = gap = gain_i = gain_j = tokens = 0.0
    for state in range(rules.states):
        a = _bounds(values[i], state)
        b = _beside(a, _bounds(values[j], state), rules.angles[state])
        only_i, only_j = only_i + _beyond(a, b) / rules.states, only_j + _beyond(b, a) / rules.states
        gap = 1.0 if a[0] > b[1] or b[0] > a[1] else gap
    for column in range(rules.limits):
        more = ledgers[i, column] - ledgers[j, column]
        share = more / (1 + max(ledgers[i, column], ledgers[j, column]))
        gain_i, gain_j = gain_i + most(share, 0.0), gain_j + most(-share, 0.0)
        if column < rules.tokens:
            tokens += abs(more) * (_A_TOKEN_IN_TOTAL if column == TOTAL else _A_TOKEN)
    if rules.are_boxes and (
        only_i == gain_j == 0 or only_j == gain_i == 0 or (rules.states == 1 and gap == gain_i == gain_j == 0)
    ):
        # No bound will suffer. But a row that just one of them has wrong can no longer be proved so.
        return _A_PROOF * (
            (only_i > 0 or gain_j > 0) * _blames_alone(ledgers[i], ledgers[j], rules.limits)
            + (only_j > 0 or gain_i > 0) * _blames_alone(ledgers[j], ledgers[i], rules.limits)
        )
    loss = only_i * (gain_i + 0.01) + only_j * (gain_j + 0.01) + only_i * only_j
    return tokens + math.sqrt(loss) + 4 * gap + 1e-9


@kernel
def merge(values: Floats, ledgers: Ints, rules: Rules, costs: Floats, into: Ints) -> None:
    """Merge the cheapest pair while it is cheap, or there are too many. `into` gets each one's new home.

    That is the earliest of its group, whose bounds and ledger become the group's.
    """
    count = left = len(values)
    for i in range(count):
        into[i] = i
        for j in range(i + 1, count):
            costs[i, j] = _cost(values, ledgers, i, j, rules)
    while left > 1:
        first, second, cheapest = 0, 0, INF
        for i in range(count):
            for j in range(i + 1, count if into[i] == i else 0):
                if costs[i, j] < cheapest and into[j] == j:
                    first, second, cheapest = i, j, costs[i, j]
        if cheapest > rules.cheap and left <= rules.room:
            return
        left -= 1
        _widen(values[first], values[second], rules.angles)
        for column in range(ledgers.shape[1]):
            ledgers[first, column] = min(ledgers[first, column], ledgers[second, column])
        for k in range(count):
            into[k] = first if into[k] == second else into[k]
            if into[k] == k != first:
                costs[min(k, first), max(k, first)] = _cost(values, ledgers, k, first, rules)
