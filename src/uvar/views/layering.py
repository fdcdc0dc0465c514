"""Place a graph's nodes in layers, with parents above children and few crossings."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

_SWEEPS = 12


class Layout(NamedTuple):
    """The nodes come first in `layers` and `xs`. The rest are bends, where long edges cross a layer."""

    layers: list[int]
    xs: list[float]
    links: list[tuple[int, int]]  # each from one layer to the next


def layout(parents: Sequence[Sequence[int]], widths: Sequence[float], gap: float) -> Layout:
    """Each node's parents are earlier nodes."""
    layers = _layers(parents)
    # The edges from one node share their bends, so that a node with many children has one trunk.
    trunks, links = [[k] for k in range(len(parents))], []
    for child, own in enumerate(parents):
        for trunk in (trunks[parent] for parent in own):
            while layers[trunk[-1]] < layers[child] - 1:
                links.append((trunk[-1], len(layers)))
                layers.append(layers[trunk[-1]] + 1)
                trunk.append(len(layers) - 1)
            links.append((trunk[layers[child] - 1 - layers[trunk[0]]], child))
    room = np.concatenate([np.add(widths, gap), np.full(len(layers) - len(widths), gap)])
    rows, above, below = (defaultdict[int, list[int]](list) for _ in range(3))
    for k, layer in enumerate(layers):
        rows[layer].append(k)
    for upper, lower in links:
        below[upper].append(lower)
        above[lower].append(upper)
    xs = np.zeros(len(layers))
    half = 0.55 * max(room[row].sum() for row in rows.values())  # walls, or a deep graph drifts sideways
    for sweep in range(_SWEEPS + 1):
        for layer in sorted(rows, reverse=sweep % 2 == 1):
            row = np.array(rows[layer])
            # Early sweeps settle the order, from one side at a time. Later ones straighten the edges.
            sides = (above, below) if sweep > _SWEEPS * 2 // 3 else (below,) if sweep % 2 else (above,)
            wanted = np.array([xs[[j for side in sides for j in side[k]] or [k]].mean() for k in row])
            row = row[order := np.argsort(wanted, kind="stable")]
            packed = np.cumsum(room[row]) - room[row] / 2
            xs[row] = packed + isotonic_regression(wanted[order] - packed).x.clip(
                -half, half - room[row].sum()
            )
            rows[layer] = row.tolist()
    return Layout(layers, xs.tolist(), links)


def _layers(parents: Sequence[Sequence[int]]) -> list[int]:
    """Each node goes in the highest layer that has room. Then roots sink towards their children."""
    limit = max(10, math.ceil(1.2 * math.sqrt(len(parents))))
    layers, counts, lowest = list[int](), Counter[int](), dict[int, int]()
    for own in parents:
        layer = max((layers[parent] + 1 for parent in own), default=0)
        while counts[layer] >= limit:
            layer += 1
        counts[layer] += 1
        layers.append(layer)
        lowest.update({parent: min(lowest.get(parent, layer), layer - 1) for parent in own})
    layers = [layer if parents[k] else lowest.get(k, layer) for k, layer in enumerate(layers)]
    return np.unique(layers, return_inverse=True)[1].tolist()  # type: ignore[no-any-return]
