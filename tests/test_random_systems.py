"""The promise itself: with noise at and inside its bounds, no set ever loses the truth."""

import numpy as np
import pytest
from random_systems import first_escape, random_case

import uvar as uv
from uvar.tracking.linear.polytopes import Polytopes


@pytest.mark.parametrize("seed", range(200))
def test_truth_is_inside_every_set(seed):
    case = random_case(seed)
    box, sets = (uv.track(case.system, case.log, engine, keep=True) for engine in ("box", "sets"))
    for run in (box, sets):
        assert first_escape(case, run) is None, case.text
        assert not run.conflicts, case.text
        assert np.all((run.lo <= run.estimate) & (run.estimate <= run.hi))
        assert np.all((-np.pi <= run.lo[:, run.angles]) & (run.lo[:, run.angles] < np.pi))
    assert np.all(sets.hi - sets.lo <= box.hi - box.lo)


@pytest.mark.parametrize("seed", range(60))
def test_truth_is_inside_for_linear_systems(seed):
    case = random_case(seed, steps=40, linear=True)
    box, sets = (uv.track(case.system, case.log, engine, keep=True) for engine in ("box", "sets"))
    smoothed = uv.track(case.system, case.log, smooth=True)
    assert isinstance(sets.sets[0], Polytopes)
    for run, wider in ((sets, box), (smoothed, sets)):
        assert first_escape(case, run) is None, case.text
        assert not run.conflicts, case.text
        assert np.all((run.lo <= run.estimate) & (run.estimate <= run.hi))
        assert np.all((wider.lo <= run.lo) & (run.hi <= wider.hi))


@pytest.mark.parametrize("engine", ["cells"])
@pytest.mark.parametrize("seed", range(40))
def test_truth_is_inside_the_cells_of_linear_systems(seed, engine):
    case = random_case(seed, linear=True)
    box, run = uv.track(case.system, case.log, "box"), uv.track(case.system, case.log, engine, keep=True)
    assert not isinstance(run.sets[0], Polytopes)
    for each in (run, uv.track(case.system, case.log, engine, smooth=True)):
        assert first_escape(case, each) is None, case.text
        assert not each.conflicts, case.text
    assert np.all(run.hi - run.lo <= box.hi - box.lo)


def test_the_check_notices_a_lost_truth():
    case = random_case(1)
    run = uv.track(case.system, case.log, keep=True)
    run.hi[3, 0] = np.nextafter(float(case.truth[3][0]), -np.inf)
    assert first_escape(case, run) == (3, "x0")


@pytest.mark.parametrize("engine", ["zonotope", "ellipsoid"])
@pytest.mark.parametrize("seed", range(100))
def test_truth_is_inside_the_classic_sets(seed, engine):
    case = random_case(seed)
    box, run = uv.track(case.system, case.log, "box"), uv.track(case.system, case.log, engine, keep=seed < 15)
    assert first_escape(case, run) is None, case.text
    assert not run.conflicts, case.text
    assert np.all((run.lo <= run.estimate) & (run.estimate <= run.hi))
    assert np.all((-np.pi <= run.lo[:, run.angles]) & (run.lo[:, run.angles] < np.pi))
    assert np.all(run.hi - run.lo <= box.hi - box.lo)
