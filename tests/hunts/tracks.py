"""Random systems through every set engine, and through `infer` where they have no motion."""

import decimal
import json
import tempfile
from pathlib import Path

import numpy as np
from linear_fuzz import Case, formulas
from random_systems import DRIFTS, READINGS, random_model

import uvar as uv
from hunts.crowds import Crowd, Lattice, mentions
from hunts.exact import CURVED, decimals, pick, random_formula
from uvar.tracking.linear.polytopes import Polytopes

ENGINES = ("sets", "box", "zonotope", "ellipsoid")
# Linear ones, and others.
_WHOLE_MOTIONS = (
    ("X", "X + {a}", "-{a}", "X + 9 * u", "{a} - {b}"),
    ("abs({a}) - X", "clip(X + {a}, -900, 700)", "where({a} > {b}, X, -{a})", "min(X, {a}) + u"),
)
_WHOLE_READINGS = (
    ("{a}", "{a} + {b}", "t * {a} - 2 * {b} + {c}"),
    ("abs({a} - {b})", "max({a}, {b})", "{a} * clip({b}, -3, 4)", "where({a} > t, {b}, -{b})"),
)


def linear(rng, tally):
    _track(rng, tally, Crowd(rng, *_linear_model(rng), pick(rng, 1, 8, 40, 150), pick(rng, 3, 8, 15, 40)))


def lattice(rng, tally):
    names, is_linear = [f"x{k}" for k in range(rng.integers(1, 5))], rng.random() < 0.5

    def fill(linear, others):
        template = pick(rng, *linear, *others * (not is_linear))
        return template.format(**{key: pick(rng, *names) for key in "abc"})

    def within(most):
        return {"within": [-int(rng.integers(most)), int(rng.integers(1, most))]}

    readings = {f"y{k}": {"is": f"{fill(*_WHOLE_READINGS)} + (1 + p) * e{k}"} for k in range(pick(rng, 1, 2))}
    model = {
        "start": {x: within(1000) for x in names},
        "motion": {
            x: f"{fill(*_WHOLE_MOTIONS).replace('X', x)} + w{x} + {pick(rng, 0, 0, 'w')}" for x in names
        },
        "sensors": {"s": readings},
        "noise": {e: within(200) | {"shared": True} for e in ["w", "e0", "e1", *(f"w{x}" for x in names)]},
        "outputs": {"out": fill(("{a} - 3 * {b}",), ("{a} * {b}", "abs({a} + {b})"))},
    }
    _track(rng, tally, Lattice(rng, _tidied(model), 40_000, pick(rng, 6, 12)))


def curved(rng, tally):
    with decimal.localcontext(CURVED):
        _track(rng, tally, Crowd(rng, *_curved_model(rng), pick(rng, 2, 6, 16), pick(rng, 3, 8, 20)))


def static(rng, tally):
    with decimal.localcontext(CURVED if (is_curved := rng.random() < 0.5) else decimal.getcontext()):
        model, first = (_curved_model if is_curved else _linear_model)(rng)
        model = _tidied(model | {"motion": {}})
        found = Crowd(rng, model, first, 16 if is_curved else 200, 1)
        with tempfile.TemporaryDirectory() as folder:
            tables = {"state" if key == "start" else key: table for key, table in model.items() if table}
            (path := Path(folder, "model.toml")).write_text(
                "".join(f"{k} = {_toml(t)}\n" for k, t in tables.items())
            )
            for name, table in found.log().items():
                rows = [[*table], *np.transpose([*table.values()]).tolist()]
                Path(folder, f"{name}.csv").write_text(
                    "".join(",".join(map(str, row)) + "\n" for row in rows)
                )
            try:
                report = uv.infer(path, folder).report()
            except uv.InputError as error:
                if "no usable" in str(error) or "no rows" in str(error):
                    return
                raise
        subject = "infer, model file" + ", outliers" * bool(found.budgets)
        angles = [entry.get("angle", False) for entry in model["start"].values()]
        tally.bounds(subject, found.filtered[0], *np.transpose([*report.bounds.values()]), angles, decimals)
        tally.check(subject, "is_empty", 1, not report.conflicts, report.conflicts)


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(own)}" for key, own in value.items()) + "}"
    return json.dumps(value).replace("Infinity", "inf")


