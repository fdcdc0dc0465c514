"""Importance sampling, from whichever of a few proposals suits the posterior.

Trial batches only shape and pick the proposal. The answer is one last batch of independent draws with their
true weights, so its effective size is an honest measure of it.
"""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.inference.observed import Observed
from uvar.inference.sampling_frame import Frame, roots_of
from uvar.inference.sampling_mixture import effective, scaled
from uvar.inference.sampling_stages import Sampler

_FEW, _MANY = 3, 40  # unknowns, beyond which chains miss modes, and a proposal takes long to fit to draws
_POOR, _GOOD = 0.05, 0.5  # effective shares of the draws
_STARTS = 8


@np.errstate(all="ignore")
def sample(
    observed: Observed, count: int, rng: np.random.Generator, mode: Callable[[], Mapping[str, Any]]
) -> tuple[Floats, dict[str, Any]]:
    """The logs of the draws' weights, and the values of the unread names. `mode` is only for a flat root."""
    roots = roots_of(observed)
    flat = {name: ends for name, ends in roots.items() if np.isinf(ends).any()}
    sampler = Sampler(observed, rng, Frame(observed, flat, [mode()]) if flat else None)
    found = None
    if sampler.unknowns > _MANY and _share(sampler.trial()[0]) < _POOR:
        from uvar.inference.sampling_peak import around_peaks

        found = around_peaks(observed, count, rng)
        if found and (not sampler.is_fitted or _share(found[0]) > _POOR):
            return found
    sampler.prepare()
    if len(flat) < len(roots) and sampler.unknowns > 1 and sampler.is_fitted:
        with contextlib.suppress(InputError):  # the frame may not settle
            sampler = _framed(sampler, observed, roots, rng)
    return max(filter(None, [sampler.sample(count), found]), key=lambda own: _share(own[0]))


def _framed(
    sampler: Sampler, observed: Observed, roots: Mapping[str, Floats], rng: np.random.Generator
) -> Sampler:
    """Phasing the readings in can lose a ridge's ends, or a light mode. A frame about all roots has them."""
    logs, values = sampler.trial()
    share, size = _share(logs), sampler.unknowns
    if not share or (share > _GOOD and size <= _FEW) or (share < _POOR and size > _MANY):
        return sampler
    best = np.argsort(-logs)[np.geomspace(1, len(logs) / 4, _STARTS).astype(int) - 1]
    centres = sampler.centres()  # so that each mode that was found is kept
    starts = zip(*(np.hstack([values[name][:, best], centres[name]]).T for name in roots), strict=True)
    chosen = observed.problem.chosen.keys()
    labels, weights = values.keys() & observed.problem.states.keys(), scaled(logs)
    states = {name: int(np.bincount(values[name], weights).argmax()) for name in labels}
    frame = Frame(observed, roots, [dict(zip(roots, start, strict=True)) for start in starts], states)
    if len(frame.peaks) < (1 if share <= _GOOD and size <= _MANY and labels <= chosen else 2):
        return sampler
    (other := Sampler(observed, rng, frame, has_chains=False)).prepare()
    own = other.trial()[0]
    # It has lost a mode if it finds less evidence.
    loss = np.logaddexp.reduce(logs) - np.logaddexp.reduce(own)
    return (
        other
        if _share(own) > min(share, _GOOD / 2) and loss < 2 / effective(scaled(logs)) ** 0.5
        else sampler
    )


def _share(logs: Floats) -> float:
    return effective(scaled(logs)) / len(logs)
