"""Many exact trajectories that share one log, with their noise at its bounds.

Each reading is a leader's, with the sensor's error at a bound. Trajectories that could not have given it are
dropped, or spend an outlier, and copies of the others take their place.
"""

import re
from decimal import Decimal
from types import SimpleNamespace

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
from hunts.floors import Floor
from hunts.tally import Points

MAX_AGE, UNKNOWN = Decimal("0.2345"), (-15, 11)


def mentions(formulas, name):
    return sum(bool(re.search(rf"\b{name}\b", str(formula))) for formula in formulas)


class Crowd:
    """`filtered` has each step's states and outputs. The steps after `logged` lie ahead.

    `world` has any exact `tables` and `floor`. If `is_faulty`, more rows are wrong than the model allows.
    """

    tenth, evaluate = Decimal("0.1"), staticmethod(evaluate)  # inputs and columns are whole tenths

    def __init__(self, rng, model, first, world, size, steps, is_faulty=False):
        self.rng, self.model, self.size, self.is_faulty = rng, model, size, is_faulty
        self.tables, self.floor = world.get("tables", {}), world.get("floor")
        self.noise = {name: self._ends(entry["within"], 0) for name, entry in model["noise"].items()}
        self.budgets = model["outliers"] = {
            name: {"at_most": pick(rng, 1, 1, 2)} | pick(rng, {}, {"of": 3}, {"of": 6})
            for name in model["sensors"]
            if rng.random() < 0.2
        }
        self.spent = {name: np.zeros((size, 0), bool) for name in model["sensors"]}
        self.rows, self.origins, self.draws = [], np.arange(size), {}
        self.restless, self.rate = pick(rng, 0, 0.1, 0.5), pick(rng, 1, 1, 0.5, 0.2)
        self.wildness = pick(rng, 0.05, 0.2, 0.6) if is_faulty else 0.3
        self.x = self._start(first)
        if not self._settle():
            raise TooLargeError
        self._simulate(steps)
        for k, entry in enumerate(model["start"].values()):
            if rng.random() < 0.15:
                ends = [
                    Decimal(end(points.exact[:, k])) for points in self.filtered for end in (np.min, np.max)
                ]
                entry["always"] = [float(below(min(ends))), float(above(max(ends)))]

    def smoothed(self, rows=slice(None)):
        """At each step, the ancestors of some of the last step's trajectories."""
        steps = []
        for points, origins in zip(self.filtered[::-1], self.parents[::-1], strict=True):
            steps.insert(0, points.take(rows))
            rows = np.unique(origins[rows])
        return steps

    def fitting(self, step, believed):
        """Which trajectories keep to the model's budgets, if only these rows of each sensor are believed."""
        fits = True
        for name, spent in self.misses[step].items():
            budget = self.budgets.get(name, {"at_most": 0})
            sums = (spent & np.isin(range(spent.shape[1]), believed.get(name, ()))).cumsum(axis=1)
            if of := budget.get("of"):
                sums[:, of:] = sums[:, of:] - sums[:, :-of]
            fits = fits & (sums <= budget["at_most"]).all(axis=1)
        return fits

    def _start(self, first):
        x, reach = {}, self.rng.choice(decimals([1, 1, 0.1, 0.001]), self.size)
        for name, value in first.items():
            lo, hi = self._ends(self.model["start"][name].get("within", [-np.inf, np.inf]), value)
            value = min(max(value, lo), hi)
            x[name] = value + reach * (self._between(lo, hi, self.size) - value)
        return x

    def _between(self, lo, hi, count):
        shares = [0, 1000] * 16 + [1, 999, 500, *self.rng.integers(1000, size=13).tolist()]
        return self.rng.choice(lo + (hi - lo) / 1000 * np.array(shares, object), count)

    def _points(self, values):
        return Points(values)

    @staticmethod
    def _ends(bounds, middle):
        far = 3 * abs(middle) + Decimal(7)
        return [
            middle + side * far if np.isinf(end) else decimals(end)
            for side, end in zip((-1, 1), bounds, strict=True)
        ]

    def _simulate(self, steps):
        rng, motion = self.rng, self.model["motion"].values()
        names, has_dt = [u for u in "ur" if mentions(motion, u)], mentions(motion, "dt")
        holes, ages = names and rng.random() < 0.3, names and has_dt and rng.random() < 0.2
        if holes or ages:
            unknown = {u: [float(end * self.tenth) for end in UNKNOWN] for u in names}
            self.model["files"] = {
                "drive": {"unknown": unknown} | ({"max_age": float(MAX_AGE)} if ages else {})
            }
        time = decimals(pick(rng, 0, 0, -3.3, 1_700_000_000.123))
        tick, given = decimals(pick(rng, 0.0625, 0.1, 0.001, 0.3)), time
        self.filtered, self.times, self.parents, self.misses = [], [], [], []
        for step in range(steps + 2 * bool(motion)):
            is_stamp = False
            for name in self.model["sensors"] if step < steps else ():
                for _ in range(
                    pick(rng, 1, 1, 2) * (rng.random() < self.rate) if motion else pick(rng, 2, 5, 12)
                ):
                    is_stamp |= self._read(name, time)
            if motion and step < steps and not (step and is_stamp and rng.random() < 0.3):
                inputs = {u: self._tenths(-10, 11) for u in "ur" if not holes or rng.random() < 0.7}
                given = time
                self.rows.append(("drive", step, {"time": time, "u": np.nan, "r": np.nan} | inputs))
            outputs = [self.evaluate(f, self.x, len(self.origins)) for f in self.model["outputs"].values()]
            self.filtered.append(self._points(np.stack([*self.x.values(), *outputs], axis=1)))
            self.times.append(float(time))
            self.parents.append(self.origins)
            self.misses.append(dict(self.spent))
            dt = tick * (pick(rng, 1, 1, 2, 7) if step < steps - 1 else 1)
            time += dt
            if motion and not self._move(dt, {} if ages and time - given > MAX_AGE else inputs):
                break
        self.logged = min(steps, len(self.times))

    def _tenths(self, lo, hi):
        return int(self.rng.integers(lo, hi)) * self.tenth

    def _known(self, formulas, restless, row=None):
        """Each trajectory keeps a noise for a while, so it reaches the edge. The leader's is at a bound."""
        count = len(self.origins)
        for name, (lo, hi) in self.noise.items():
            if mentions(formulas, name):
                fresh = self._between(lo, hi, count)
                fresh[0] = pick(self.rng, lo, hi)
                changes = self.rng.random(count) < restless
                self.draws[name] = np.where(changes, fresh, self.draws.get(name, fresh))
        tables = {
            name: SimpleNamespace(
                **{c: v[row] if "k" in table and row is not None else v for c, v in table.items()}
            )
            for name, table in self.tables.items()
        }
        return self.x | self.draws | tables | {"floor": self.floor, "ray": Floor.ray}

    def _keep(self, rows):
        self.origins = self.origins[rows]
        self.x, self.draws, self.spent = (
            {name: values[rows] for name, values in own.items()} for own in (self.x, self.draws, self.spent)
        )

    def _settle(self):
        self._keep(np.all([is_defined(x) for x in self.x.values()], axis=0))
        if self.floor and self.floor.confines:
            self._keep(self.floor.holds(self.x["x"], self.x["y"]))
        return len(self.origins)

    def _move(self, dt, inputs):
        count, motion = len(self.origins), self.model["motion"]
        self.origins = np.arange(count)
        self._keep(np.concatenate([self.origins, self.rng.integers(count, size=self.size - count)]))
        unknown = {u: self._between(*(end * self.tenth for end in UNKNOWN), self.size) for u in "ur"}
        restless = np.where(
            np.arange(self.size) < count, self.restless, 0.8
        )  # or the copies would stay alike
        known = self._known(motion.values(), restless) | unknown | inputs | {"dt": dt}
        self.x |= {name: self.evaluate(f, known, self.size) for name, f in motion.items()}
        return self._settle()

    def _read(self, name, time):
        """Add a row. False if it is empty."""
        rng, entries, count = self.rng, self.model["sensors"][name], len(self.origins)
        budget, spent = self.budgets.get(name, {"at_most": 0}), self.spent[name]
        can_spend = spent[:, 1 - budget.get("of", 1) :].sum(axis=1) < budget["at_most"]
        row = {"time": time, "p": self._tenths(0, 31), "t": self._tenths(-20, 20), "k": int(rng.integers(3))}
        known = self._known(entries.values(), self.restless, row["k"]) | row
        is_wild, fits = (
            (can_spend[0] or self.is_faulty) and rng.random() < self.wildness,
            np.ones(count, bool),
        )
        for column, entry in entries.items():
            # A formula is continuous in an error of its own, so it can read anything between its two ends.
            own = [e for e in self.noise if e[0] == "e" and mentions([entry], e)]
            own = [e for e in own if mentions(entries.values(), e) == 1][:1]
            ends = {e: np.array(self.noise[e])[:, None] for e in own}
            a, b = self.evaluate(entry["is"], known | ends, (2, count))
            row[column] = np.nan
            if is_defined(a)[0] and rng.random() < 0.9:
                lo, width = np.where(a < b, a, b), abs(a - b)
                tried = (
                    [a[0], b[0]] if not is_wild else [a[0] + pick(rng, width[0], 9 * width[0], abs(a[0]) + 1)]
                )
                over = [turned(y - lo) if entry.get("angle") else y - lo for y in tried]
                held = [(rest >= 0) & (rest <= width) for rest in over]
                best = max(range(len(tried)), key=lambda k, held=held: held[k].sum() * rng.uniform(0.3, 1))
                row[column] = tried[best] + (pick(rng, -1, 0, 3) * TURN if entry.get("angle") else 0)
                fits &= held[best]
        fits[0] |= not is_wild
        self.rows.append((name, len(self.times), row))
        self.spent[name] = np.column_stack([spent, ~fits])
        self._keep(fits | can_spend | (self.is_faulty and rng.random(count) < 0.05 + is_wild))
        return any(row[column] == row[column] for column in entries)

    def log(self, convert=floats):
        tables = {
            name: {c: [] for c in ("time", *"ptk", *entries)}
            for name, entries in self.model["sensors"].items()
        }
        for name, _, row in self.rows:
            for column, value in row.items():
                tables.setdefault(name, {}).setdefault(column, []).append(value)
        return {
            name: {c: convert(v) for c, v in table.items()} for name, table in (tables | self.tables).items()
        }


