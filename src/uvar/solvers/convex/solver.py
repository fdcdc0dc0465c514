"""The work on a program that all questions about it share."""

import copy
import functools

import numpy as np
from scipy import sparse

from uvar.compiled import Floats
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.arithmetic import Packed
from uvar.solvers.convex.constraints import Constraints
from uvar.solvers.convex.frame import Frame
from uvar.solvers.convex.locating import Location, locate
from uvar.solvers.convex.maxima import maxima
from uvar.solvers.convex.program import Blurred, Program
from uvar.solvers.convex.sampling import Sampler

_INSETS = 1e-8, 1e-6, 1e-4, 1e-2  # shares of the way to the centre


class Solver:
    def __init__(
        self, program: Program, whole: "Solver | None" = None, inner: "Solver | None" = None
    ) -> None:
        """`whole` is the solver of a program that differs only in its outputs. `inner`'s has more rows."""
        self.constraints: Constraints = whole.constraints if whole else Constraints(program)
        self.exact, self._whole, self._inner = program.exact, whole, inner
        self.outputs, self.offset = ar.packed(program.outputs), program.outputs.offset

    @functools.cached_property
    def _location(self) -> Location:
        if self._inner:
            known = self._inner._location.frame
            return Location(
                Frame(self.constraints, known.centre, known.scale), np.zeros(self.constraints.height)
            )
        return self._whole._location if self._whole else locate(self.constraints)

    def location(self) -> Location:
        """A copy, since a question tightens the frame's reach and must not sway the next answer."""
        frame = copy.copy(self._location.frame)
        frame.reach = frame.reach.copy()
        return self._location._replace(frame=frame)

    @property
    def is_refuted(self) -> bool:
        return self.constraints.is_plainly_empty or self._location.is_empty

    @functools.cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.location())

    def has_member(self) -> bool:
        """Whether some point is proved to meet the constraints."""
        lo, hi = self.constraints.box_lo, self.constraints.box_hi
        guess = np.clip(np.where(np.isinf(hi - lo), 0, lo / 2 + hi / 2), lo, hi)
        if self.constraints.verdicts(ar.exactly(guess[None]))[0][0]:
            return True
        return not self.is_refuted and len(self._sampler.member()) > 0

    def support(self, directions: Packed, points: Floats | None = None) -> Floats | None:
        """None if the set is proved empty. The maximisers are written to `points`, if that is given."""
        constraints, costs = self.constraints, ar.product(directions, self.outputs)
        if constraints.uncoupled() and not constraints.is_plainly_empty and points is None:
            found = constraints.uncoupled_support(costs)
        elif self.is_refuted:
            return None
        else:
            found, frame = constraints.box_support(costs), self.location().frame
            moving = np.flatnonzero((np.diff(costs.indptr) > 0) | (points is not None))
            if len(moving) and constraints.width:
                found[moving] = np.minimum(found[moving], maxima(frame, costs[moving], points))
        return ar.upper(ar.plus(ar.exactly(found), ar.applied(directions, self.offset)))

    def farthest(self, directions: Floats) -> tuple[Floats, Floats]:
        """The support along each direction, and the variables with which the solver reached it, or NaN."""
        points = np.full((len(directions), self.constraints.width), np.nan)
        found = self.support(sparse.csr_array(np.asarray(directions, float)), points)
        return np.full(len(directions), -np.inf) if found is None else found, points

    @functools.cached_property
    def origin(self) -> Blurred:
        """The outputs at the frame's centre."""
        return ar.plus(ar.applied(self.outputs, ar.exactly(self._location.frame.centre)), self.offset)

    def members_near(self, points: Floats) -> Blurred:
        """Members less the `origin`, for those of the points that can be proved once drawn in a little."""
        if not self.exact or not len(points):
            return ar.exactly(np.zeros((0, self.outputs.shape[0])))
        centre = self._location.frame.centre
        for inset in _INSETS:
            proved = self._sampler.proved(points + inset * (centre - points))
            if len(proved.value) >= 0.9 * len(points):
                break
        return ar.applied(self.outputs, ar.plus(proved, ar.exactly(-centre)))

    def outputs_at(self, points: Floats) -> Floats:
        return np.asarray((self.outputs.real @ points.T).T + self.offset.value)
