"""Random floor plans, and their exact geometry for many points at once."""

from decimal import Decimal

import numpy as np

from hunts.exact import area, decimals, evaluate, floats, pick

FAR = Decimal("1e35")  # stands for a ray that meets nothing


class Floor:
    """An outline round `centre`, perhaps with a hole. Vertices are whole tenths of `unit` from the centre."""

    def __init__(self, rng, centre, unit):
        count = pick(rng, 4, 4, 7, 12, 30)
        if rng.random() < 0.5:
            turns = (np.arange(count) + pick(rng, 0, 0.5, rng.uniform(0, 0.3, count))) * 2 * np.pi / count
            outline = np.round(
                rng.integers(25, 50, (count, 1)) * np.transpose([np.cos(turns), np.sin(turns)])
            )
        else:  # rooms along a corridor, so that walls line up
            xs, ys = np.linspace(-40, 40, count // 2 + 1).round(), rng.choice([15, 20, 40], count // 2)
            outline = np.array(
                [(40, -20), *zip(xs.repeat(2)[-2:0:-1], ys.repeat(2), strict=True), (-40, -20)]
            )
        hole = pick(
            rng, [(2, 2), (2, 7), (7, 7), (7, 2)], [(-9, 0), (-3, 5), (-3, -4)], [(3, -9), (3, 9), (4, 0)]
        )
        rings = [outline[np.any(outline != np.roll(outline, 1, axis=0), axis=1)], hole][: pick(rng, 1, 2, 2)]
        self.rings = [centre + decimals(ring) * unit / 10 for ring in rings]
        self.starts, self.confines = np.concatenate(self.rings), rng.random() < 0.75
        self.stops = np.concatenate([np.roll(ring, -1, axis=0) for ring in self.rings])
        self.area = sum(map(area, self.rings))
        self.outline, *self.holes = (floats(ring).tolist() for ring in self.rings)

    def on_edges(self, rng, count):
        edges, shares = rng.integers(len(self.starts), size=count), rng.integers(-20, 100, (count, 1)).clip(0)
        return self.starts[edges] + (self.stops - self.starts)[edges] * decimals(shares / 100)

    def holds(self, x, y):
        below, above = (ends[:, 1] <= y[:, None] for ends in (self.starts, self.stops))
        rows, edges = np.nonzero((below != above) | (self.starts[:, 1] == y[:, None]))
        turns, touches = self._against(edges, x[rows], y[rows])
        crosses = (below != above)[rows, edges] & ((turns > 0) == below[rows, edges])
        return (np.bincount(rows, crosses, len(x)) % 2 == 1) | (np.bincount(rows, touches, len(x)) > 0)

    def ray(self, x, y, angle):
        c, s = (evaluate(f"{f}(a)", {"a": angle}, len(x))[:, None] for f in ("cos", "sin"))
        a = c * (self.starts[:, 1] - y[:, None]) - s * (self.starts[:, 0] - x[:, None])
        ends = np.cumsum([*map(len, self.rings)])
        b = np.hstack([np.roll(own, -1, axis=1) for own in np.hsplit(a, ends[:-1])])
        rows, edges = np.nonzero((a == 0) | (b == 0) | ((a > 0) != (b > 0)))
        (turns, touches), across = self._against(edges, x[rows], y[rows]), b[rows, edges] - a[rows, edges]
        # A ray along an edge ends on the next one.
        lengths = np.where(across == 0, FAR, turns / np.where(across == 0, 1, across))
        nearest = np.full(len(x), FAR)
        np.minimum.at(nearest, rows, np.where(touches, 0 * FAR, np.where(lengths > 0, lengths, FAR)))
        return nearest

    def _against(self, edges, x, y):
        """Positive where a point is left of an edge, and whether it is on it."""
        (a, b), (c, d) = ((ends[edges, 0] - x, ends[edges, 1] - y) for ends in (self.starts, self.stops))
        turns = a * d - b * c
        return turns, (turns == 0) & (a * c + b * d <= 0)
