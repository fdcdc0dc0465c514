import numpy as np
import pytest

import uvar as uv

NO_READINGS = {"y": np.full(1000, np.nan)}


def test_there_is_a_map_with_sets_and_a_pair_of_panels_for_each_quantity():
    system = uv.System(
        uv.Box([0, 0], [1, 1]), lambda x: x + 1, {"y": lambda x: x[0]}, outputs={"sum": lambda x: x.sum()}
    )
    figure = uv.plot(uv.track(system, {"y": [np.nan] * 5}, keep=True))
    assert [axes.get_ylabel() for axes in figure.axes] == ["x[1]", "x[0]", "", "x[1]", "", "sum", ""]
    corners = [patch.get_path().vertices for patch in figure.axes[0].patches]
    np.testing.assert_allclose([c.min(axis=0) for c in corners], [[k, k] for k in range(5)], atol=1e-6)


@pytest.mark.parametrize(
    "system",
    [
        uv.System(uv.Box([1, 1], [2, 2]), lambda x: [3 * x[0] + x[1], x[1] * x[0]], {"y": lambda x: x[0]}),
        uv.System({"x": {}, "v": {}}, {"x": "x + v"}, {"y": "x"}),
        uv.System({"x": uv.Box(0, 0)}, {"x": "x"}, {"y": "x"}),
        uv.System({"a": uv.angle(), "b": uv.angle()}, {"a": "a + b"}, {"y": "sin(a)"}),
    ],
    ids=["overflowing", "unbounded", "a point", "angles only"],
)
def test_extreme_tracks_can_be_drawn(system, tmp_path):
    run = uv.track(system, NO_READINGS, plot=tmp_path / "out.png")
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    assert "Tracked 1,000 steps" in uv.summary(run)
