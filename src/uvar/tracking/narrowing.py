"""Cut reported bounds down to those that were found another way."""

import numpy as np

from uvar.compiled import Flags, Floats, inlined, internal, kernel
from uvar.interval.circular import TURN, arc, meet_angle
from uvar.interval.rounding import Interval, centre, holds, is_empty, meet
from uvar.tracking.boxes import width
from uvar.tracking.loop import ESTIMATE, HI, LO


@internal
def narrow(out: Floats, quantity: int, is_angle: bool, new: Interval, estimate: float) -> bool:
    """Cut a reported quantity down to other bounds on it. If they have nothing in common, it stays."""
    old = out[quantity, LO], out[quantity, HI]
    both = meet(old, new)
    if is_angle:
        both = meet_angle(old, new) if width(old) < width(new) else meet_angle(new, old)
    if is_empty(both):
        return False
    both = arc(both) if is_angle else both
    both = both if width(both) <= width(old) else old
    estimate += TURN[0] * np.ceil((both[0] - estimate) / TURN[0]) if is_angle else 0.0
    out[quantity, LO], out[quantity, HI] = both
    out[quantity, ESTIMATE] = estimate if holds(both, estimate) else centre(both)
    return True


@inlined
def narrow_step(out: Floats, found: Floats, angles: Flags, states: int) -> bool:
    """False if a state has no value left. An output that has none is merely undefined."""
    for k in range(len(out)):
        if not narrow(out, k, angles[k], (found[k, LO], found[k, HI]), found[k, ESTIMATE]) and k < states:
            return False
    return True


@kernel
def narrow_steps(out: Floats, found: Floats, angles: Flags, states: int) -> int:
    """Narrow `out` from its end by `found`, which runs backwards. Returns how many steps were done."""
    for k in range(len(found)):
        if not narrow_step(out[len(out) - 1 - k], found[k], angles, states):
            return k
    return len(found)
