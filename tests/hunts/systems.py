"""Random systems. Each is a model, a possible first state, and the exact tables and map that it reads."""

from decimal import Decimal

import numpy as np
from linear_fuzz import Case, formulas
from random_systems import DRIFTS, READINGS, random_model

from hunts.crowds import mentions
from hunts.exact import decimals, pick, random_formula, tenths
from hunts.floors import Floor

# Linear ones, and others.
_WHOLE_MOTIONS = (
    ("X", "X + {a}", "-{a}", "X + 9 * u", "{a} - {b}"),
    (
        "abs({a}) - X",
        "clip(X + {a}, -900, 700)",
        "where({a} > {b}, X, -{a})",
        "min(X, {a}) + u",
        "X + {a} * clip({b}, -1, 1)",
    ),
)
_WHOLE_READINGS = (
    ("{a}", "{a} + {b}", "t * {a} - 2 * {b} + {c}"),
    (
        "abs({a} - {b})",
        "max({a}, {b})",
        "{a} * clip({b}, -3, 4)",
        "where({a} > t, {b}, -{b})",
        "clip({a}, -60, 50)**2 + {b}",
    ),
)
_SPEEDS = ("u + wv", "u + wv", "u * (1 + wv)", "0.7", "wv", "(u + wv) * (1 + ws)", "v", "v + u * wv")
_COURSES = ("h", "h", "h", "h + dt * r / 2", "h + 0.3", "h + wh", "2 * h", "r - h", "h + dt * (r + wh) / 2")
_TURNS = (
    "dt * (r + wh)",
    "dt * (9 * r + wh)",
    "wh",
    "dt * u * tan(r / 2 + wh / 9)",
    "dt * (r + v + wh)",
    "0",
)
_SIGHTS = (
    "hypot({dx}, {dy})", "1.01 * sqrt({dx}**2 + {dy}**2) + v", "{dx} * cos(h) + {dy} * sin(h)", "{dx}",
    "hypot({dx} - 0.2 * cos(h), {dy} - 0.2 * sin(h))", "{dy} + 0.3 * sin(h)", "atan2({dy}, {dx})",
    "interp(hypot({dx}, {dy}), curve.a, curve.b)",
)  # fmt: skip
_BEARINGS = ("atan2({dy}, {dx}) - h", "atan2({dy}, {dx}) - h", "h", "atan2(-{dy}, -{dx})", "v - 2 * h")


def tidied(model, first, world):
    """Without what no formula uses."""
    used, tables = [model["motion"], model["sensors"]], world.get("tables", {})
    tables = {name: table for name, table in tables.items() if mentions(used, name)}
    model = model | {
        "noise": {e: entry for e, entry in model["noise"].items() if mentions(used, e)},
        "tables": {name: {"key": "k"} if "k" in table else {} for name, table in tables.items()},
    }
    return model, first, world | {"tables": tables}


def linear(rng):
    case = Case(rng.integers(2**62), pick(rng, 0, 3, 9), steps=1)
    model = {
        "start": {x: {"within": ends} for x, ends in case.start.items()},
        "motion": formulas(case.motion),
        "sensors": {s: {y: {"is": f} for y, f in formulas(own).items()} for s, own in case.sensors.items()},
        "noise": {e: {"within": ends, "shared": True} for e, ends in case.noise.items()},
        "outputs": formulas(case.outputs),
    }
    return model, dict(zip(case.start, decimals(case.truth[0]), strict=False)), {}


def whole(rng):
    """In whole numbers, for a `Lattice`."""
    names, is_linear = [f"x{k}" for k in range(pick(rng, 1, 2, 2, 3, 3, 4, 4, 6, 9))], rng.random() < 0.4

    def fill(linear, others):
        template = pick(rng, *linear, *others * (not is_linear))
        return template.format(**{key: pick(rng, *names) for key in "abc"})

    def within(most):
        return {"within": [-int(rng.integers(most)), int(rng.integers(1, most))]}

    readings = {f"y{k}": {"is": f"{fill(*_WHOLE_READINGS)} + (1 + p) * e{k}"} for k in range(pick(rng, 1, 2))}
    model = {
        "start": {x: within(1000) for x in names},
        "motion": {
            x: f"{fill(*_WHOLE_MOTIONS).replace('X', x)} + w{x} + {pick(rng, 0, 0, 'w')}" for x in names
        },
        "sensors": {"s": readings},
        "noise": {e: within(200) | {"shared": True} for e in ["w", "e0", "e1", *(f"w{x}" for x in names)]},
        "outputs": {"out": fill(("{a} - 3 * {b}",), ("{a} * {b}", "abs({a} + {b})"))},
    }
    return model, None, {}


