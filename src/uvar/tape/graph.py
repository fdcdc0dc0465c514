"""The tape: a flat list of operations, in which each distinct one appears once."""

import dataclasses
import math
from collections.abc import Callable, Container, Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError

MAX_NODES = 1_000_000
# Operations that are undefined for some arguments.
PARTIAL = frozenset({"div", "sqrt", "log", "power", "tan", "asin", "acos"})
_EXACT_FOLDS: dict[str, Callable[[Fraction, Fraction], Fraction]] = {
    "add": Fraction.__add__,
    "sub": Fraction.__sub__,
    "mul": Fraction.__mul__,
    "div": Fraction.__truediv__,
}


class Number(NamedTuple):
    """A constant: the nearest double, and an interval that holds what the user meant."""

    value: float
    lo: float
    hi: float

    @staticmethod
    def of(given: Any) -> "Number":
        """A float stands for its shortest decimal too, so 0.1 is widened where 0.5 need not be."""
        if not isinstance(given, np.floating):
            given = given if isinstance(given, Decimal | float) else int(given)
        written = Decimal(given if isinstance(given, Decimal | int) else str(given))
        rounded = given if isinstance(given, np.float32 | np.float16) else float(written)
        value = float(rounded)
        if written == Decimal(value) or math.isnan(value):
            return Number(value, value, value)
        if isinstance(rounded, float):
            return Number(value, math.nextafter(value, -math.inf), math.nextafter(value, math.inf))
        with np.errstate(over="ignore"):
            return Number(value, float(np.nextafter(rounded, -np.inf)), float(np.nextafter(rounded, np.inf)))


class Variable(NamedTuple):
    """A leaf of the tape. `known` values come from the log."""

    kind: Literal["state", "noise", "known"]
    name: str


@dataclasses.dataclass(frozen=True, eq=False)
class Curve:
    """A piecewise linear function, flat beyond its ends."""

    xs: Floats
    ys: Floats

    @property
    def operands(self) -> tuple[Floats, Floats]:
        """What an operation's `point` rule takes after its arguments."""
        return self.xs, self.ys

    @staticmethod
    def through(xs: Any, ys: Any) -> "Curve":
        """The curve through some points, given in any order."""
        xs, ys = np.array(xs, dtype=float), np.array(ys, dtype=float)
        if xs.ndim != 1 or xs.shape != ys.shape or not len(xs) or not np.isfinite([xs, ys]).all():
            raise InputError("a curve needs two columns of the same length, with a number in every cell")
        order = np.argsort(xs)
        if (repeats := np.flatnonzero(np.diff(xs[order]) == 0)).size:
            raise InputError(f"the curve has two rows at {xs[order][repeats[0]]}")
        return Curve(xs[order], ys[order])


class NamedCurve(NamedTuple):
    """A curve whose two columns, such as "ocv.soc", arrive with the log."""

    xs: str
    ys: str


class Node(NamedTuple):
    op: str
    args: tuple[int, ...] = ()
    data: Any = None