def _linear_model(rng):
    case = Case(rng.integers(2**62), pick(rng, 0, 3, 9), steps=1)
    model = {
        "start": {x: {"within": ends} for x, ends in case.start.items()},
        "motion": formulas(case.motion),
        "sensors": {s: {y: {"is": f} for y, f in formulas(own).items()} for s, own in case.sensors.items()},
        "noise": {e: {"within": ends, "shared": True} for e, ends in case.noise.items()},
        "outputs": formulas(case.outputs),
    }
    return _tidied(model), dict(zip(case.start, decimals(case.truth[0]), strict=False))


def _curved_model(rng):
    drifts = [*DRIFTS, *(f"atan({random_formula(rng, ['{a}', '{b}', 'u'], 2)})" for _ in range(4))]
    sensors = [*READINGS, *(random_formula(rng, ["{a}", "{b}", "{c}", "p"], 3) for _ in range(12))]
    model, first = random_model(rng, rng.random() < 0.15, drifts, sensors)
    model["motion"] = model["motion"] or {"x0": "x0"}
    return _tidied(model), {name: decimals(value) for name, value in first.items()}


def _tidied(model):
    used = [model["motion"], model["sensors"]]
    return model | {"noise": {e: entry for e, entry in model["noise"].items() if mentions(used, e)}}


def _track(rng, tally, found):
    system, log = uv.System(**found.model, inputs=["drive"]), found.log()
    ahead = found.times[found.logged :] if found.logged > 1 and rng.random() < 0.5 else None
    for engine in ENGINES:
        name = engine
        for smooth in (False, True):
            keep = rng.random() < 0.5 or (engine == "sets" and not smooth)
            run = uv.track(system, log, engine, smooth, ahead=ahead or None, keep=keep)
            if name == "sets":
                name += " (linear)" if isinstance(run.sets[0], Polytopes) else " (cells)"
            subject = name + ", smoothed" * smooth + ", outliers" * bool(found.budgets)
            truths = found.smoothed if smooth else found.filtered
            assert run.time[: found.logged].tolist() == found.times[: found.logged]
            tally.check(subject, "is_empty", 1, not run.conflicts, run.conflicts[:1])
            for step, (points, lo, hi) in enumerate(zip(truths, run.lo, run.hi, strict=False)):
                own = subject + ", ahead" * (step >= found.logged)
                tally.bounds(own, points, lo, hi, run.angles, where=f"step {step}, ")
                if keep and rng.random() < (8 if engine == "sets" else 2) / len(truths):
                    tally.kept(own, points, run.sets[step], rng, f"step {step}, ")
            for outlier in run.outliers:
                tally.check(subject, "outliers", 1, found.wrong[outlier.file][outlier.line], outlier)
        if rng.random() < 0.4:
            _live(rng, tally, found, uv.Filter(system, engine, window=100), f"{name}, Filter", system.angles)


def _live(rng, tally, found, live, subject, angles):
    """Some rows come a step late."""
    late, subject = [], subject + ", outliers" * bool(found.budgets)
    for step in range(found.logged):
        rows = [(name, row) for name, at, row in found.rows if at == step]
        may_wait = rows[-1][0] == "drive" and not found.budgets and step < found.logged - 1
        now = rows[-1:] if may_wait and rng.random() < 0.3 else rows
        for name, row in now + late:
            live.add(name, row)
        late = rows[: -len(now)]
        tally.bounds(subject, found.filtered[step], live.lo, live.hi, angles, where=f"step {step}, ")
    tally.kept(subject, found.filtered[step], live.set, rng)
    tally.check(subject, "is_empty", 1, live.status == "guaranteed")
    if step and len(found.times) > found.logged:
        later = live.predict(found.times[found.logged])
        tally.bounds(f"{subject}, ahead", found.filtered[found.logged], later.lo, later.hi, angles)
