"""A program's rows and balls in one matrix, and what follows from them with no solver."""

import numpy as np
from scipy import sparse

from uvar.compiled import Flags, Floats, Ints
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.arithmetic import Packed, exactly, lower, negated, part, plus, upper
from uvar.solvers.convex.program import Blurred, Program


class Constraints:
    """lo <= matrix @ z <= hi. The balls' rows come last, each within 1 of minus its offset."""

    def __init__(self, program: Program) -> None:
        self.matrix: Packed = sparse.vstack([ar.packed(program.rows), ar.packed(program.balls)], format="csr")
        self.height, self.width = self.matrix.shape
        self.linear = len(program.lo.value)
        self.balls, self.ball_of = len(program.ball_starts) - 1, ar.owners(program.ball_starts)
        self.ball_offset, ones = program.balls.offset, np.ones(len(self.ball_of))
        back = negated(ar.joined(program.rows.offset, self.ball_offset))
        self.lo = plus(ar.joined(program.lo, exactly(-ones)), back)
        self.hi = plus(ar.joined(program.hi, exactly(ones)), back)
        same = (program.lo.value == program.hi.value) & np.isfinite(program.lo.value)
        self.equation = np.concatenate([same, ones == 0])
        self.counts = np.diff(self.matrix.indptr)

        # A row with one entry bounds its variable.
        single = np.flatnonzero(self.counts == 1)
        alone = self.matrix[single]
        bounded, factor = alone.indices, ar.entries(alone)
        ends = [ar.quotient(part(limit, single), factor) for limit in (self.lo, self.hi)]
        rising = factor.value > 0
        least = np.where(rising, lower(ends[0]), lower(ends[1]))
        most = np.where(rising, upper(ends[1]), upper(ends[0]))
        self.box_lo = ar.maxima(bounded, least, self.width, -np.inf)
        self.box_hi = 0.0 - ar.maxima(bounded, -most, self.width, -np.inf)

        lo, hi = lower(self.lo), upper(self.hi)
        wrong = (lo > hi) | (lo == np.inf) | (hi == -np.inf) | ((self.counts == 0) & ((lo > 0) | (hi < 0)))
        self._wrong, self._single, self._ends = wrong, single, (bounded, least, most)
        self.is_plainly_empty = bool(wrong.any() or (self.box_lo > self.box_hi).any())

    def plain_conflict(self) -> Ints:
        """Rows that are enough to make the set plainly empty."""
        if self._wrong.any():
            return np.flatnonzero(self._wrong)[:1]
        bounded, least, most = self._ends
        own = np.flatnonzero(bounded == np.argmax(self.box_lo > self.box_hi))
        return self._single[own[[least[own].argmax(), most[own].argmin()]]]

    def uncoupled(self) -> bool:
        """Whether the variables range over a product of intervals and upright ellipsoids."""
        uses = np.bincount(self.matrix.indices, minlength=self.width)
        in_balls = self.matrix.indices[self.matrix.indptr[self.linear] :]
        singles = (self.counts <= 1).all() and (self.counts[self.linear :] == 1).all()
        return bool(singles and (uses[in_balls] == 1).all())

    def box_support(self, costs: Packed) -> Floats:
        """Upper bounds on each row of `costs` over the box."""
        cost, lo, hi = ar.entries(costs), self.box_lo[costs.indices], self.box_hi[costs.indices]
        rises, falls = upper(cost) > 0, lower(cost) < 0
        end = np.where(rises & falls, np.maximum(-lo, hi), np.where(rises, hi, lo))
        cost = Blurred(np.where(rises & falls, np.abs(cost.value), cost.value), cost.error)
        return upper(ar.dots(ar.owners(costs.indptr), cost, exactly(end), costs.shape[0]))

    def uncoupled_support(self, costs: Packed) -> Floats:
        """The support in closed form, where the variables are uncoupled."""
        if not self.balls:
            return self.box_support(costs)
        axes, count = self.matrix[self.linear :], costs.shape[0]
        factor, inside = ar.entries(axes), costs[:, axes.indices]
        centre = ar.applied(inside, ar.quotient(negated(self.ball_offset), factor))
        stretched = ar.quotient(ar.entries(inside), part(factor, inside.indices))
        sizes = upper(Blurred(np.abs(stretched.value), stretched.error))
        pairs = ar.owners(inside.indptr) * self.balls + self.ball_of[inside.indices]
        keys, groups = np.unique(pairs, return_inverse=True)
        lengths = exactly(ar.norms(groups, sizes, len(keys)))
        radius = ar.dots(keys // self.balls, lengths, exactly(np.ones(len(keys))), count)
        outside = costs.copy()
        outside.data[np.isin(costs.indices, axes.indices)] = 0
        outside.eliminate_zeros()
        return upper(plus(plus(centre, radius), exactly(self.box_support(outside))))

    def slacks(self, points: Blurred) -> tuple[Blurred, Blurred, Blurred]:
        """How far each row is above its lower limit and below its upper one, and the values in the balls."""
        rows = ar.applied(self.matrix, points)
        in_balls = plus(part(rows, slice(self.linear, None)), self.ball_offset)
        return plus(rows, negated(self.lo)), plus(self.hi, negated(rows)), in_balls

    def verdicts(self, points: Blurred, granted: Flags | bool = False) -> tuple[Flags, Flags]:
        """Which points surely meet the constraints, and which surely do not. `granted` rows count as met."""
        above, below, in_balls = self.slacks(points)
        count, size = len(points.value), Blurred(np.abs(in_balls.value), in_balls.error)
        groups, balls = (np.arange(count)[:, None] * self.balls + self.ball_of).ravel(), count * self.balls
        excess = []
        for end in (upper(size), np.maximum(lower(size), 0.0)):
            squares = ar.dots(groups, exactly(end.ravel()), exactly(end.ravel()), balls)
            excess.append(plus(squares, exactly(-1.0)))
        met = ((lower(above) >= 0) & (lower(below) >= 0)) | granted
        passes = met.all(axis=1) & (upper(excess[0]) <= 0).reshape(count, self.balls).all(axis=1)
        broken = (upper(above) < 0) | (upper(below) < 0)
        fails = broken.any(axis=1) | (lower(excess[1]) > 0).reshape(count, self.balls).any(axis=1)
        return np.asarray(passes), np.asarray(fails)
