"""The verb `infer`."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, overload

from uvar.errors import InputError
from uvar.inference import engines
from uvar.inference.posterior import Posterior
from uvar.models.network import Network

if TYPE_CHECKING:
    from uvar.api.static.possible import StaticPosterior
    from uvar.api.static.probable import ProbableStatic
    from uvar.files.sources import LogSource
    from uvar.models.system import System

Values = Mapping[str, Any]


@overload
def infer(
    model: Network,
    evidence: Values | str | os.PathLike[str] | None = None,
    engine: str | None = None,
    *,
    outliers: int | Mapping[Any, int] = 0,
    samples: int | None = None,
    seed: int | None = 0,
) -> Posterior: ...


@overload
def infer(
    model: "System | str | os.PathLike[str]",
    evidence: "LogSource | None" = None,
    engine: str | None = None,
    *,
    outliers: int = 0,
    given: Values | None = None,
    samples: int | None = None,
    seed: int | None = 0,
) -> "StaticPosterior | ProbableStatic": ...


def infer(
    model: Any,
    evidence: Any = None,
    engine: str | None = None,
    *,
    outliers: Any = 0,
    given: Any = None,
    samples: int | None = None,
    seed: int | None = 0,
) -> Posterior:
    """What the readings leave possible. The work is done when an answer is asked for.

    Args:
        model: A `Network`, a `System` that has no motion, or the path of a file that holds either.
        evidence: For a network, readings by name, or a CSV or .evid file of one case.
            For a system, a CSV file, a folder or a dict of arrays.
        engine: "sets" or "probable". The default is "probable" if the model has a distribution, or if its
            noise has sigmas and no bounds.
        outliers: How many readings or rows may be wrong. A network also takes a dict of such numbers by
            tuple of names. For a system, it takes the place of the model's own `outliers`.
        given: For a system, values or [lo, hi] of states and outputs. With no data, of columns too.
        samples: Use weighted sampling with this many draws, even where an exact method exists.
        seed: For sampling.
    """
    if not isinstance(model, Network) or (
        type(evidence) is not dict and isinstance(evidence, str | os.PathLike)
    ):
        from uvar.api.rows import opened  # a network in memory needs no readers of files

        model, evidence = opened(model, evidence)
    if isinstance(model, Network):
        if given is not None:
            raise InputError("given is for a System; a network's readings all go in the evidence")
        return engines.infer(model, evidence, engine, outliers=outliers, samples=samples, seed=seed)
    from uvar.api.static.opening import static_posterior  # a network needs no readers of files

    return static_posterior(model, evidence, engine, given, outliers=outliers, samples=samples, seed=seed)
