"""Record a formula's text on a tape. The text is parsed and walked, and never executed."""

import ast
import functools
import itertools
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from uvar.errors import InputError, suggest
from uvar.tape.expr import FUNCTIONS, Expr, fold, interp, lift, where
from uvar.tape.graph import Tape

MAX_LENGTH = 20_000
MAX_DEPTH = 200
# As a word processor or a web page writes them.
TYPESET = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{MULTIPLICATION SIGN}", "--*")

_SAME_NAME = "sqrt exp log log2 log10 sin cos tan sinh cosh tanh sign radians degrees"
# Each function with the least and most arguments that it takes.
CALLS: dict[str, tuple[Callable[..., Expr], int, int]] = {
    **{name: (FUNCTIONS[name], 1, 1) for name in _SAME_NAME.split()},
    **{a + f: (FUNCTIONS["arc" + f], 1, 1) for f in ("sin", "cos", "tan") for a in ("a", "arc")},
    **dict.fromkeys(("atan2", "arctan2"), (FUNCTIONS["arctan2"], 2, 2)),
    "abs": (abs, 1, 1),
    "pow": (FUNCTIONS["power"], 2, 2),
    "wrap": (lambda a: a.apply("wrap"), 1, 1),
    "hypot": (functools.partial(fold, "hypot"), 2, MAX_DEPTH),
    "min": (functools.partial(fold, "minimum"), 2, MAX_DEPTH),
    "max": (functools.partial(fold, "maximum"), 2, MAX_DEPTH),
    "clip": (FUNCTIONS["clip"], 3, 3),
    "where": (where, 3, 3),
    "interp": (interp, 3, 3),
}

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.Mod: "remainder",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Not: "logical_not",
    **dict.fromkeys((ast.And, ast.BitAnd), "logical_and"),
    **dict.fromkeys((ast.Or, ast.BitOr), "logical_or"),
}
_LOGICAL = (ast.And, ast.Or, ast.Not, ast.BitAnd, ast.BitOr)


class Formula:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"the formula is longer than {MAX_LENGTH:,} characters; split it with [define]")
        self._text = " ".join(text.translate(TYPESET).split())
        if not self._text:
            raise InputError("the formula is empty")
        if "#" in text:
            raise InputError("a formula cannot hold '#'; put the comment after the closing quote")
        if any(quote in text for quote in "'\""):
            raise InputError(
                "a formula cannot hold quoted text; rename a column with `columns` under [files]"
            )
        try:
            self._tree = ast.parse(self._text, mode="eval").body
        except (SyntaxError, ValueError) as error:
            raise InputError(f"cannot read the formula: {getattr(error, 'msg', error)}") from None
        except (RecursionError, MemoryError):
            raise _too_deep() from None

    def names(self) -> set[str]:
        return {node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)}

    def record(self, tape: Tape, look_up: Callable[[str], Expr], maps: Mapping[str, Any] = {}) -> Expr:
        """`look_up` gives the meaning of a name, such as "x" or "landmarks.x". `maps` has maps' walls."""

        def visit(node: ast.AST, depth: int) -> Expr:
            if depth > MAX_DEPTH:
                raise _too_deep()
            inner = functools.partial(visit, depth=depth + 1)
            match node:
                case ast.Constant() if type(node.value) in (int, float):
                    return lift(tape, self._number(node))
                case ast.Name(name):
                    return look_up(name)
                case ast.Attribute(ast.Name(owner), column):
                    return look_up(f"{owner}.{column}")
                case ast.UnaryOp(op, operand):
                    return _operator(op)(inner(operand))
                case ast.BinOp(op=ast.BitAnd() | ast.BitOr()) if not _joins_tests(node):
                    raise InputError("& and | join comparisons in brackets, as in (x > 0) & (y > 0)")
                case ast.BinOp(left, op, right):
                    return _operator(op)(inner(left), inner(right))
                case ast.BoolOp(op, values):
                    return functools.reduce(_operator(op), map(inner, values))
                case ast.Compare(left, ops, others):
                    pairs = itertools.pairwise(map(inner, [left, *others]))
                    tests = (_operator(op)(*pair) for op, pair in zip(ops, pairs, strict=True))
                    return functools.reduce(FUNCTIONS["logical_and"], tests)
                case ast.IfExp(test, body, orelse):
                    return where(inner(test), inner(body), inner(orelse))
                case ast.Call(ast.Name("interp"), [x, ast.List(xs), ast.List(ys)], []):
                    return interp(inner(x), *([self._literal(item) for item in c] for c in (xs, ys)))
                case ast.Call(ast.Name("ray"), [ast.Name(name), x, y, angle], []):
                    if name not in maps:
                        raise InputError(f"there is no map {name!r} under [maps]; {suggest(name, maps)}")
                    return inner(x).apply("ray", inner(y), inner(angle), data=maps[name])
                case ast.Call(ast.Name("ray") | ast.Attribute(attr="ray")):
                    raise InputError("write a ray as ray(MAP, x, y, angle), with a map's name from [maps]")
                case ast.Call(ast.Name(name), args, []):
                    return _function(name.lower(), len(args))(*map(inner, args))
                case ast.Call(ast.Attribute(ast.Name("np" | "numpy" | "math"), name)) if name in CALLS:
                    raise InputError(f"write {name}(...) with no prefix")
            raise InputError(f"a formula cannot hold {ast.get_source_segment(self._text, node)!r:.80}")

        return visit(self._tree, 0)

    def _number(self, node: ast.Constant) -> Any:
        # The text, since its float may have lost digits.
        written = self._text.encode()[node.col_offset : node.end_col_offset].decode()
        return node.value if isinstance(node.value, int) else decimal(written)

    def _literal(self, node: ast.AST) -> float:
        match node:
            case ast.Constant() if type(node.value) in (int, float):
                return float(Decimal(self._number(node)))
            case ast.UnaryOp(ast.USub(), ast.Constant() as operand):
                return -self._literal(operand)
        raise InputError("the lists given to interp must hold plain numbers")


def decimal(text: str) -> Decimal:
    """A written number, with every digit kept."""
    try:
        return Decimal(text)
    except ArithmeticError:
        raise InputError(f"the number {text:.40} is out of range") from None


def _joins_tests(node: ast.BinOp) -> bool:
    """Without brackets, `x > 0 & y > 0` would mean `x > (0 & y) > 0`."""
    return all(
        isinstance(side, ast.Compare) or isinstance(getattr(side, "op", None), _LOGICAL)
        for side in (node.left, node.right)
    )


def _too_deep() -> InputError:
    return InputError(f"the formula is more than {MAX_DEPTH} operations deep; split it with [define]")


def _operator(op: ast.AST) -> Callable[..., Expr]:
    if isinstance(op, ast.BitXor):
        raise InputError("write a power as **, not ^")
    if type(op) not in _OPERATORS:
        raise InputError(f"a formula cannot use the operator {type(op).__name__}")
    return FUNCTIONS[_OPERATORS[type(op)]]


def _function(name: str, count: int) -> Callable[..., Expr]:
    if name not in CALLS:
        raise InputError(f"unknown function {name!r}; {suggest(name, [*CALLS, 'ray'])}")
    function, fewest, most = CALLS[name]
    if not fewest <= count <= most:
        wanted = fewest if fewest == most else f"{fewest} to {most}"
        raise InputError(f"{name} takes {wanted} argument{'s' * (most > 1)}, but got {count}")
    return function
