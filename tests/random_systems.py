"""Random systems, simulated in 40-digit arithmetic that shares nothing with the library."""

from dataclasses import dataclass

import mpmath
import numpy as np

import uvar as uv

mp = mpmath.mp.clone()
mp.dps = 40

EXACT = {
    **{name: getattr(mp, name) for name in ("sin", "cos", "tanh", "atan", "exp", "log", "sqrt", "atan2")},
    "hypot": lambda *sides: mp.sqrt(sum(side**2 for side in sides)),
    "clip": lambda x, lo, hi: min(max(x, lo), hi),
    "where": lambda test, a, b: a if test else b,
    "wrap": lambda x: mp.atan2(mp.sin(x), mp.cos(x)),
    "interp": lambda x, xs, ys: (
        ys[0]
        + sum(
            (ys[k + 1] - ys[k]) * min(max((x - xs[k]) / (xs[k + 1] - xs[k]), 0), 1)
            for k in range(len(xs) - 1)
        )
    ),
}
# Each is bounded or grows slowly, so that a simulation stays finite.
DRIFTS = (
    "{a}", "-{a}", "sin({a})", "tanh({a} * {b})", "{a} * cos({b})", "-abs({a}) / 2", "atan({a} - {b})",
    "clip({a}, -1, 1)", "min({a}, {b}) / 2", "where({a} > {b}, 1, -0.5)", "1 / (1 + {a}**2)", "u * tanh({a})",
    "sqrt(abs({a}))", "interp({a}, [-1, 0, 2], [1, -1, 3])", "u",
)  # fmt: skip
READINGS = (
    "{a}", "{a} + {b}", "{a} - 2 * {b}", "{a}**2", "{a} * {b}", "hypot({a} - p, {b} - 1)", "{a}**3 / 4",
    "sqrt(({a} - 1)**2 + ({b} + p)**2)", "hypot({a} - p, {b} + 2, {c})", "log(1 + hypot({a}, {b} - p))",
    "abs({a} - {b})", "exp(tanh({a})) + {b}", "atan2({a} - p, {b} + 1)", "max({a}, {b})", "sin({a} + {b})",
    "where({a} > 0, {b}, -{b})", "{a} / (2 + cos({b}))", "hypot({a} * {b} - p, {a} + {b})",
)  # fmt: skip
LINEAR_DRIFTS = ("{a}", "-{a}", "{a} - {b}", "u * {a}", "{a} * sin(u) / 3", "where(u > 0.1, {a}, -{b})", "u")
LINEAR_READINGS = (
    "{a}",
    "{a} + {b}",
    "{a} * p - 2 * {b}",
    "{a} / (1 + p) + common",
    "{a} - {b} + {c} - common",
)


@dataclass
class Case:
    system: uv.System
    log: dict
    truth: list  # at each step, the exact states and then the outputs
    text: str
    formulas: tuple  # the motion's and the readings'


