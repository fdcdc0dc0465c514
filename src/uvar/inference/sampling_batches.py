"""A batch of draws, and what one case of some nodes makes of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.inference.observed import Observed
from uvar.inference.sampling_formulas import Formula, Outline
from uvar.models.nodes import Node
from uvar.models.rowwise import Stacked
from uvar.models.templates import Drawn, Stack


class Batch:
    """`values` are [item, draw], or places among states. A draw's weight is exp(ratios + logs).

    The `ratios` compare the prior with the proposal, and the `logs` are of the likelihood. Where that is
    zero, the `misses` say how far off the draw is. `orders` count the readings that have only a density.
    """

    def __init__(self, normals: Floats, values: dict[str, Any], rng: np.random.Generator) -> None:
        self.normals, self.values, self.rng, self.size, self.taken = normals, values, rng, normals.shape[1], 0
        self.ratios, self.logs, self.misses, self.orders = np.zeros((4, self.size))

    def take(self, count: int) -> Floats:
        """The next standard normals: those that were proposed, and then fresh ones."""
        ready, self.taken = self.normals[self.taken : self.taken + count], self.taken + count
        if len(ready) == count:
            return ready
        return np.vstack([ready, self.rng.standard_normal((count - len(ready), self.size))])


def row_of(node: Node, observed: Observed) -> Drawn | None:
    """The mechanism that a node shares with other rows, or that its own rows share if they were read."""
    if isinstance(case := node.cases.get(()), Stacked):
        is_read = observed.whole.issuperset(node.names) and observed.sets.keys().isdisjoint(node.names)
        return case.stack if is_read else None
    return case if isinstance(case, Drawn) else None


class Case:
    """One case of some nodes that share an outline and their unread parents."""

    def __init__(
        self,
        nodes: Sequence[Node],
        outlines: Sequence[Outline],
        observed: Observed,
        made: dict[Any, Any],
        is_framed: bool,
    ) -> None:
        """A root that `is_framed` is drawn already, so its law weighs it as if it had been read."""
        numbers = np.array([outline.numbers for outline in outlines])
        varying = np.flatnonzero((numbers != numbers[0]).any(axis=0)).tolist()
        given, readings = (
            np.array([np.concatenate([[], *map(observed.point, getattr(node, part))]) for node in nodes])
            for part in ("inputs", "values")
        )
        known = np.array([row.known if (row := row_of(node, observed)) else [] for node in nodes])
        if isinstance(row_of(nodes[0], observed), Stack):
            given, numbers = (own.repeat(readings.size, axis=0) for own in (given, numbers))
            known, readings = known[0].T, readings.T
        self.count = len(readings)  # of rows
        places = np.flatnonzero((readings[0] == readings[0]) | is_framed).tolist()
        if (key := (outlines[0].key, outlines[0].numbers, *varying, None, *places)) not in made:
            made[key] = outlines[0].variants(varying, places)
        self.formulas: list[Formula] = made[key]
        self.width = max(len(formula.draws) for formula in self.formulas)
        self._columns = np.hstack([given, known, numbers[:, varying], readings[:, places]]).T[..., None]
        items = [(name, k) for name in nodes[0].inputs for k in range(len(observed.point(name)))]
        self._unread = {j: item for j, item in enumerate(items) if item[0] not in observed.whole}
        self.is_bare = any(not self._unread.keys().isdisjoint(formula.bare) for formula in self.formulas)
        if is_framed:
            self._unread = {k - len(places): (nodes[0].names[0], k) for k in places}

    def inputs(self, batch: Batch, rows: slice, where: Any) -> list[Floats]:
        """Each is [row, 1], or else [draw]."""
        inputs = [*self._columns[:, rows]]
        for j, (name, k) in self._unread.items():
            inputs[j] = batch.values[name][k, where]
        return inputs

    def run(self, batch: Batch, rows: slice, where: Any, normals: Floats) -> list[Any]:
        """The orders, and then what a formula gives. A probability outweighs any density."""
        inputs = self.inputs(batch, rows, where)
        first, *others = [[f.order, *f.run(inputs, normals[..., where], batch.rng)] for f in self.formulas]
        order, logs, misses = first[:3]
        for own_order, own_logs, own_misses in others:
            ranks = [np.where(a > -np.inf, b, np.inf) for a, b in ((logs, order), (own_logs, own_order))]
            both = np.where(ranks[0] == ranks[1], np.logaddexp(logs, own_logs), logs)
            logs, order = (
                np.where(ranks[1] < ranks[0], own_logs, both),
                np.where(ranks[1] < ranks[0], own_order, order),
            )
            misses = np.minimum(misses, own_misses)
        return [order, logs, misses, *first[3:]]
