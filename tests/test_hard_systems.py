"""Awkward systems, each checked against a cloud of feasible trajectories that crowds the set's boundary."""

import dataclasses
import functools
import math
import re

import numpy as np
import pytest

import uvar as uv

both = pytest.mark.parametrize("engine", ["sets", "box"])
INF, TURN = math.inf, 2 * math.pi
PLAIN = {
    **{name: getattr(np, name) for name in ("sin", "cos", "tanh", "exp", "log", "sqrt", "hypot", "where")},
    "atan2": np.arctan2,
    "min": np.minimum,
    "max": np.maximum,
    "wrap": lambda a: (a + np.pi) % TURN - np.pi,
}
# Plain states are a, b and c, angles s and t, and noises v and w. The input is u, and p comes with a row.
MOTIONS = (
    "{x}", "{a}", "-{a}", "0", "w", "{x} + w", "{x} + {a} / 4", "{x} + {a} / 4 + v", "{a} + {b} + w",
    "0.8 * {x} - 0.6 * {a} + v", "2 * {x} + {a}", "{x} / 64 + w", "{x} + u * cos({t})", "{x} + u * {a} + w",
    "{x} + (u + v) * sin({t})", "{x} * (1 + v)", "{x} - sin({t}) / 4", "{x} + {a} * cos({t}) / 2",
    "where({a} > 0, sqrt({a}), {x}) + w", "where({x} > 1, log({x} - 1), {x} + 0.5)", "sqrt({x} + 2) + v",
    "{x} + tanh({a} * {b}) / 2", "max({x} + v, {a})", "where(u > 0, {a}, {x})", "{x} * {a} / 2 + w",
)  # fmt: skip
TURNS = (
    "{x}", "{x} + w", "{x} + u + v", "{x} + {a}", "{x} + {a} / 4 + w", "wrap({x} + {a} / 2)", "{t} + v",
    "{x} + {t}", "-{x} + u", "2 * {x}", "{x} + sin({t} - {x}) / 2", "atan2({a}, {b})", "{a} + w",
    "{x} + 700 * u", "{x} + 3 + {a} / 8",
)  # fmt: skip
READINGS = (
    "{a}", "{a} - {b}", "{a} + {b} / 2 + {c}", "hypot({a} - p, {b})", "hypot({a} + {b}, {b} - p)",
    "hypot({a} - 40, {b} + p)", "{a}**2", "sin(3 * {a})", "cos({t})", "{a} + sin({t})", "sqrt({a} + {b} + 3)",
    "log({a} + 3) + {b}", "where({a} > 0, log({a}), {b})", "where(p > 0, hypot({a}, {b}), sqrt({a} - {b}))",
    "where({a} > {b}, atan2({a}, {b}), hypot({a} - 1, {b}))", "atan2({a} - p, {b})", "abs({a}) - abs({b})",
    "hypot({a} + cos({t}) - p, {b} + sin({t}))", "hypot({a}, sqrt({b} + 2))", "{a} / ({b} - p)",
    "exp({a}) + {b}", "{a} * {b}",
)  # fmt: skip
BEARINGS = ("{t}", "2 * {t}", "{t} - {s}", "atan2({a} - p, {b}) - {t}", "{t} + {a}", "-atan2({a}, {b} + p)")


