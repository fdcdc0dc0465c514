"""Random networks of finite and continuous nodes, each run forward on plain numbers to give a truth.

A node is written once, against a kit. `Sets` makes it a uvar node, and `Draws` picks one of its values.
"""

import numpy as np

import uvar as uv

EDGE = 0.9999  # of a bound, which leaves room for the simulation's own rounding
SKEW = np.array([[1.0, 0.0], [0.5, 0.75]])
FRAMES = [(1.0, 0.0), (1e-9, 0.0), (1e9, 0.0), (1.0, 5400123.41)]


class Sets:
    box, finite, angle = uv.Box, uv.Finite, staticmethod(uv.angle)

    def ellipse(self, centre, size):
        return uv.Ellipsoid(centre, SKEW @ SKEW.T * size**2)

    def zonotope(self, size):
        return uv.Zonotope([0, 0], np.c_[SKEW, [0.25, -0.25]] * size)

    def triangle(self, size):
        return uv.Polytope([[-1, 0], [0, -1], [1, 1]], [size, size, size])

    def bowl(self, size):
        return uv.Sublevel(lambda z: (z / size) ** 4, 1, uv.Box(-2 * size, 2 * size))

    def either(self, a, b):
        return a | b


class Draws:
    def __init__(self, rng):
        self.rng = rng

    def box(self, lo, hi):
        shape = np.broadcast_shapes(np.shape(lo), np.shape(hi))
        return np.add(lo, hi) / 2 + np.subtract(hi, lo) / 2 * self.rng.choice([-EDGE, EDGE, 0.3], shape)

    def finite(self, values):
        return values[self.rng.integers(len(values))]

    def angle(self, value):
        return (value + np.pi) % (2 * np.pi) - np.pi

    def ellipse(self, centre, size):
        turn = self.rng.uniform(0, 7)
        return centre + SKEW @ [np.cos(turn), np.sin(turn)] * size * EDGE

    def zonotope(self, size):
        return np.c_[SKEW, [0.25, -0.25]] @ self.box(-np.ones(3), 1) * size

    def triangle(self, size):
        return np.array(self.finite([[-1, -1], [2, -1], [-1, 2]])) * size * EDGE

    def bowl(self, size):
        return self.box(-size, size)

    def either(self, a, b):
        return self.finite([a, b])


