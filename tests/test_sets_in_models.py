"""Sets inside a model's function, where their parameters may be unknown."""

import numpy as np
import pytest

import uvar as uv
from uvar.sets.lazy import set_of
from uvar.tape.conditions import Region, leaves
from uvar.tape.graph import Tape
from uvar.tape.relations import RelationTracer
from uvar.tape.simplify import simplified

H, PLANE = np.array([[1, 0], [0, 1], [-1, -1]]), uv.Box([-9, -9], [9, 9])


def joint(prior, function):
    """The region of (x, y), for x in the prior and y in function(x)."""
    tracer = RelationTracer(Tape())
    x = tracer.call(lambda: prior + 0)
    slots = [item.slot for part in (x, tracer.call(function, x)) for item in tracer.exprs(part).flat]
    return Region(tracer.tape, tuple(tracer.conditions(slots)), tuple(slots), tracer.exact)


@pytest.mark.parametrize(
    ("function", "held", "missed"),
    [
        (lambda x: uv.Box(x - 1, 2 * x), [0.1, 3.9], [0.1, 4.1]),
        (lambda x: uv.Ellipsoid(x, np.diag([4, 1])), [2.9, 2], [1, 3.1]),
        (lambda x: uv.Ellipsoid([0, 0], np.eye(2), x[1]), [1, 0.9], [1, 1.1]),
        (lambda x: uv.Ellipsoid([0, 0], [[x[1], x[0]], [x[0], x[1]]]), [1.2, 1.2], [0.8, -0.8]),
        (lambda x: uv.Ellipsoid([0, 0], [[x[0] - 1, 0], [0, x[1]]]), [0, 1.4], [0.1, 0]),
        (lambda x: uv.Polytope(H, 1 + H @ x), [1.9, 2.9], [0, 1.9]),
        (lambda x: uv.Polytope([x], [1]), [1, -0.1], [1, 0.1]),
        (lambda x: uv.Zonotope(x, [[1], [1]]), [1.5, 2.5], [1.5, 1.5]),
        (lambda x: uv.Zonotope([0, 0], [[x[0], 0], [0, x[1]]]), [0.9, 1.9], [1.1, 0]),
        (lambda x: uv.Finite([x - 1, x + 1]), [0, 1], [1, 2]),
        (lambda x: uv.Sublevel(lambda y: np.sum((y - x) ** 4), 1, PLANE), [1.8, 2.8], [1.9, 2.9]),
        (lambda x: uv.Sublevel(np.exp, x, PLANE), [-0.1, 0.6], [0.1, 0.6]),
        (lambda x: uv.Sublevel(np.sum, 3, uv.Box(x - 1, x + 1)), [0.5, 2], [1.5, 2]),
        (lambda x: x + (uv.Sublevel(np.sum, 0, PLANE) & uv.Box([-1, -1], [1, 1])), [0.5, 2], [1.5, 2]),
        (lambda x: x + uv.Finite([-1, 1]), [0, 3], [0, 2]),
        (lambda x: (uv.Box([5, 5], [6, 6]) | x) & PLANE, [1, 2], [3, 3]),
        (lambda x: uv.product(uv.Box(0, x[0]), uv.Finite([3])), [0.5, 3], [1.5, 3]),
    ],
)
def test_a_set_may_depend_on_the_arguments(function, held, missed):
    given = set_of(simplified(joint(PLANE, function)), (4,)).given({0: 1, 1: 2})
    assert given.contains(held) and not given.contains(missed)


def test_the_diamond():
    diamond = set_of(joint(uv.Box(0, 5), lambda x: uv.Box(abs(x - 2.5), 5 - abs(x - 2.5))), (2,))
    box = diamond.given({1: 1}).bounds()
    assert diamond.volume() == pytest.approx((12.5, 12.5)) and [*box.lo, *box.hi] == pytest.approx([1.5, 3.5])


def test_a_sliding_polytope_keeps_its_centre():
    region = joint(uv.Box([-np.inf] * 2, [np.inf] * 2), lambda x: uv.Polytope(H, [0, 0, 3] + H @ x))
    assert [region.tape.nodes[leaf.centre].data.value for leaf in leaves(region.conditions)] == pytest.approx(
        [-1] * 3
    )


@pytest.mark.parametrize(
    "motion", [lambda x: x + uv.Ellipsoid(0, 1), lambda x: uv.Finite([x, -x]), lambda x: uv.Polytope([1], x)]
)
def test_a_systems_noise_must_be_a_box(motion):
    with pytest.raises(uv.InputError, match="noise must be a Box"):
        uv.System(uv.Box(0, 1), motion)
