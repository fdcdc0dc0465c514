"""Pictures of sets and networks. A set's are judged by their pixels."""

import itertools
import sys

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

import uvar as uv
from uvar.sets.outlines import outline
from uvar.views.layering import layout
from uvar.views.outlines import Raster

PLANE = uv.Box([-np.inf] * 2, np.inf)
DISC = uv.Ellipsoid([0, 0], np.eye(2))
MODES = uv.Mixed({"ok": uv.Box([0, 0], [1, 1]), "$stuck^$": uv.Box([2, 0], [3, 1])})


def rendered(figure):
    FigureCanvasAgg(figure).draw()
    return np.asarray(figure.canvas.buffer_rgba())[::-1, :, :3]


def inked(ax, points):
    image = rendered(ax.figure)
    pixels = ax.transData.transform(points)
    assert all(ax.bbox.contains(*pixel) for pixel in pixels)
    x, y = pixels.astype(int).T
    return (image[y, x] < 255).any(axis=1).tolist()


def texts(figure):
    rendered(figure)
    shown = (text.get_text() for text in figure.findobj(Text) if text.get_visible())
    return {text.replace(r"\$", "$").strip("\u200b") for text in shown}


def ring():
    return uv.Sublevel(lambda x: (np.hypot(*x) - 2) ** 2, 0.25, uv.Box([-4, -4], 4))


def sensor():
    net = uv.Network()
    net.add("x", uv.Box([0, 0], 10))
    net.add("mode", uv.Finite(["ok", "stuck"]))
    net.add("y", lambda x, mode: x[0] + uv.Box(-1, 1) if mode == "ok" else uv.Box(0, 1))
    return net


@pytest.mark.parametrize(
    ("make", "inside", "outside"),
    [
        (
            lambda: DISC & uv.Polytope([[1, 1]], [0]),
            [(0.7, -0.7), (-1, 0), (0, 0)],
            [(0.1, 0.1), (-0.8, -0.8)],
        ),
        (lambda: uv.Zonotope([0, 0], [[1], [2]]), [(1, 2), (0.25, 0.5)], [(0.5, 0.5)]),
        (lambda: uv.Box([0, 1], [2, 1]) | uv.Box([5, 5], [5, 5]), [(1, 1), (5, 5)], [(3, 3)]),
        (lambda: uv.Box([5400123.41, 1e-9], [5400123.41, 1e-9]), [(5400123.41, 1e-9)], [(5400123.5, 0.1)]),
        (lambda: uv.Finite([(0, 0), (1, 2)]) | uv.Box([2, 0], [3, 1]), [(0, 0), (1, 2), (3, 1)], [(1, 1)]),
        (lambda: uv.Polytope([[1, 0], [-1, 0]], [0.3, -0.3]) & DISC, [(0.3, 0.95), (0.3, -0.95)], [(0.5, 0)]),
        (ring, [(0, 2.5), (1.5, 0), (-1.4, 1.4)], [(1, 1), (2, 2)]),
        (lambda: uv.Paving([uv.Box([0, 0], 1)], [uv.Box([9, 9], 9 + 1e-9)]), [(1, 1), (9, 9)], [(5, 5)]),
        (lambda: uv.Box([0, 0], [1e200, 1e-200]), [(1e200, 1e-200)], []),
    ],
)
def test_a_set_covers_its_points_and_no_others(make, inside, outside):
    assert inked(uv.plot(make()).axes[0], inside + outside) == [True] * len(inside) + [False] * len(outside)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (1e-3, 5400123.41)])
def test_an_outline_is_outer_and_tight(scale, offset):
    rng = np.random.default_rng(0)
    G, turns = rng.normal(size=(2, 7)), rng.uniform(0, 2 * np.pi, 500)
    units, d = np.array([scale, 1]), np.column_stack([np.cos(turns), np.sin(turns)])
    M = units[:, None] * G
    for values, order in [(uv.Zonotope([offset, 0], M), 1), (uv.Ellipsoid([offset, 0], M @ M.T), 2)]:
        polygon = (outline(values, None) - [offset, 0]) / units
        excess = (d @ polygon.T).max(axis=1) - np.linalg.norm(d @ G, order, axis=1)
        assert excess.min() > -1e-12 and excess.max() < 0.01


