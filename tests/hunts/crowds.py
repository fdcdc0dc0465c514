"""Many exact trajectories that share one log, with their noise at its bounds.

Each reading is a leader's, with the sensor's error at a bound. Trajectories that could not have given it are
dropped, or spend an outlier, and copies of the others take their place.
"""

import re
from decimal import Decimal

import numpy as np

from hunts.exact import TURN, above, below, decimals, evaluate, floats, is_defined, pick, turned
from hunts.tally import Points

SHARES = decimals([0] * 6 + [1] * 6 + [0.5, 0.1, 0.9, 0.999, 0.001, 0.37])
MAX_AGE, UNKNOWN = Decimal("0.2345"), [-1.5, 1.1]


def mentions(formulas, name):
    return sum(bool(re.search(rf"\b{name}\b", str(formula))) for formula in formulas)


class Crowd:
    """`filtered` and `smoothed` have each step's states and outputs. The steps after `logged` lie ahead."""

    def __init__(self, rng, model, first, size, steps):
        self.rng, self.model, self.size = rng, model, size
        self.noise = {name: self._ends(entry["within"], 0) for name, entry in model["noise"].items()}
        self.budgets = model["outliers"] = {
            name: {"at_most": pick(rng, 1, 1, 2)} | pick(rng, {}, {"of": 3}, {"of": 6})
            for name in model["sensors"]
            if rng.random() < 0.2
        }
        self.spent = {name: np.zeros((size, 0), bool) for name in model["sensors"]}
        self.rows, self.origins, self.sides = [], np.arange(size), {}
        self.restless, self.rate = pick(rng, 0, 0.1, 0.5), pick(rng, 1, 1, 0.5, 0.2)
        self.x, reach = {}, decimals(rng.choice([1, 1, 0.1, 0.001], size))
        for name, value in first.items():
            lo, hi = self._ends(model["start"][name].get("within", [-np.inf, np.inf]), value)
            value = min(max(value, lo), hi)
            self.x[name] = value + reach * (lo + (hi - lo) * rng.choice(SHARES, size) - value)
        self._simulate(steps)
        for k, entry in enumerate(model["start"].values()):
            if rng.random() < 0.15:
                path = np.concatenate([points.exact[:, k] for points in self.filtered])
                entry["always"] = [float(below(path.min())), float(above(path.max()))]

    @staticmethod
    def _ends(bounds, middle):
        far = 3 * abs(middle) + 7
        return [middle + side * far if np.isinf(end) else decimals(end) for side, end in zip((-1, 1), bounds, strict=True)]

    def _simulate(self, steps):
        rng, motion = self.rng, self.model["motion"].values()
        has_input, has_dt = mentions(motion, "u"), mentions(motion, "dt")
        holes, ages = has_input and rng.random() < 0.3, has_input and has_dt and rng.random() < 0.2
        if holes or ages:
            self.model["files"] = {"drive": {"unknown": {"u": UNKNOWN}} | ({"max_age": float(MAX_AGE)} if ages else {})}
        time = decimals(pick(rng, 0, 0, -3.3, 1_700_000_000.123))
        tick, u, given = decimals(pick(rng, 0.0625, 0.1, 0.001)), None, time
        self.filtered, self.times, self.logged, parents = [], [], steps, []
        for step in range(steps + 2 * bool(motion)):
            count = len(self.rows)
            for name in self.model["sensors"] if step < steps else ():
                for _ in range(pick(rng, 1, 1, 2) * (rng.random() < self.rate) if motion else pick(rng, 2, 5, 12)):
                    self._read(name, time)
            is_stamp = any(not np.isnan(row[y]) for name, _, row in self.rows[count:] for y in self.model["sensors"][name])
            if motion and step < steps and not (step and is_stamp and rng.random() < 0.3):
                u, given = None if holes and rng.random() < 0.3 else rng.integers(-10, 11) / 10, time
                self.rows.append(("drive", step, {"time": float(time), "u": np.nan if u is None else u}))
            outputs = [evaluate(f, self.x, len(self.origins)) for f in self.model["outputs"].values()]
            self.filtered.append(Points(np.stack([*self.x.values(), *outputs], axis=1)))
            self.times.append(float(time))
            parents.append(self.origins)
            self.wrong = {name: spent.all(axis=0) for name, spent in self.spent.items()} if step < steps else self.wrong
            dt = tick * (pick(rng, 1, 1, 2, 7) if step < steps - 1 else 1)
            time += dt
            if motion and not self._move(dt, None if ages and time - given > MAX_AGE else u):
                break
        self.logged = min(steps, len(parents))
        self.smoothed, rows = [], np.arange(len(parents[-1]))
        for points, origins in zip(self.filtered[::-1], parents[::-1], strict=True):
            self.smoothed.insert(0, points.take(rows))
            rows = np.unique(origins[rows])

    def _draws(self):
        """The leader, which is first, keeps each noise at one side for a while, so it reaches the edge."""
        draws = {}
        for name, (lo, hi) in self.noise.items():
            draws[name] = self.rng.choice(lo + (hi - lo) * SHARES, len(self.origins))
            if name not in self.sides or self.rng.random() < self.restless:
                self.sides[name] = pick(self.rng, lo, hi)
            draws[name][0] = self.sides[name]
        return draws

    def _keep(self, rows):
        self.x, self.origins = {name: x[rows] for name, x in self.x.items()}, self.origins[rows]
        self.spent = {name: spent[rows] for name, spent in self.spent.items()}

    def _move(self, dt, u):
        count = len(self.origins)
        self.origins = np.arange(count)
        self._keep(np.concatenate([self.origins, self.rng.integers(count, size=self.size - count)]))
        u = decimals(self.rng.choice([*UNKNOWN, 0.3], self.size) if u is None else u)
        known = self.x | self._draws() | {"dt": dt, "u": u}
        self.x |= {name: evaluate(f, known, self.size) for name, f in self.model["motion"].items()}
        self._keep(np.all([is_defined(x) for x in self.x.values()], axis=0))
        return len(self.origins)

    def _read(self, name, time):
        rng, entries, count = self.rng, self.model["sensors"][name], len(self.origins)
        budget, spent = self.budgets.get(name, {"at_most": 0}), self.spent[name]
        can_spend = spent[:, 1 - budget.get("of", 1) :].sum(axis=1) < budget["at_most"]
        row = {"time": float(time), "p": rng.integers(0, 31) / 10, "t": rng.integers(-20, 20) / 10}
        known, fits = self.x | self._draws() | {c: decimals(row[c]) for c in "pt"}, np.ones(count, bool)
        is_wild = can_spend[0] and rng.random() < 0.3
        for column, entry in entries.items():
            # A formula is continuous in an error of its own, so it can read anything between its two ends.
            own = [e for e in self.noise if mentions([entry], e) and mentions(entries.values(), e) == 1][:1]
            a, b = (evaluate(entry["is"], known | {e: self.noise[e][k] for e in own}, count) for k in (0, 1))
            row[column] = np.nan
            if is_defined(a)[0] and rng.random() < 0.9:
                lo, width = np.where(a < b, a, b), abs(a - b)
                tried = [a[0], b[0]] if not is_wild else [a[0] + pick(rng, width[0], 9 * width[0], abs(a[0]) + 1)]
                over = [turned(y - lo) if entry.get("angle") else y - lo for y in tried]
                held = [(rest >= 0) & (rest <= width) for rest in over]
                best = max(range(len(tried)), key=lambda k, held=held: held[k].sum() * rng.uniform(0.3, 1))
                row[column] = float(tried[best] + (pick(rng, -1, 0, 3) * TURN if entry.get("angle") else 0))
                fits &= held[best]
        fits[0] |= not is_wild
        self.rows.append((name, len(self.times), row))
        self.spent[name] = np.column_stack([spent, ~fits])
        self._keep(fits | can_spend)

    def log(self):
        tables = {name: {c: [] for c in ("time", "p", "t", *entries)} for name, entries in self.model["sensors"].items()}
        for name, _, row in self.rows:
            for column, value in row.items():
                tables.setdefault(name, {}).setdefault(column, []).append(value)
        return {name: {c: floats(v) for c, v in table.items()} for name, table in tables.items()}
