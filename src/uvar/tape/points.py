"""A tape's values at a point, with sparse first and second derivatives.

Operations of one kind at one depth are done in one NumPy call. A wide tape, such as a long chain of
nodes, therefore costs little more than one of its links, and nothing waits to be compiled.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from uvar.compiled import Floats, Ints
from uvar.tape.calculus import derivative
from uvar.tape.evaluation import at_points
from uvar.tape.expr import Expr
from uvar.tape.graph import Curve, Node, Tape, Variable
from uvar.tape.operations import OPERATIONS, partials

_ARGUMENTS = [Variable("state", name) for name in "abc"]
_DENSE = 20_000  # entries up to which a dense matrix is faster
_LINEAR = frozenset({"neg", "add", "sub", "where"})


class _Batch(NamedTuple):
    op: str
    curve: Curve | None
    results: Ints
    args: Ints  # [argument, node]
    # The chain rule: gradient entry `targets` gains entry `sources` times the partial derivative `links`.
    targets: Ints
    sources: Ints
    links: Ints


class Evaluator:
    """Some roots as functions of `variables` and of `parameters`, which are not differentiated."""

    def __init__(
        self, tape: Tape, roots: Sequence[int], variables: Sequence[int], parameters: Sequence[int] = ()
    ) -> None:
        slots = [*dict.fromkeys([*variables, *parameters, *tape.ancestors(roots)])]
        place = {slot: k for k, slot in enumerate(slots)}
        nodes = [
            Node(op, tuple(place[a] for a in args), data)
            for op, args, data in map(tape.nodes.__getitem__, slots)
        ]
        self._roots = np.array([place[root] for root in roots], dtype=np.int64)
        self._numbers = np.array([node.data.value if node.op == "number" else 0.0 for node in nodes])
        self._size = len(variables)

        reach, depths = [[k] for k in range(len(variables))], [0] * len(variables)
        for _, args, _ in nodes[len(variables) :]:
            reach.append(sorted({column for arg in args for column in reach[arg]}))
            depths.append(1 + max((depths[arg] for arg in args), default=-1))
        self._starts = np.cumsum([0, *map(len, reach)])
        self._columns = np.fromiter(itertools.chain.from_iterable(reach), dtype=np.int64)
        self._rows = np.repeat(np.arange(len(nodes)), np.diff(self._starts))
        keys = self._rows * self._size + self._columns

        kinds: dict[tuple[int, str, Any], list[int]] = {}
        for k in sorted((k for k, node in enumerate(nodes) if node.args), key=depths.__getitem__):
            kinds.setdefault((depths[k], nodes[k].op, nodes[k].data), []).append(k)
        self._batches = []
        for (_, op, curve), members in kinds.items():
            results, arguments = np.array(members), np.array([nodes[k].args for k in members]).T
            links, sources = self._entries(arguments.ravel())
            targets = np.searchsorted(
                keys, results[links % len(members)] * self._size + self._columns[sources]
            )
            self._batches.append(_Batch(op, curve, results, arguments, targets, sources, links))

    def values(self, inputs: Floats) -> Floats:
        """The roots, from the variables and then the parameters. A second axis runs over points."""
        return self._forward(inputs)[self._roots]

    def slopes(self, inputs: Floats) -> tuple[Any, Callable[[Floats], Any]]:
        """The Jacobian, and a function from weights to the Hessian of the roots' weighted sum.

        Both are dense if small. A derivative that is undefined or infinite counts as 0.
        """
        values, gradients = self._forward(inputs), np.zeros(len(self._columns))
        gradients[: self._size] = 1
        steps = []
        for batch in (batch for batch in self._batches if len(batch.links)):
            local = _derivatives(batch.op, batch.curve, values[batch.args])
            terms = local[: len(batch.args)].ravel()[batch.links] * gradients[batch.sources]
            np.add.at(gradients, batch.targets, terms)
            steps.append((batch, local))

        matrix = self._matrix(gradients)

        def hessian(weights: Floats) -> Any:
            adjoints = np.bincount(self._roots, weights, len(values))
            left, right, bends = [self._roots[:0]], [self._roots[:0]], [weights[:0]]
            for batch, local in reversed(steps):
                arity, terms = len(batch.args), local * adjoints[batch.results]
                np.add.at(adjoints, batch.args.ravel(), terms[:arity].ravel())
                if batch.op not in _LINEAR:
                    left.append(batch.args.repeat(arity, axis=0).ravel())
                    right += [batch.args.ravel()] * arity
                    bends.append(terms[arity:].ravel())
            a, b, bend = np.concatenate(left), np.concatenate(right), np.concatenate(bends)
            a, b, bend = a[bend != 0], b[bend != 0], bend[bend != 0]
            return matrix[a].T @ (matrix[b] * bend[:, None])

        return matrix[self._roots], hessian

    def _forward(self, inputs: Floats) -> Floats:
        values = np.empty((len(self._numbers), *inputs.shape[1:]))
        values.T[...] = self._numbers
        values[: len(inputs)] = inputs
        with np.errstate(all="ignore"):
            for op, curve, results, args, *_ in self._batches:
                rule: Any = OPERATIONS[op].point
                values[results] = rule(*values[args], *(curve.operands if curve else ()))
        return values

    def _entries(self, nodes: Ints) -> tuple[Ints, Ints]:
        """The gradient entries of some nodes: which of the nodes each is from, and where it is stored."""
        counts = self._starts[nodes + 1] - self._starts[nodes]
        which = np.repeat(np.arange(len(nodes)), counts)
        return which, np.arange(len(which)) + (self._starts[nodes + 1] - np.cumsum(counts))[which]

    def _matrix(self, gradients: Floats) -> Any:
        if len(self._numbers) * self._size <= _DENSE:
            dense = np.zeros((len(self._numbers), self._size))
            dense[self._rows, self._columns] = gradients
            return dense
        shape = (len(self._numbers), self._size)
        return sparse.csr_array((gradients, self._columns, self._starts), shape=shape)


def _derivatives(op: str, curve: Curve | None, args: Floats) -> Floats:
    """An operation's first derivatives, and then its second unless it is linear: [derivative, node]."""
    tape, roots = _rules(op, curve)
    found = np.empty((len(roots), args.shape[1]))
    for k, value in enumerate(at_points(tape, roots, dict(zip(_ARGUMENTS, args, strict=False)))):
        found[k] = value
    found[~np.isfinite(found)] = 0
    return found


@functools.lru_cache(maxsize=128)
def _rules(op: str, curve: Curve | None) -> tuple[Tape, list[int]]:
    tape = Tape()
    args = tuple(tape.variable(name) for name in _ARGUMENTS[: OPERATIONS[op].arity])
    first = partials(Expr(tape, tape.record(Node(op, args, curve))))
    second = [] if op in _LINEAR else [derivative(slope, arg) for slope in first for arg in args]
    return tape, [rule.slot for rule in (*first, *second)]