def test_a_raster_equals_a_test_of_each_box():
    rng = np.random.default_rng(1)
    boxes = rng.uniform(-0.2, 1.1, (60, 2, 1)) + rng.choice([0, 1e-6, 0.1], (60, 2, 1)) * [0, 1]
    raster = Raster(boxes[:30], boxes[30:], np.array([[0.0, 1], [0, 1]]))
    edges = np.linspace(0, 1, len(raster.outer) + 1)
    middles = (edges[1:] + edges[:-1]) / 2
    touched = (boxes[..., :1] < edges[1:]) & (boxes[..., 1:] > edges[:-1])
    held = (boxes[:30, :, :1] < middles) & (boxes[:30, :, 1:] > middles)
    for cells, spans in ((raster.outer, touched), (raster.inner, held)):
        assert np.array_equal(cells, spans[:, 0].T.astype(float) @ spans[:, 1] > 0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: uv.Polytope([[0, -1], [1, -1]], [0, 0]),
        lambda: uv.Sublevel(lambda x: x[0] ** 2 / 1e6 - x[1], 0, PLANE),
    ],
)
def test_an_endless_set_runs_off_any_view(make):
    (ax,) = uv.plot(make()).axes
    uv.plot(uv.Finite([(-1e6, -1e6), (1e6, 1e6)]), ax=ax)
    assert inked(ax, [(0, 1e6), (-5e5, 9e5), (0, -5e5), (9e5, 1e5)]) == [True, True, False, False]


def test_doubt_looks_different():
    figure = uv.plot(uv.Paving([uv.Box([0, 0], 1)], [uv.Box([1, 0], [2, 1])]))
    image = rendered(figure)
    spots = figure.axes[0].transData.transform([(0.5, 0.5), (1.5, 0.5)]).astype(int)
    assert [np.ptp(image[y : y + 20, x : x + 20, 0]) > 50 for x, y in spots] == [False, True]
    assert "undecided" in texts(figure) and "undecided" not in texts(uv.plot(ring()))


def test_intervals_get_a_row_each():
    (ax,) = uv.plot(uv.Box(0, 1) | uv.Box(2, 3), label="a", names="q").axes
    uv.plot(uv.Sublevel(np.sin, 0, uv.Box(1, 5)), ax=ax, label="b")
    assert inked(ax, [(0.5, 0), (1.5, 0), (4, 0), (3, 1), (4, 1)]) == [True, False, False, False, True]
    assert texts(ax.figure) >= {"a", "b", "q"}


def test_a_grid_has_each_pair_and_can_be_drawn_over():
    figure = uv.plot(uv.Box([0, 10, 20], [1, 11, 21]), names=["a", "b", "c"])
    uv.plot(uv.Box([2, 12, 22], [3, 13, 23]), ax=figure.axes)
    for ax, at in zip(figure.axes, np.array([(0, 10), (0, 20), (10, 20)]), strict=True):
        assert inked(ax, [at + 0.5, at + 1.5, at + 2.5]) == [True, False, True]
    assert "The first 6 of 8 axes" in texts(uv.plot(uv.Box(np.zeros(8), 1)))


def test_names_and_points_follow_the_chosen_axes():
    for names, point in [(["a", "b", "c"], [0.5, 0, 2.5]), (["c", "a"], [2.5, 0.5])]:
        (ax,) = uv.plot(uv.Box([0, 1, 2], [1, 2, 3]), axes=[2, 0], names=names, point=point).axes
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", "a")
        assert ax.lines[-1].get_xydata().tolist() == [[2.5, 0.5]]


def test_labels_are_categories_and_stay_text():
    (ax,) = uv.plot(MODES, axes=[1, 0], names=["$a^$", "b"], label="_$c^$").axes
    assert inked(ax, [(0.5, 0), (2.5, 0), (0.5, 1), (2.5, 1)]) == [True, False, False, True]
    assert texts(ax.figure) >= {"ok", "$stuck^$", "$a^$", "_$c^$"}
    assert texts(uv.plot(MODES, axes=[1, 2])) >= {"ok", "$stuck^$"}
    (ax,) = uv.plot(uv.Finite([("p", "u"), ("q", "v")])).axes
    assert inked(ax, [(0, 0), (0, 1), (1, 1)]) == [True, False, True]


def test_an_empty_set_says_so():
    figure = uv.plot(DISC & uv.Box([5, 5], 6), label="none")
    assert "The set is empty" in texts(figure)
    found = texts(uv.plot(DISC, ax=figure.axes))
    assert "none (empty)" in found and "The set is empty" not in found
    assert "an empty set" in texts(uv.plot(uv.Finite.empty((2,)), ax=uv.plot(DISC).axes))


def test_a_far_offset_keeps_its_digits():
    assert "+5400123.4123" in " ".join(texts(uv.plot(uv.Box(5400123.41231, 5400123.41232))))


