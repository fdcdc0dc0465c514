"""Weighted particles, and how they are resampled and kept from withering."""

import math

import numpy as np

from uvar.compiled import Flags, Floats, Ints
from uvar.models.entries import UNBOUNDED
from uvar.solvers.angles import turns
from uvar.tape.runner import aligned
from uvar.tracking.beliefs import Memory
from uvar.tracking.particles import summaries
from uvar.tracking.particles import weights as kernels
from uvar.tracking.particles.cells import Cells
from uvar.tracking.particles.draws import Chance
from uvar.tracking.particles.moves import Limits

FEWEST = 10  # an effective sample size below this is a collapse
# As shares of the particles: the effective sample size below which they are resampled, and the number of
# families below which they may have withered.
UNEVEN, _FEW = 1 / 2, 1 / 16
_MIXED = 0.04  # the share of the variance, in every direction, by which noise should part a family


class Cloud:
    """`points` has a row for each state, and then room for draws. A family is the copies of one particle."""

    def __init__(self, count: int, angles: Flags, discrete: Flags, chance: Chance) -> None:
        self.count, self.size, self.chance = count, len(angles), chance
        self._angles, self._discrete, self.movable = angles, discrete, np.flatnonzero(~discrete)
        self.limits = Limits([UNBOUNDED] * self.size, angles)  # that no move may cross
        self.points, self._spare = aligned(self.size, count), aligned(self.size, count)
        # Each is logs and weights. The first of the pair is on trial, and an uneven cloud has the second.
        self._flat, *self._pair = ((aligned(count), aligned(count)) for _ in range(3))
        self._flat[0][:], self._flat[1][:] = -math.log(count), 1 / count
        self._space = aligned(4, max(count + 16 & -8, 2 * kernels.LANES, 4 * summaries.BINS))
        self._lanes = self._space[0]
        self._bins = np.full(count + 64, 2**16 - 1, np.uint16)  # those past the end are in no bin
        self._families, self._new_families, self._parents = (np.arange(count) for _ in range(3))
        self._left = count  # families
        self._even()

    def reserve(self, height: int) -> None:
        if height > len(self.points):
            self._spare, grown = aligned(height, self.count), aligned(height, self.count)
            grown[: len(self.points)] = self.points
            self.points = grown

    def memory(self) -> Memory:
        arrays = {name: array.copy() for name, array in self._arrays().items()}
        own = {"ess": self.ess, "left": self._left, "is_even": self.weights is self._flat[1]}
        return arrays | own | {"pcg64": self.chance.rng.bit_generator.state}

    def recall(self, memory: Memory) -> None:
        self._logs, self.weights = self._flat if memory["is_even"] else self._pair[1]
        for name, array in self._arrays().items():
            array[:] = memory[name]
        self.ess, self._left = memory["ess"], memory["left"]
        self.chance.rng.bit_generator.state = memory["pcg64"]

    def summarise(self, points: Floats, weights: Floats, angles: Flags, tail: float, out: Floats) -> bool:
        if len(weights) < self.count:
            self._bins[len(weights) :] = self._bins[-1]
        return summaries.summarise(points, weights, angles, tail, out, self._bins, self._space)

    def weigh(self, gains: Floats, power: float = 1.0) -> tuple[float, float]:
        """Try a power of a likelihood, to `accept` or not. Gives its log-mean and the effective size."""
        total, self._new_ess = kernels.weigh(self._logs, gains, power, *self._pair[0], self._lanes)
        return total, self._new_ess

    def accept(self) -> None:
        (self._logs, self.weights), self.ess = self._pair[0], self._new_ess
        self._pair.reverse()

    def resample(self, height: int) -> Ints:
        """That many rows are kept. Returns each particle's parent."""
        shift, points = self.chance.rng.random(), self.points[:height]
        old, new = self._families, self._new_families
        self._left = kernels.resample(
            self.weights, shift, points, self._spare, old, new, self._parents, self._lanes
        )
        self._families, self._new_families = new, old
        self.points, self._spare = self._spare, self.points
        self._even()
        return self._parents

    def refresh(self) -> None:
        """Resample if the weights are uneven."""
        if self.ess < UNEVEN * self.count:
            self.resample(self.size)

    def turn(self) -> Floats:
        """Make room for new points. Returns the old ones, which last until the next resampling."""
        self.points, self._spare = self._spare, self.points
        return self._spare

    def revive(self) -> bool:
        """Renew the particles if few families are left, and noise has not parted their copies."""
        if self._left >= max(_FEW * self.count, 4 * FEWEST) or self.ess < self.count:
            return False
        if is_withered := len(self.movable) > 0 and not self._is_mixed():
            self.unwrap()
            self.renew()
        self.part()
        return is_withered

    def keep(self, kept: Flags) -> bool:
        """Drop the other particles. False if too few are left."""
        if self.weigh(np.where(kept, 0, -np.inf))[1] < FEWEST:
            return False
        self.accept()
        self.resample(self.size)
        return True

    def part(self) -> None:
        """Count each particle as a family of its own."""
        self._families, self._left = np.arange(self.count), self.count

    def unwrap(self) -> None:
        """Bring each angle within half a turn of their circular mean."""
        for row in (self.points[k] for k in self.movable if self._angles[k]):
            centre = np.angle(np.exp(1j * row[:: 1 + self.count // 256]).sum())
            row -= turns(row - centre)

    def cells(self, cut: bool = True) -> Cells:
        """Of the movable states, among particles that agree in the others. The weights must be even."""
        groups, fixed = [np.arange(self.count)], self.points[: self.size][self._discrete]
        if len(fixed):
            order = np.lexsort(fixed)
            groups = np.split(order, 1 + np.flatnonzero(np.diff(fixed[:, order]).any(axis=0)))
        return Cells(self.points[self.movable], self._families, groups, self.chance.rng, cut)

    def stepped(self, cells: Cells, step: float) -> tuple[Floats, Floats]:
        """A random step that keeps each cell's mean and covariance, as in Liu and West's filter.

        `step` is a share of the cell's spread. Returns the new points, and the centres of their laws.
        """
        centres = cells.means + math.sqrt(1 - step**2) * (self.points[self.movable] - cells.means)
        return centres + step * cells.coloured(self.chance.normals(np.empty(centres.shape))), centres

    def allows(self, moved: Floats) -> Flags:
        return self.limits.hold(moved, self.movable)

    def renew(self) -> tuple[Cells, Floats, float]:
        """Part the copies with a step. A cloud that is nearly Gaussian is drawn afresh, with its tails."""
        cells = self.cells()
        moved, centres = self.stepped(cells, step := 1.0 if cells.is_whole else 0.5)
        self.points[self.movable] = np.where(self.allows(moved), moved, self.points[self.movable])
        return cells, centres, step

    def offsets(self, points: Floats, origins: Floats) -> Floats:
        """Of the movable states."""
        offsets = points - origins
        offsets[self._angles] -= turns(offsets[self._angles])
        return offsets[self.movable]

    def _arrays(self) -> Memory:
        own = {"points": self.points[: self.size], "weights": self.weights, "logs": self._logs}
        return own | {"families": self._families, "sfc64": self.chance.state}

    def _even(self) -> None:
        (self._logs, self.weights), self.ess = self._flat, float(self.count)

    def _is_mixed(self) -> bool:
        sums = np.zeros((3, len(self.movable), len(self.movable)))
        return summaries.have_parted(self.points, self.movable, self._angles, self._families, _MIXED, sums)
