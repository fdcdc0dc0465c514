"""The posterior of any network, from weighted draws."""

import copy
import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Flags, Floats
from uvar.distributions.base import Distribution, numbers
from uvar.distributions.discrete import Categorical, Table
from uvar.distributions.weighted import Samples
from uvar.errors import InputError
from uvar.inference.estimates import Estimate
from uvar.inference.observed import Observed
from uvar.inference.probable import Probable
from uvar.inference.sampling import sample
from uvar.inference.sampling_batches import Batch
from uvar.inference.sampling_mixture import effective, scaled
from uvar.inference.sampling_steps import naming, steps_of
from uvar.models.network import angles_of
from uvar.models.nodes import Node
from uvar.sets.values import generator
from uvar.solvers.elimination import Factor

SAMPLES = 100_000
_TRUSTED = 400  # effective draws, or a tenth of all the draws if that is fewer
_MAX_BYTES = 2**31


class Draws(NamedTuple):
    weights: Floats
    values: dict[str, Any]  # as in a `Batch`
    undefined: dict[str, Flags]  # for a name that has no reading below it, the draws that give it no value


class Sampled(Probable):
    """Nothing is drawn until a distribution is asked for, and then only the nodes that it needs."""

    kind = "approximate"

    def __init__(self, observed: Observed, samples: int | None, seed: int | None) -> None:
        if samples is not None and (
            not isinstance(samples, int | np.integer) or samples is True or samples < 1
        ):
            raise InputError(f"samples is a count of one or more, but got {samples!r}")
        super().__init__(observed.network, {})
        self._observed, self._problem = observed, observed.problem
        self._samples, self._seed = int(samples or SAMPLES), int(generator(seed).integers(2**63))

    @property
    def ess(self) -> float:
        """The effective sample size: how many independent draws from the posterior the draws are worth."""
        return effective(self._weights)

    @property
    def log_evidence(self) -> float:
        """An estimate of the log of the readings' density. It is -inf if they are proved impossible."""
        if (top := self._sample[0].max()) == -math.inf and self._is_impossible:
            return -math.inf
        return float(top + math.log(self._weights.mean()))

    def marginals(self) -> dict[str, Any]:
        """Each unread name's own distribution."""
        names = self.names
        if not (sampled := [name for name in names if self._is_sampled([name])]):
            return super().marginals()
        self._check_memory(sampled * 3)  # each result has its own points and weights
        draws = self._drawn(sampled)
        found = {name: self._summary([name], draws) for name in sampled}
        return {name: found[name] if name in found else self._distribution([name]) for name in names}

    def point_estimate(
        self,
        within: bool = True,
        start: Mapping[str, Any] | None = None,
        psi: Callable[[Any], Any] | None = None,
    ) -> Estimate:
        """The most probable values that a search finds, from `start` if that has guesses."""
        self._refuse_scales(within, psi)
        return self._mode(self.network.listed(), start)

    def _mode(self, nodes: Iterable[Node], start: Mapping[str, Any] | None = None) -> Estimate:
        from uvar.inference.modes import most_probable

        soft, problem = self._observed.soft, self._problem.keeping({*self._problem.readings})
        network = problem.network = copy.copy(self.network)
        # Soft evidence is one more child of its node, whose only state has been read.
        problem.states = network.states = network.states | {f"{name} seen": (True,) for name in soft}
        network.nodes = {name: node for node in nodes for name in node.names}
        for name, weights in soft.items():
            scope, chances = (name, seen := f"{name} seen"), weights[:, None]
            costs = Factor(scope, np.where(chances > 0, 0, np.inf))
            network.nodes[seen] = Node((seen,), (name,), (), (), {}, (), costs, Factor(scope, chances))
            problem.chosen[seen] = 0
        return most_probable(problem, start)

    def _is_sampled(self, names: Sequence[str]) -> bool:
        return True

    def _distribution(self, names: list[str]) -> Distribution:
        return self._summary(names, self._drawn(names))

    @functools.cached_property
    def _sample(self) -> tuple[Floats, dict[str, Any]]:
        self._check_memory(name for node in self._observed.nodes for name in node.names)
        observed = self._observed
        return sample(observed, self._samples, self._generator(0), lambda: self._mode(observed.nodes))

    @functools.cached_property
    def _weights(self) -> Floats:
        with np.errstate(under="ignore"):
            weights = scaled(self._sample[0])
        if not weights.any() and (conflict := self.conflict()):
            raise InputError(f"the evidence is impossible, so there is no posterior: {conflict}")
        return self._trusted(weights)

    def _trusted(self, weights: Floats) -> Floats:
        count = self._samples
        if (size := effective(weights)) < (least := min(_TRUSTED, max(count / 10, math.sqrt(count)))):
            raise InputError(
                f"the sample collapsed: its effective sample size is {size:.3g} of {count:,} draws, and an "
                f"answer needs {least:.3g}. Pass more samples=, narrow the priors, give every node that is "
                "read a noise of its own, or ask for point_estimate(); for a sequence, use uv.track"
            )
        return weights

    def _drawn(self, names: Sequence[str]) -> Draws:
        inside = {*self._observed.nodes}
        rest = [node for node in self.network.ancestors(names) if node not in inside]
        return self._extended(self._weights, self._sample[1], rest)

    @np.errstate(all="ignore")
    def _extended(self, weights: Floats, values: dict[str, Any], nodes: Sequence[Node]) -> Draws:
        """Draw nodes that have no reading below them. Each has its own seed, so that all queries agree."""
        self._check_memory([*values, *(name for node in nodes for name in node.names)])
        draws, places = (
            Draws(weights, dict(values), {}),
            {name: k for k, name in enumerate(self.network.nodes)},
        )
        for step in steps_of(nodes, self._observed, 0):
            node = step.node
            batch = Batch(
                np.zeros((0, len(weights))), draws.values, self._generator(1 + places[node.names[0]])
            )
            with naming(node):
                step.run(batch)
            gaps = [batch.misses > 0, *(draws.undefined[p] for p in node.parents if p in draws.undefined)]
            if (undefined := np.any(gaps, axis=0)).any():
                draws.undefined.update((name, np.asarray(undefined)) for name in node.names)
        return draws

    @np.errstate(under="ignore")
    def _summary(self, names: list[str], draws: Draws) -> Distribution:
        states, weights = self.network.states, draws.weights
        for name in filter(draws.undefined.__contains__, names):
            weights = self._trusted(weights * ~draws.undefined[name])
        if states.keys() >= {*names}:
            shape = [len(states[name]) for name in names]
            if 8 * math.prod(shape) > _MAX_BYTES:
                raise InputError("the joint table of these names is too large; ask for fewer")
            cells = np.ravel_multi_index([draws.values[name] for name in names], shape)
            totals = np.bincount(cells, weights, math.prod(shape))
            totals = totals / totals.sum()
            if len(names) == 1:
                return Categorical.of(states[names[0]], totals).approximate()
            return Table.of({name: states[name] for name in names}, totals.reshape(shape)).approximate()
        kept = np.flatnonzero(weights)
        points = np.vstack([self._numbers(name, draws, kept, weights[kept]) for name in names]).T
        own = self.network.shapes[names[0]] if len(names) == 1 else (-1,)
        return Samples(points.reshape(len(kept), *own), weights[kept])

    def _numbers(self, name: str, draws: Draws, kept: Any, weights: Floats) -> Floats:
        """[item, draw]. An angle is within half a turn of its mean direction."""
        if name in self._observed.whole:
            return np.repeat(self._observed.point(name)[:, None], len(kept), axis=1)
        found = draws.values[name][..., kept]
        if name in self.network.states:
            try:
                return np.reshape(numbers(self.network.states[name], "")[found], (len(kept), -1)).T
            except InputError:
                raise InputError(
                    f"the states of {name!r} are labels, which cannot share a vector with numbers; "
                    "ask for each apart, or give the label as evidence"
                ) from None
        for k in angles_of(self.network, name):
            middle = math.atan2(np.sin(found[k]) @ weights, np.cos(found[k]) @ weights)
            found[k] -= math.tau * np.rint((found[k] - middle) / math.tau)
        return np.asarray(found)

    def _generator(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, stream])

    def _check_memory(self, names: Iterable[str]) -> None:
        shapes, whole = self.network.shapes, self._observed.whole
        width = sum(
            8 * math.prod(shapes[name]) if name in shapes else 1 for name in names if name not in whole
        )
        if (size := (width + 64) * self._samples) > _MAX_BYTES:
            raise InputError(
                f"{self._samples:,} draws of these nodes need {size / 2**30:,.1f} GiB, but the limit is "
                f"{_MAX_BYTES / 2**30:g} GiB; pass fewer samples=, or ask about fewer names"
            )
