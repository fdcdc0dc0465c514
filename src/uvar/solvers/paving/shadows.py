"""Pave the outputs of a long region, from a polytope round each island and another inside it."""

import contextlib
import itertools
import math
from fractions import Fraction

import numpy as np

from uvar.compiled import Floats
from uvar.solvers.paving.chains import ChainSurvey
from uvar.solvers.paving.contact import touching
from uvar.solvers.paving.paved import hull_of, scale_of, widths_of
from uvar.solvers.paving.problem import DEFAULT_WORK
from uvar.solvers.paving.relaxation import Relaxation
from uvar.solvers.paving.survey import Found
from uvar.solvers.polyhedra.budget import TooLarge
from uvar.solvers.polyhedra.polyhedron import Polyhedron
from uvar.tape.conditions import HIGHEST, LOWEST, Condition, Within, all_of, any_of
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Number

_PIECES = 16
_GRID = {1: 1, 2: 4, 3: 1}  # directions run to the points of a whole-number grid of this radius


def shadow(survey: ChainSurvey, outputs: list[Expr]) -> Condition:
    """A condition on the outputs alone. It is undecided between the inner polytopes and the outer ones."""
    unknown = Within(outputs[0].tape.number(Number(0.0, -1.0, 1.0)), Number(0.0, 0.0, 0.0), HIGHEST)
    parts = []
    for island in _islands(survey):
        box = island.boxes[0, : len(outputs)]
        ends = zip(outputs, box.tolist(), strict=True)
        outer = [Within(x.slot, Number(lo, lo, lo), Number(hi, hi, hi)) for x, (lo, hi) in ends]
        if len(outputs) in _GRID:
            directions = _directions(len(outputs)) / scale_of(box)
            if len(outputs) > 1:
                limits = (
                    Relaxation(survey.problem, island.boxes[0], island.states[0]).support(directions).tolist()
                )
                outer += [
                    _below(outputs, [*map(Fraction, a)], Fraction(b))
                    for a, b in zip(directions.tolist(), limits, strict=True)
                    if math.isfinite(b)
                ]
            points, proved = survey.far_points(island.boxes[0], island.states[0], directions)
            parts += _inside(outputs, points[:, : len(outputs)]) if proved else []
        parts.append(all_of(outer if island.inside[0] else [*outer, unknown]))
    return any_of(parts)


def _islands(survey: ChainSurvey) -> list[Found]:
    """Split the outputs a little, to find gaps. Then join what touches."""
    found, m = survey.start(), survey.problem.outputs
    whole = found[np.arange(len(found))]
    scale = scale_of(hull_of(found.boxes[:, :m]))
    for _ in range(2 * _PIECES):
        if not 0 < len(found) < _PIECES or found.inside.any() or survey.work > DEFAULT_WORK // 3:
            break
        # Hubs have scores of their own, and take turns with the outputs.
        found.scores *= 2 * (len(found).bit_length() % 2) / (found.scores.max() or 1)
        found.scores[:, :m] += np.minimum(1, widths_of(found.boxes[:, :m]) / scale)
        found = survey.split(found)
    labels = touching(found.boxes[:, :m])
    islands = []
    for label in np.unique(labels):
        box = hull_of(found.boxes[labels == label])[None]
        island = survey.look(box, whole.states.copy(), whole.owners)
        islands.append(survey.tightened(island) if labels.any() or survey.problem.hubs.any() else island)
    return [island for island in islands if len(island)]


def _directions(dimension: int) -> Floats:
    steps = range(-_GRID[dimension], _GRID[dimension] + 1)
    return np.array([d for d in itertools.product(steps, repeat=dimension) if math.gcd(*d) == 1], dtype=float)


def _inside(outputs: list[Expr], points: Floats) -> list[Condition]:
    """The hull of some points of a convex part of the region, if it is solid."""
    with contextlib.suppress(TooLarge):
        if (
            len(points)
            and not (hull := Polyhedron.hull([*map(Fraction, p)] for p in points.tolist())).equations
        ):
            sizes = [max(map(abs, a)) for a, _ in hull.inequalities]
            rows = zip(hull.inequalities, sizes, strict=True)
            return [
                all_of(
                    _below(outputs, [Fraction(k, size) for k in a], Fraction(b, size))
                    for (a, b), size in rows
                )
            ]
    return []


def _below(outputs: list[Expr], weights: list[Fraction], limit: Fraction) -> Within:
    total = sum((x * _enclosed(k) for x, k in zip(outputs, weights, strict=True)), lift(outputs[0].tape, 0))
    return Within(total.slot, LOWEST, _enclosed(limit))


def _enclosed(exact: Fraction) -> Number:
    near = float(exact)
    return Number(
        near, *(near if exact == near else math.nextafter(near, end) for end in (-math.inf, math.inf))
    )
