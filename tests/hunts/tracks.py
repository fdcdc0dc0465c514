"""Send a crowd's log through every set engine, by each way that a user can."""

import decimal
import functools
import json
import pickle
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from click.testing import CliRunner

import uvar as uv
from hunts import systems
from hunts.crowds import Crowd, Lattice
from hunts.exact import CURVED, LINEAR, decimals, floats, pick
from uvar.cli.main import app

ENGINES = ("sets", "box", "zonotope", "ellipsoid")
_ANY = (systems.linear, systems.whole, systems.whole, systems.curved, systems.vehicle)
# The most trajectories times steps, by what the arithmetic costs.
_WORK = {systems.whole: 100_000, systems.linear: 50_000, systems.mapped: 2500}


def _hunt(use, makers, rng, tally):
    make = pick(rng, *makers)
    with decimal.localcontext(LINEAR if make in (systems.linear, systems.whole) else CURVED):
        model, first, world = make(rng)
        if use is _static:
            model |= {"motion": {}}
        steps = 1 if use is _static else pick(rng, 2, 4, 8, 8, 20, *[45, 70] * (use is _recover))
        most = _WORK.get(make, 6000) // max(steps, 6, steps**2 // 10)
        crowd = Lattice if make is systems.whole else Crowd
        size = pick(rng, 1, 8, *[most] * 6)
        use(rng, tally, crowd(rng, *systems.tidied(model, first, world), size, steps, use is _recover))


def _runs(rng, found):
    """Each engine's track, and perhaps its smoothed one, with a name for it."""
    system, log = uv.System(**found.model, inputs=["drive"]), found.log()
    ahead = found.times[found.logged :] if found.logged > 1 and rng.random() < 0.5 else None
    for engine in ENGINES:
        for smooth in (False, True)[: 1 + (rng.random() < (0.7 if engine == "sets" else 0.25))]:
            keep = engine == "sets" or rng.random() < 0.3
            run = uv.track(system, log, engine, smooth, ahead=ahead or None, keep=keep)
            assert run.time[: found.logged].tolist() == found.times[: found.logged]
            name = f"sets ({type(run.sets[0]).__name__.lower()})" if engine == "sets" else engine
            yield name + ", smoothed" * smooth + ", outliers" * bool(found.budgets), run, smooth


def _compare(rng, tally, subject, found, run, truths):
    for step, (points, lo, hi) in enumerate(zip(truths, run.lo, run.hi, strict=False)):
        own, where = subject + ", ahead" * (step >= found.logged), f"step {step}, "
        if points.count:
            tally.bounds(own, points, lo, hi, np.array(run.angles), where=where)
            if run.sets:
                tally.kept(own, points, run.sets[step], rng, where, 1.5 / len(truths))


def _track(rng, tally, found):
    smoothed = found.smoothed()
    for subject, run, smooth in _runs(rng, found):
        tally.check(subject, "is_empty", 1, not run.conflicts, run.conflicts[:1])
        _compare(rng, tally, subject, found, run, smoothed if smooth else found.filtered)
        for outlier in run.outliers:
            is_wrong = found.misses[found.logged - 1][outlier.file][:, outlier.line].all()
            tally.check(subject, "outliers", 1, is_wrong, outlier)


def _recover(rng, tally, found):
    """No trajectory may fit a conflict's group. Each that fits the rows still believed must be held."""
    steps = {
        s: np.array([at for name, at, _ in found.rows if name == s], int) for s in found.model["sensors"]
    }
    for subject, run, smooth in _runs(rng, found):
        believed, truths = {name: {*range(len(own))} for name, own in steps.items()}, []
        for step, time in enumerate(found.times):
            for conflict in (conflict for conflict in run.conflicts if conflict.time == time):
                if conflict.history == "unneeded" and conflict.rows:
                    tally.check(
                        subject, "conflict", 1, not found.fitting(step, conflict.rows).any(), conflict
                    )
                for name, own in steps.items():
                    believed[name] -= {*conflict.rows.get(name, ())}
                    if conflict.history == "restarted" and not smooth:
                        believed[name] -= {*np.flatnonzero(own < step)}
            fits = found.fitting(step, {name: [*rows] for name, rows in believed.items()})
            truths.append(found.filtered[step].take(fits))
        subject += ", recovered" * bool(run.conflicts)
        _compare(rng, tally, subject, found, run, found.smoothed(fits) if smooth else truths)


