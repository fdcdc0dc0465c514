"""What the shape of a formula proves: where it is periodic, and where it is linear."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction

from uvar.tape.expr import Expr
from uvar.tape.graph import Tape

_PERIOD_IN_TURNS = {"sin": Fraction(1), "cos": Fraction(1), "wrap": Fraction(1), "tan": Fraction(1, 2)}


def winding(tape: Tape, root: int, angle: int) -> Fraction | None:
    """The turns that `root` gains when `angle` gains one: 0 if it is periodic, None if that is not fixed."""
    turns: dict[int, Fraction | None] = {angle: Fraction(1)}
    for slot in tape.ancestors([root], stop=[angle]):
        op, args, _ = tape.nodes[slot]
        given = [turns[arg] for arg in args]
        gains = [gain for gain in given if gain is not None]
        factors = [tape.exact(arg) for arg in args]
        if slot == angle:
            continue
        result: Fraction | None = None
        if len(gains) < len(given):
            pass
        elif not any(gains):
            result = Fraction(0)
        elif op in ("add", "sub", "neg"):
            result = sum(gains, Fraction(0)) - (0 if op == "add" else 2 * gains[-1])
        elif op in _PERIOD_IN_TURNS and gains[0] % _PERIOD_IN_TURNS[op] == 0:
            result = Fraction(0)
        elif op == "ray" and not any(gains[:2]) and gains[2] % 1 == 0:
            result = Fraction(0)
        elif op in ("mul", "div") and factors[1]:
            result = gains[0] * Fraction(factors[1]) ** (1 if op == "mul" else -1)
        elif op == "mul" and factors[0]:
            result = gains[1] * Fraction(factors[0])
        elif op == "where" and not gains[0] and gains[1] == gains[2]:
            result = gains[1]
        turns[slot] = result
    return turns[root]


def signed_terms(root: Expr) -> list[tuple[int, Expr]]:
    """An angle as a sum of terms with whole multipliers. Modulo 2 pi, `wrap` changes nothing."""
    counts, terms = Counter({root.slot: 1}), []
    for slot in reversed(root.tape.ancestors([root.slot])):
        op, args, _ = root.tape.nodes[slot]
        if op in ("add", "sub", "neg", "wrap"):
            for k, arg in enumerate(args):
                counts[arg] += -counts[slot] if (op, k) in (("neg", 0), ("sub", 1)) else counts[slot]
        elif counts[slot]:
            terms.append((counts[slot], root.at(slot)))
    return terms[::-1]


def signed_sum(terms: Iterable[tuple[int, Expr]], start: Expr) -> Expr:
    for count, term in terms:
        start = start - term if count == -1 else start + count * term
    return start


def nonlinear_in(
    tape: Tape, roots: Sequence[int], variables: Iterable[int], branches: bool = False
) -> set[int]:
    """A small set of the variables such that, once they are fixed, the roots are linear in the rest.

    With `branches`, a fixed choice between linear formulas counts as linear.
    """
    reach = tape.dependence(roots, variables)
    chosen: set[int] = set()
    products: list[list[frozenset[int]]] = []
    for slot in reach:
        op, args, _ = tape.nodes[slot]
        if op == "mul":
            products.append([reach[arg] for arg in args])
        elif op == "where" and branches:
            chosen |= reach[args[0]]
        elif op not in ("add", "sub", "neg", "variable"):
            chosen |= reach[args[1] if op == "div" else slot]
    while products := [
        [side - chosen for side in sides] for sides in products if all(s - chosen for s in sides)
    ]:
        votes = Counter(v for a, b in products for v in sorted(a if len(a) <= len(b) else b))
        chosen.add(votes.most_common(1)[0][0])
    return chosen
