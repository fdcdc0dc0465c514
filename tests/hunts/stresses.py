"""Starve uvar's budgets, and spoil its solvers. Neither may do more than widen an answer."""

import contextlib
import importlib
import sys
from unittest import mock

import numpy as np

from uvar.solvers.chains.simplex import Simplex
from uvar.solvers.convex import active_set, clusters, hints, hubs, windows

STRESSES = ("plain", "plain", "starved", "starved", "failing", "garbage", "starved garbage")
# Values to choose from. No kernel may read one of these, or it would be compiled and cached with that value.
CAPS = {
    "tracking.cells.layout": {"MAX_PLANES": (1, 2), "MAX_CELLS": (2, 4, 7), "MIN_CELLS": (1, 2, 4)},
    "tracking.outliers.engine": {"MAX_ROOM": (2, 3, 5), "MAX_LEVELS": (1, 2)},
    "tracking.outliers.budgets": {"_MAX_WAITS": (0, 1)},
    "tracking.smoothing.smoother": {"MAX_SNAPSHOTS": (1, 3)},
    "tracking.smoothing.cells": {"MAX_STRIDE": (1, 3)},
    "tracking.linear.strand": {"_ENTRIES_AT_ONCE": (1, 2000)},
    "tracking.classic.engine": {"_LONG": (0,)},
    "tracking.tracker": {"STEPS_A_CALL": (1, 3)},
    "tracking.live.replay": {"SPACING": (1, 2)},
    "solvers.chains.passes": {"_COLUMNS": (1,)},
    "solvers.convex.maxima": {
        "ROUNDS": (1, 2),
        "KERNEL_WORK": (0,),
        "FEW_VARIABLES": (0,),
        "SETUP_WORK": (0,),
    },
    "solvers.convex.hints": {"LONG_TAIL": (2,)},
    "solvers.convex.clusters": {"MOST_TRIES": (4, 20)},
    "solvers.convex.doubts": {"MAX_SOLVES": (1, 10)},
    "solvers.convex.locating": {"ROUNDS": (1, 2), "ZOOMS": (0,)},
    "solvers.convex.windows": {"WIDEST_WINDOW": (8, 40), "FIRST_MARGIN": (2,), "BLOCK": (4,)},
    "solvers.convex.equations": {"DENSE_ENTRIES": (0,), "RATIONAL_STEPS": (0, 20)},
    "solvers.convex.bridge": {"MAX_PIECES": (1, 2), "_MAX_CORNER_ROWS": (2, 8)},
    "solvers.convex.sandwich": {"_PATIENCE": (1,), "_MAX_DIRECTIONS": (8,)},
    "solvers.paving.problem": {"MEMORY": (10**4, 10**6), "FEW": (1, 2)},
    "solvers.paving.paver": {"_NEAR_PARTS": (10,)},
    "solvers.paving.projection": {"_CROWD": (1, 2)},
    "solvers.paving.rewriting": {"_MOST_BRANCHES": (1, 2)},
    "solvers.paving.chains": {"_MOST_SHRINKS": (1,), "_MOST_PROGRAMMED": (0, 50)},
    "solvers.polyhedra.budget": {"WORK": (0, 300, 3000)},
    "solvers.polyhedra.hulls": {"_MAX_ENTRIES": (50, 500)},
    "solvers.elimination": {"MAX_ENTRIES": (4, 12)},
    "sets.union": {"_MAX_OVERLAPS": (0, 2)},
    "sets.volumes": {"_DIRECTION_WORK": (100,)},
    "sets.fences": {"_MAX_GROUPS": (1,), "_MAX_SAMPLE": (2,)},
    "sets.finite": {"_MAX_COPIES": (1,)},
    "sets.boxes": {"_MAX_CUTS": (1,)},
    "sets.near": {"_MAX_EXACT_TERMS": (0,)},
    "sets.zonotope": {"_MAX_MINORS": (0,)},
    "sets.factoring": {"_MAX_EXACT_SIZE": (0,)},
    "inference.branches": {"MAX_BRANCHES": (1, 2)},
    "inference.regions": {"_MAX_CODED_ROWS": (1, 4)},
    "inference.pools": {"_FEW": (0,)},
}


@contextlib.contextmanager
def stressed(stress, rng):
    with contextlib.ExitStack() as stack:

        def change(owner, name, value):
            stack.enter_context(mock.patch.object(owner, name, value))

        def cap(path, name, value):
            """Where it is defined, and where it was imported."""
            usual = getattr(_MODULES[path], name)
            for module in _USERS.get((path, name), [_MODULES[path]]):
                if getattr(module, name, None) is usual:
                    change(module, name, value)

        # A paving takes all the work that it is given, so it seldom gets the usual second's worth.
        work = (
            10 ** int(rng.integers(3, 7)) if "starved" in stress else rng.choice([10**7] * 29 + [8 * 10**8])
        )
        cap("solvers.paving.problem", "DEFAULT_WORK", int(work))
        cap("solvers.paving.problem", "AMPLE_WORK", int(work))
        share = rng.choice([0.4, 1])
        for path, caps in CAPS.items() if "starved" in stress else ():
            for name, values in caps.items():
                if rng.random() < share:
                    cap(path, name, int(rng.choice(values)))
        if stress != "plain":
            steps = 0 if stress == "failing" else int(rng.integers(1, 5))
            change(Simplex, "sized", lambda *a, sized=Simplex.sized: sized(*a)._replace(patience=steps))
        if "failing" in stress or "garbage" in stress:
            spoil = _spoiler(rng, "failing" in stress)
            change(hints, "_checked", lambda *parts, checked=hints._checked: checked(*map(spoil, parts)))
            for module in (windows, hubs, clusters):
                change(
                    module, "maximise", lambda *given: _spoilt_answers(spoil, *active_set.maximise(*given))
                )
        yield


def _spoiler(rng, fails):
    rate = rng.choice([0.2, 0.5, 1])

    def spoil(values):
        values, noise = np.array(values, float), rng.normal(size=len(values))
        if rng.random() >= rate:
            return values
        if fails:
            return values + rng.choice([np.nan, np.inf])
        ways = values + 1e-9 * noise, values * (1 + 1e-4 * noise), noise, 0 * noise, -values, values / 2
        return (*ways, 1e12 * noise, values * (noise > 0), rng.permutation(values))[rng.integers(9)]

    return spoil


def _spoilt_answers(spoil, values, multipliers):
    multipliers.data = spoil(multipliers.data)
    return active_set.Answers(spoil(values), multipliers)


_MODULES = {path: importlib.import_module(f"uvar.{path}") for path in CAPS}
importlib.import_module("uvar.solvers.paving.queries")
_PAVING = [module for name, module in sys.modules.items() if name.startswith("uvar.solvers.paving.")]
_USERS = {
    ("solvers.paving.problem", name): _PAVING for name in ("DEFAULT_WORK", "AMPLE_WORK", "MEMORY", "FEW")
}
