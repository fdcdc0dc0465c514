"""Importance sampling from the curvature at the one mode, for too many unknowns to fit a proposal."""

import math
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.inference.mode_peaks import only_peak, rows_of
from uvar.inference.observed import Observed
from uvar.models.network import Network

_CELLS = 2**17  # of rows times draws, in one block


@np.errstate(all="ignore")
def around_peak(
    observed: Observed, count: int, rng: np.random.Generator
) -> tuple[Floats, dict[str, Any]] | None:
    """As `Sampler.sample`, or None unless searches from all over the prior agree on the mode."""
    if (rows := rows_of(observed)) is None or (peak := only_peak(rows)) is None:
        return None
    joint, size, chosen = rows.joint, len(peak.z), observed.problem.chosen
    freedom = 6 + 10 * size  # of a Student's t, so that the weights are bounded
    height = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2)
    height -= size / 2 * math.log(freedom * math.pi) + np.linalg.slogdet(peak.root)[1] - rows.constant
    for node in (node for node in observed.nodes if node.table and not node.cases):
        height -= np.log(Network.chances(node).given(chosen).table)
    height -= sum(np.log(weights[chosen[name]]) for name, weights in observed.soft.items())
    logs, items = np.empty(count), np.empty((len(joint.slots), count))
    for start in range(0, count, step := max(64, _CELLS // rows.count)):
        part, n = slice(start, start + step), min(step, count - start)
        points = rng.standard_normal((size, n)) / np.sqrt(rng.chisquare(freedom, n) / freedom)
        items[:, part], logs[part] = rows.log_densities(peak.z[:, None] + peak.root @ points)
        logs[part] += (freedom + size) / 2 * np.log1p(np.square(points).sum(axis=0) / freedom) - height
    values: dict[str, Any] = {name: np.full(count, k, np.min_scalar_type(k)) for name, k in chosen.items()}
    for name in joint.items.keys() - observed.whole:
        values[name] = np.array(
            [items[k] if type(k) is int else np.full(count, k) for k in joint.items[name]]
        )
    return logs, values
