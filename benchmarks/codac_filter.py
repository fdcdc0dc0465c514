"""The peer: a box filter on codac 2, for the planar robots of the shared logs.

    python codac_filter.py MODEL.toml LOG_DIR OUT.csv

Interval motion, then two passes of `CtcPolar` over each stamp's readings. It prints the seconds of CPU
and wall time that reading and filtering took. Run it in a process of its own: importing codac changes
the rounding mode.
"""

import math
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
from codac import CtcPolar, Interval, cos, sin


def track(model, log):
    odometry, readings, landmarks = (
        np.loadtxt(log / f"{name}.csv", delimiter=",", skiprows=1)
        for name in ("odometry", "readings", "landmarks")
    )
    noise = {name: Interval(*entry["within"]) for name, entry in model["noise"].items()}
    dv, slip, domega, e_range = (noise[name] for name in ("dv", "slip", "domega", "e_range"))
    scale, bias, offset = (model["constants"].get(name, 0.0) for name in ("scale", "bias", "offset"))
    is_depth = "hypot" not in model["sensors"]["readings"]["range"]
    e_bearing = noise.get("e_bearing")
    places = {key: (lx, ly) for key, lx, ly in landmarks.tolist()}

    times = np.union1d(odometry[:, 0], readings[:, 0])
    inputs = odometry[np.searchsorted(odometry[:, 0], times, "right") - 1, 1:].tolist()
    firsts, lasts = (np.searchsorted(readings[:, 0], times, side).tolist() for side in ("left", "right"))
    rows, gaps = readings[:, 1:].tolist(), np.diff(times, prepend=times[0]).tolist()

    x, y = (Interval(*model["state"][name]["within"]) for name in "xy")
    theta, polar, bounds = Interval(-math.pi, math.pi), CtcPolar(), []
    for k, dt in enumerate(gaps):
        if k:
            v, omega = inputs[k - 1]
            c, s, speed = cos(theta), sin(theta), v + dv
            x, y = x + dt * (speed * c - slip * s), y + dt * (speed * s + slip * c)
            theta = theta + dt * (omega + domega)
            if theta.diam() > 2 * math.pi:
                theta = Interval(-math.pi, math.pi)
        seen = []
        for key, distance, *bearing in rows[firsts[k] : lasts[k]]:
            reach, bearing = (distance - bias - e_range) / scale, bearing[0] - e_bearing if bearing else None
            seen.append((*places[key], reach / cos(bearing) if is_depth else reach, bearing))
        for lx, ly, reach, bearing in seen * 2:
            if offset:
                lx, ly = lx - offset * cos(theta), ly - offset * sin(theta)
            angle = Interval(-math.pi, math.pi) if bearing is None else theta + bearing
            dx, dy, _, angle = polar.contract(lx - x, ly - y, Interval(reach), angle)
            x &= lx - dx
            y &= ly - dy
            if bearing is not None:
                theta &= angle - bearing
        bounds.append((x.lb(), x.ub(), y.lb(), y.ub()))
    return np.column_stack([times, bounds])


if __name__ == "__main__":
    model, log, out = map(Path, sys.argv[1:])
    cpu, wall = time.process_time(), time.perf_counter()
    result = track(tomllib.loads(model.read_text()), log)
    print(time.process_time() - cpu, time.perf_counter() - wall)
    np.savetxt(out, result, "%.9f", ",", header="time,x_lo,x_hi,y_lo,y_hi", comments="")
