"""A node as linear equations with independent Gaussian errors, if it is that simple."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.distributions.gaussian import Gaussian
from uvar.errors import InputError
from uvar.inference.observed import Observed
from uvar.models.maps import Map, Noisy, Shift
from uvar.models.nodes import Node
from uvar.models.rowwise import Stacked
from uvar.tape.laws import NORMAL, UNIFORM, Mechanism
from uvar.tape.operations import OPERATIONS

Entries = tuple[Ints, Ints, Floats]
_DEPENDENT = 2.0**-44  # of a noise, below which what the earlier ones leave of it is rounding


class Form(NamedTuple):
    """matrix @ (own items, then the parents') = targets + sigmas * noise. A flat item has no row.

    The matrix is its `entries`: their rows, their columns and their values.
    """

    entries: Entries
    targets: Floats
    sigmas: Floats


class Forms:
    """Nodes that are alike get the same form. Those in `special` are linear only as a parent was read."""

    def __init__(self, observed: Observed) -> None:
        self._observed, self.special = observed, set[Node]()
        self._known: dict[Any, Form | None] = {}

    def of(self, case: Map, node: Node) -> Form | None:
        if isinstance(case, Noisy):
            shift, noise = case.shift, case.noise
            tail: Any = noise._key
        elif isinstance(case, Shift):
            shift, noise, tail = case, None, id(case.limits)
        else:
            return self._of_tape(node, case)
        key = shift.shape, shift.parents, id(shift.offset), tail, *[(k, id(m)) for k, m in shift.terms]
        if key not in self._known:
            self._known[key] = _shifted(shift, noise)
        return self._known[key]

    def _of_tape(self, node: Node, case: Map) -> Form | None:
        try:
            stack = case.stack if isinstance(case, Stacked) else None
            mechanism, known = (stack.general, stack.known) if stack else (case.mechanism, [])
        except InputError:  # it is reported if a query needs the node
            return None
        if mechanism not in self._known:
            unread = np.full(len(mechanism.arguments) - len(known), np.nan)
            self._known[mechanism] = _traced(mechanism, unread, known)
        if self._known[mechanism] or self._observed.points.keys().isdisjoint(node.inputs):
            return self._known[mechanism]
        self.special.add(node)
        return _traced(mechanism, np.concatenate([*map(self._observed.point, node.inputs)]), known)


def _shifted(shift: Shift, noise: Gaussian | None) -> Form | None:
    size, starts = math.prod(shift.shape), [0, *itertools.accumulate(map(math.prod, shift.parents))]
    parts = [(items := np.arange(size), items, np.ones(size))]
    for k, matrix in shift.terms:
        i, j, slopes = parts[0] if matrix is None else _entries(matrix.reshape(size, -1))
        parts.append((i, size + starts[k] + j, -slopes))
    entries: Any = tuple(map(np.concatenate, zip(*parts, strict=True)))
    mean = np.zeros(size) + (0 if shift.offset is None else shift.offset.ravel())
    if noise is not None:
        root = noise._over(shift.shape)._factor
        return _independent(entries, mean + np.ravel(noise.mean), root, np.ones(size, dtype=bool))
    lo, hi = (np.broadcast_to(np.ravel(end), size) for end in shift.limits or (0, 0))
    if not ((lo == hi) | (np.isinf(lo) & np.isinf(hi))).all():
        return None
    return _independent(entries, mean + np.where(lo == hi, lo, 0), np.zeros(size), lo == hi)


@np.errstate(all="ignore")
def _traced(mechanism: Mechanism, given: Floats, known: Sequence[Floats]) -> Form | None:
    """Each slot is a number, or a dict of the weights of 1, of the arguments and of the draws.

    It is None if it is neither. `given` has the arguments that were read, and NaN for the others.
    Any further arguments are `known` arrays, and the mechanism is then of one of their rows.
    """
    tape, laws, draws = mechanism.tape, mechanism.laws, mechanism.draws()
    if mechanism.angles or any(laws[slot].family not in (NORMAL, UNIFORM) for slot in draws):
        return None
    columns = {slot: 1 + k for k, slot in enumerate([*mechanism.arguments[: len(given)], *draws])}
    flat = list[int]()
    found: dict[int, Any] = {s: x for s, x in zip(mechanism.arguments, given, strict=False) if x == x}
    found.update(zip(mechanism.arguments[len(given) :], known, strict=True))
    limits = tape.ancestors([p for slot in draws for p in laws[slot].parameters], found)
    for slot in limits + tape.ancestors(mechanism.values, found):  # a draw may be older than its limits
        op, args, data = tape.nodes[slot]
        inputs: list[Any] = [found.get(arg) for arg in args]
        rule: Any = OPERATIONS[op].point if args else None
        moves = [x is None or type(x) is dict for x in inputs]
        if slot in found:
            continue
        if op == "variable":
            found[slot] = {columns[slot]: 1.0}
            if ends := [found.get(p) for p in laws[slot].parameters] if slot in laws else []:
                if any(end is None or type(end) is dict for end in ends):
                    return None
                if ends[0] != ends[1] and ends != [-np.inf, np.inf]:
                    return None
                found[slot] = ends[0] if ends[0] == ends[1] else found[slot]
                flat += [columns[slot]] * bool(ends[0] != ends[1])
        elif not any(moves):
            found[slot] = rule(*inputs, *(data.operands if data else ())) if args else data.value
        elif op == "where" and not moves[0]:
            found[slot] = inputs[1 if inputs[0] > 0 else 2]
        elif any(x is None for x in inputs):
            found[slot] = None
        elif op in ("add", "sub", "neg"):
            sums = [*map(_weights, inputs)]
            found[slot] = {k: rule(*(own.get(k, 0.0) for own in sums)) for k in sums[0] | sums[-1]}
        elif (op == "mul" and not all(moves)) or (op == "div" and not moves[1]):
            weights, factor = inputs if moves[0] else inputs[::-1]
            found[slot] = {k: rule(weight, factor) for k, weight in weights.items()}
        else:
            found[slot] = None
    if any(found[slot] is None for slot in mechanism.values):
        return None
    sums = [_weights(found[slot]) for slot in mechanism.values]
    if known:  # each row has draws of its own
        shifts, keys = len(draws) * np.arange(len(known[0])), np.array([*sums[0]])
        places = keys + np.outer(shifts, keys > len(given))
        weights = np.transpose([np.broadcast_to(own, len(shifts)) for own in sums[0].values()])
        sums = [dict(zip(*row, strict=True)) for row in zip(places.tolist(), weights.tolist(), strict=True)]
        flat = [column + shift for column in flat for shift in shifts.tolist()]
    return _tabled(sums, len(given), flat)


def _weights(value: Any) -> dict[int, float]:
    return value if type(value) is dict else {0: value}


def _tabled(sums: list[dict[int, float]], count: int, flat: list[int]) -> Form | None:
    """From each item's weights of 1, of `count` arguments and of the draws, of which some are `flat`."""
    size, mean = len(sums), np.array([own.get(0, 0) for own in sums], dtype=float)
    table = np.reshape([(i, j, w) for i, own in enumerate(sums) for j, w in own.items() if j and w], (-1, 3))
    (i, j), weights, items = table.T[:2].astype(np.int64), table[:, 2], np.arange(size)
    is_slope, is_free = j <= count, np.isin(j, flat)
    if not (np.isfinite(weights).all() and np.isfinite(mean).all()):
        return None
    if sorted(j[is_free]) != sorted(flat) or (abs(weights[is_free]) != 1).any():
        return None
    entries = (
        np.append(items, i[is_slope]),
        np.append(items, size - 1 + j[is_slope]),
        np.append(np.ones(size), -weights[is_slope]),
    )
    draws, columns = np.unique(j[~is_slope], return_inverse=True)
    if len(draws) == len(columns):  # no two items share a draw
        np.hypot.at(root := np.zeros(size), i[~is_slope], weights[~is_slope])
    else:
        (root := np.zeros((size, len(draws))))[i[~is_slope], columns] = weights[~is_slope]
    return _independent(entries, mean, root, ~np.isin(items, i[is_free]))


def _entries(matrix: Floats) -> Entries:
    i, j = np.nonzero(matrix)
    return i, j, matrix[i, j]


def _independent(entries: Entries, mean: Floats, root: Floats, kept: Any) -> Form:
    """Take from each item's equation what its noise shares with the earlier ones, which keeps volumes.

    A vector stands for a diagonal root.
    """
    (i, j, weights), root = entries, root[kept]
    sigmas = root if root.ndim == 1 else np.hypot.reduce(root, axis=1, initial=0)
    if root.ndim == 1 or (np.count_nonzero(root, axis=0) < 2).all():
        own = kept[i]
        return Form(((np.cumsum(kept) - 1)[i[own]], j[own], weights[own]), mean[kept], sigmas)
    rows = np.zeros((len(mean), j.max() + 2))
    rows[i, j], rows[:, -1] = weights, mean
    rows = rows[kept]
    for k in range(len(rows)):
        left = np.hypot.reduce(root[k], initial=0)
        sigmas[k] = left if left > _DEPENDENT * sigmas[k] else 0
        if sigmas[k]:
            shares = root[k + 1 :] @ (root[k] / left) / left
            root[k + 1 :] -= np.outer(shares, root[k])
            before = rows[k + 1 :]
            after = before - np.outer(shares, rows[k])
            rows[k + 1 :] = np.where(abs(after) > _DEPENDENT * abs(before), after, 0)
    return Form(_entries(rows[:, :-1]), rows[:, -1], sigmas)
