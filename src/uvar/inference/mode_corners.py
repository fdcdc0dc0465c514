"""A mode at a corner, as of `abs`, or at the edge of a formula's domain, where Newton's method stalls."""

import math

import numpy as np

from uvar.compiled import Floats
from uvar.inference.mode_formulas import Formulas
from uvar.inference.mode_groups import Group
from uvar.inference.mode_rows import Rows
from uvar.solvers.modes.barrier import Mode, followed, mode_from, sigmas
from uvar.solvers.scaling.corners import Softened, domain
from uvar.tape.conditions import fresh
from uvar.tape.evaluation import at_points
from uvar.tape.expr import Expr, lift
from uvar.tape.points import Evaluator


def polished(rows: Rows, mode: Mode) -> Mode:
    """A better point, if the corners were in the way."""
    rounded = _Rounded(rows, mode.z)
    if not rounded.radii and len(rounded.walls.rows) == len(rows.walls.rows):
        return mode
    z = followed(rounded, mode.z, math.inf, rounded.round_off)[0]
    found = mode_from(rows, z)
    return found if found and found.cost < mode.cost else mode


class _Rounded(Rows):
    """Each of the `radii` is an array to fill, with how far its corner's value moves near a point."""

    def __init__(self, exact: Rows, z: Floats) -> None:
        points = z, z + sigmas(exact, z) * np.cos(1 + 2 * np.arange(len(z)))
        self._near, self.radii = [*map(exact.items, points)], list[tuple[Floats, Floats]]()
        super().__init__(joint := exact.joint)
        if (soft := Softened(joint.tape, joint.slots)).radii:
            names = [joint.tape.nodes[slot].data for slot in joint.variables]
            slots = [slot for pair in soft.corners for slot in pair]
            none = {joint.tape.nodes[slot].data: 0.0 for slot in soft.radii + soft.biases}
            a, b = (at_points(joint.tape, slots, none | dict(zip(names, own, strict=True))) for own in points)
            roots = [soft.copies[slot] for slot in joint.slots]
            self._derived = Evaluator(joint.tape, roots, joint.variables, [*soft.radii, *soft.biases])
            self._settings = np.zeros(len(soft.radii) + len(soft.biases))
            self.radii.append((self._settings[: len(soft.radii)], _moves(np.array(a), np.array(b))))

    def round_off(self, blur: float) -> None:
        for radius, move in self.radii:
            radius[...] = blur * move
        for prepared in ("_fillers", "_slopes", "_bends"):  # which took the old radii as constants
            vars(self).pop(prepared, None)

    def _add(self, group: Group, formulas: Formulas) -> None:
        if group.mean:
            return super()._add(group, formulas)
        tape, roots = group.tape, [value.slot for value in formulas.squares + formulas.logs]
        branches = [slot for slot in tape.ancestors(roots) if tape.nodes[slot].op == "where"]
        for excess in {edge for slot in tape.ancestors(roots, branches) for edge in domain(tape, slot)}:
            is_inside = group.evaluate([value := Expr(tape, excess)], self._near[0])[0] < 0
            group.known[tape.nodes[limit := fresh(tape)].data] = np.where(is_inside, 0, np.inf)
            formulas.walls.append((value, lift(tape, -math.inf), value.at(limit)))
        super()._add(group, formulas)
        soft = Softened(tape, [root.slot for root in group.roots])
        group.roots = [root.at(soft.copies[root.slot]) for root in group.roots]
        group.known |= {tape.nodes[slot].data: np.zeros(group.count) for slot in soft.radii + soft.biases}
        for slot, pair in zip(soft.radii, soft.corners, strict=True):
            a, b = (group.evaluate([Expr(tape, own) for own in pair], items) for items in self._near)
            self.radii.append((group.known[tape.nodes[slot].data], _moves(a, b)[0]))
        return None


def _moves(a: Floats, b: Floats) -> Floats:
    """The larger change in each pair of values."""
    return np.asarray(np.nan_to_num(abs(a - b)).reshape(-1, 2, *a.shape[1:]).max(axis=1))
