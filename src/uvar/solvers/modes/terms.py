"""A cost as a sum of simple functions of some smooth rows, and limits on other rows."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.solvers.scaling.matrices import Matrix

EPSILON = float(np.finfo(float).eps)


class Expansion(NamedTuple):
    """The derivatives of a cost in each row. `ties` are the mixed ones: two lists of rows, and values."""

    slopes: Floats
    bends: Floats
    ties: list[tuple[Ints, Ints, Floats]]
    error: float


class Opaque(NamedTuple):
    """A log-density that has no derivatives. `rows` is [argument, term], and only the `moving` ones vary.

    Each of those has an interval, at whose ends the function may blow up.
    """

    function: Callable[[Floats], Floats]
    rows: Ints
    moving: dict[int, tuple[float, float]]

    def expand(self, values: Floats, blur: float, into: Expansion) -> float:
        """Add central differences, which round off a corner over `blur`. Returns how much that may cost."""
        args, axes = values[self.rows], [*self.moving]
        steps, count = np.zeros((len(axes), *args.shape)), len(axes)
        for step, (k, (lo, hi)) in zip(steps, self.moving.items(), strict=True):
            size = np.maximum(abs(args[k]), 1)
            step[k] = blur * np.minimum(size, np.minimum(args[k] - lo, hi - args[k]))
        pairs = [(i, j) for i in range(count) for j in range(i)]
        mixed = [sign * (steps[i] + steps[j]) for i, j in pairs for sign in (1, -1)]
        found = -self.function(np.stack([0 * args, *steps, *-steps, *mixed], axis=1) + args[:, None])
        gains = found[1:] - found[0]
        up, down, both = np.split(gains, [count, 2 * count])
        # Beside the edge of its support, a density carries on as it was.
        up, down = np.where(np.isfinite(up), up, -down), np.where(np.isfinite(down), down, -up)
        widths, bends = steps.sum(axis=1), _finite(up + down)
        bends *= abs(bends) > 16 * EPSILON * abs(found[0])
        np.add.at(into.slopes, self.rows[axes], _finite((up - down) / (2 * widths)))
        np.add.at(into.bends, self.rows[axes], _finite(bends / widths**2))
        for (i, j), total in zip(pairs, both[::2] + both[1::2], strict=True):
            twist = (total - bends[i] - bends[j]) / (2 * widths[i] * widths[j])
            into.ties.append((self.rows[axes[i]], self.rows[axes[j]], _finite(twist)))
        return float(abs(bends).sum() / 2 + 8 * EPSILON * (1 + abs(found[0])).sum())


class Limits(NamedTuple):
    """Each of these rows, less its limit and times its sign, must be positive; or zero, in an equation."""

    rows: Ints
    limits: Floats
    signs: Floats
    widths: Floats  # to the row's other limit

    @staticmethod
    def of(rows: Floats, lo: Floats, hi: Floats) -> tuple["Limits", "Limits"]:
        """The equations and the walls that keep some rows between two ends."""
        places, ones, widths = rows.astype(np.int64), np.ones(len(rows)), hi - lo
        below, above = np.array([lo, ones, widths]), np.array([hi, -ones, widths])
        is_equal, is_wall = lo == hi, (np.isfinite([lo, hi]) & (lo != hi)).ravel()
        walls = Limits(np.concatenate([places, places])[is_wall], *np.hstack([below, above])[:, is_wall])
        return Limits(places[is_equal], *below[:, is_equal]), walls

    def slacks(self, values: Floats) -> Floats:
        return (values[self.rows] - self.limits) * self.signs if len(self.rows) else self.limits


class Model(Protocol):
    """The cost is half the `squares` of some rows, less the sum of the `logs` and of the `opaque` terms.

    Some of the logs are of `means`. For those, `hessian` gives that of the mean itself, over its value.
    """

    count: int  # of rows
    squares: Ints
    logs: Ints
    means: Ints
    opaque: list[Opaque]
    walls: Limits
    equations: Limits

    def values(self, z: Floats) -> Floats: ...

    def jacobian(self, z: Floats) -> Matrix: ...

    def hessian(self, z: Floats, weights: Floats) -> Matrix:
        """Of the rows' weighted sum."""


class Cost:
    """A model's cost, with a barrier of weight `mu` at each wall, and a spring on each equation."""

    def __init__(self, model: Model, mu: float = 0.0) -> None:
        self.model, self.mu, self.blur = model, mu, max(mu, 1e-6)
        self.reaches = np.full(len(model.equations.rows), np.inf)  # the miss that costs a half
        self.pulls = np.zeros(len(self.reaches))  # Lagrange's multipliers
        self.is_squares = not (len(model.logs) or model.opaque or len(self.pulls) or mu)
        self.refusals = 0  # of points beyond a wall
        self._bends = np.zeros(model.count)
        self._bends[model.squares] = 1

    def terms(self, values: Floats) -> Floats:
        """Two costs are compared term by term, so that a large constant hides no small change."""
        model = self.model
        parts = [np.square(values[model.squares]) / 2]
        if len(model.logs):
            parts.append(-values[model.logs])
        if len(slacks := model.walls.slacks(values)):
            self.refusals += not (slacks > 0).all()
            parts.append(np.where(slacks > 0, -self.mu * np.log(slacks), np.inf))
        if len(misses := model.equations.slacks(values)):
            parts.append((misses / self.reaches) ** 2 / 2 + self.pulls * misses)
        parts += [-term.function(values[term.rows]) for term in model.opaque]
        return np.concatenate(parts) if parts[1:] else parts[0]

    def expansion(self, values: Floats) -> Expansion:
        model, found = self.model, Expansion(np.where(self._bends, values, 0), self._bends.copy(), [], 0.0)
        if self.is_squares:
            return found
        found.slopes[model.logs], found.bends[model.means] = -1, 1
        if self.mu and len(slacks := model.walls.slacks(values)):
            np.add.at(found.slopes, model.walls.rows, -self.mu * model.walls.signs / slacks)
            np.add.at(found.bends, model.walls.rows, self.mu / slacks**2)
        if len(misses := model.equations.slacks(values)):
            np.add.at(found.slopes, model.equations.rows, misses / self.reaches**2 + self.pulls)
            np.add.at(found.bends, model.equations.rows, self.reaches**-2.0)
        return found._replace(error=sum(term.expand(values, self.blur, found) for term in model.opaque))


class Trespass(Cost):
    """How far a point is from lying inside each wall by a `margin`, which is a share of its reach."""

    def __init__(self, model: Model, reaches: Floats, margin: float) -> None:
        super().__init__(model)
        self.reaches, self.margin, self.is_squares = reaches, margin, True

    def terms(self, values: Floats) -> Floats:
        return self._depths(values) ** 2 / 2 + 0 * float(values.sum())  # every row must stay defined

    def expansion(self, values: Floats) -> Expansion:
        walls, depths, count = self.model.walls, self._depths(values), len(values)
        slopes = np.bincount(walls.rows, -walls.signs * depths / self.reaches, count).astype(float)
        bends = np.bincount(walls.rows, (depths > 0) / self.reaches**2, count).astype(float)
        return Expansion(slopes, bends, [], 0.0)

    def _depths(self, values: Floats) -> Floats:
        return np.asarray(np.maximum(self.margin - self.model.walls.slacks(values) / self.reaches, 0))


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, 0)