def test_a_posterior_has_its_names_and_its_estimate():
    posterior = uv.infer(sensor(), {"y": 5})
    assert texts(uv.plot(posterior)) >= {"x[0]", "x[1]", "mode", "ok", "estimate"}
    (ax,) = uv.plot(posterior, axes="x").axes
    assert ax.lines[-1].get_xydata()[0] == pytest.approx(posterior.point_estimate()["x"])
    assert "estimate" not in texts(uv.plot(posterior, axes=["mode"], point=False))
    found = texts(uv.plot(uv.infer(sensor(), {"y": 50})))
    assert found >= {"The set is empty", "Conflict: the reading of y contradicts the model"}


def test_a_graph_shows_each_node_with_parents_above():
    net = sensor()
    net.add(("$a^$", "b"), lambda y: y + uv.Box([0, 0], 1))
    figure = uv.plot(net, point={"y": 5})
    assert texts(figure) >= {"x", "mode", "y", "$a^$, b", "finite", "continuous, read"}
    x, mode, y, joint = (text.get_position()[1] for text in figure.axes[0].texts)
    assert x == mode > y > joint


@pytest.mark.parametrize("seed", range(3))
def test_a_layout_keeps_every_edge_and_overlaps_nothing(seed):
    rng = np.random.default_rng(seed)
    parents = [sorted({*rng.integers(k, size=rng.integers(3)).tolist()}) if k else [] for k in range(80)]
    widths = rng.uniform(0.3, 2, 80)
    layers, xs, links = layout(parents, widths, 0.1)
    assert all(layers[lower] == layers[upper] + 1 for upper, lower in links)
    bends, edges = {lower: upper for upper, lower in links if lower >= 80}, []
    for upper, lower in links:
        while upper in bends:
            upper = bends[upper]
        edges += [(lower, upper)] * (lower < 80)
    assert sorted(edges) == [(k, parent) for k, own in enumerate(parents) for parent in own]
    for a, b in itertools.combinations(range(80), 2):
        assert layers[a] != layers[b] or abs(xs[a] - xs[b]) > (widths[a] + widths[b]) / 2


def test_a_long_chain_is_folded():
    net = uv.Network()
    for k in range(100):
        net.add(f"x{k}", uv.Box(0, 1), parents=[f"x{k - 1}"] * (k > 0))
    figure = uv.plot(net)
    assert max(figure.get_size_inches()) < 12 and texts(figure) >= {*net.nodes}


def test_a_figure_shows_in_a_notebook_and_leaves_pyplot_alone():
    assert uv.plot(DISC)._repr_png_().startswith(b"\x89PNG") and "matplotlib.pyplot" not in sys.modules


def test_the_users_own_figure_is_returned_and_written(tmp_path):
    figure = Figure()
    ax = figure.subfigures(1, 2)[0].subplots()
    assert uv.plot(DISC, tmp_path / "a.svg", ax=ax) is figure
    assert "<svg" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize(
    ("subject", "options", "message"),
    [
        (3, {}, "not a int"),
        (DISC, {"path": "a.txt"}, "must end in"),
        (DISC, {"axes": [0, 0]}, "different numbers from 0 to 1"),
        (DISC, {"axes": [2]}, "different numbers"),
        (DISC, {"axes": "x"}, "different numbers"),
        (DISC, {"names": "x"}, "one item for each of the 2 axes"),
        (DISC, {"point": [0, np.nan]}, "finite number"),
        (DISC, {"point": [0, "a"]}, "finite number"),
        (DISC, {"color": "nice"}, "color must be"),
        (DISC, {"ax": Figure()}, "one Matplotlib Axes"),
        (MODES, {"ax": Figure().subplots()}, "3 Matplotlib Axes"),
        (uv.Network(), {}, "no nodes"),
        (sensor(), {"label": "a"}, "no use for label="),
        (sensor(), {"point": {"z": 1}}, "no node 'z'"),
        (uv.infer(sensor()), {"axes": ["z"]}, "no node 'z'"),
        (uv.infer(sensor()), {"point": {"y": 1}}, "value for 'x'"),
    ],
)
def test_bad_input_is_named(subject, options, message):
    with pytest.raises(uv.InputError, match=message):
        uv.plot(subject, **options)


def test_a_track_may_still_be_passed_as_run():
    run = uv.track(
        uv.System(uv.Box(0, 1), lambda x: x, {"y": lambda x: x}), {"y": [np.nan] * 2}, engine="box"
    )
    assert uv.plot(run=run)._repr_png_().startswith(b"\x89PNG")


def test_a_large_graph_shows_every_letter_of_its_names():
    net = uv.Network()
    for k in range(250):
        net.add(f"$n{k}", uv.Box(0, 1))
    _, *letters = uv.plot(net).axes[0].collections
    assert sum(len(own.get_offsets()) for own in letters) == sum(map(len, net.nodes))
