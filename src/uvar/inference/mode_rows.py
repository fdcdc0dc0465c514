"""A joint density as rows of numbers, with their derivatives, for the search for a mode."""

import copy
import functools
import math
from typing import Any

import numpy as np
from scipy import sparse

from uvar.compiled import Floats, Ints
from uvar.errors import InputError
from uvar.inference.mode_formulas import BELOW, SUMMED, Formulas, support
from uvar.inference.mode_groups import Derivatives, Filler, Group
from uvar.inference.mode_joint import Joint
from uvar.solvers.modes.terms import Limits, Opaque
from uvar.solvers.scaling.matrices import Matrix, stretched
from uvar.tape.expr import Expr
from uvar.tape.laws import Choice, Law
from uvar.tape.points import Evaluator
from uvar.tape.structure import nonlinear_in

_NO_ROWS = np.zeros(0, np.int64)
_CELLS = 2**17  # of rows times points, in one block
_DENSE, _DENSE_ENTRIES = 200, 4_000_000  # variables, and entries of the Jacobian, up to which it is dense


class Rows:
    """The first rows are the joint's items, and the groups' follow. Terms that never vary are `constant`."""

    def __init__(self, joint: Joint) -> None:
        self.joint, self.count = joint, len(joint.slots)
        self.groups = [*map(copy.copy, joint.groups.values())]
        self.constant, self.atoms = joint.constant, joint.atoms
        self.linearised = 0  # times, as a measure of work
        self.opaque: list[Opaque] = []
        self._lists: dict[str, list[Any]] = {"squares": [], "logs": [], "walls": [], "means": []}
        self._spans: list[tuple[Group, slice]] = []
        for group in self.groups:
            try:
                formulas = group.finished()
            except InputError as error:
                raise InputError(f"{group.label}: {error}") from None
            start = self.count
            self._add(group, formulas)
            self._spans += [(group, slice(start, self.count))] if group.roots else []
        self.squares, self.logs, self.means = (
            np.concatenate([_NO_ROWS, *self._lists[k]]) for k in ("squares", "logs", "means")
        )
        limits = np.hstack([np.reshape(joint.limits, (-1, 3)).T, *self._lists["walls"]])
        self.equations, self.walls = Limits.of(*limits)
        size = len(joint.variables)
        self._is_dense = size <= _DENSE and max(size, len(joint.slots)) * self.count <= _DENSE_ENTRIES
        self._derived, self._settings = None, np.zeros(0)
        if joint.slots != joint.variables:
            self._derived = Evaluator(joint.tape, joint.slots, joint.variables)

    @functools.cached_property
    def is_convex(self) -> bool:
        """Is it plain that the cost and the walls are?"""
        joint = self.joint
        is_plain = not (self.opaque or len(self.logs) or joint.steps or joint.is_split)
        is_plain = is_plain and all(group.is_affine for group in self.groups)
        return is_plain and not nonlinear_in(joint.tape, joint.slots, joint.variables)

    def items(self, z: Floats) -> Floats:
        return z if self._derived is None else self._derived.values(np.concatenate([z, self._settings]))

    def values(self, z: Floats) -> Floats:
        found = np.empty(self.count)
        found[: len(self.joint.slots)] = items = self.items(z)
        for fill, span, count in self._fillers:
            fill(items, found[span].reshape(-1, count))
        return found

    def log_densities(self, z: Floats) -> tuple[Floats, Floats]:
        """For [variable, point]: the items, and the log-density but for the `constant`."""
        if z.shape[1] > (step := max(64, _CELLS // self.count)):
            blocks = [self.log_densities(z[:, k : k + step]) for k in range(0, z.shape[1], step)]
            return np.hstack([own for own, _ in blocks]), np.hstack([own for _, own in blocks])
        found = np.empty((self.count, z.shape[1]))
        found[: len(self.joint.slots)] = items = z if self._derived is None else self._derived.values(z)
        for fill, span, count in self._point_fillers:
            fill(items, found[span].reshape(-1, count, z.shape[1]))
        logs = found[self.logs].sum(axis=0) - np.square(found[self.squares]).sum(axis=0) / 2
        logs += sum(term.function(found[term.rows]).sum(axis=0) for term in self.opaque)
        slacks = (found[self.walls.rows].T - self.walls.limits) * self.walls.signs
        return items, np.where(
            (slacks >= 0).all(axis=1) & np.isfinite(logs + items.sum(axis=0)), logs, -np.inf
        )

    def jacobian(self, z: Floats) -> Matrix:
        self.linearised += 1
        matrix = self._slopes.at(self.items(z))
        if self._derived is not None:
            matrix = matrix @ self._like(self._derived.slopes(np.concatenate([z, self._settings]))[0])
        if self.joint.steps:
            moves = np.where(np.isin(np.arange(len(z)), [*self.joint.steps]), 0.0, 1.0)
            matrix = stretched(matrix, np.ones(self.count), moves)
        return matrix

    def hessian(self, z: Floats, weights: Floats) -> Matrix:
        half = self._bends.at(items := self.items(z), weights)
        if self._derived is None:
            return half + half.T
        slopes, bends = self._derived.slopes(np.concatenate([z, self._settings]))
        slopes = self._like(slopes)
        return slopes.T @ (half + half.T) @ slopes + self._like(bends(self._slopes.at(items).T @ weights))

    def check(self, z: Floats) -> None:
        """Refuse a point at which a hidden noise was summed too coarsely."""
        for group in self.groups:
            if group.mean and group.mean.is_coarse(group.given(self.items(z))):
                raise InputError(f"{group.label}: {SUMMED}")

    @functools.cached_property
    def _fillers(self) -> list[tuple[Filler, slice, int]]:
        return [(group.prepared(group.roots), span, group.count) for group, span in self._spans]

    @functools.cached_property
    def _point_fillers(self) -> list[tuple[Filler, slice, int]]:
        return [(group.for_points().prepared(group.roots), span, group.count) for group, span in self._spans]

    @functools.cached_property
    def _slopes(self) -> Derivatives:
        return Derivatives(self._spans, (self.count, len(self.joint.slots)), self._is_dense, is_second=False)

    @functools.cached_property
    def _bends(self) -> Derivatives:
        return Derivatives(self._spans, (len(self.joint.slots),) * 2, self._is_dense, is_second=True)

    def _like(self, matrix: Matrix) -> Matrix:
        if not self._is_dense:
            return sparse.csr_array(matrix)
        return matrix.toarray() if sparse.issparse(matrix) else matrix

    def _add(self, group: Group, formulas: Formulas) -> None:
        lists, nowhere = self._lists, np.zeros(len(self.joint.slots))

        def rows(value: Expr) -> Ints:
            group.roots.append(value)
            self.count += group.count
            return np.arange(self.count - group.count, self.count)

        for value in formulas.squares:
            lists["squares"].append(rows(value))
        for value in formulas.logs:
            if group.varies(value):
                lists["logs"].append(rows(value))
            else:
                self.constant -= float(group.evaluate([value], nowhere).sum())
        for value, *ends in formulas.walls:
            lo, hi = group.evaluate(ends, nowhere)
            if not group.varies(value):
                (fixed,) = group.evaluate([value], nowhere)
                self.constant += 0 if ((lo <= fixed) & (fixed <= hi)).all() else math.inf
            elif np.isfinite([lo, hi]).any():
                lists["walls"].append([rows(value), lo, hi])
        for law, args in formulas.others:
            moving = [k for k, arg in enumerate(args) if group.varies(arg) and (k or not law.is_discrete)]
            places = np.array([*map(rows, args)])
            self.opaque.append(
                Opaque(
                    functools.partial(_log, law), places, {k: _room(law, k, group, nowhere) for k in moving}
                )
            )
        if group.mean:
            lists["means"].append(own := rows(group.mean.share))
            lists["logs"].append(own)


def _log(law: Law, args: Floats) -> Floats:
    from scipy import special

    return (
        np.asarray(special.log_ndtr(args[0]))
        if law.family == BELOW
        else law.log_density(args[0], [*args[1:]])
    )


def _room(law: Law, place: int, group: Group, nowhere: Floats) -> tuple[float, float]:
    """The ends towards which a log-density may blow up, for its value or for one of its parameters."""
    if law.family == BELOW:
        return -math.inf, math.inf
    if isinstance(law.family, Choice):
        return 0, 1
    if place:
        known = [info.domain for info in getattr(law.family, "_shape_info", list)()][place - 1 : place]
        return known[0] if known else (-math.inf, math.inf)
    ends = support(law, group.tape)
    given = group.evaluate([Expr(group.tape, slot) for slot in law.parameters], nowhere * np.nan)
    lo, hi = (np.isfinite(law.log_density(np.array(end), [*given])).all() for end in ends)
    return -math.inf if lo else ends[0], math.inf if hi else ends[1]
