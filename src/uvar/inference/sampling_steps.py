"""One pass down a network for a batch of draws, a step for each node or for many rows that are alike."""

import contextlib
import functools
import math
from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.inference.observed import Observed
from uvar.inference.sampling_batches import Batch, Case, row_of
from uvar.inference.sampling_formulas import FAR, Outline
from uvar.models.network import Network, angles_of
from uvar.models.nodes import Key, Node
from uvar.models.templates import Stack
from uvar.sets.box import Box
from uvar.sets.near import Near
from uvar.sets.verdicts import OUT
from uvar.tape.laws import Mechanism

_CELLS = 2**13  # of rows times draws, so that a formula's arrays stay in the cache
_MANY_ROWS = 500  # from which compiled code repays the wait for it
_PRIOR_COUNT = 10  # the draws that a table's old proposal is worth


class Step:
    def __init__(self, nodes: Sequence[Node], cases: dict[Key, Case], observed: Observed) -> None:
        self.node, self._cases, self._observed = nodes[0], cases, observed
        self._count = max((case.count for case in cases.values()), default=1)
        self._width = max((case.width for case in cases.values()), default=0)
        self.normals = self._count * self._width

    def run(self, batch: Batch) -> None:
        raise NotImplementedError

    def _evaluated(self, batch: Batch, size: int) -> Floats:
        """Weigh the draws by each one's case. Gives its `size` values."""
        values, height = np.zeros((size, batch.size)), max(1, _CELLS // batch.size)
        formula, *others = [formula for case in self._cases.values() for formula in case.formulas]
        if self._count >= _MANY_ROWS and formula.is_plain and not others:
            (case,) = self._cases.values()
            logs, misses = formula.summed(case.inputs(batch, slice(None), slice(None)), batch.size)
            batch.orders += self._count * formula.order
            batch.logs += logs
            batch.misses += misses
            return values
        for start in range(0, self._count, height):
            rows = range(self._count)[start : start + height]
            normals = batch.take(len(rows) * self._width).reshape(len(rows), -1, batch.size).swapaxes(0, 1)
            for key, case in self._cases.items():
                where: Any = slice(None)
                if len(self._cases) > 1:
                    matches = (
                        batch.values[name] == k for name, k in zip(self.node.switches, key, strict=False)
                    )
                    where = np.flatnonzero(functools.reduce(np.logical_and, matches))
                found = case.run(batch, slice(start, rows.stop), where, normals)
                for total, part in zip((batch.orders, batch.logs, batch.misses), found, strict=False):
                    total[where] += part.sum(axis=0) if np.ndim(part) == 2 else len(rows) * part
                for item, value in zip(values, found[3:], strict=False):
                    item[where] = np.ravel(value)
        return values


class Numbers(Step):
    """A continuous node, or many that were read."""

    def run(self, batch: Batch) -> None:
        observed, names, start = self._observed, self.node.values, 0
        points = [*map(observed.point, names)]
        size = 0 if observed.whole.issuperset(names) else sum(map(len, points))
        values = self._evaluated(batch, 0 if names[0] in batch.values else size)
        values = batch.values.get(names[0], values)  # which a frame has drawn
        for name, point in zip(names, points, strict=True):
            own, start = values[start : start + len(point)], start + len(point)
            if name not in observed.whole:
                own[point == point] = point[point == point, None]
                batch.values[name] = own
            if name in observed.sets:
                batch.misses += self._misses(name, own if len(own) else point[:, None])

    def _misses(self, name: str, values: Floats) -> Any:
        """How far the values are from the box around a set, or else if they are outside the set."""
        box = (given := self._observed.sets[name]).bounds()
        lo, hi, values = box.lo.reshape(-1, 1), box.hi.reshape(-1, 1), values.copy()
        for k in angles_of(self._observed.network, name):
            if math.isfinite(middle := lo[k, 0] / 2 + hi[k, 0] / 2):
                values[k] -= math.tau * np.rint((values[k] - middle) / math.tau)
        misses = np.nan_to_num(
            np.maximum(0, np.maximum(lo - values, values - hi)).sum(axis=0), nan=FAR, posinf=FAR
        )
        if not isinstance(given, Box) and len(near := np.flatnonzero(misses == 0)):
            misses[near[given._holds(Near.read(values[:, near].T, "a point")) == OUT]] = math.ulp(0)
        return misses


class Labels(Step):
    """A finite node. Its states are drawn among those that its own reading allows.

    A share `spread` of the draws is spread evenly over them, so that a rare cause is tried.
    """

    def __init__(
        self, nodes: Sequence[Node], cases: dict[Key, Case], observed: Observed, spread: float
    ) -> None:
        super().__init__(nodes, cases, observed)
        node, states = self.node, observed.network.states
        own = [observed.likelihoods.get(name, np.ones(len(states[name]))) for name in node.names]
        self._shape, self._likelihood = [*map(len, own)], np.ravel(functools.reduce(np.multiply.outer, own))
        self._spread, self._is_known = spread, np.count_nonzero(self._likelihood) == 1
        if not cases:
            self._parents = {name: len(states[name]) for name in node.parents}
            self._prepare(Network.chances(node).table.reshape(-1, len(self._likelihood)).T)

    def run(self, batch: Batch) -> None:
        if self._cases:
            chances = self._evaluated(batch, len(self._likelihood))
            is_defined = np.isfinite(chances).all(axis=0)
            if (
                bad := is_defined & ((chances < -1e-12).any(axis=0) | (abs(chances.sum(axis=0) - 1) > 1e-6))
            ).any():
                raise InputError(
                    f"probabilities must add up to 1, with none negative, but got {chances[:, bad.argmax()]}"
                )
            self._prepare(np.where(is_defined, np.maximum(chances, 0), 0))
        rows = self._rows(batch)
        if self._logs is not None:
            batch.logs += (logs := self._logs[rows])
            batch.misses += FAR * (logs == -np.inf)
        if not self._is_known:
            uniforms, picked = (
                batch.rng.random(batch.size),
                np.zeros(batch.size, np.min_scalar_type(len(self._prior))),
            )
            for totals in self._totals:
                picked += totals[rows] <= uniforms
            if self._spread:
                batch.ratios += self._ratios.take(rows * len(self._prior) + picked)
            codes = np.unravel_index(picked, self._shape) if self._shape[1:] else [picked]
            batch.values.update(zip(self.node.names, codes, strict=True))

    def learn(self, batch: Batch, counts: Floats) -> None:
        """Move a table's proposal towards the draws, each of which counts for so many."""
        if not (self._cases or self._is_known):
            picked = np.ravel_multi_index([batch.values[name] for name in self.node.names], self._shape)
            seen = np.bincount(picked * self._prior.shape[1] + self._rows(batch), counts, self._prior.size)
            total = seen.reshape(self._prior.shape) + _PRIOR_COUNT * self._learned
            self._propose(total / total.sum(axis=0))

    def _rows(self, batch: Batch) -> Any:
        rows: Any = np.arange(batch.size) if self._cases else np.zeros(1, np.intp)
        for name, size in () if self._cases else self._parents.items():
            rows = rows * size + batch.values[name]
        return rows

    def _prepare(self, chances: Floats) -> None:
        """`chances` is [state, row]. A row that the reading rules out draws anything, and has no weight."""
        totals = (joint := chances * self._likelihood[:, None]).sum(axis=0)
        self._logs = None if (self._likelihood == 1).all() and not self._cases else np.log(totals)
        self._prior = np.where(totals > 0, joint / totals, 1 / len(joint))
        self._propose(self._prior)

    def _propose(self, learned: Floats) -> None:
        even = (possible := self._prior > 0) / possible.sum(axis=0)
        proposal = (1 - self._spread) * learned + self._spread * even
        self._learned, self._totals = learned, ((totals := proposal.cumsum(axis=0)) / totals[-1])[:-1]
        self._ratios = np.log(self._prior / proposal).T.ravel()


@np.errstate(all="ignore")
def steps_of(
    nodes: Sequence[Node], observed: Observed, spread: float, framed: Container[str] = ()
) -> list[Step]:
    """Parents come first. Rows that were read come last, as nothing needs their steps."""
    groups: dict[Any, list[tuple[Node, dict[Key, Outline]]]] = {}
    outline = functools.cache(Outline)
    for node in sorted(nodes, key=lambda node: not node.table and observed.whole.issuperset(node.names)):
        row = row_of(node, observed)
        mechanisms: dict[Key, Mechanism] = {(): row.general} if row else node.mechanisms if node.cases else {}
        own = {key: outline(mechanisms[key]) for key in observed.keys(node, mechanisms)}
        key: Any = node
        if (
            len(own) == 1
            and not isinstance(row, Stack)
            and observed.whole.issuperset(node.names)
            and observed.sets.keys().isdisjoint(node.names)
        ):
            parents = (observed.network.shapes[n] if n in observed.whole else n for n in node.inputs)
            key = *(o.key for o in own.values()), *parents
        groups.setdefault(key, []).append((node, own))
    steps, made = list[Step](), dict[Any, Any]()
    for group in groups.values():
        members, outlines = [node for node, _ in group], zip(*(own.values() for _, own in group), strict=True)
        with naming(members[0]):
            cases = {
                k: Case(members, alike, observed, made, members[0].names[0] in framed)
                for k, alike in zip(group[0][1], outlines, strict=True)
            }
            if sum(len(c.formulas) for c in cases.values()) > 1 and any(c.is_bare for c in cases.values()):
                raise InputError(
                    "it was read, but in one case has no noise, which no draw can meet; add a noise"
                )
        steps.append(
            Labels(members, cases, observed, spread)
            if members[0].table
            else Numbers(members, cases, observed)
        )
    return steps


@contextlib.contextmanager
def naming(node: Node) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"node {', '.join(map(repr, node.names))}: {error}") from None