def curved(rng):
    lookup = "interp({a} + {b}, curve.a, curve.b)"
    drifts = [*DRIFTS, lookup, *(f"atan({random_formula(rng, ['{a}', '{b}', 'u'], 2)})" for _ in range(4))]
    sensors = [*READINGS, lookup, *(random_formula(rng, ["{a}", "{b}", "{c}", "p"], 3) for _ in range(12))]
    model, first = random_model(rng, rng.random() < 0.15, drifts, sensors)
    model["motion"] = model["motion"] or {"x0": "x0"}
    # Only a small set is tight enough to show a fault in rounding.
    if shrink := pick(rng, 0, 0, 1e-3, 1e-6, 1e-20):
        for x, entry in model["start"].items():
            ends = entry.get("within", [0, 1])
            entry["within"] = [float(first[x]), float(first[x] + shrink * (ends[1] - ends[0]))]
        for entry in model["noise"].values():
            entry["within"] = [end * shrink for end in entry["within"]]
    return model, {x: decimals(value) for x, value in first.items()}, {"tables": {"curve": _curve(rng)}}


def _curve(rng):
    count = pick(rng, 2, 5, 9)
    return {"a": (abs(tenths(rng, count, most=9)) + Decimal("0.01")).cumsum() - 1, "b": tenths(rng, count)}


def vehicle(rng, has_map=False):
    """It has a heading `h`, and `v` is a speed or a bias. It sights posts, or casts rays in a map."""
    unit = Decimal(10) ** int(pick(rng, 0, rng.integers(-9, 10)))
    centre = unit * decimals(pick(rng, [0, 0], [0, 0], [500123.7, 5400123.41]))
    floor, size = Floor(rng, centre, unit) if has_map else None, repr(float(unit))
    place = centre + unit * tenths(rng, 2, most=12)
    place = floor.on_edges(rng, 1)[0] if has_map and rng.random() < 0.3 else place
    heading = decimals(
        pick(rng, 0, 0, np.pi, -np.pi, np.pi / 2, np.pi / 4, 100.3, *rng.uniform(-3.2, 3.2, 4))
    )
    first = {"x": place[0], "y": place[1], "h": heading, "v": tenths(rng, most=9)}
    sizes = pick(rng, (0,), (0, 1e-7), (0, 0.01), (0, 0.01, 0.3), (0.1, 0.3, 1.4), (0.02, 0.05), (0, 3))

    def within(middle=0, scale=1):
        ends = (middle + side * scale * decimals(pick(rng, *sizes)) for side in (-1, 1))
        return {"within": [*map(float, ends)]}

    speed, slip, course = pick(rng, *_SPEEDS), pick(rng, 0, 0, "ws", "0.1 + ws * u"), pick(rng, *_COURSES)
    weights = [speed, f"-({slip})", slip, speed]
    if rng.random() < 0.2:
        weights = [
            f"{tenths(rng)} + {tenths(rng)} * {pick(rng, 'wv', 'ws', 'u', 'wv * r')}" for _ in range(4)
        ]
    motion = {}
    for x, a, b in zip("xy", weights[::2], weights[1::2], strict=True):
        drift = pick(rng, 0, 0, f"w{x}", "r")
        motion[x] = f"{x} + dt * {size} * (({a}) * cos({course}) + ({b}) * sin({course}) + {drift})"
    motion["h"] = pick(rng, "{}", "{}", "{}", "wrap({})").format(f"h + {pick(rng, *_TURNS)}")
    views = {f"d{x}": f"((posts.{x} - {x}) / {size})" for x in "xy"}
    readings = {}
    for k in range(pick(rng, 1, 2, 3)):
        is_angle = rng.random() < (0.1 if has_map else 0.4)
        seen = pick(rng, *(_BEARINGS if is_angle else _SIGHTS)).format(**views)
        if has_map and not is_angle:
            seen = f"ray(floor, x, y, {pick(rng, 'h', 'h', 'h + 1.5', 'h + t', 'h + p + aim', 0)}) / {size}"
            seen = seen if floor.confines and rng.random() < 0.5 else f"min({seen}, {pick(rng, 3, 20)})"
        readings[f"y{k}"] = {"is": f"{seen} + e{k}", "angle": is_angle}
    if mentions([motion, readings], "v"):
        motion |= pick(rng, {}, {"v": "v + dt * wa"})
    else:
        del first["v"]
    start = {x: within(value, unit if x in "xy" else 1) for x, value in first.items()}
    start["h"] = {"angle": True} | (start["h"] if rng.random() < 0.8 else {})
    noise = {w: within(pick(rng, 0, 0, tenths(rng, most=2))) for w in "wv ws wh wx wy wa aim".split()}
    noise |= {f"e{k}": pick(rng, within(), {"within": [-0.5, 0.3]}) for k in range(3)}
    model = {
        "start": start,
        "motion": motion,
        "sensors": {"s": readings},
        "noise": {name: entry | {"shared": True} for name, entry in noise.items()},
        "outputs": pick(rng, {}, {"out": "x - 0.3 * y"}, {"out": f"x + {size} * cos(h)"}),
    }
    if has_map:
        always = {"always": ["x", "y"]} if floor.confines else {}
        model["maps"] = {"floor": {"polygon": floor.outline, "holes": floor.holes} | always}
    # Some posts are level with the start, or on it, so that their bearings lie on the cut.
    posts = place + unit * tenths(rng, 3, 2, most=40) * (rng.random((3, 2)) < 0.7)
    tables = {"posts": {"k": [0, 1, 2], "x": posts[:, 0], "y": posts[:, 1]}, "curve": _curve(rng)}
    return model, first, {"tables": tables, "floor": floor}


def mapped(rng):
    return vehicle(rng, has_map=True)
