import doctest
import itertools
import math
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import uvar as uv
from uvar.sets.lazy import enclosing

TETRAHEDRON = np.array([[1, 1, 1], [-1, -1, 1], [-1, 1, -1], [1, -1, -1]]), np.array([2, 0, 0, 0])


def network(**nodes):
    net = uv.Network()
    for name, value in nodes.items():
        net.add(name, value)
    return net


def by_definition(rows, a, b, given):
    def marginal(axes):
        return {tuple(row[k] for k in axes) for row in rows}

    joint, n = marginal([*given, *a, *b]), len(given)
    return joint == {
        p + q[n:] for p in marginal([*given, *a]) for q in marginal([*given, *b]) if p[:n] == q[:n]
    }


def refutes(rows, point, *groups):
    def allows(axes):
        return any(all(row[k] == point[k] for k in axes) for row in rows)

    return all(map(allows, groups)) and not allows(point)


def triples(keys):
    for roles in itertools.product(range(4), repeat=len(keys)):
        a, b, given = ([key for key, role in zip(keys, roles, strict=True) if role == k] for k in range(3))
        if a and b and a < b:
            yield a, b, given


def random_graph(rng, names):
    return {name: [other for other in names[:k] if rng.random() < 0.5] for k, name in enumerate(names)}


def random_network(rng, graph):
    """With its joint set, by enumeration."""
    net, rows = uv.Network(), [{}]
    for name, parents in graph.items():
        keys = itertools.product("xyz", repeat=len(parents))
        table = {key: rng.choice([*"xyz"], rng.integers(1, 3), replace=False).tolist() for key in keys}
        net.add(name, lambda *key, table=table: uv.Finite(table[key]), parents=parents)
        rows = [row | {name: state} for row in rows for state in table[tuple(row[p] for p in parents)]]
    return net, rows


def test_the_diamond():
    net = network(x=uv.Box(0, 5), y=lambda x: uv.Box(abs(x - 2.5), 5 - abs(x - 2.5)))
    verdict = uv.independent(net, "x", "y")
    x, y = verdict.counterexample["x"], verdict.counterexample["y"]
    assert not verdict and 0 < x < 5 and 0 < y < 5 and abs(x - 2.5) + abs(y - 2.5) > 2.7
    assert repr(verdict).startswith("Verdict(no: ") and f"'x': {x}" in repr(verdict)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (0.1, 0), (1e-9, 0), (1e9, 0), (0.5, 5400123.5)])
def test_the_tetrahedron(scale, offset):
    A, b = TETRAHEDRON
    solid, net = uv.Polytope(A, b * scale + A.sum(axis=1) * offset), uv.Network()
    net.add(["a", "b", "c"], solid)
    for subject, keys in ((solid, range(3)), (net, "abc"), (uv.infer(net).set(*"abc"), range(3))):
        assert uv.independent(subject, *keys, pairwise=True)
        assert not uv.independent(subject, *keys)
        assert not uv.independent(subject, keys[0], keys[1], given=keys[2])
    assert uv.independent(solid.project([2, 0]), 0, 1)
    point = uv.independent(solid, 0, 1, 2).counterexample
    assert not solid.contains(point) and (abs(point - offset - scale / 2) < scale / 2).all()


@pytest.mark.parametrize("seed", range(10))
def test_random_finite_networks(seed):
    rng = np.random.default_rng(seed)
    net, rows = random_network(rng, random_graph(rng, "abcd"))
    for a, b, given in triples("abcd"):
        verdict = uv.independent(net, a, b, given=given)
        assert verdict.holds is by_definition(rows, a, b, given)
        assert verdict or refutes(rows, verdict.counterexample, a + given, b + given)
        assert verdict or not net.d_separated(a, b, given)


