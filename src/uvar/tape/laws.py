"""How the variables of a tape are drawn at random, and formulas of such draws."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.tape.evaluation import at_points
from uvar.tape.graph import Tape, Variable

NORMAL, UNIFORM = "normal", "uniform"


@dataclasses.dataclass(frozen=True, eq=False)
class Choice:
    """A family of finitely many values. Without `weights` of its own, it takes them as its parameters."""

    values: tuple[Any, ...]
    weights: Floats | None = None


@dataclasses.dataclass(frozen=True)
class Law:
    """The distribution of one variable. Its parameters are slots, which may depend on earlier draws.

    The family is NORMAL, which is standard; UNIFORM between two parameters, and flat if one is infinite;
    a `Choice`; or a family of `scipy.stats`, with its shape parameters and no shift or scale.
    """

    family: Any
    parameters: tuple[int, ...] = ()

    @property
    def is_discrete(self) -> bool:
        return isinstance(self.family, Choice) or hasattr(self.family, "pmf")

    @property
    def is_constant(self) -> bool:
        return bool(self.family == UNIFORM) and self.parameters[0] == self.parameters[1]

    @property
    def kind(self) -> Any:
        """A key for the family, as each frozen distribution has its own copy of scipy's."""
        family, kind = self.family, type(self.family)
        if isinstance(family, Choice):
            return family.values, None if family.weights is None else family.weights.tobytes()
        return kind if kind.__module__.endswith("_distns") and kind.__name__.endswith("_gen") else family

    def sample(self, parameters: Sequence[Floats], n: int, rng: np.random.Generator) -> Floats:
        """NaN where the parameters are out of range."""
        family = self.family
        with np.errstate(all="ignore"):
            if family == NORMAL:
                return rng.standard_normal(n)
            if family == UNIFORM:
                lo, hi = parameters
                return np.where(lo <= hi, lo + (hi - lo) * rng.random(n), np.nan)
            if isinstance(family, Choice):
                if family.weights is not None:
                    return rng.choice(np.array(family.values, dtype=float), n, p=family.weights)
                return np.asarray(np.append(family.values, np.nan)[pick(parameters, n, rng)])
            found, given = np.full(n, np.nan), [np.broadcast_to(p, n) for p in parameters]
            valid = np.broadcast_to(~np.isnan(family.support(*given)[0]), n)
            counts = [info.integrality for info in getattr(family, "_shape_info", list)()]
            given = [p[valid].astype(int if k else float) for p, k in itertools.zip_longest(given, counts)]
            found[valid] = family.rvs(*given, size=valid.sum(), random_state=rng)
            return found

    def log_density(self, value: Floats, parameters: Sequence[Floats]) -> Floats:
        """For the families that formulas cannot express: those of `scipy.stats`, and a `Choice`."""
        family, found = self.family, None
        with np.errstate(all="ignore"):
            if isinstance(family, Choice):
                pairs = zip(family.values, parameters or family.weights, strict=True)  # type: ignore[arg-type]
                found = np.log(sum(p * np.isclose(value, v, rtol=2**-40, atol=0) for v, p in pairs))
            elif self.is_discrete:
                whole = np.where(
                    np.isclose(value, np.rint(value), rtol=2**-40, atol=0), np.rint(value), value
                )
                found = family.logpmf(whole, *parameters)
            return np.asarray(family.logpdf(value, *parameters) if found is None else found)


@dataclasses.dataclass(frozen=True, eq=False)
class Joint:
    """What is known of a distribution that is no linear formula of its draws."""

    mean: Floats
    cov: Floats  # not finite, if it has none
    lo: Any
    hi: Any


def pick(weights: Sequence[Floats], n: int, rng: np.random.Generator) -> Any:
    """For each of `n` cases, the number of one option. It is -1 where the weights are no probabilities."""
    table = np.array([np.broadcast_to(weight, n) for weight in weights])
    totals = np.cumsum(table, axis=0)
    valid = (table >= 0).all(axis=0) & (abs(totals[-1] - 1) < 1e-6)
    return np.where(valid, (totals <= rng.random(n) * totals[-1]).sum(axis=0), -1)


@dataclasses.dataclass(frozen=True, eq=False)
class Mechanism:
    """Values that are formulas of some arguments and of independent draws. All but the tape are slots.

    `angles` has the places of the values that are compared modulo 2 pi.
    """

    tape: Tape
    values: tuple[int, ...]
    arguments: tuple[int, ...]
    laws: Mapping[int, Law]
    angles: tuple[int, ...] = ()

    def leaves(self, roots: Iterable[int] | None = None) -> list[int]:
        """The variables behind some slots, by default the values. A draw follows those of its parameters."""
        found, roots = set[int](), self.values if roots is None else roots
        while new := {*self.tape.variables(roots).values()} - found:
            found |= new
            roots = [p for slot in new if slot in self.laws for p in self.laws[slot].parameters]
        return sorted(found)

    def draws(self, roots: Iterable[int] | None = None) -> list[int]:
        return [slot for slot in self.leaves(roots) if slot in self.laws]

    def evaluate(
        self, roots: Sequence[int], known: Mapping[int, Any], n: int, rng: np.random.Generator
    ) -> list[Floats]:
        """Some slots in `n` cases, with fresh values for each draw that is not `known`."""
        values: dict[Variable, Any] = {self.tape.nodes[slot].data: value for slot, value in known.items()}
        for slot in self.draws(roots):
            if slot not in known:
                parameters = at_points(self.tape, self.laws[slot].parameters, values)
                values[self.tape.nodes[slot].data] = self.laws[slot].sample(parameters, n, rng)
        return [np.broadcast_to(value, n) for value in at_points(self.tape, roots, values)]
