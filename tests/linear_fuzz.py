"""Random linear models, each with a log from a trajectory in exact rationals whose noise is at its bounds."""

from fractions import Fraction

import numpy as np

import uvar as uv

INF = np.inf


class Case:
    """A term is (coefficient, known factor or None, variable or None)."""

    def __init__(self, seed, decades, steps=None):
        self.rng = rng = np.random.default_rng(seed)
        n = self.pick(1, 2, 2, 3, 3, 4, 6)
        self.units = {f"x{k}": 10.0 ** int(rng.integers(-decades, decades + 1)) for k in range(n)}
        self.noise, self.outliers = {}, rng.random() < 0.2
        kind, quiet = self.pick("chain", "dense", "sparse", "still", "turn"), self.pick(0, 0, 0.5, 1)
        A = rng.normal(size=(n, n)) * (rng.random((n, n)) < (0.4 if kind == "sparse" else 1))
        A = np.round(A * self.pick(0.01, 0.5, 1, 1, 1.5) / max(*abs(np.linalg.eigvals(A)), 0.5), 3)
        A = {"chain": np.eye(n) + np.eye(n, k=1), "still": np.eye(n), "turn": np.linalg.qr(A)[0]}.get(kind, A)
        self.motion = {}
        for (x, unit), row in zip(self.units.items(), A, strict=True):
            self.motion[x] = self.terms(row, unit, "dt" if kind == "chain" else self.pick(None, None, "u"), x)
            if rng.random() >= quiet:
                self.motion[x] += self.errors(f"w{x}", "w", 0.1 * unit) + [(unit, "u", None)] * self.pick(
                    0, 1
                )
        self.sensors, quiet = {}, self.pick(0, 0, 0.3, 1)
        for s in "ab"[: self.pick(1, 2)]:
            self.sensors[s] = {}
            for k in range(self.pick(1, 1, 2, 3)):
                row = np.round(rng.normal(size=n), 2) * (rng.random(n) < 0.5)
                row[rng.integers(n)] = 1
                unit = 10.0 ** int(rng.integers(-decades, decades + 1))
                terms = self.terms(row, unit, self.pick(None, "t"))
                self.sensors[s][f"y{k}"] = terms + (self.errors(f"{s}{k}", s, unit) * (rng.random() >= quiet))
        self.outputs = {"out": self.terms(rng.normal(size=n), 1.0, None)} if rng.random() < 0.4 else {}
        self.simulate(steps or self.pick(6, 15, 30, 30, 80))

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def terms(self, row, unit, factor, plain=None):
        return [
            (float(a * (unit / own)), None if x == plain else self.pick(factor, factor, None), x)
            for a, (x, own) in zip(row, self.units.items(), strict=True)
            if a
        ]

    def errors(self, own, shared, unit):
        names = self.pick([own], [own], [shared], [own, shared])
        for name in names:
            ends = self.pick(
                *[(-1, 1), (-1, 1), (0.25, 1), (-1e-7, 1e-7)] * 3, (0, INF), (-INF, INF), (-1e12, 1)
            )
            self.noise.setdefault(f"e_{name}", ends)
        return [(float(unit * self.pick(1, -0.3)), None, f"e_{name}") for name in names]

    def draw(self):
        """Each noise keeps its side for a while, which drives the truth to the edge of the set."""
        for name in self.noise:
            self.sides[name] = self.sides.get(name, 0) ^ (self.rng.random() < self.restless)
        ends = {name: self.noise[name][side] for name, side in self.sides.items()}
        return {
            name: Fraction(repr(end)) if abs(end) < INF else 1000 if end > 0 else -7
            for name, end in ends.items()
        }

    def simulate(self, steps):
        rng, offset, rate = self.rng, self.pick(0, 0, 5400123.41), self.pick(1, 1, 0.6, 0.15)
        self.sides, self.restless, gaps = {}, self.pick(0.02, 0.2, 0.5), self.pick(0, 0, 0.3)
        if any(factor == "u" and x for terms in self.motion.values() for _, factor, x in terms):
            gaps = 0  # or the model would not be linear
        x = {name: Fraction(unit * (offset + rng.normal())) for name, unit in self.units.items()}
        self.start, room = {}, self.pick([0, 5], [5], [0, 5, INF], [INF], [0, 1e9, 1e30, 1e200])
        for name, unit in self.units.items():
            self.start[name] = [float(x[name]) + side * unit * self.pick(*room) for side in (-1, 1)]
        self.log = {s: {name: [] for name in ("time", "t", *lines)} for s, lines in self.sensors.items()}
        self.log["drive"], self.truth, time = {"time": [], "u": []}, [], 0
        for step in range(steps):
            self.truth.append([*x.values(), *(value(terms, x) for terms in self.outputs.values())])
            for s, lines in self.sensors.items():
                for _ in range(self.pick(1, 1, 1, 2) * (step == 0 or rng.random() < rate)):
                    known = (
                        x
                        | self.draw()
                        | {"t": Fraction(self.pick(0, 1, *rng.integers(-20, 20, 4).tolist()), 10)}
                    )
                    wrong = self.outliers and s == "a" and len(self.log[s]["t"]) % 6 == 3
                    row = {y: float(value(terms, known)) * (1 + 0.3 * wrong) for y, terms in lines.items()}
                    row = {y: np.nan if step and rng.random() < 0.1 else v for y, v in row.items()}
                    for name, cell in (row | {"time": time, "t": float(known["t"])}).items():
                        self.log[s][name].append(cell)
            dt, u = Fraction(self.pick(1, 1, 2, 9), 8), Fraction(self.pick(-1, 1, 1, 0.5))
            self.log["drive"]["time"].append(time)
            self.log["drive"]["u"].append(np.nan if abs(u) == 1 and rng.random() < gaps else float(u))
            known, time = x | self.draw() | {"dt": dt, "u": u}, time + float(dt)
            x = {name: value(terms, known) for name, terms in self.motion.items()}
        self.gaps = gaps

    def system(self):
        states = {x: {"within": ends} for x, ends in self.start.items()}
        for state, path in zip(states.values(), zip(*self.truth, strict=True), strict=False):
            if self.rng.random() < 0.15:
                state["always"] = [np.nextafter(float(min(path)), -INF), np.nextafter(float(max(path)), INF)]
        text = str([self.motion, self.sensors])
        return uv.System(
            states,
            formulas(self.motion),
            {s: formulas(lines) for s, lines in self.sensors.items()},
            inputs=["drive"],
            noise={e: {"within": ends, "shared": True} for e, ends in self.noise.items() if repr(e) in text},
            outputs=formulas(self.outputs),
            outliers={"a": {"at_most": 1, "of": 5}} if self.outliers else {},
            files={"drive": {"unknown": {"u": [-1, 1]}}} if self.gaps and "'u'" in text else {},
        )

    def misses(self, run):
        """The (step, quantity) pairs at which a run leaves out the truth."""
        bounds = zip(run.lo.tolist(), self.truth, run.hi.tolist(), strict=True)
        return [
            (step, k)
            for step, row in enumerate(bounds)
            for k, (lo, true, hi) in enumerate(zip(*row, strict=True))
            if not lo <= true <= hi
        ]


def value(terms, known):
    return sum(Fraction(repr(a)) * known.get(factor, 1) * known.get(x, 1) for a, factor, x in terms)


def formulas(lines):
    return {
        name: " + ".join(" * ".join([repr(a), *filter(None, rest)]) for a, *rest in terms) or "0"
        for name, terms in lines.items()
    }