def test_theorem_4_both_ways():
    rng, answers = np.random.default_rng(0), []
    for _ in range(60):
        graph = random_graph(rng, "abcd")
        _, rows = random_network(rng, graph if rng.random() < 0.3 else random_graph(rng, "abcd"))
        rows = rows[: -1 if len(rows) > 1 and rng.random() < 0.3 else None]
        # It factorises if its own conditional maps give it back, and none of them is empty on the way.
        rebuilt, is_definite = [{}], True
        for name, parents in graph.items():
            maps = [{own[name] for own in rows if all(own[p] == row[p] for p in parents)} for row in rebuilt]
            rebuilt = [
                row | {name: state} for row, states in zip(rebuilt, maps, strict=True) for state in states
            ]
            is_definite &= all(maps)
        digraph = nx.DiGraph(graph).reverse()
        separated = [t for t in triples("abcd") if nx.is_d_separator(digraph, *map(set, t))]
        is_global = all(by_definition(rows, *triple) for triple in separated)
        verdict = uv.factorises(uv.Finite([tuple(row.values()) for row in rows]), graph)
        assert verdict.holds is is_global is (is_definite and len(rebuilt) == len(rows))
        assert verdict or refutes(rows, verdict.counterexample)
        answers.append(verdict.holds)
    assert 10 < sum(answers) < 50


def test_every_form_of_graph():
    net = network(p=uv.Box([0, 0], [1, 1]), q=lambda p: p[0] + uv.Box(0, 1), r=lambda q: q + uv.Box(0, 0.5))
    joint = uv.infer(net).set("p", "q", "r")
    backwards, fork = nx.DiGraph([("r", "q"), ("q", "p")]), {"p": [], "q": "p", "r": "p"}
    assert uv.factorises(net, net) and uv.factorises(joint, net) and uv.factorises(net, backwards)
    assert uv.factorises(joint, backwards, names={"p": 2, "q": 1, "r": 1})
    for verdict in (uv.factorises(net, fork), uv.factorises(joint, fork, {"p": 2, "q": 1, "r": 1})):
        assert not verdict and "q is independent of r given p" in verdict.reason
        assert not joint.contains(np.hstack([verdict.counterexample[name] for name in "pqr"]))


@pytest.mark.parametrize("seed", range(8))
def test_unions_of_boxes_against_their_cells(seed):
    rng = np.random.default_rng(seed)
    cells = [cell for cell in itertools.product(range(2), repeat=3) if rng.random() < 0.4 + seed / 15]
    boxes = uv.Union([uv.Box(2 * np.array(cell), 2 * np.array(cell) + 1) for cell in cells])
    for a, b, given in triples(range(3)):
        assert uv.independent(boxes, a, b, given=given).holds is by_definition(cells, a, b, given)


def test_flat_unbounded_and_empty_polytopes():
    line = uv.Zonotope([0, 0, 2], [[0.1], [0.3], [0]])
    assert not uv.independent(line, 0, 1) and uv.independent(line, [0, 1], 2)
    assert uv.independent(uv.Zonotope([0, 0, 0], [[0.1], [0.3], [0.7]]), 0, 1, given=2)
    assert uv.independent(uv.Polytope([[-1, 0], [0, -1], [-1, -1]], [0, 0, 0]), 0, 1)
    x, y = uv.independent(uv.Polytope([[1, -1], [-1, 1]], [1, 1]), 0, 1).counterexample
    assert abs(x - y) > 1
    assert uv.independent(uv.Polytope([[1, 1], [-1, -1]], [2, -2.00000001]), 0, 1)


def test_the_smallest_notch_is_found():
    square = np.vstack([np.eye(2), -np.eye(2), [[1, 1]]])
    assert uv.independent(uv.Polytope(square, [0.1, 0.2, 0, 0, 0.3]), 0, 1)
    assert not uv.independent(uv.Polytope(square, [0.1, 0.2, 0, 0, 0.299999999999999]), 0, 1)
    two = uv.Box([0, 0], [1, 1]) | uv.Box([1, 0], [2, 1])
    assert uv.independent(two, 0, 1) and not uv.independent(two | uv.Finite([(2, 1 + 1e-12)]), 0, 1)


@pytest.mark.parametrize("seed", range(30))
def test_random_polytopes_against_their_corners(seed):
    """A polytope is a product if it holds every mix of two vertices. Padding it takes the other method."""
    rng = np.random.default_rng(seed)
    rows = np.vstack([np.eye(3), -np.eye(3), rng.integers(-1, 2, (2, 3))])
    limits = np.r_[rng.integers(0, 3, 6), rng.integers(1, 4, 2)]
    corners = uv.Polytope(rows, limits).vertices()
    is_product = all((rows @ np.r_[p[0], q[1:]] <= limits + 1e-9).all() for p in corners for q in corners)
    for size in (3, 7):
        joint = uv.Polytope(np.pad(rows, [(0, 0), (0, size - 3)]), limits)
        verdict = uv.independent(joint, 0, range(1, size))
        assert verdict.holds is is_product
        if not verdict:
            point = verdict.counterexample
            assert not joint.contains(point)
            assert joint.project(0).contains(point[0]) and joint.project([1, 2]).contains(point[1:3])


