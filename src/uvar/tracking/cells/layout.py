"""Choose from a system's formulas which links between states its cells keep, and how."""

import itertools
from typing import NamedTuple

from uvar.tape.expr import Expr
from uvar.tape.structure import nonlinear_in
from uvar.tracking.program import Builder

MAX_PLANES = 24
MAX_CELLS = 48
MIN_CELLS = 16
MAX_POLYGONS = 128  # cells times planes, which sets the time a step takes
_FOR_RAYS = 6  # times the cells: many places in a map look alike. Few are used once the robot is found


class Layout(NamedTuple):
    sliced: set[int]  # angles, and states that the motion is not linear in: always cut into slices
    bent: set[int]  # other states that a sensor is not linear in: cut only while the set is large
    planes: list[tuple[int, int]]  # the pairs of states that get a polygon
    cells: int


def choose_layout(builder: Builder) -> Layout:
    tape, axes = builder.tape, {state.slot: k for k, state in enumerate(builder.states)}

    def reads(value: Expr) -> set[int]:
        return {axes[slot] for slot in tape.ancestors([value.slot]) if slot in axes}

    sliced = {k for k, state in enumerate(builder.system.states.values()) if state.angle}
    free = [slot for slot, k in axes.items() if k not in sliced]
    sliced |= {axes[slot] for slot in nonlinear_in(tape, [value.slot for value in builder.moved], free)}
    free = [slot for slot, k in axes.items() if k not in sliced]
    readings = [slot for part in builder.system.sensors.values() for slot in part.slots]
    bent = {axes[slot] for slot in nonlinear_in(tape, readings, free)}

    # Links in order of worth: one state drives another, they are read together, or one thing drives both.
    drivers = [reads(value) for value in builder.moved]
    together = [reads(value) for value in (*itertools.chain(*builder.constraints), *builder.outputs)]
    causes = [{v for v in tape.variables([value.slot]) if v.kind != "known"} for value in builder.moved]
    links = [(min(i, j), max(i, j)) for i, others in enumerate(drivers) for j in sorted(others - {i})]
    links += [pair for group in together for pair in itertools.combinations(sorted(group), 2)]
    links += [(i, j) for i, j in itertools.combinations(range(len(axes)), 2) if causes[i] & causes[j]]
    links = [*dict.fromkeys(links)]

    # Slices keep a sliced state's links by themselves, unless the other state drives it and so shears them.
    planes = [
        (i, j)
        for i, j in links
        if not {i, j} & sliced or (i in sliced and j in drivers[i]) or (j in sliced and i in drivers[j])
    ]
    covered = sliced.union(*planes)
    planes = _spread_out(planes + [pair for pair in links if set(pair) - covered])
    cells = max(MIN_CELLS, min(MAX_CELLS, MAX_POLYGONS // max(len(planes), 1)))
    has_rays = any(tape.nodes[slot].op == "ray" for slot in tape.ancestors(readings))
    return Layout(sliced, bent, planes, cells * (_FOR_RAYS if has_rays else 1))


def _spread_out(planes: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Cap the planes, giving each state one before any gets a second."""
    first: list[tuple[int, int]] = []
    for pair in planes:
        first += [] if any(set(pair) & set(other) for other in first) else [pair]
    return [*dict.fromkeys(first + planes)][: max(MAX_PLANES, len(first))]