class Cloud:
    """A random system, a log, and at each step many states that explain the log so far."""

    def __init__(self, seed, steps=12, size=600, plain=None):
        self.rng = rng = np.random.default_rng(seed)
        self.size = size
        self.plain = [f"x{k}" for k in range(plain or rng.integers(1, 5))]
        self.angles = [f"t{k}" for k in range(rng.choice([0, 0, 1, 1, 2, 3]))]
        # Trajectories are followed in plain units, and the system sees them scaled and shifted.
        odd = rng.random() < 0.3
        self.scale = {x: 2.0 ** int(rng.integers(-30, 31) * odd) for x in self.plain}
        self.offset = {x: self.scale[x] * int(rng.choice([0, 5_400_000]) * odd) for x in self.plain}
        self.noise = {name: self._range(0.25, [0, 0.25, 1, 1]) for name in "vw"}
        if rng.random() < 0.1:
            self.noise["w"] = [(-INF, INF), (0, INF)][rng.integers(2)]
        self.motion = {x: self._fill(MOTIONS, x) for x in self.plain if rng.random() < 0.85}
        self.motion |= {t: self._fill(TURNS, t) for t in self.angles if rng.random() < 0.85}
        self.sensors = {
            f"f{k}": {f"y{k}{j}": self._formula() for j in range(rng.integers(1, 3))}
            for k in range(rng.integers(1, 4))
        }
        self.errors = {y: self._range(1, [0.1, 0.5, 1.5]) for part in self.sensors.values() for y in part}
        self.outputs = {f"out{k}": self._formula(p="1") for k in range(2)}
        self.start, self.always = {}, {}
        for x in self.plain + self.angles:
            middle = rng.choice([0, 3, -3.25, 20]) if x in self.angles else 0
            lo, hi = middle + self._range(2, [0, 0.1, 1, 1])
            self.start[x] = (-INF if rng.random() < 0.15 else lo, INF if rng.random() < 0.15 else hi)
            if rng.random() < 0.2:
                self.always[x] = (lo - rng.integers(1, 3), hi + 0.5)
        with np.errstate(all="ignore"):
            self._simulate(steps)

    def _range(self, reach, factors):
        lo, hi = np.sort(self.rng.choice(17, 2, replace=False) - 8) / 8
        return np.array([lo, hi]) * reach * self.rng.choice(factors)

    def _fill(self, templates, own=None):
        def some(pool, keys):
            return dict(zip(keys, self.rng.choice(pool, len(keys), len(pool) < len(keys)), strict=True))

        names = some(self.plain, "abc") | some(self.angles or self.plain, "st")
        return self.rng.choice(templates).format(x=own, **names)

    def _formula(self, p="p"):
        is_angle = bool(self.rng.random() < 0.3)
        return re.sub(r"\bp\b", p, self._fill(BEARINGS if is_angle else READINGS)), is_angle

    def _draw(self, bounds):
        lo, hi = bounds
        lo, hi = (lo if lo > -INF else min(hi, 0) - 6), (hi if hi < INF else max(lo, 0) + 6)
        return np.clip(lo + (hi - lo) * self.rng.uniform(-1, 2, self.size), lo, hi)

    def _value(self, formula, values):
        return eval(formula, dict(PLAIN), values) + np.zeros(self.size)

    def _simulate(self, steps):
        rng, self.clouds = self.rng, []
        self.log = {
            name: {"time": [], "p": [], **{y: [] for y in part}} for name, part in self.sensors.items()
        }
        self.inputs = np.where(rng.random(steps) < 0.2, np.nan, rng.integers(-8, 9, steps) / 8)
        state = {x: self._draw(bounds) for x, bounds in self.start.items()}
        for k in range(steps):
            if k:
                u = self._draw((-1, 1)) if np.isnan(self.inputs[k - 1]) else self.inputs[k - 1]
                known = state | {"u": u} | {name: self._draw(b) for name, b in self.noise.items()}
                state = state | {x: self._value(f, known) for x, f in self.motion.items()}
            alive = np.all([np.abs(value) < 1e6 for value in state.values()], axis=0)
            for x, (lo, hi) in self.always.items():
                above = (state[x] - lo) % TURN if x in self.angles else state[x] - lo
                alive &= (above > 1e-7) & (above < hi - lo - 1e-7)
            if not alive.any():
                return
            for name in (name for name in self.sensors if k == 0 or rng.random() < 0.5):
                alive = self._read(name, k, state, alive)
            chosen = rng.choice(np.flatnonzero(alive), self.size)
            state = {x: value[chosen] for x, value in state.items()}
            self.clouds.append([*state.values(), *(self._value(f, state) for f, _ in self.outputs.values())])

    def _read(self, name, time, state, alive):
        row = {"time": time, "p": self.rng.integers(-8, 9) / 4}
        for y, (formula, is_angle) in self.sensors[name].items():
            value, (lo, hi) = self._value(formula, state | row), self.errors[y]
            reading = value[self.rng.choice(np.flatnonzero(alive))] + self.rng.uniform(lo, hi)
            above = (reading - value - lo) % TURN if is_angle else reading - value - lo
            fits = alive & (above > 1e-7) & (above < hi - lo - 1e-7)
            row[y], alive = (reading, fits) if fits.any() and self.rng.random() < 0.8 else (np.nan, alive)
        for key, value in row.items():
            self.log[name][key].append(value)
        return alive

    def _seen(self, formula):
        return re.sub(r"x\d+", lambda x: f"(({x[0]} - {self.offset[x[0]]}) / {self.scale[x[0]]})", formula)

    def _outer(self, x, value):
        return np.asarray(value) * self.scale.get(x, 1) + self.offset.get(x, 0)

    @functools.cached_property
    def system(self):
        start = {
            x: {"angle": x in self.angles, "within": self._outer(x, bounds)}
            | ({"always": self._outer(x, self.always[x])} if x in self.always else {})
            for x, bounds in self.start.items()
        }
        motion = {
            x: f"({self._seen(f)}) * {self.scale.get(x, 1)} + {self.offset.get(x, 0)}"
            for x, f in self.motion.items()
        }
        noise = self.noise | {f"e{y}": bounds for y, bounds in self.errors.items()}
        return uv.System(
            start,
            motion,
            {
                name: {y: {"is": f"{self._seen(f)} + e{y}", "angle": angle} for y, (f, angle) in part.items()}
                for name, part in self.sensors.items()
            },
            inputs=["drive"],
            noise={name: {"within": bounds, "shared": True} for name, bounds in noise.items()},
            outputs={y: {"is": self._seen(f), "angle": angle} for y, (f, angle) in self.outputs.items()},
            files={"drive": {"unknown": {"u": [-1, 1]}}} if re.search(r"\bu\b", str(motion)) else {},
        )

    def track(self, engine, **options):
        steps = len(self.clouds)
        drive = {"time": np.arange(steps), "u": self.inputs[:steps]}
        return uv.track(self.system, {"drive": drive, **self.log}, engine, **options)

    def escape(self, run, k):
        """A quantity whose bounds at step k miss part of the cloud, beyond the cloud's own rounding."""
        for j, (name, values) in enumerate(zip(run.names, self.clouds[k], strict=True)):
            values = values[np.abs(values) < 1e6]
            slack = 1e-7 * (1 + np.abs(values)) * self.scale.get(name, 1)
            above = self._outer(name, values) - run.lo[k, j] + slack
            above = above % TURN if run.angles[j] else above
            below = self._outer(name, values) - slack <= run.hi[k, j]
            below = above <= run.hi[k, j] - run.lo[k, j] + 2 * slack if run.angles[j] else below
            if not np.all((above >= 0) & below) or not run.lo[k, j] <= run.estimate[k, j] <= run.hi[k, j]:
                return name
        return "the set" if run.sets and not self._in_set(run.sets[k], k) else None

    def _in_set(self, cells, k):
        points = np.array(
            [self._outer(x, values) for x, values in zip(self.start, self.clouds[k], strict=False)]
        )
        slack = 1e-7 * np.array([self.scale.get(x, 1) for x in self.start])
        stretch = (np.abs(cells.frames) * slack[cells.planes][:, None]).sum(axis=(1, 2))
        wider = dataclasses.replace(
            cells, boxes=cells.boxes + np.outer(slack, [-1, 1]), polygons=cells.polygons + stretch[:, None]
        )
        return all(map(wider.contains, points.T[np.unique([points.argmin(axis=1), points.argmax(axis=1)])]))

    def spoil(self, share):
        """Make some rows wrong, and return them as (time, file, row)."""
        wrong = []
        for name, part in self.sensors.items():
            for row in np.flatnonzero(self.rng.random(len(self.log[name]["time"])) < share):
                self.log[name][self.rng.choice([*part])][row] = self.rng.normal(0, 5)
                wrong.append((self.log[name]["time"][row], name, row))
        return wrong


