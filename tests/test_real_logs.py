"""Real logs, judged by the referee that comes with them."""

import runpy

import pytest

import uvar as uv

# The model, and the most that each engine's bounds may exceed the witnesses' by.
LOGS = {
    "woods": ("woods", 1.20, 1.1 * 1.58),
    "labyrinth": ("labyrinth", 1.10, 1.1 * 1.21),
    "plaza1": ("plaza", 1.15, 1.1 * 1.76),
    "mrclam6-robot2": ("mrclam", 1.35, 6),
}


@pytest.mark.parametrize("engine", ["sets", "box"])
@pytest.mark.parametrize("name", LOGS)
def test_bounds_hold_the_truth_and_every_witness(shared, tmp_path, name, engine):
    model, *limits = LOGS[name]
    run = uv.track(
        shared / "models" / f"{model}.toml", shared / "logs" / name, engine, output=tmp_path / "out.csv"
    )
    score = runpy.run_path(shared / "referee" / "score.py")["score"](
        tmp_path / "out.csv", shared / "logs" / name
    )
    assert (score["inside"], score["lost"], run.conflicts) == (1, 0, [])
    assert score["ratio"] <= limits[engine == "box"]


@pytest.mark.parametrize(
    ("robot", "wild"), [(3, {1091, 1094, 1097, 1100}), (5, {2538, 3365, 3366, 3367, 3368})]
)
def test_real_wild_readings_are_reported_and_survived(shared, robot, wild):
    log = shared / "logs" / f"mrclam6-robot{robot}"
    run = uv.track(shared / "models" / "mrclam.toml", log, truth=log / "truth.csv")
    groups = [set(conflict.rows["readings"]) for conflict in run.conflicts]
    assert wild <= set().union(*groups) and all(group & wild for group in groups)
    assert run.score.inside > 0.999