def recipes(s, o):
    """(kind, parents' kinds, function) at scale `s` and offset `o`.

    The kinds are number, vector, grid, label and angle.
    """
    w, pair, ones = 0.1 * s, np.array([o, o]), np.ones(2)
    return [
        ("n", "", lambda k: k.box(o - s, o + 2 * s)),
        ("v", "", lambda k: k.box(pair - s, pair + s)),
        ("v", "", lambda k: k.ellipse(pair, s)),
        ("l", "", lambda k: k.finite(["a", "b", "c"])),
        ("g", "", lambda k: k.box(np.full((2, 2), o - s), np.full((2, 2), o + s))),
        ("n", "n", lambda k, x: x + k.box(-w, 2 * w)),
        ("n", "n", lambda k, x: k.box(x - w, x + w)),
        ("n", "n", lambda k, x: -0.7 * x + 1.7 * o + k.box(-w, w)),
        ("n", "nn", lambda k, x, y: x - y + o + k.box(-w, w)),
        ("n", "n", lambda k, x: abs(x - o) + o + k.bowl(w)),
        ("n", "n", lambda k, x: o + s * np.sin((x - o) / s + k.box(-0.1, 0.1))),
        ("n", "nn", lambda k, x, y: o + (x - o) * (y - o) / s + k.box(-w, w)),
        ("n", "n", lambda k, x: o + s * np.sqrt((x - o) / s + 0.9) + k.box(-w, w)),
        ("n", "n", lambda k, x: o + s * np.log((x - o) / s + 3) + k.box(-w, w)),
        ("n", "nn", lambda k, x, y: o + s * (x - o) / (y - o + 4 * s) + k.box(-w, w)),
        ("n", "n", lambda k, x: k.box(x - w - 0.1 * abs(x - o), x + w)),
        ("n", "n", lambda k, x: k.either(x + k.box(-w, w), x + s + k.box(-w, w))),
        ("n", "nn", lambda k, x, y: np.where(x > o, y + k.box(0, w), k.box(o - s, o))),
        ("n", "nn", lambda k, x, y: np.maximum(x, y) + k.box(-w, w)),
        ("n", "n", lambda k, x: x + k.finite([0, s]) + k.box(-w, w)),
        ("n", "v", lambda k, p: p[1] + k.box(-w, w)),
        ("n", "v", lambda k, p: o + np.hypot(p[0] - o - 3 * s, p[1] - o) + k.box(-w, w)),
        ("n", "ln", lambda k, m, x: k.box(o, o + w) if m == "a" else x + k.box(-w, w)),
        ("n", "ll", lambda k, m, n: k.box(o - w, o + w) + s * (m == n)),
        ("n", "t", lambda k, t: o + s * np.cos(t) + k.box(-w, w)),
        ("v", "v", lambda k, p: SKEW @ p + (pair - SKEW @ pair) + k.box(-w * ones, w * ones)),
        ("v", "v", lambda k, p: p + k.zonotope(w)),
        ("v", "v", lambda k, p: p[::-1] + k.triangle(w)),
        ("v", "v", lambda k, p: k.ellipse(p, w)),
        ("v", "nn", lambda k, x, y: np.stack([x, y]) + k.ellipse(0 * ones, w)),
        ("v", "lv", lambda k, m, p: p + (k.triangle(w) if m == "b" else k.box(-w * ones, w * ones))),
        ("v", "g", lambda k, g: g.T[0] + k.box(-w * ones, w * ones)),
        ("g", "g", lambda k, g: g + k.box(-w * np.ones((2, 2)), w * np.ones((2, 2)))),
        ("l", "l", lambda k, m: k.finite([m, "a"] if m != "a" else ["b", "c"])),
        ("l", "n", lambda k, x: np.where(x + k.box(-w, w) > o, "a", "b")),
        ("l", "ln", lambda k, m, x: "c" if m == "a" else np.where(x < o + 0.5 * s, "a", "b")),
        ("t", "v", lambda k, p: k.angle(np.arctan2(p[1] - o, p[0] - o - 3 * s) + k.box(-0.1, 0.1))),
    ]


def simulated_network(rng, size, frame):
    """A network, and one possible value for each of its names."""
    (s, o), net, truth, kinds = frame, uv.Network(), {}, {}
    if rng.random() < 0.3:
        parts = uv.product(uv.Finite(["a"]), uv.Box(o, o + s)), uv.product(uv.Finite(["b"]), uv.Box(o - s, o))
        net.add(("mode", "level"), parts[0] | parts[1])
        truth, kinds = {"mode": "b", "level": o - EDGE * s}, {"mode": "l", "level": "n"}
    options = recipes(s, o)
    while len(truth) < size:
        kind, needs, function = options[rng.integers(len(options))]
        parents = [str(rng.choice([n for n in kinds if kinds[n] == need] or [""])) for need in needs]
        if "" in parents or len({*parents}) < len(parents):
            continue
        with np.errstate(invalid="ignore"):
            value = np.asarray(function(Draws(rng), *map(truth.get, parents)))
        if kind == "l" or np.isfinite(value).all():
            name = f"{kind}{len(truth)}_{function.__code__.co_firstlineno}"
            net.add(name, lambda *values, function=function: function(Sets(), *values), parents=parents)
            truth[name], kinds[name] = value if value.ndim else value.item(), kind
    return net, truth


def readings_of(rng, net, truth, scale, wrong):
    """Whole, partial and set readings of some names, and the names of the `wrong` ones."""
    names = [str(name) for name in rng.permutation([*truth])[: rng.integers(1, len(truth))]]
    evidence = {}
    for k, name in enumerate(names):
        value, style = truth[name], rng.random()
        if name in net.states:
            evidence[name] = str(rng.choice(net.states[name])) if k < wrong else value
            continue
        unit = 1 if name[0] == "t" else scale
        value = value + (k < wrong) * unit * rng.choice([0.3, -2, 50])
        if style < 0.2:
            value = uv.Box(value - 0.2 * unit, value + 0.01 * unit)
        elif style < 0.4 and np.ndim(value):
            value.flat[0] = np.nan
        evidence[name] = value
    return evidence, names[:wrong]