def check_recovery(cloud, share, engine):
    wrong, run = cloud.spoil(share), cloud.track(engine)
    stepwise = cloud.track(engine, keep=True)
    assert stepwise.conflicts == run.conflicts
    np.testing.assert_array_equal([run.lo, run.hi], [stepwise.lo, stepwise.hi])

    def named(conflict):
        return {(name, row) for name, rows in conflict.rows.items() for row in rows}

    for conflict in run.conflicts:
        assert conflict.history != "unneeded" or named(conflict) & {row[1:] for row in wrong}
    for k in range(len(cloud.clouds)):
        dropped = set().union(*(named(conflict) for conflict in run.conflicts if conflict.time <= k))
        if all((name, row) in dropped for time, name, row in wrong if time <= k):
            assert cloud.escape(stepwise, k) is None
    return len(run.conflicts)


@pytest.mark.parametrize("seed", range(80))
def test_every_feasible_trajectory_is_inside(seed):
    cloud = Cloud(seed, plain=12 if seed % 40 == 0 else None)
    run = cloud.track("sets", keep=True)
    assert not run.conflicts
    assert [cloud.escape(run, k) for k in range(run.steps)] == [None] * len(cloud.clouds)


@both
@pytest.mark.parametrize("share", [0.05, 0.6])
def test_recovery_holds_and_does_not_depend_on_keep(engine, share):
    assert sum(check_recovery(Cloud(seed, steps=60, size=200), share, engine) for seed in range(6))


