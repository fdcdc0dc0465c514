"""The compiled point evaluator agrees with NumPy."""

import itertools

import numpy as np
import pytest

from uvar.tape.calculus import derivative
from uvar.tape.evaluation import at_points
from uvar.tape.expr import Expr
from uvar.tape.graph import Curve, Node, Tape, Variable
from uvar.tape.operations import OPERATIONS
from uvar.tape.runner import Routines, evaluate
from uvar.tape.walls import Walls

NAMES = [Variable("state", name) for name in "abc"]
EDGES = [0, 5e-324, 1e-300, 1e-160, 0.5, 1, 2, np.pi / 2, np.pi, 708.5, 745, 1e6, 1e22, 1e160, 1e308, np.inf]
EDGES = [*EDGES, *(-float(x) for x in EDGES), np.nan]


@pytest.mark.parametrize("op", [op for op, operation in OPERATIONS.items() if operation.point])
def test_each_operation_matches_numpy_whichever_arguments_vary(op):
    tape, rng, arity = Tape(), np.random.default_rng(0), OPERATIONS[op].arity
    args = [tape.variable(name) for name in NAMES[:arity]]
    curve = Curve.through([-1, 0.5, 2, 7], [3, 1, 4, 2]) if OPERATIONS[op].curve else None
    walls = Walls([np.array([[-3.0, -2], [9, -1], [0, 7]])], 0) if OPERATIONS[op].walls else None
    root = tape.record(Node(op, tuple(args), curve or walls))
    edges = np.array([*itertools.product(EDGES, repeat=arity)]).T
    scattered = rng.normal(size=(arity, 20_000)) * 10 ** rng.uniform(-3, 6, 20_000)
    points = np.hstack([edges, scattered, np.tile(np.arange(999) * np.pi / 2, (arity, 1))])
    (expected,) = at_points(tape, [root], dict(zip(NAMES, points, strict=False)))

    routines, spare = Routines(tape), tape.variable(Variable("state", "spare"))
    numbers = [routines.add([root], args[k:], [*args[:k], spare]) for k in range(arity + 1)]
    runner = routines.finish()
    np.testing.assert_allclose(evaluate(runner, numbers[-1], [], points)[0], expected, 9e-16, 1e-323)
    for j, k in itertools.product(range(0, points.shape[1], 47), range(arity)):
        found = evaluate(runner, numbers[k], points[k:, j], points[:, j : j + 1])
        assert found[0, 0] == pytest.approx(expected[j], rel=9e-16, abs=1e-323, nan_ok=True)


@pytest.mark.parametrize("count", [1, 13, 256, 1000])
def test_routines_share_a_runner_and_may_return_constants_inputs_and_repeats(count):
    tape, rng = Tape(), np.random.default_rng(count)
    a, b, c = (Expr(tape, tape.variable(name)) for name in NAMES)
    three = a.at(tape.number(3)).apply("sqrt")
    f = (c * three - a.apply("sin") * b).apply("atan2", 2 / (c + b * b)) - (three - a) / c
    roots = [x.slot for x in (f, three, a, c, c * c, f, derivative(f, a.slot), derivative(f, c.slot))]
    routines = Routines(tape)
    first, second = (routines.add(some, [c.slot], [a.slot, b.slot]) for some in (roots, roots[::-1]))
    runner, points = routines.finish(), rng.normal(size=(2, count))
    for known in (0.7, 2.5):
        expected = np.broadcast_arrays(
            *at_points(tape, roots, dict(zip(NAMES, [*points, known], strict=True)))
        )
        np.testing.assert_allclose(evaluate(runner, first, [known], points), expected, 1e-11)
        np.testing.assert_allclose(evaluate(runner, second, [known], points), expected[::-1], 1e-11)
