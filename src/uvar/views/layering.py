"""Place a graph's nodes in layers, with parents above children and few crossings."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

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
    room = [width + gap for width in widths] + [gap] * (len(layers) - len(widths))
    rows, above, below = (defaultdict[int, list[int]](list) for _ in range(3))
    for k, layer in enumerate(layers):
        rows[layer].append(k)
    for upper, lower in links:
        below[upper].append(lower)
        above[lower].append(upper)
    xs, both = [0.0] * len(layers), {k: above[k] + below[k] for k in range(len(layers))}
    half = 0.55 * max(sum(room[k] for k in row) for row in rows.values())  # or a deep graph drifts sideways
    for sweep in range(_SWEEPS + 1):
        # Early sweeps settle the order, from one side at a time. Later ones straighten the edges.
        near = both if sweep > _SWEEPS * 2 // 3 else below if sweep % 2 else above
        for _, row in sorted(rows.items(), reverse=sweep % 2 == 1):
            wanted = {k: sum(xs[j] for j in near[k]) / len(near[k]) if near[k] else xs[k] for k in row}
            row.sort(key=wanted.__getitem__)
            *starts, total = itertools.accumulate((room[k] for k in row), initial=0.0)
            shifts = _rising([wanted[k] - start - room[k] / 2 for k, start in zip(row, starts, strict=True)])
            for k, start, shift in zip(row, starts, shifts, strict=True):
                xs[k] = start + room[k] / 2 + min(max(shift, -half), half - total)
    return Layout(layers, xs, links)


def _rising(values: Sequence[float]) -> list[float]:
    """The nearest values that never fall. SciPy's isotonic regression is slow to call on many short rows."""
    pools: list[tuple[float, int]] = []
    for total in values:
        count = 1
        while pools and pools[-1][0] * count > total * pools[-1][1]:
            earlier, size = pools.pop()
            total, count = total + earlier, count + size
        pools.append((total, count))
    return [total / count for total, count in pools for _ in range(count)]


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
