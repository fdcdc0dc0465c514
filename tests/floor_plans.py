"""Floor plans, with distances along rays that are worked out exactly, and a robot that drives in one."""

import math
from fractions import Fraction

import mpmath
import numpy as np

import uvar as uv

OUTLINE = [(0, 0), (12, 0), (12, 5), (7.1, 5), (7.1, 5.2), (9, 5.2), (8, 9), (0, 9)]
HOLES = [[(2, 2), (3, 2), (3, 3), (2, 3)], [(3, 6), (5, 6.5), (3.5, 7.3)]]
TURNS = [0, 1.5, 3, 4.5]
MODEL = """
[maps]
floor = { path = "floor.geojson", always = ["x", "y"] }

[state]
x = { within = [4.5, 5.5] }
y = { within = [0.5, 1.5] }
theta = { within = [-0.2, 0.2], angle = true }

[noise]
dv = { within = [-0.02, 0.02], shared = true }
dw = { within = [-0.02, 0.02] }
e = { within = [-0.05, 0.05], shared = false }

[motion]
x = "x + (0.2 + dv) * cos(theta)"
y = "y + (0.2 + dv) * sin(theta)"
theta = "theta + 0.14 + dw"

[sensors.scan]
""" + "".join(f'd{k} = "ray(floor, x, y, theta + {turn}) + e"\n' for k, turn in enumerate(TURNS))


def rings(scale=1, offset=0):
    return [np.array(ring) * scale + offset for ring in (OUTLINE, *HOLES)]


def floor(scale=1, offset=0):
    outline, *holes = rings(scale, offset)
    return uv.Polygon(outline, holes)


def edges(given):
    """In rationals, with each coordinate as its shortest decimal."""
    exact = [[tuple(Fraction(repr(float(x))) for x in vertex) for vertex in ring] for ring in given]
    return [(a, b) for ring in exact for a, b in zip(ring, ring[1:] + ring[:1], strict=True)]


def first_hit(walls, x, y, angle):
    """The distance along a ray. Only the direction is rounded, to 60 digits."""
    with mpmath.workdps(60):
        c, s = (Fraction(int(f(angle) * 2**200), 2**200) for f in (mpmath.cos, mpmath.sin))
    x, y, best = Fraction(x), Fraction(y), math.inf
    for ends in walls:
        (a, b), (p, q) = zip(
            *((c * (v - y) - s * (u - x), c * (u - x) + s * (v - y)) for u, v in ends), strict=True
        )
        if a * b <= 0:
            t = max(min(p, q), min(max(p, q), 0)) if a == b else p + a / (a - b) * (q - p)
            best = t if 0 <= t < best else best
    return best


def drive(steps, seed=0):
    """True poses under `MODEL`, with its noises often at their ends, and the readings."""
    rng, walls, pose = np.random.default_rng(seed), edges(rings()), np.array([5.3, 0.8, 0.1])
    poses, readings = [], []
    for _ in range(steps):
        dv, dw, *errors = rng.uniform(-1.3, 1.3, 6).clip(-0.9999, 0.9999) * ([0.02] * 2 + [0.05] * 4)
        poses.append(pose)
        readings.append([float(first_hit(walls, *pose[:2], pose[2] + a)) for a in TURNS] + np.array(errors))
        pose = np.add(pose, [(0.2 + dv) * math.cos(pose[2]), (0.2 + dv) * math.sin(pose[2]), 0.14 + dw])
    return np.array(poses), {f"d{k}": column for k, column in enumerate(np.transpose(readings))}