def _live(rng, tally, found):
    """Some rows come late. Now and then the filter is saved, and opened as if by this build or another."""
    system, log = uv.System(**found.model, inputs=["drive"]), found.log()
    delays, arrivals, last = pick(rng, [0], [0, 0, 1], [0, 0, 0, 1, 3]), [], {}
    for name, step, _ in found.rows:  # the rows of one name and stamp keep their order
        last[name, step] = max(last.get((name, step), 0), step + pick(rng, *delays))
        arrivals.append(min(last[name, step], found.logged - 1))
    window = max(
        found.times[now] - found.times[row[1]] for row, now in zip(found.rows, arrivals, strict=True)
    )
    angles = _angles(found)
    for engine in ENGINES:
        live = uv.Filter(
            system, engine, tables={name: log[name] for name in found.tables}, window=window + 1e-4
        )
        for step in range(found.logged):
            for (name, _, row), now in zip(found.rows, arrivals, strict=True):
                if now == step:
                    assert live.add(name, {column: float(value) for column, value in row.items()})
            if rng.random() < 1 / found.logged:
                live = _reopened(rng, live, system)
            subject = "Filter" + f", resumed {live.resumed}" * bool(live.resumed)
            subject += ", outliers" * bool(found.budgets) + ", late rows" * any(delays)
            if not any(row[1] <= step < now for row, now in zip(found.rows, arrivals, strict=True)):
                where = f"{engine}, step {step}, "
                tally.bounds(subject, found.filtered[step], live.lo, live.hi, angles, where=where)
                tally.kept(subject, found.filtered[step], live.set, rng, where, 0.1)
        tally.check(subject, "is_empty", 1, live.status == "guaranteed", engine)
        if step and len(found.times) > found.logged:
            later = live.predict(found.times[found.logged])
            tally.bounds(f"{subject}, ahead", found.filtered[found.logged], later.lo, later.hi, angles)


def _reopened(rng, live, system):
    if rng.random() < 0.2:
        return pickle.loads(pickle.dumps(live))
    with tempfile.TemporaryDirectory() as folder:
        uv.save(live, path := Path(folder, "saved.uvar"))
        if rng.random() < 0.5:
            return uv.load(path, system=system)
        with mock.patch("uvar.files.digests.build", lambda: "another"):
            return uv.load(path, system=system)


def _command(found, verb, *options):
    """Through files, whose readings have more digits than a double."""
    model = {"state" if key == "start" else key: table for key, table in found.model.items() if table}
    model |= {"motion": {"drive": model["motion"]}} if "motion" in model else {}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.toml")).write_text(
            "".join(f"{k} = {_toml(t)}\n" for k, t in model.items())
        )
        for name, table in found.log(
            lambda cells: [f"{decimal.Decimal(str(x)):.24g}" for x in cells]
        ).items():
            rows = [table, *zip(*table.values(), strict=True)]
            Path(folder, f"{name}.csv").write_text("".join(",".join(row) + "\n" for row in rows))
        return CliRunner().invoke(app, [verb, str(path), folder, *options], catch_exceptions=False)


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(own)}" for key, own in value.items()) + "}"
    return json.dumps(value).replace("Infinity", "inf")


def _angles(found):
    return np.array(
        [
            *(e.get("angle", False) for e in found.model["start"].values()),
            *[False] * len(found.model["outputs"]),
        ]
    )


def _files(rng, tally, found):
    gaps = np.diff(found.times[: found.logged + 1])
    is_even = len(gaps) == found.logged > 1 and np.allclose(
        np.sort(gaps[:-1])[len(gaps) // 2 - 1 :][:2], gaps[-1]
    )
    for engine in ENGINES:
        smooth, options = rng.random() < 0.3, ["--ahead", f"{gaps[-1]:.4f}"] if is_even else []
        result = _command(found, "track", "--engine", engine, *options, *["--smooth"] * smooth)
        subject = "command line" + ", smoothed" * smooth + ", outliers" * bool(found.budgets)
        tally.check(subject, "is_empty", 1, result.exit_code == 0, result.stderr)
        rows = floats([line.split(",")[:-1] for line in result.stdout.splitlines()[1:]])
        truths = found.smoothed() if smooth else found.filtered
        for step, (row, points, time) in enumerate(zip(rows, truths, found.times, strict=False)):
            assert row[0] == time, (row[0], time)
            own, where = subject + ", ahead" * (step >= found.logged), f"{engine}, step {step}, "
            tally.bounds(own, points, row[2::3], row[3::3], _angles(found), where=where)


def _static(rng, tally, found):
    result, subject = (
        _command(found, "infer", "--json"),
        "infer, model file" + ", outliers" * bool(found.budgets),
    )
    if "no usable" not in result.stderr and "no rows" not in result.stderr:
        tally.check(subject, "is_empty", 1, result.exit_code == 0, result.stderr)
        bounds = floats([*json.loads(result.stdout)["bounds"].values()])
        lo, hi = np.where(np.isnan(bounds), [-np.inf, np.inf], bounds).T
        tally.bounds(subject, found.filtered[0], lo, hi, _angles(found), decimals)


KINDS = {
    name: functools.partial(_hunt, use, makers)
    for name, use, *makers in (
        ("linear", _track, systems.linear),
        ("lattice", _track, systems.whole),
        ("curved", _track, systems.curved),
        ("vehicles", _track, systems.vehicle),
        ("maps", _track, systems.mapped),
        ("conflicts", _recover, *_ANY),
        ("live", _live, *_ANY),
        ("files", _files, *_ANY, systems.mapped),
        ("static", _static, *_ANY, systems.mapped),
    )
}