def test_a_conflict_after_a_long_silence_does_not_depend_on_the_stride(monkeypatch):
    system = uv.System(uv.Box(-50, 50), lambda x: x + uv.Box(-1e-5, 1e-5), {"y": "x"}, inputs=["clock"])
    log = {"clock": {"time": np.arange(17_500)}, "y": {"time": [1050, 17_499], "y": [0, 5]}}
    conflicts = uv.track(system, log, "box").conflicts
    monkeypatch.setattr("uvar.tracking.tracker.STEPS_A_CALL", 10)
    assert conflicts and uv.track(system, log, "box").conflicts == conflicts


def test_a_set_holds_an_angle_that_has_turned_thousands_of_times():
    system = uv.System({"t": {"angle": True, "within": [0, 0.125]}}, {"t": "t + 1000"}, {"y": "sin(t)"})
    for k, cells in enumerate(uv.track(system, {"y": [np.nan] * 20}, keep=True).sets):
        assert cells.contains([1000 * k % TURN + 0.0625]) and not cells.contains([1000 * k + 1])


def test_membership_is_decided_when_several_angles_are_unbounded():
    system = uv.System(
        {"x": uv.Box(0, 1), "y": uv.Box(0, 1), **{t: uv.angle() for t in "abc"}},
        {t: f"{t} + w" for t in "abc"},
        {"sum": "x + y"},
        noise={"w": {"shared": False}},
    )
    cells = uv.track(system, {"sum": [1, np.nan]}, keep=True).sets[-1]
    cells = dataclasses.replace(cells, boxes=np.where(cells.angles[:, None], [-INF, INF], cells.boxes))
    assert cells.contains([0.25, 0.75, 1, 2, 3]) and not cells.contains([0.25, 0.25, 1, 2, 3])


@both
@pytest.mark.parametrize("turns", [0, 1, -3])
def test_an_angle_starts_within_always(engine, turns):
    start = {"t": {"angle": True, "within": [0, 1], "always": [0.5 + turns * TURN, 3 + turns * TURN]}}
    run = uv.track(uv.System(start, sensors={"y": "sin(t)"}), {"y": [np.nan]}, engine)
    assert 0.5 - 1e-9 < run.lo[0, 0] <= 0.5 and 1 <= run.hi[0, 0] < 1 + 1e-9


@pytest.mark.parametrize("start", [(0, INF), (1e200, 2e200)])
def test_a_plane_follows_a_steering_state_beyond_the_largest_double(start):
    """From s = 1e200, the second step adds 1e100 to both x and y."""
    system = uv.System(
        {"x": uv.Box(0, 1), "y": uv.Box(0, 1), "s": uv.Box(*start)},
        {"x": "x + s * 1e-300", "y": "y + s * 1e-300", "s": "s * s"},
        {"a": "x + v", "b": "y + v"},
        noise={"v": {"within": [-1e99, 1e99], "shared": True}},
        outputs={"gap": "x - y"},
    )
    run = uv.track(system, {name: [np.nan, np.nan, 1e100] for name in "ab"})
    assert not run.conflicts and run.lo[2, 0] <= 1e100 <= run.hi[2, 0]