class Tape:
    """Nodes in the order of evaluation. A slot is a node's place in the list."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.partial: list[bool] = []  # for each slot: could its value be undefined?
        self._slots: dict[Node, int] = {}

    def copy(self, curves: Mapping[NamedCurve, Curve] | None = None) -> "Tape":
        """A tape with the same slots, and with these curves filled in."""
        tape = Tape()
        if not curves:
            tape.nodes, tape.partial, tape._slots = self.nodes.copy(), self.partial.copy(), self._slots.copy()
            return tape
        for op, args, data in self.nodes:
            tape.record(Node(op, args, curves.get(data, data) if op == "interp" else data))
        return tape

    def number(self, value: Any) -> int:
        return self.record(Node("number", (), value if isinstance(value, Number) else Number.of(value)))

    def variable(self, variable: Variable) -> int:
        return self.record(Node("variable", (), variable))

    def exact(self, slot: int) -> float | None:
        """The slot's value, if it is a constant that is known exactly."""
        op, _, data = self.nodes[slot]
        return data.value if op == "number" and data.lo == data.hi and math.isfinite(data.lo) else None

    def apply(self, op: str, *args: int, data: Any = None) -> int:
        """Record an operation, or a simpler one with the same values and the same domain."""
        simpler = self._simplified(op, args)
        return self.record(Node(op, args, data)) if simpler is None else simpler

    def ancestors(self, slots: Iterable[int], stop: Container[int] = ()) -> list[int]:
        """The slots that these need, themselves included, in order. The search ends at `stop`."""
        nodes, found = self.nodes, [*(seen := {*slots})]
        for slot in found:  # which grows
            for arg in () if slot in stop else nodes[slot][1]:
                if arg not in seen:
                    seen.add(arg)
                    found.append(arg)
        return sorted(found)

    def variables(self, slots: Iterable[int]) -> dict[Variable, int]:
        return {self.nodes[s].data: s for s in self.ancestors(slots) if self.nodes[s].op == "variable"}

    def dependence(self, slots: Iterable[int], on: Iterable[int]) -> dict[int, frozenset[int]]:
        """For each ancestor of `slots`, the slots of `on` that it depends on."""
        sources = set(on)
        found: dict[int, frozenset[int]] = {}
        for slot in self.ancestors(slots):
            own = frozenset({slot} & sources)
            found[slot] = own.union(*(found[arg] for arg in self.nodes[slot].args))
        return found

    def substitute(self, root: int, replacements: Mapping[int, int]) -> int:
        new = dict(replacements)
        for slot in self.ancestors([root], stop=replacements):
            op, args, data = self.nodes[slot]
            if slot not in new and any(arg in new for arg in args):
                new[slot] = self.apply(op, *(new.get(arg, arg) for arg in args), data=data)
        return new.get(root, root)

    def record(self, node: Node) -> int:
        """The slot of a node, exactly as given."""
        if node not in self._slots:
            if len(self.nodes) >= MAX_NODES:
                raise InputError(f"the model needs more than {MAX_NODES:,} operations, which is the limit")
            self._slots[node] = len(self.nodes)
            self.nodes.append(node)
            self.partial.append(self._restricts(node) or any(self.partial[arg] for arg in node.args))
        return self._slots[node]

    def _restricts(self, node: Node) -> bool:
        if node.op not in PARTIAL:
            return False
        last = self.nodes[node.args[-1]]
        if node.op == "div" and last.op == "number":
            return bool(last.data.lo <= 0 <= last.data.hi)
        exponent = self.exact(node.args[1]) if node.op == "power" else None
        return exponent is None or exponent < 0 or not exponent.is_integer()

    def _simplified(self, op: str, args: tuple[int, ...]) -> int | None:
        first = self.nodes[args[0]] if args else Node("")
        if op == "neg" and first.op == "number":
            return self.number(Number(0 - first.data.value, 0 - first.data.hi, 0 - first.data.lo))
        if op == "neg" and first.op == "neg":
            return first.args[0]
        if op == "sqrt" and first.op == "add":
            return self._norm(args[0])
        if len(args) != 2:
            return None
        (a, b), (p, q) = args, map(self.exact, args)
        if p is not None and q is not None and op in _EXACT_FOLDS and (op, q) != ("div", 0):
            result = _EXACT_FOLDS[op](Fraction(p), Fraction(q))
            if abs(result) < 2**1000 and float(result) == result:
                return self.number(Number(*[float(result)] * 3))
        if (op, q) in {("add", 0), ("sub", 0), ("mul", 1), ("div", 1), ("power", 1)}:
            return a
        if (op, p) in {("add", 0), ("mul", 1)}:
            return b
        if (op, p) in {("sub", 0), ("mul", -1)}:
            return self.apply("neg", b)
        if (op, q) == ("mul", -1):
            return self.apply("neg", a)
        if op == "mul" and 0 in (p, q) and not (self.partial[a] or self.partial[b]):
            return self.number(0)
        if (op, q) == ("power", 2) or (op == "mul" and a == b):
            return self.apply("square", a)
        if (op, q) == ("power", 0.5):
            return self.apply("sqrt", a)
        second = self.nodes[b]
        if (op, first.op, second.op) == ("atan2", "sin", "cos") and first.args == second.args:
            return self.apply("wrap", *first.args)
        return None

    def _norm(self, total: int) -> int | None:
        """The root of a sum of squares, as nested `hypot`, whose rules are tighter."""
        terms, stack = list[int](), [total]
        while stack:
            op, args, _ = self.nodes[stack.pop()]
            if op == "square" and len(terms) < 1000:
                terms.append(args[0])
            elif op == "add":
                stack.extend(reversed(args))
            else:
                return None
        result = terms[0]
        for term in terms[1:]:
            result = self.apply("hypot", result, term)
        return result
