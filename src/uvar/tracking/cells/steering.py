"""Tell from the formulas whether a plane moves as `turns` needs."""

import dataclasses
import math

from uvar.tape.calculus import rough_forms
from uvar.tape.expr import Expr, lift
from uvar.tape.structure import nonlinear_in
from uvar.tracking.blocks import unknown_range
from uvar.tracking.cells.layout import MAX_CELLS, Layout
from uvar.tracking.program import Builder


@dataclasses.dataclass
class Steering:
    """What a TURN entry and its TERMs hold. The first term is the fixed one."""

    angle: Expr
    drift: list[Expr]
    terms: list[list[Expr]]


def find_steering(builder: Builder, axes: tuple[int, int], variables: list[int]) -> Steering | None:
    """`variables` are the slots of the states, the noises and the inputs that may be unknown."""
    tape, states, zero = builder.tape, {state.slot for state in builder.states}, lift(builder.tape, 0)
    moved, pair = [builder.moved[axis] for axis in axes], [builder.states[axis].slot for axis in axes]
    reach = tape.dependence([value.slot for value in moved], states)
    angles = {tape.nodes[s].args[0] for s in reach if reach[s] and tape.nodes[s].op in ("cos", "sin")}
    if len(angles) != 1 or any(tape.partial[value.slot] for value in moved):
        return None
    angle = zero.at(angles.pop())
    if not reach[angle.slot].isdisjoint(pair) or any(builder.system.angles[axis] for axis in axes):
        return None
    waves = [angle.apply(op).slot for op in ("cos", "sin")]
    forms = rough_forms(moved, [*pair, *waves])
    own = [tape.exact(form.slopes.get(slot, zero).slot) for form in forms for slot in pair]
    matrix = [form.slopes.get(slot, zero) for form in forms for slot in waves]
    drift = [form.offset for form in forms]
    parts = [[value.slot for value in matrix], [drift[0].slot], [drift[1].slot]]
    causes = [slot for part in parts for slot in {*tape.ancestors(part)} & {*variables}]
    # A cause of two parts would lose its link, and an unbounded one its sign.
    if own != [1, 0, 0, 1] or not states.isdisjoint(causes) or len({*causes}) < len(causes):
        return None
    if nonlinear_in(tape, parts[0], variables) or not all(_is_bounded(builder, slot) for slot in causes):
        return None
    forms = rough_forms(matrix, variables)
    terms = [[*(form.offset for form in forms), lift(tape, 1)]]
    for slot in sorted({slot for form in forms for slot in form.slopes}):
        terms.append([*(form.slopes.get(slot, zero) for form in forms), zero.at(slot)])
    return Steering(angle, drift, terms)


def budgets(builder: Builder, layout: Layout, is_steered: bool) -> tuple[int, int]:
    """The cells to use, and the fewer that do as well through a gap, or while most steps have readings.

    Fine slices of a heading buy little where a second noise, such as slip, blurs them across the path. They
    still pay when a sensor reads it, or if other sliced states or a map's islands share the cells.
    """
    cells, tape = layout.cells, builder.tape
    causes = [{v for v in tape.variables([x.slot]) if v.kind == "noise"} for x in builder.moved]
    slips = is_steered and all(len(causes[i] & causes[j]) > 1 for i, j in layout.planes)
    if not slips or len(layout.sliced) != 1 or cells != MAX_CELLS or builder.system.confines:
        return cells, 3 * cells // 4
    read = tape.ancestors(root.slot for roots in builder.constraints for root in roots)
    return (cells if builder.states[min(layout.sliced)].slot in read else 2 * cells // 3), cells // 2


def _is_bounded(builder: Builder, slot: int) -> bool:
    system, leaf = builder.system, builder.tape.nodes[slot].data
    if leaf.kind == "noise":
        return all(map(math.isfinite, system.noises[leaf.name].within))
    return all(
        math.isfinite(end) for file in system.files for end in unknown_range(system, file, leaf.name) or ()
    )
