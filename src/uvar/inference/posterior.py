"""The answers that `infer` gives about sets."""

import copy
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from uvar.errors import InputError
from uvar.inference import contradictions, possible, suspects
from uvar.inference.contradictions import Contradiction
from uvar.inference.estimates import Estimate, Settings, checked_start, estimate
from uvar.inference.pools import Pool, pools_of
from uvar.inference.problem import Problem
from uvar.models.network import Names, Network, angles_of
from uvar.sets.base import Set

_NO_PROBABILITIES = (
    'sets have no probabilities; with engine="probable", each Box and Finite counts as uniform'
)


class Posterior:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._was_asked = problem, False
        self._emptiness: dict[tuple[int, ...], bool | None] = {}

    def __repr__(self) -> str:
        names, count = self.names, len(self._problem.readings)
        listed = ", ".join(names[:12]) + ", ..." * (len(names) > 12)
        return f"Posterior of {listed or 'nothing'}, given {count} reading{'s' * (count != 1)}"

    @property
    def network(self) -> Network:
        return self._problem.network

    @property
    def names(self) -> list[str]:
        """The names that have no reading, or only a partial one."""
        problem = self._problem
        exact = problem.points.keys() | {name for name, mask in problem.masks.items() if mask.sum() == 1}
        return [name for name in problem.network.nodes if name not in exact and name not in problem.rounded]

    def set(self, *names: Names, resolution: ArrayLike | None = None) -> Set:
        """The joint set of these names, by default all that were not read. Several make one vector.

        With a `resolution` it is a paving, whose undecided boxes are no wider than that.
        """
        problem, listed = self._problem, self._listed(names)
        # From the second query on, it pays to solve for a long network's names together.
        is_shared = self._was_asked and len(listed) == 1 and not suspects.are_many_leaves(problem)
        found = self._marginal(*listed) if is_shared else self._joint(listed)
        self._was_asked = True
        is_paved = resolution is not None and problem.shapes.keys() >= {*listed}
        return found.pave(resolution) if is_paved else found

    def distribution(self, *names: Names) -> Any:
        raise InputError(_NO_PROBABILITIES)

    @property
    def log_evidence(self) -> float:
        """The natural log of the readings' probability, or of their density."""
        raise InputError(_NO_PROBABILITIES)

    def marginals(self) -> dict[str, Any]:
        """Each unread name's own set."""
        found = self._finite_sets
        return {name: found[name] if name in found else self._marginal(name) for name in self.names}

    def conflict(self) -> Contradiction | None:
        """Readings that cannot all hold, or None if no contradiction is proved."""
        return self._conflict

    def wrong(self) -> list[str]:
        """The readings that are proved wrong: no explanation within the budget of outliers keeps them."""
        return [*self._wrong]

    def point_estimate(
        self,
        within: bool = True,
        start: Mapping[str, Any] | None = None,
        psi: Callable[[Any], Any] | None = None,
    ) -> Estimate:
        """The values that minimise the sum of the nodes' scales, or of an increasing function `psi` of them.

        With `within`, no scale exceeds 1, so the estimate is possible. Without it, contradictory readings
        have an estimate too. `start` has guesses for a nonlinear search.
        """
        problem, dropped = self._problem, self.wrong()
        settings = Settings(within, psi, checked_start(problem, start))
        if problem.suspects:
            others = problem.suspects.keys() - dropped
            if not self._is_impossible and contradictions.is_impossible(problem, problem.readings, others):
                dropped = contradictions.explanation(problem)
            problem = problem.keeping({*problem.readings} - {*dropped}, others - {*dropped})
        if (found := self._estimated(problem, settings)) is None:
            cause = self.conflict() or "no point was found that surely meets every node; try a start"
            raise InputError(
                f"there is no point estimate: {cause}" + "; within=False lets the sets grow" * within
            )
        for name in problem.rounded:
            found.pop(name, None)
        found.dropped = (*dropped,)
        if dropped != self.wrong():  # another explanation might cost less
            found.optimum = "local"
        return found

    def _listed(self, names: Sequence[Names]) -> list[str]:
        listed = [name for group in names or [self.names] for name in self.network.named(group)]
        if not listed:
            raise InputError("every node was read, so there is nothing left to give")
        if len({*listed}) < len(listed):
            raise InputError(f"a name is repeated in {listed}")
        return listed

    def _joint(self, names: Sequence[str]) -> Set:
        nodes, rest = self._problem.needed(names)
        if verdict := self._is_any_empty(rest):
            return possible.nothing(self._problem, names)
        return self._marked(possible.values(self._problem, nodes, names, exact=verdict is False), names)

    def _angles(self, name: str) -> list[int]:
        return angles_of(self.network, name)

    def _marked(self, found: Set, names: Sequence[str]) -> Set:
        """The set, knowing which of its axes are angles."""
        shapes, angles, start = self._problem.shapes, list[int](), 0
        for name in names if shapes.keys() >= {*names} else ():
            angles += [start + k for k in self._angles(name)]
            start += math.prod(shapes[name])
        if angles:
            found = copy.copy(found)
            found._angles = (*angles,)
        return found

    def _marginal(self, name: str) -> Set:
        if len(self._problem.states) > possible.MANY_NAMES and name in self._finite_sets:
            return self._finite_sets[name]
        shared = self._pools[name].set(name, self._joint) if name in self._pools else None
        return self._joint([name]) if shared is None else self._marked(shared, [name])

    @functools.cached_property
    def _finite_sets(self) -> dict[str, Set]:
        return possible.finite_marginals(self._problem)

    @functools.cached_property
    def _pools(self) -> dict[str, Pool]:
        return pools_of(self._problem)

    def _estimated(self, problem: Problem, settings: Settings) -> Estimate | None:
        return estimate(problem, settings)

    @property
    def _is_impossible(self) -> bool:
        return bool(self._is_any_empty(self._problem.parts))

    @functools.cached_property
    def _conflict(self) -> Contradiction | None:
        return contradictions.contradiction(self._problem) if self._is_impossible else None

    @functools.cached_property
    def _wrong(self) -> list[str]:
        problem = self._problem
        return contradictions.proved_wrong(problem) if problem.suspects and not self._is_impossible else []

    def _is_any_empty(self, parts: list[Any]) -> bool | None:
        if (key := tuple(map(id, parts))) not in self._emptiness:
            self._emptiness[key] = possible.emptiness(self._problem, parts)
        return self._emptiness[key]


def possible_given(
    network: Network, evidence: Mapping[str, Any] | None = None, outliers: Any = 0
) -> Posterior:
    return Posterior(Problem(network, {} if evidence is None else evidence, outliers))