def random_model(rng, linear=False, drifts=DRIFTS, sensors=READINGS):
    """A system's arguments, and a possible first state."""
    plain, angles = (
        [f"x{k}" for k in range(rng.integers(1, 5))],
        [f"t{k}" for k in range(rng.choice([0, 1, 1, 2]))],
    )
    angles, drifts, sensors = ([], LINEAR_DRIFTS, LINEAR_READINGS) if linear else (angles, drifts, sensors)
    # Formulas see each state through its own scale and offset, as with millimetres or map coordinates.
    odd = rng.random() < 0.4
    scale = {x: 2.0 ** int(rng.integers(-30, 30)) if odd else 1.0 for x in plain}
    offset = {x: scale[x] * int(rng.choice([0, 5_400_000])) * odd for x in plain}
    views = [f"(({x} - {offset[x]!r}) / {scale[x]!r})" for x in plain]

    def fill(template):
        pool = views * 2 + [f"{rng.choice(['sin', 'cos'])}({t})" for t in angles]
        return template.format(**dict(zip("abc", rng.choice(pool, 3, replace=len(pool) < 3), strict=True)))

    def drift():
        return " + ".join(
            f"{rng.integers(-4, 5) / 4} * ({fill(rng.choice(drifts))})" for _ in range(rng.integers(1, 3))
        )

    noise = {"common": np.sort(rng.integers(-8, 9, 2) / 32)}
    motion, readings = {}, {}
    for x in plain + angles:
        noise[f"w{x}"] = np.sort(rng.integers(-8, 9, 2) / 64) * (rng.random() < 0.85)
        change = f"{drift()} + w{x}" + f" + common * ({fill('cos(u)' if linear else 'cos({a})')})" * (
            rng.random() < 0.4
        )
        if rng.random() < 0.9:
            moved = f"{x} + dt * {scale.get(x, 1)!r} * ({change})"
            motion[x] = f"wrap({moved})" if x in angles and rng.random() < 0.3 else moved
    for k in range(rng.integers(1, 4)):
        noise[f"e{k}"] = np.array([-1, rng.integers(0, 3)]) * 2.0 ** -int(rng.integers(1, 9))
        if angles and rng.random() < 0.4:
            base = fill(rng.choice(["atan2({a} - p, {b} + 1)", "-atan2(p - {a}, {b})", "0", "{a}"]))
            readings[f"y{k}"] = uv.angle(f"{base} - {rng.integers(1, 3)} * {rng.choice(angles)} + e{k}")
        else:
            readings[f"y{k}"] = {
                "is": fill(rng.choice(sensors)) + rng.choice([f" + e{k}", f" + e{k} * (1 + p)"])
            }
    output = fill(
        rng.choice(READINGS[:4] if linear else READINGS)
        .replace("p)", "1)")
        .replace("p,", "1,")
        .replace("ex1", "exp")
    )

    state, start = {}, {}
    for x in plain + angles:
        reach = np.sort(rng.integers(-40, 41, 2) / 16) * rng.choice([1, 1, 1, 0.125, 0])
        ends = offset.get(x, 0) + scale.get(x, 1) * reach
        state[x] = _draw(rng, ends)
        start[x] = {"angle": x in angles} | (
            {} if rng.random() < (0.6 if x in angles else 0.1) else {"within": [*ends]}
        )
    noises = {name: {"within": [*bounds], "shared": True} for name, bounds in noise.items()}
    model = {"start": start, "motion": motion, "sensors": {"s": readings}, "noise": noises}
    return model | {"outputs": {"out": output}}, state


def random_case(seed, steps=25, linear=False):
    rng = np.random.default_rng(seed)
    model, state = random_model(rng, linear)
    system, noise = uv.System(**model, inputs=["drive"]), {n: e["within"] for n, e in model["noise"].items()}
    motion, readings, output = model["motion"], model["sensors"]["s"], model["outputs"]["out"]
    time = np.cumsum(rng.integers(1, 9, steps)) / 16
    u, rows, truth = rng.integers(-16, 17, steps) / 8, [], []
    for k in range(steps):
        if k:
            known = {
                "dt": time[k] - time[k - 1],
                "u": u[k - 1],
                **{n: _draw(rng, b) for n, b in noise.items()},
            }
            state |= {x: _exactly(formula, state | known) for x, formula in motion.items()}
        truth.append([*state.values(), _exactly(output, state)])
        for _ in range(rng.choice([0, 1, 1, 2])):
            known = {"p": rng.integers(0, 25) / 8, **{n: _draw(rng, b) for n, b in noise.items()}}
            seen = {y: float(_exactly(entry["is"], state | known)) for y, entry in readings.items()}
            rows.append(
                {
                    "time": time[k],
                    "p": known["p"],
                    **{y: v if rng.random() < 0.9 else np.nan for y, v in seen.items()},
                }
            )
    log = {"drive": {"time": time, "u": u}, "s": {key: [row[key] for row in rows] for key in rows[0]}}
    return Case(system, log, truth, f"seed {seed}: {model}", (motion, readings))


def _draw(rng, bounds):
    """At a bound more often than not."""
    lo, hi = map(mp.mpf, bounds)
    return [lo, hi, lo + (hi - lo) * rng.random()][rng.integers(3)]


def _exactly(formula, values):
    return mp.mpf(eval(formula, dict(EXACT), {name: mp.mpf(value) for name, value in values.items()}))


def first_escape(case, run):
    """The first step and quantity at which the truth is outside the bounds or the set, if there is one."""
    for k, values in enumerate(case.truth):
        for name, is_angle, value, lo, hi in zip(
            run.names, run.angles, values, run.lo[k], run.hi[k], strict=True
        ):
            value = lo + (value - lo) % (2 * mp.pi) if is_angle else value
            if not lo <= value <= hi:
                return k, name
        if run.sets and not run.sets[k].contains([float(value) for value in values[:-1]]):
            return k, "the set"
    return None