def test_many_axes():
    rows = np.vstack([np.eye(20), -np.eye(20), np.ones(20)])
    assert uv.independent(uv.Polytope(rows, [1] * 20 + [0] * 20 + [20]), range(10), range(10, 20))
    point = uv.independent(
        uv.Polytope(rows, [1] * 20 + [0] * 20 + [19]), range(10), range(10, 20)
    ).counterexample
    assert point.sum() > 19 and point.max() < 1
    assert uv.independent(uv.Polytope(rows, [1] * 20 + [0] * 20 + [-1]), range(10), range(10, 20))


def test_constants_are_combined_without_rounding():
    net = network(a=uv.Box(0, 1), b=lambda a: a / 3, c=lambda a, b: 3 * b - a + uv.Box(0, 0.1))
    assert uv.independent(net, "a", "c") and not uv.independent(net, "a", "b")
    assert uv.independent(uv.infer(net).set("a", "c"), 0, 1).holds is not False
    # The corner is on the cut in truth, but beyond it in doubles.
    square = (uv.Box([0, 0], [0.1, 1]) + uv.Box([0, 0], [0.2, 0])) & uv.Polytope([[10, 1]], [4])
    assert uv.independent(square, 0, 1).holds is not False


def test_an_empty_map_ties_its_parents():
    roots = {"a": uv.Box(0, 1), "b": uv.Box(0, 1)}
    net = network(**roots, c=lambda a, b: np.sqrt(a - b))
    verdict = uv.independent(net, "a", "b")
    assert net.d_separated("a", "b") and not verdict
    assert 0 <= verdict.counterexample["a"] < verdict.counterexample["b"] <= 1
    assert uv.independent(network(**roots, c=lambda a: np.sqrt(a - 0.5), d=lambda b: np.log(b)), "c", "d")
    assert not uv.independent(network(**roots, c=lambda a, b: uv.Box(a, b)), "a", "b")


@pytest.mark.parametrize("root", [uv.Finite([0, 1]), uv.Box(0, 1)], ids=["finite", "continuous"])
def test_colliders(root):
    net = network(a=root, b=root, c=lambda a, b: a + b, d=lambda c: 2 * c)
    assert uv.independent(net, "a", "b") and uv.independent(net, "a", "d", given="c")
    assert not uv.independent(net, "a", "b", given="c") and not uv.independent(net, "a", "b", given="d")
    # Each value below a minimum leaves a product, though the graph cannot show it.
    net = network(a=root, b=root, c=lambda a, b: uv.Box(-1, np.minimum(a, b)))
    assert uv.independent(net, "a", "b", given="c") and not net.d_separated("a", "b", "c")


def test_finite_and_continuous_nodes_together():
    net = network(
        mode=uv.Finite(["ok", "stuck"]),
        x=uv.Box(0, 1),
        y=lambda mode, x: uv.Box(0, 1) if mode == "stuck" else x,
        z=lambda mode, x: uv.Box(0, 1) if mode == "stuck" else x * x + uv.Box(2, 2.1),
    )
    assert uv.independent(net, "mode", "y") and uv.independent(net, "x", "y")
    point = uv.independent(net, "x", "y", given="mode").counterexample
    assert point["mode"] == "ok" and point["x"] != point["y"]
    point = uv.independent(net, "mode", "z").counterexample
    assert (point["mode"] == "ok") == (point["z"] <= 1)
    signs = network(
        p=uv.Box([-1, -1], [1, 1]), a=lambda p: p[0] > 0, b=lambda p: p[1] > 0, c=lambda p: p[0] > 0.5
    )
    assert uv.independent(signs, "a", "b")
    assert uv.independent(signs, "a", "c").counterexample == {"a": False, "c": True}
    joint = uv.product(uv.Finite(["ok", "stuck"]), uv.Box(0, 1))
    assert uv.independent(joint, 0, 1)
    label, x = uv.independent(joint | uv.product(uv.Finite(["ok"]), uv.Box(0, 2)), 0, 1).counterexample
    assert label == "stuck" and 1 < x <= 2


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 5400123.41)])
def test_a_ball_has_a_counterexample(scale, offset):
    ball = uv.Ellipsoid(np.full(3, offset), scale**2 * np.eye(3))
    for given in ((), 2):
        point = (uv.independent(ball, 0, 1, given=given).counterexample - offset) / scale
        assert np.linalg.norm(point) > 1 >= max(np.linalg.norm(np.delete(point, k)) for k in (0, 1))


