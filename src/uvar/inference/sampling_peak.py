"""Importance sampling about a few modes, for too many unknowns to fit a proposal to draws."""

from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.inference.mode_peaks import rows_of, surveyed
from uvar.inference.mode_rows import Rows
from uvar.inference.observed import Observed
from uvar.inference.sampling_mixture import scaled
from uvar.inference.sampling_profiles import Profiles
from uvar.models.network import Network

_BLOCK, _MAX_PARTS = 2**13, 4


@np.errstate(all="ignore")
def around_peaks(
    observed: Observed, count: int, rng: np.random.Generator
) -> tuple[Floats, dict[str, Any]] | None:
    """As `Sampler.sample`, or None unless a few modes account for searches from all over the prior."""
    if (rows := rows_of(observed)) is None or not (parts := _parts(rows, rng)):
        return None
    joint, chosen, constant = rows.joint, observed.problem.chosen, -rows.constant
    for node in (node for node in observed.nodes if node.table and not node.cases):
        constant += np.log(Network.chances(node).given(chosen).table)
    constant += sum(np.log(weights[chosen[name]]) for name, weights in observed.soft.items())
    logs, items, shares = np.empty(count), np.empty((len(joint.slots), count)), _shares(parts)
    picks = rng.choice(len(parts), count, p=shares)
    for k, part in enumerate(parts):
        places = np.flatnonzero(picks == k)
        for block in (places[start : start + _BLOCK] for start in range(0, len(places), _BLOCK)):
            z, own = part.draw(len(block), rng)
            each = [own if other is part else other.at(z) for other in parts]
            items[:, block], heights = rows.log_densities(z)
            logs[block] = heights + constant - np.logaddexp.reduce(np.log(shares)[:, None] + each)
    values: dict[str, Any] = {name: np.full(count, k, np.min_scalar_type(k)) for name, k in chosen.items()}
    for name in joint.items.keys() - observed.whole:
        values[name] = np.array(
            [items[k] if type(k) is int else np.full(count, k) for k in joint.items[name]]
        )
    return logs, values


def _parts(rows: Rows, rng: np.random.Generator) -> list[Profiles]:
    """One for each peak that those before it leave thinly covered."""
    peaks, ends = surveyed(rows)
    parts = list[Profiles]()
    for peak in peaks:
        if not any(part.covers(peak.z) for part in parts):
            if len(parts) == _MAX_PARTS or not (own := Profiles(rows, peak, rng)).is_sound:
                return []
            parts.append(own)
    # Where most searches end in places of their own, there are more modes than were seen.
    known = sum(end is not None and any(part.explains(end.z) for part in parts) for end in ends)
    return parts if known > len(ends) / 2 else []


def _shares(parts: list[Profiles]) -> Floats:
    masses = scaled(np.array([part.total for part in parts]))
    return np.asarray(0.8 * masses / masses.sum() + 0.2 / len(parts))
