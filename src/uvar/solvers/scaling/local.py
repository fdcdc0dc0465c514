"""From one start to a local point estimate of a region."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from uvar.compiled import Flags, Floats, Ints
from uvar.solvers.scaling.corners import Softened, domain
from uvar.solvers.scaling.costs import Costs
from uvar.solvers.scaling.descent import Descent
from uvar.solvers.scaling.matrices import Matrix, stretched
from uvar.solvers.scaling.sides import Sides
from uvar.solvers.scaling.units import DOMAIN, EQUATION, HARD, ROUNDING, TOLERANCE, measure
from uvar.tape.points import Evaluator

_COARSE = 1e-3  # the barrier weight at which starts are compared
_PENALTY = 100.0  # in ranking points, for each reach by which one fails
_ROUNDS = 12  # of choosing other parts of unions, or other branches
_GAIN = 1e-8  # the least relative saving that counts, so that rounding never settles a tie


class Found(NamedTuple):
    z: Floats
    scales: Floats
    cost: float
    error: float  # of the cost, from rounding
    converged: bool

    def beats(self, other: "Found | None") -> bool:
        return other is None or self.cost + self.error < other.cost - _GAIN * (1 + other.cost)


class Sizes(NamedTuple):
    """What is large and what is small near one point."""

    units: Floats
    reach: Floats  # by root
    noise: Floats  # by root


class Landscape:
    """A region's cost as a function of all its variables. A batch of points is [variable, point]."""

    def __init__(self, sides: Sides, costs: Costs, within: bool) -> None:
        self.sides, self.costs, self.within = sides, costs, within
        tape, count = sides.tape, len(sides.all)
        slots = [*sides.excesses, *sides.scales, *sides.region.outputs]
        self._outputs = slice(2 * count, len(slots))
        self._guards: dict[int, range] = {}
        for slot in tape.ancestors(slots):
            if guards := domain(tape, slot):
                self._guards[slot] = range(len(slots), len(slots) + len(guards))
                slots += guards
        self._slots, soft = slots, Softened(tape, slots)
        self._branches = [slot for slot in tape.ancestors(slots) if tape.nodes[slot].op == "where"]
        roots = [soft.copies[slot] for slot in slots] + [*soft.gaps.values()]
        self._tests, self._gaps = [*soft.gaps], np.arange(len(slots), len(roots))
        self._corners = len(roots) + np.arange(2 * len(soft.radii)).reshape(-1, 2)
        roots += [slot for pair in soft.corners for slot in pair]
        self.evaluator = Evaluator(tape, roots, sides.variables, [*soft.radii, *soft.biases])
        self._parameters, self._roots = len(soft.radii) + len(soft.biases), len(roots)

        padding = np.zeros(len(roots) - count)
        self._limits = np.concatenate([[abs(side.limit) for side in sides.all], padding])
        self._equations = np.concatenate([sides.equations, padding != 0])
        self._roles = np.where(self._equations, EQUATION, HARD)
        self._roles[self._outputs.stop : len(slots)] = DOMAIN
        self._widths = np.concatenate([[side.span for side in sides.all], padding + np.inf])
        self._widths[count : 2 * count][sides.scaled] = 1

    def outputs(self, z: Floats) -> Floats:
        return self._exact(z)[self._outputs]

    def matching(self, z: Floats, outputs: Floats) -> Floats:
        """A point near `z` with those of the outputs that are not NaN, by Gauss-Newton steps."""
        from scipy.sparse.linalg import lsqr

        z, given = z.copy(), np.flatnonzero(np.isfinite(outputs))
        columns = {slot: k for k, slot in enumerate(self.sides.variables)}
        for k in given:
            if (slot := self.sides.region.outputs[k]) in columns:
                z[columns[slot]] = outputs[k]
        for _ in range(8):
            if not (miss := np.nan_to_num(outputs - self.outputs(z))[given]).any():
                break
            z += lsqr(self._jacobian(z)[self._outputs][given], miss)[0]
        return z

    def sizes(self, z: Floats) -> Sizes:
        """Slopes vanish at an optimum, so they are also read a unit away, until the units agree with them."""
        slopes = abs(self._jacobian(z))
        units = self._measure(slopes)[0]
        direction = 0.5 * np.cos(1 + 2 * np.arange(len(z)))
        for _ in range(10):
            probed = self._measure(slopes.maximum(abs(self._jacobian(z + direction * units))))
            if (np.abs(np.log10(probed[0] / units)) < 1).all():
                break
            units = units * np.sqrt(probed[0] / units).clip(1e-3, 1e3)
        return Sizes(*probed, 2 * ROUNDING * (slopes @ np.abs(z) + self._limits))

    def scores(self, z: Floats, sizes: Sizes) -> Floats:
        """The cost of some points, with a penalty for what they fail."""
        return self.costs.total(self.sides.by_owner(self._penalised(self._exact(z), sizes)).T)

    def approach(self, z: Floats) -> Floats:
        """A rough local minimum. Each round may bring more conditions into their domains."""
        done = None
        for _ in range(_ROUNDS):
            rows = self._rows(z, None)
            if done == (done := rows.roots.tolist()):
                break
            z = rows.descended(z, None, _COARSE)[0][-1]
        return z

    def settle(self, z: Floats) -> Found | None:
        """The local minimum near a rough one. It crosses to another branch or part wherever that pays."""
        best, rows = None, self._rows(z, self._exact(z)[self._gaps] < 0)
        for _ in range(_ROUNDS):
            found = self._accepted(*rows.descended(z, _COARSE, 0.0))
            if found is None or not found.beats(best):
                break
            best, z, done = found, found.z, rows.roots.tolist()
            gaps = self._exact(z)[self._gaps]
            edge = np.isin(self._gaps, rows.roots) & (np.abs(gaps) < 1e-6 * rows.sizes.reach[self._gaps])
            rows = self._rows(z, (gaps < 0) ^ edge)
            if not edge.any() and done == rows.roots.tolist():
                break
        return best

    def _accepted(self, path: list[Floats], converged: bool) -> Found | None:
        """The last point that is clear of every limit by more than rounding. A flat set has none."""
        sizes, count = self.sizes(path[-1]), len(self.sides.all)
        noise = sizes.noise[:count]
        loose = TOLERANCE * sizes.reach[:count] + np.minimum(3 * noise, 0.01 * sizes.reach[:count])
        for allowed in (np.where(self.sides.equations, loose, -noise), 0 * noise, loose):
            for z in path[:-4:-1]:
                values = self._exact(z)
                excess, scales = self._needs(values)
                scales = self.sides.by_owner(np.where(excess <= allowed, scales, np.inf))
                if np.isfinite(scales).all() and np.isfinite(values[self._outputs]).all():
                    scales = np.minimum(scales, 1) if self.within else scales
                    error = sizes.noise[count : 2 * count] @ self.sides.scaled
                    return Found(z, scales, float(self.costs.total(scales)), float(error), converged)
        return None

    def _measure(self, slopes: sparse.csr_array) -> tuple[Floats, Floats]:
        return measure(slopes, self._widths, self._equations, np.where(self._limits > 0, self._limits, 1))

    def _exact(self, z: Floats) -> Floats:
        return self.evaluator.values(np.concatenate([z, np.zeros((self._parameters, *z.shape[1:]))]))

    def _jacobian(self, z: Floats) -> sparse.csr_array:
        return sparse.csr_array(self.evaluator.slopes(np.concatenate([z, np.zeros(self._parameters)]))[0])

    def _needs(self, values: Floats) -> tuple[Floats, Floats]:
        """How far each side is from what it must meet, which is NaN if it is undefined, and its scale."""
        count = len(self.sides.all)
        excess, scales = values[:count].T, values[count : 2 * count].T
        scaled = self.sides.scaled & np.isfinite(scales)
        excess = np.where(self.sides.equations, np.abs(excess), excess)
        return np.where(scaled & (not self.within), -np.inf, excess).T, np.where(scaled, scales.clip(0), 0).T

    def _penalised(self, values: Floats, sizes: Sizes) -> Floats:
        excess, scales = self._needs(values)
        failure = (excess.clip(0).T / sizes.reach[: len(excess)]).T
        return np.asarray(scales + _PENALTY * np.nan_to_num(failure, nan=1e30, posinf=1e30))

    def _rows(self, z: Floats, frozen: Flags | None) -> "_Rows":
        """The rows that are defined at a point, with its best parts, and perhaps with fixed branches."""
        sides, count, values, sizes = self.sides, len(self.sides.all), self._exact(z), self.sizes(z)
        defined, owned, hard = np.isfinite(values), [], set[int]()
        choice = sides.choice(self._penalised(values, sizes))
        for owner, side in choice:
            if scaled := sides.scaled[side] and defined[count + side]:
                owned.append((count + side, owner))
            if self.within or not scaled:
                hard.add(side)
        used = [*sides.region.outputs, *(self._slots[k] for _, s in choice for k in (s, count + s))]
        for slot in sides.tape.ancestors(used, stop=self._branches) if self._guards else ():
            hard.update(self._guards.get(slot, ()))
        signs, biases = np.ones(self._roots), np.zeros(len(self._gaps))
        if frozen is not None and self._tests:
            held = np.isin(self._tests, sides.tape.ancestors(used)) & defined[self._gaps]
            hard.update(self._gaps[held].tolist())
            signs[self._gaps] = np.where(frozen, 1, -1)
            biases[held] = -np.inf * signs[self._gaps][held]
        owned += [(k, self._roles[k]) for k in sorted(hard) if defined[k]]
        roots, owners = np.array(owned, dtype=np.int64).reshape(-1, 2).T
        factors = np.where(owners >= 0, 1, (signs / sizes.reach)[roots])
        radii = sizes.reach[self._corners].min(axis=1, initial=np.inf)
        return _Rows(self, sizes, roots, owners, factors, radii, biases)


class _Rows(NamedTuple):
    landscape: Landscape
    sizes: Sizes
    roots: Ints
    owners: Ints
    factors: Floats
    radii: Floats
    biases: Floats

    def values(self, z: Floats, blur: float) -> Floats:
        return self.landscape.evaluator.values(self._inputs(z, blur))[self.roots] * self.factors

    def slopes(self, z: Floats, blur: float) -> tuple[Matrix, Callable[[Floats], Matrix]]:
        jacobian, hessian = self.landscape.evaluator.slopes(self._inputs(z, blur))
        return (
            stretched(jacobian[self.roots], self.factors),
            lambda w: hessian(np.bincount(self.roots, w * self.factors, jacobian.shape[0]).astype(float)),
        )

    def descended(self, z: Floats, mu: float | None, until: float) -> tuple[list[Floats], bool]:
        """The path to a minimum, and whether it got there."""
        if not len(z) or not len(self.roots):
            return [z], True
        descent = Descent(self, self.owners, self.landscape.costs, z, self.sizes.units, mu)
        return [*descent.path(until)], descent.converged

    def _inputs(self, z: Floats, blur: float) -> Floats:
        return np.concatenate([z, min(blur, 0.1) * self.radii, self.biases])