def test_curved_sets():
    disc = uv.Ellipsoid([0, 0], np.eye(2))
    assert uv.independent(uv.product(disc, disc), [0, 1], [2, 3]) and uv.independent(
        uv.product(disc, disc), 0, 2
    )
    for noise in (0, uv.Box(-0.1, 0.1)):
        point = uv.independent(
            network(a=uv.Box(0, 3), b=lambda a, w=noise: np.sin(a) + w), "a", "b"
        ).counterexample
        assert abs(point["b"] - math.sin(point["a"])) > 0.1


def test_what_is_not_proved_is_undecided():
    square = uv.Box([0, 0], [1, 1])
    hidden = uv.Sublevel(lambda p: np.hypot(p[0], p[1]) ** 2 - p[0] ** 2 - p[1] ** 2, 1e-300, square)
    for joint in (hidden, enclosing(square), enclosing(uv.Zonotope([0, 0], [[1], [1]]))):
        verdict = uv.independent(joint, 0, 1)
        assert verdict.holds is None and verdict.counterexample is None
        with pytest.raises(uv.InputError, match="undecided"):
            bool(verdict)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net, box: uv.independent(net, "a", "bb"), "did you mean 'b'"),
        (lambda net, box: uv.independent(net, "a", "b", given="a"), "'a' is there twice"),
        (lambda net, box: uv.independent(box, 1, -1), "1 is there twice"),
        (lambda net, box: uv.independent(box, 0, 2), "axes are 0 to 1"),
        (lambda net, box: uv.independent(box, "a", "b"), "axes are 0 to 1"),
        (lambda net, box: uv.independent(box, 0, []), "in every group"),
        (lambda net, box: uv.independent([1], 0, 1), "not a list"),
        (lambda net, box: uv.factorises(box, {"a": ["b"], "b": ["a"]}), "cycle"),
        (lambda net, box: uv.factorises(box, {"a": ["b"]}), "not a key"),
        (lambda net, box: uv.factorises(box, {"a": []}), "has 2 axes"),
        (lambda net, box: uv.factorises(box, net, ["a", "c"]), "each of the graph's nodes"),
        (lambda net, box: uv.factorises(box, nx.path_graph(2)), "not a Graph"),
        (lambda net, box: uv.factorises(net, {"c": []}), "no node 'c'"),
    ],
)
def test_bad_questions(call, message):
    with pytest.raises(uv.InputError, match=message):
        call(network(a=uv.Box(0, 1), b=uv.Box(0, 1)), uv.Box([0, 0], [1, 1]))


def test_the_manual():
    page = Path(__file__).parents[1] / "docs" / "independence.md"
    failed, attempted = doctest.testfile(str(page), module_relative=False)
    assert attempted and not failed


def test_neighbours_at_the_end_of_a_long_chain_are_dependent():
    net = uv.Network()
    net.add("x0", uv.Box([-1, -1], [1, 1]))
    for k in range(1, 120):
        net.add(f"x{k}", lambda x: np.array([[0.9, 0.1], [-0.1, 0.9]]) @ x + uv.Box(-1, 1), [f"x{k - 1}"])
    verdict = uv.independent(net, "x118", "x119")
    assert verdict.holds is False
    before, after = verdict.counterexample.values()
    assert np.abs(after - np.array([[0.9, 0.1], [-0.1, 0.9]]) @ before).max() > 1


def test_a_long_row_of_boxes_is_not_a_product():
    verdict = uv.independent(
        uv.Union([uv.Box([3 * k, 3 * k], [3 * k + 1, 3 * k + 1]) for k in range(600)]), 0, 1
    )
    x, y = verdict.counterexample
    assert verdict.holds is False and x % 3 <= 1 and y % 3 <= 1 and x // 3 != y // 3