class Lattice(Crowd):
    """The same in 64-bit integers, for thousands at once. A state is (whole + offset) * unit."""

    tenth = 1

    def __init__(self, rng, model, *rest):
        names, power = [*model["start"]], rng.integers(-30, 31, len(model["start"]))
        self.units = 2.0 ** pick(rng, power, power, 0 * power + power[0])
        self.offsets = rng.choice([0, 0, 5_400_123_410, 1_700_000_000_000], len(names))
        super().__init__(rng, model, *rest)
        views = {}
        for x, unit, offset in zip(names, self.units.tolist(), self.offsets.tolist(), strict=True):
            views[x] = f"({x} / {unit!r} - {offset})"
            model["start"][x]["within"] = [(end + offset) * unit for end in model["start"][x]["within"]]
            if model["motion"]:
                model["motion"][x] = f"{unit!r} * ({offset} + {model['motion'][x]})"
        for table in (model["motion"], model["outputs"], *model["sensors"]["s"].values()):
            table |= {key: re.sub(r"\bx\d", lambda x: views[x[0]], formula) for key, formula in table.items()}

    @staticmethod
    def evaluate(formula, values, shape):
        functions = {"min": np.minimum, "max": np.maximum, "where": np.where, "clip": np.clip}
        return np.full(shape, eval(formula, functions, values), dtype=np.int64)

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
