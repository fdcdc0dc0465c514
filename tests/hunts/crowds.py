"""Many exact trajectories that share one log, with their noise at its bounds.

Each reading is a leader's, with the sensor's error at a bound. Trajectories that could not have given it are
dropped, or spend an outlier, and copies of the others take their place.
"""

import re
from decimal import Decimal

import numpy as np

from hunts.exact import (
    TURN,
    TooLargeError,
    above,
    below,
    decimals,
    evaluate,
    floats,
    is_defined,
    pick,
    turned,
)
from hunts.tally import Points

SHARES = decimals([0] * 6 + [1] * 6 + [0.5, 0.1, 0.9, 0.999, 0.001, 0.37])
MAX_AGE, UNKNOWN = Decimal("0.2345"), (-15, 11)


def mentions(formulas, name):
    return sum(bool(re.search(rf"\b{name}\b", str(formula))) for formula in formulas)


class Crowd:
    """`filtered` and `smoothed` have each step's states and outputs. The steps after `logged` lie ahead."""

    tenth, evaluate = Decimal("0.1"), staticmethod(evaluate)  # inputs and columns are whole tenths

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
        self.x = self._start(first)
        self._simulate(steps)
        for k, entry in enumerate(model["start"].values()):
            if rng.random() < 0.15:
                ends = [
                    Decimal(end(points.exact[:, k])) for points in self.filtered for end in (np.min, np.max)
                ]
                entry["always"] = [float(below(min(ends))), float(above(max(ends)))]

    def _start(self, first):
        x, reach = {}, self.rng.choice(decimals([1, 1, 0.1, 0.001]), self.size)
        for name, value in first.items():
            lo, hi = self._ends(self.model["start"][name].get("within", [-np.inf, np.inf]), value)
            value = min(max(value, lo), hi)
            x[name] = value + reach * (self._between(lo, hi, self.size) - value)
        return x

    def _between(self, lo, hi, count):
        return self.rng.choice(lo + (hi - lo) * SHARES, count)

    def _points(self, values):
        return Points(values)

    @staticmethod
    def _ends(bounds, middle):
        far = 3 * abs(middle) + 7
        return [
            middle + side * far if np.isinf(end) else decimals(end)
            for side, end in zip((-1, 1), bounds, strict=True)
        ]

    def _simulate(self, steps):
        rng, motion = self.rng, self.model["motion"].values()
        has_input, has_dt = mentions(motion, "u"), mentions(motion, "dt")
        holes, ages = has_input and rng.random() < 0.3, has_input and has_dt and rng.random() < 0.2
        if holes or ages:
            unknown = {"u": [float(end * self.tenth) for end in UNKNOWN]}
            self.model["files"] = {
                "drive": {"unknown": unknown} | ({"max_age": float(MAX_AGE)} if ages else {})
            }
        time = decimals(pick(rng, 0, 0, -3.3, 1_700_000_000.123))
        tick, u, given = decimals(pick(rng, 0.0625, 0.1, 0.001)), None, time
        self.filtered, self.times, self.logged, parents = [], [], steps, []
        for step in range(steps + 2 * bool(motion)):
            count = len(self.rows)
            for name in self.model["sensors"] if step < steps else ():
                for _ in range(
                    pick(rng, 1, 1, 2) * (rng.random() < self.rate) if motion else pick(rng, 2, 5, 12)
                ):
                    self._read(name, time)
            is_stamp = any(
                not np.isnan(row[y])
                for name, _, row in self.rows[count:]
                for y in self.model["sensors"][name]
            )
            if motion and step < steps and not (step and is_stamp and rng.random() < 0.3):
                u, given = (
                    None if holes and rng.random() < 0.3 else int(rng.integers(-10, 11)) * self.tenth,
                    time,
                )
                self.rows.append(
                    ("drive", step, {"time": float(time), "u": np.nan if u is None else float(u)})
                )
            outputs = [self.evaluate(f, self.x, len(self.origins)) for f in self.model["outputs"].values()]
            self.filtered.append(self._points(np.stack([*self.x.values(), *outputs], axis=1)))
            self.times.append(float(time))
            parents.append(self.origins)
            self.wrong = (
                {name: spent.all(axis=0) for name, spent in self.spent.items()}
                if step < steps
                else self.wrong
            )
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
            draws[name] = self._between(lo, hi, len(self.origins))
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
        u = self._between(*(end * self.tenth for end in UNKNOWN), self.size) if u is None else u
        known = self.x | self._draws() | {"dt": dt, "u": u}
        self.x |= {name: self.evaluate(f, known, self.size) for name, f in self.model["motion"].items()}
        self._keep(np.all([is_defined(x) for x in self.x.values()], axis=0))
        return len(self.origins)

    def _read(self, name, time):
        rng, entries, count = self.rng, self.model["sensors"][name], len(self.origins)
        budget, spent = self.budgets.get(name, {"at_most": 0}), self.spent[name]
        can_spend = spent[:, 1 - budget.get("of", 1) :].sum(axis=1) < budget["at_most"]
        cells = {"p": int(rng.integers(31)) * self.tenth, "t": int(rng.integers(-20, 20)) * self.tenth}
        row = {column: float(value) for column, value in (cells | {"time": time}).items()}
        known, fits = self.x | self._draws() | cells, np.ones(count, bool)
        is_wild = can_spend[0] and rng.random() < 0.3
        for column, entry in entries.items():
            # A formula is continuous in an error of its own, so it can read anything between its two ends.
            own = [e for e in self.noise if mentions([entry], e) and mentions(entries.values(), e) == 1][:1]
            a, b = (
                self.evaluate(entry["is"], known | {e: self.noise[e][k] for e in own}, count) for k in (0, 1)
            )
            row[column] = np.nan
            if is_defined(a)[0] and rng.random() < 0.9:
                lo, width = np.where(a < b, a, b), abs(a - b)
                tried = (
                    [a[0], b[0]] if not is_wild else [a[0] + pick(rng, width[0], 9 * width[0], abs(a[0]) + 1)]
                )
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
        tables = {
            name: {c: [] for c in ("time", "p", "t", *entries)}
            for name, entries in self.model["sensors"].items()
        }
        for name, _, row in self.rows:
            for column, value in row.items():
                tables.setdefault(name, {}).setdefault(column, []).append(value)
        return {name: {c: floats(v) for c, v in table.items()} for name, table in tables.items()}


