"""Finding a frame at the middle of a set, or a proof that the set is empty."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from uvar.compiled import Floats
from uvar.solvers.convex import hints
from uvar.solvers.convex.certificates import certificates, cleaned, repaired_bound, tighten_by_rank
from uvar.solvers.convex.constraints import Constraints
from uvar.solvers.convex.frame import Frame

ROUNDS = 10
RESOLUTION = 2.0**-20  # a slack below this, in a solver's frame, could be the solver's error
ZOOMS = 2


class Location(NamedTuple):
    frame: Frame
    doubt: Floats  # for each row, the slack at the centre that cannot be told from none
    refutation: Floats | None = None  # the multipliers that led to a proof that the set is empty

    @property
    def is_empty(self) -> bool:
        return self.refutation is not None


def locate(constraints: Constraints) -> Location:
    """Each round solves in a frame that the last one fitted, so a tiny or far set takes a few more."""
    start = np.clip(0.0, constraints.box_lo, constraints.box_hi)
    doubt, zooms = np.zeros(constraints.height), 0
    frame = Frame(constraints, np.nan_to_num(start), np.ones(constraints.width)).fitted(doubt)
    origin = np.zeros(constraints.width)
    view = frame
    for _ in range(ROUNDS):
        if (violation := view.violation(origin)) > 16:
            view = view.zoomed(violation)
        found = hints.deepest(view, vertex=False)
        if found is None and not constraints.balls:
            found = hints.deepest(view, vertex=True)
        if found is None:
            break
        depth, hint = found
        if depth < -1e-9 and _refutes(view, hint.multipliers):
            return Location(frame, doubt, hint.multipliers)
        view, doubt = view.moved(hint.point), RESOLUTION * view.unit
        frame = view.fitted(doubt)
        slack = np.minimum(np.abs(view.lo), np.abs(view.hi))
        unsure = ((slack < RESOLUTION) & (slack > view.noise())).any()
        unsure |= (np.abs(view.ball_slacks(origin)) < RESOLUTION).any()
        if frame.violation(origin) > RESOLUTION and not _only_noise(frame):
            view = frame
        elif violation > 0 and (view.unit > 2**12 * frame.unit).any():  # it came from afar
            view = frame
        elif unsure and zooms < ZOOMS:
            view, zooms = view.zoomed(RESOLUTION), zooms + 1
        else:
            break
    return Location(frame, doubt)


def _only_noise(frame: Frame) -> bool:
    return bool((np.maximum(frame.lo, -frame.hi) <= frame.noise()).all()) and not len(frame.radii)


def _refutes(frame: Frame, multipliers: Floats) -> bool:
    """Whether a certificate checks: a negative bound on the cost zero."""
    nothing = sparse.csr_array((1, len(frame.centre)), dtype=complex)
    tighten_by_rank(frame)

    def checks(y: Floats, noise: float) -> bool:
        used = cleaned(frame, sparse.csr_array(y[None]), noise)
        return bool(
            certificates(frame, nothing, used).bounds(frame.reach)[0] < 0
            or repaired_bound(frame, nothing, used) < 0
        )

    if checks(multipliers, 1e-6) or checks(multipliers, 1e-13):
        return True
    vertex = None if len(frame.radii) else hints.deepest(frame, vertex=True)
    return vertex is not None and checks(vertex[1].multipliers, 1e-13)
