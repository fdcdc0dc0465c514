"""The set that the linear engine holds at one step."""

import dataclasses
from typing import NamedTuple

import numpy as np

from uvar.compiled import Flags, Floats
from uvar.sets.cells import Cells
from uvar.solvers.chains.passes import probe
from uvar.solvers.chains.rows import Chain
from uvar.solvers.chains.window import Window


class Shadow(NamedTuple):
    """The values of some states at the last stage of a window, given the summary behind it."""

    states: list[int]
    chain: Chain
    behind: Floats
    hidden: Flags  # the states that it holds only as they are after a shift

    def supports(self, normals: Floats, window: Window | None = None) -> Floats:
        (stages, height, width), n = self.chain.rows.shape, self.chain.boxes.shape[1]
        goals, out = np.zeros((len(normals), width)), np.empty(len(normals))
        goals[:, : len(self.states)] = normals
        window = window or Window.sized(stages, n, stages * (height - n) + len(self.behind))
        probe(window, self.chain, self.behind, goals, out)
        return out

    def excludes(self, point: Floats) -> bool:
        """Is the window proved to have no solution once the states are held at the point?"""
        (stages, _, width), count = self.chain.rows.shape, len(self.states)
        pins = np.tile(np.eye(count, width), (stages, 1, 1))
        pins[..., -2:] = -np.inf, np.inf
        pins[-1, :, -2:] = np.where(self.hidden[:, None], pins[-1, :, -2:], point[self.states, None])
        chain = self.chain._replace(rows=np.concatenate([self.chain.rows, pins], axis=1))
        return bool(self._replace(chain=chain).supports(np.zeros((1, count)))[0] == -np.inf)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Polytopes(Cells):
    """An outer bound on the possible states: a box, cut down by a polytope over each group of them."""

    shadows: tuple[Shadow, ...] = ()

    def _sides(self, axes: list[int]) -> tuple[Floats, Floats]:
        for shadow in (
            shadow for shadow in self.shadows if {*axes} <= {*np.compress(~shadow.hidden, shadow.states)}
        ):
            normals = self._round(axes)
            return normals[:, axes], shadow.supports(normals[:, shadow.states])[None]
        return super()._sides(axes)

    def _holds(self, cell: int, x: Floats) -> bool:
        return super()._holds(cell, x) and not any(shadow.excludes(x) for shadow in self.shadows)