class Lattice(Crowd):
    """The same in 64-bit integers, for thousands at once. A state is (whole + offset) * unit."""

    tenth = 1

    def __init__(self, rng, model, size, steps):
        names, power = [*model["start"]], rng.integers(-30, 31, len(model["start"]))
        self.units = 2.0 ** pick(rng, power, power, 0 * power + power[0])
        self.offsets = rng.choice([0, 0, 5_400_123_410, 1_700_000_000_000], len(names))
        super().__init__(rng, model, None, size, steps)
        views = {}
        for x, unit, offset in zip(names, self.units.tolist(), self.offsets.tolist(), strict=True):
            views[x] = f"({x} / {unit!r} - {offset})"
            model["start"][x]["within"] = [(end + offset) * unit for end in model["start"][x]["within"]]
            model["motion"][x] = f"{unit!r} * ({offset} + {model['motion'][x]})"
        for table in (model["motion"], model["outputs"], *model["sensors"]["s"].values()):
            table |= {key: re.sub(r"\bx\d", lambda x: views[x[0]], formula) for key, formula in table.items()}

    @staticmethod
    def evaluate(formula, values, count):
        functions = {"min": np.minimum, "max": np.maximum, "where": np.where, "clip": np.clip}
        return np.full(count, eval(formula, functions, values), dtype=np.int64)

    def _start(self, _):
        return {x: self._between(*entry["within"], self.size) for x, entry in self.model["start"].items()}

    def _between(self, lo, hi, count):
        return self.rng.integers(2 * lo - hi, 2 * hi - lo + 1, count).clip(lo, hi)

    @staticmethod
    def _ends(bounds, _):
        return bounds

    def _points(self, values):
        if abs(values[:, : (n := len(self.units))]).max() > 2**20:  # so that doubles hold products exactly
            raise TooLargeError
        return Points(np.hstack([(values[:, :n] + self.offsets) * self.units, values[:, n:]]))
