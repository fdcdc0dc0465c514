"""Time networks, sets and distributions at three sizes, and flag what grows faster than its job.

    OMP_NUM_THREADS=1 python benchmarks/growth.py [PATTERN] [--limit 5] [--scale 1]

PATTERN is a regular expression that picks rows. A size counts nodes, rows, items or axes. Times are CPU time
with kernels loaded, and a run is stopped after the limit in seconds. A size is skipped if its job needs
longer than that, going by the size before. Each run has a new subject.
"""

import argparse
import contextlib
import copy
import functools
import gc
import io
import math
import pickle
import re
import signal
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from numba.core.compiler_lock import global_compiler_lock

import uvar as uv
from uvar.cli.main import app

FOLDER = tempfile.TemporaryDirectory()
HERE = Path(FOLDER.name)
PARENTS = {
    "chain": lambda k: [k - 1],
    "tree": lambda k: [(k - 1) // 2],
    "star": lambda k: [0],
    "strip": lambda k: [k - 1, k - 4][: 1 + (k > 3)],
    "chain with a bias": lambda k: [k - 1, 0][: 1 + (k > 1)],
}
WIDE = {
    "grid": lambda k: [k - 1, k - 20][: 1 + (k > 19)],
    "five hubs": lambda k: [k - 1, k % 5][: 1 + (k > 5)],
    "tree with shortcuts": lambda k: sorted({*np.random.default_rng(k).integers(k, size=1 + (k % 10 == 0))}),
}
A, B, C = np.array([[0.97, 0.1], [-0.08, 0.95]]), np.array([[0.02, 0], [0.01, 0]]), np.array([[1, 0.3]])
PLACES = np.array([[0, 30], [-25, -12], [28, -9.0]])


def network(add, evidence, size):
    """Hidden nodes x0, x1 ... and their readings y0, y1 ..."""
    add(net := uv.Network())
    return SimpleNamespace(add=add, net=net, evidence=evidence, last=f"x{size // 2 - 1}", size=size)


def names(places):
    return [f"x{k}" for k in places]


def finite(parent, law):
    def made(size, rng):
        def add(net):
            net.add("x0", law([0, 1, 2]))
            for k in range(size // 2):
                if k:
                    net.add(f"x{k}", lambda *x: law([sum(x) % 3, (sum(x) + 1) % 3]), names(parent(k)))
                net.add(f"y{k}", lambda x: law([x, (x + 2) % 3]), [f"x{k}"])

        x = [0]
        for k in range(1, size // 2):
            x.append((sum(x[j] for j in parent(k)) + int(rng.integers(2))) % 3)
        return network(add, {f"y{k}": (own + 2 * int(rng.integers(2))) % 3 for k, own in enumerate(x)}, size)

    return made


def continuous(parent, noise, move, sense, start):
    def made(size, rng):
        def add(net):
            drift, error = noise(0.05, len(start)), noise(0.3, len(sense(start)))
            net.add("x0", noise(0.5, len(start)) + start)
            for k in range(size // 2):
                if k:
                    net.add(f"x{k}", lambda *x: move(*x) + drift, names(parent(k)))
                net.add(f"y{k}", lambda x: sense(x) + error, [f"x{k}"])

        x = [start + rng.uniform(-0.3, 0.3, len(start))]
        for k in range(1, size // 2):
            x.append(move(*(x[j] for j in parent(k))) + rng.uniform(-0.04, 0.04, len(start)))
        read = {f"y{k}": (y := sense(own)) + rng.uniform(-0.25, 0.25, len(y)) for k, own in enumerate(x)}
        return network(add, read, size)

    return made


def box(width, count):
    return uv.Box(np.full(count, -width), np.full(count, width))


def gaussian(width, count):
    return uv.Gaussian(np.zeros(count), np.eye(count) * width**2 / 3)


def chances(states):
    return uv.Categorical({state: 1 / len(states) for state in states})


def turn(x, other=None):
    return A @ x if other is None else A @ x + B @ other


def drive(x):
    return np.array([x[0] + 0.4 * np.cos(x[2]), x[1] + 0.4 * np.sin(x[2]), x[2] + 0.05])


def ranges(x):
    return np.array([np.hypot(x[0] - a, x[1] - b) for a, b in PLACES])


def asked(case, **changes):
    return uv.infer(case.net, case.evidence | changes)


def contradicted(case):
    name = f"y{case.size // 4}"
    if name in case.net.states:
        return asked(case, **{name: 0, "x" + name[1:]: 2}).conflict()
    return asked(case, **{name: case.evidence[name] + 9}).conflict()


def used(value):
    return value.bounds() if isinstance(value, uv.Set) and not isinstance(value, uv.Finite) else value


def drawn(subject):
    uv.plot(subject, HERE / "figure.png")


def run(*words):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        with contextlib.suppress(SystemExit):
            app(["infer", *map(str, words)])


def stored(case, ending):
    uv.save(case.net, path := HERE / f"network.{ending}")
    return path


GRAPH = {
    "d_separated": lambda c: c.net.d_separated("y0", c.last, given="x0"),
    "independent": lambda c: uv.independent(c.net, "y0", c.last, given="x0"),
    "plot": lambda c: drawn(c.net),
}
NETWORK = {
    "add": lambda c: c.add(uv.Network()),
    "is_definite": lambda c: c.net.is_definite(),
    "pickle": lambda c: pickle.loads(pickle.dumps(c.net)),
    "infer": asked,
    "marginals": lambda c: [*map(used, asked(c).marginals().values())],
    "point_estimate": lambda c: asked(c).point_estimate(),
    "no conflict": lambda c: asked(c).conflict(),
    "conflict": contradicted,
    "dependent": lambda c: uv.independent(c.net, "y0", c.last),
}
POSSIBLE = NETWORK | {
    "set": lambda c: used(asked(c).set(c.last)),
    "prior set": lambda c: used(uv.infer(c.net).set(c.last)),
    "an outlier": lambda c: used(uv.infer(c.net, c.evidence, outliers=1).set(c.last)),
}
FINITE = POSSIBLE | {
    "each set in turn": lambda c: [*map((found := asked(c)).set, found.names)],
    "marginals with an outlier": lambda c: uv.infer(c.net, c.evidence, outliers=1).marginals(),
}
PROBABLE = NETWORK | {
    "distribution": lambda c: asked(c).distribution("x0", c.last),
    "log_evidence": lambda c: asked(c).log_evidence,
    "canonical": lambda c: uv.canonical(c.net, 0.99),
}
TABLES = PROBABLE | {
    "sample": lambda c: asked(c).sample(100, 0),
    "infer_rows": lambda c: uv.infer_rows(c.net, [c.evidence] * 20),
    "fit": lambda c: uv.fit(c.net, {name: [0, 1, 2] * 30 for name in c.net.nodes}),
    **{f"save and load .{e}": lambda c, e=e: uv.load(stored(c, e)) for e in ("bif", "xmlbif", "net", "uai")},
    "save and uvar infer": lambda c: run(stored(c, "bif"), "--given", "y0=0"),
}


def curve(noise):
    def made(size, rng):
        x, data, model = rng.uniform(0, 9, size), HERE / f"{size}.csv", HERE / f"{noise[:5]}.toml"
        rows = np.c_[x, 3.1 * np.exp(-0.37 * x) + rng.uniform(-0.04, 0.04, size)]
        np.savetxt(data, rows, delimiter=",", header="x,y", comments="")
        model.write_text(
            f"[state]\na.within = [0, 9]\nb.within = [0, 2]\n[noise]\ne.{noise}\n"
            '[sensors.rows]\ny = "a * exp(-b * x) + e"\n'
        )
        return model, data

    return made


STATIC = {
    "set": lambda files: uv.infer(*files).set().bounds(),
    "point_estimate": lambda files: uv.infer(*files).point_estimate(),
    "plot": lambda files: drawn(uv.infer(*files)),
    "uvar infer": lambda files: run(*files),
}


def spread(size, rng):
    return (root := rng.normal(size=(size, size))) @ root.T / size + np.eye(size)


def rim(size, rng):
    turns = np.sort(rng.uniform(0, math.tau, size))
    return np.c_[np.cos(turns), np.sin(turns)]


SET = {
    "contains": lambda s: s.contains(np.full(s.shape, 0.01)),
    "is_empty": lambda s: s.is_empty(),
    "bounds": lambda s: s.bounds(),
    "support": lambda s: s.support(np.ones(s.shape)),
    "project": lambda s: s.project([0]).bounds(),
    "given": lambda s: s.given({0: 0.01}).bounds(),
    "volume": lambda s: s.volume(),
    "components": lambda s: s.components(),
    "sample": lambda s: s.sample(100, 0),
    "&": lambda s: (s & box(0.7, s.shape)).bounds(),
    "|": lambda s: (s | box(0.7, s.shape)).bounds(),
    "+": lambda s: (s + box(0.7, s.shape)).bounds(),
    "@": lambda s: (np.tri(*s.shape) @ s).bounds(),
    "product": lambda s: uv.product(s, s).bounds(),
    "independent": lambda s: uv.independent(s, 0, 1),
    "joint": lambda s: uv.joint(s, lambda x: x + uv.Box(-1, 1)).bounds(),
    "reverse": lambda s: uv.reverse(s, lambda x: x + uv.Box(-1, 1))(np.zeros(s.shape)).bounds(),
    "pickle": lambda s: pickle.loads(pickle.dumps(s)),
    "plot": drawn,
}
LISTED = SET | {"product": lambda s: uv.product(s, uv.Finite([0, 1])).bounds()}  # a square is quadratic
PLANE = SET | {"pave": lambda s: s.pave()}
POINTED = PLANE | {"vertices": lambda s: s.vertices()}
LAW = {
    "moments": lambda d: (d.mean, d.cov, d.corr),
    "interval": lambda d: d.interval(),
    "sample": lambda d: d.sample(1000, 0),
    "marginal": lambda d: d.marginal([0]),
    "as a prior": lambda d: uv.Network().add("x", d),
    "plot": drawn,
}
DENSITY = LAW | {"canonical": lambda d: uv.canonical(d, 0.9)}


def subjects():
    """Each is a name, its maker, its jobs, its usual size, and the power of the size that its jobs need."""
    linear, robot = (turn, lambda x: C @ x, np.ones(2)), (drive, ranges, np.array([1, -7, 0.1]))
    for shape, parent in PARENTS.items():
        yield f"graph, {shape}", continuous(parent, box, *linear), GRAPH, 1000, 1
        yield f"finite sets, {shape}", finite(parent, uv.Finite), FINITE, 1000, 1
        yield f"tables, {shape}", finite(parent, chances), TABLES, 1000, 1
        yield f"linear sets, {shape}", continuous(parent, box, *linear), POSSIBLE, 1000, 1
        yield f"linear Gaussian, {shape}", continuous(parent, gaussian, *linear), PROBABLE, 1000, 1
    for shape, parent in WIDE.items():
        jobs = {verb: NETWORK[verb] for verb in ("marginals", "point_estimate", "conflict")}
        yield (
            f"linear sets, {shape}",
            continuous(parent, box, *linear),
            jobs | {"set": POSSIBLE["set"]},
            1000,
            1,
        )
    yield "nonlinear sets, chain", continuous(PARENTS["chain"], box, *robot), POSSIBLE, 1000, 1
    yield "nonlinear Gaussian, chain", continuous(PARENTS["chain"], gaussian, *robot), PROBABLE, 1000, 1
    yield "rows with bounds", curve("within = [-0.05, 0.05]"), STATIC, 1000, 1
    yield "rows with sigmas", curve("sigma = 0.03"), STATIC, 1000, 1
    yield "Box, axes", lambda n, rng: box(1, n), SET, 100, 2
    yield "Ellipsoid, axes", lambda n, rng: uv.Ellipsoid(np.zeros(n), spread(n, rng)), SET, 10, 3
    yield "Zonotope, axes", lambda n, rng: uv.Zonotope(np.zeros(n), rng.normal(size=(n, 2 * n))), SET, 10, 3
    yield "Polytope, axes", lambda n, rng: uv.Polytope(rng.normal(size=(6 * n, n)), np.ones(6 * n)), SET, 5, 3
    yield "Zonotope, generators", lambda n, rng: uv.Zonotope([0, 0], rim(n, rng).T), POINTED, 100, 1
    yield "Polytope, faces", lambda n, rng: uv.Polytope(rim(n + 9, rng), np.ones(n + 9)), POINTED, 100, 1
    yield (
        "Polygon",
        lambda n, rng: uv.Polygon(rim(n + 9, rng) * rng.uniform(0.9, 1, (n + 9, 1))),
        PLANE,
        100,
        1,
    )
    yield (
        "Finite",
        lambda n, rng: uv.Finite([(0.01, 0.01), *map(tuple, rim(n, rng).tolist())]),
        LISTED,
        1000,
        1,
    )
    yield (
        "Union",
        lambda n, rng: uv.Union([uv.Box(p - 0.1, p + 0.1) for p in rim(n, rng) * np.arange(n)[:, None]]),
        PLANE,
        100,
        1,
    )
    yield (
        "Paving",
        lambda n, rng: uv.Sublevel(lambda x: np.sin(3 * x[0]) * x[1], 0.3, box(1, 2)).pave(10 / n),
        SET,
        100,
        1,
    )
    yield "Gaussian, axes", lambda n, rng: uv.Gaussian(np.zeros(n), spread(n, rng)), DENSITY, 30, 3
    yield "Samples", lambda n, rng: uv.Samples(rng.normal(size=(n, 2)), rng.random(n)), LAW, 10_000, 1
    yield "Categorical", lambda n, rng: chances([*map(tuple, rim(n, rng).tolist())]), DENSITY, 1000, 1


def copied(subject):
    """With nothing worked out yet. Pickling a network is several times faster than copying it."""
    if isinstance(subject, SimpleNamespace):
        return SimpleNamespace(**vars(subject) | {"net": pickle.loads(pickle.dumps(subject.net))})
    return copy.deepcopy(subject)


class Stopped(BaseException):
    pass


def timed(job, made, limit):
    """Seconds, or the reason why there are none."""

    def check(*_):
        nonlocal start, has_compiled
        if global_compiler_lock.is_locked():
            start, has_compiled = time.process_time(), True
        elif time.process_time() - start > limit:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise Stopped

    gc.collect()
    gc.freeze()  # or each collection would go through the subjects that are kept for later
    subject = made()
    start, has_compiled = time.process_time(), False
    signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)  # a timer on CPU time would coarsen that clock
    try:
        job(subject)
        signal.setitimer(signal.ITIMER_REAL, 0)
        return timed(job, made, limit) if has_compiled else time.process_time() - start
    except Stopped:
        return f"over {limit:g} s"
    except (uv.InputError, RecursionError, MemoryError) as error:
        return f"{type(error).__name__}: {error!s:.70}"
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def is_steep(times, power, limit):
    """A failure is flagged too. A run that was stopped counts as having taken the limit."""
    last = limit if str(times[-1]).startswith("over") and len(times) == 3 else times[-1]
    return isinstance(last, str) or (len(times) == 3 and last > max(0.2, 2.5 * 10**power * times[1]))


def main(pattern, limit, scale):
    print("| Subject | Job | Usual size | Size 4, ms | Usual, ms | Ten times, ms | |\n" + "|---" * 7 + "|")
    for name, make, jobs, usual, power in subjects():
        sizes = (4, usual := max(4, int(usual * scale)), 10 * usual)
        first = functools.cache(lambda size, make=make: make(size, np.random.default_rng(size)))
        for verb in (verb for verb in jobs if re.search(pattern, f"{name}: {verb}")):
            times = []
            for size in (4, *sizes):
                if len(times) == 3 and 10 * times[-1] > 1.5 * limit:
                    break
                made = functools.partial(copied, first(size))
                times.append(timed(jobs[verb], made, limit if times else 60))
                if isinstance(times[-1], str):
                    break
            shown = [own if isinstance(own, str) else f"{1e3 * own:.1f}" for own in times[1:] or times]
            note = "FLAG" * is_steep(times[1:] or times, power, limit)
            cells = [name, verb.replace("|", "\\|"), f"{usual:,}", *shown, *["skipped"] * (3 - len(shown))]
            print(f"| {' | '.join(cells)} | {note} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--limit", type=float, default=5)
    parser.add_argument("--scale", type=float, default=1, help="a factor on the usual sizes")
    main(**vars(parser.parse_args()))
