"""Log-densities in the forms that are quickest to evaluate."""

import dataclasses
import math
from collections.abc import Callable

from uvar.tape.densities import Density
from uvar.tape.evaluation import at_points
from uvar.tape.expr import Expr, where

# Less their values at zero, by the name of SciPy's class.
_SHAPES: dict[str, Callable[..., Expr]] = {
    "t_gen": lambda x, df: (1 + x * x * (1 / df)).apply("log") * (-(df + 1) / 2),
    "cauchy_gen": lambda x: -(1 + x * x).apply("log"),
}


def written_out(found: Density) -> Density:
    """The same density, with formulas in place of SciPy's common families, and less to work out."""
    tape, others = found.mechanism.tape, []
    rest = Expr(tape, found.rest)
    for law, at in found.others:
        kind, fixed = type(law.family), not tape.variables(law.parameters)
        name = kind.__name__ if kind.__module__.startswith("scipy.") else ""
        given = [*map(float, at_points(tape, law.parameters, {}))] if fixed else [math.inf]
        if name == "poisson_gen":
            rest += _poisson(rest.at(at), rest.at(law.parameters[0]))
        elif name in _SHAPES and sum(given) < 1e6:
            rest += _SHAPES[name](rest.at(at), *given) + float(law.family.logpdf(0, *given))
        else:
            others.append((law, at))
    residuals = [_plain(rest.at(slot)) for slot in found.residuals]
    for k, residual in enumerate(residuals):
        op, args, _ = tape.nodes[residual.slot]
        if op == "div" and all(variable.kind == "known" for variable in tape.variables(args[1:])):
            residuals[k] = rest.at(args[0]) * (1 / rest.at(args[1]))
    slots = tuple(residual.slot for residual in residuals)
    return dataclasses.replace(found, rest=_plain(rest).slot, residuals=slots, others=(*others,))


def _plain(formula: Expr) -> Expr:
    """Without the steps that undo each other, as in the logarithm of the sigma `sqrt(exp(x) ** 2)`."""
    tape, new = formula.tape, dict[int, int]()
    for slot in tape.ancestors([formula.slot]):
        op, args, data = tape.nodes[slot]
        if args:
            args = tuple(new.get(arg, arg) for arg in args)
            if (op, tape.nodes[args[0]].op) == ("sqrt", "square"):
                op, args = "abs", tape.nodes[args[0]].args
            inner = tape.nodes[args[0]]
            if op == "div" and abs(math.frexp(by := tape.exact(args[1]) or 0)[0]) == 0.5:
                new[slot] = (formula.at(args[0]) * (1 / by)).slot
            elif op == "abs" and inner.op in ("abs", "exp", "sqrt"):
                new[slot] = args[0]
            else:
                new[slot] = (
                    inner.args[0] if (op, inner.op) == ("log", "exp") else tape.apply(op, *args, data=data)
                )
    return formula.at(new.get(formula.slot, formula.slot))


def _poisson(count: Expr, rate: Expr) -> Expr:
    """Stirling's series, taken 8 further on, gives the factorial's logarithm to 1e-9."""
    z, product = count + 9, math.prod((count + k for k in range(2, 9)), start=count + 1)
    series = (1 / 12 - (1 / 360 - 1 / (1260 * z * z)) / (z * z)) / z + math.log(math.tau) / 2
    factorial = (z - 0.5) * z.apply("log") - z + series - product.apply("log")
    is_whole = abs((math.tau * count).apply("wrap")) <= 2**-37 * count
    return (
        count * (rate + 1e-300 * (count < 0.5)).apply("log") - rate + where(is_whole, -factorial, -math.inf)
    )
