"""Write a simulated log, with its truth, for one of the models in this folder.

python examples/simulate.py pendulum logs/pendulum
uvar track examples/pendulum.toml logs/pendulum --truth logs/pendulum/truth.csv -o out.csv --plot out.png
"""

import argparse
import csv
from pathlib import Path

import numpy as np


def errors(rng, bound, *shape):
    """Errors within a bound, a tenth of them all but on it."""
    return bound * np.clip(rng.uniform(-1.1, 1.1, shape), -0.999, 0.999)


def pendulum(rng):
    time, dt = np.arange(2000) / 100, 0.01
    theta, omega = np.full((2, len(time)), [[2.0], [0.5]])
    for k, gust in enumerate(errors(rng, 0.3, len(time) - 1)):
        theta[k + 1] = theta[k] + dt * omega[k]
        omega[k + 1] = omega[k] + dt * (gust - 9.81 / 1.2 * np.sin(theta[k]) - 0.2 * omega[k])
    return {
        "camera": {"time": time, "side": 1.2 * np.sin(theta) + errors(rng, 0.02, len(time))},
        "truth": {"time": time, "theta": theta, "omega": omega},
    }


def battery(rng):
    curve = {"soc": [0, 0.05, 0.1, 0.3, 0.6, 0.8, 1], "volts": [3.0, 3.35, 3.5, 3.65, 3.8, 3.98, 4.2]}
    time, capacity = 2 * np.arange(2400), 2.4
    amps = np.repeat(rng.uniform(0, 2.4, 40), 60)
    used = 2 * (amps + errors(rng, 0.02, len(time))) / (3600 * capacity)
    soc = 0.95 - (np.cumsum(used) - used)
    volts = np.interp(soc, curve["soc"], curve["volts"]) - 0.05 * amps + errors(rng, 0.01, len(time))
    return {
        "ocv": curve,
        "current": {"time": time, "amps": amps},
        "voltage": {"time": time[::5], "volts": volts[::5], "amps": amps[::5]},
        "truth": {"time": time, "soc": soc, "capacity": np.full(len(time), capacity)},
    }


def car(rng):
    count, dt = 6000, 0.02
    stamps = 1_700_000_000_000 + 20 * np.arange(count)
    time, seconds = [f"{stamp // 1000}.{stamp % 1000:03}" for stamp in stamps], dt * np.arange(count)
    rate, speed = 0.2 * np.sin(seconds / 7) + 0.03, np.repeat(10 + 4 * np.sin(seconds[::5] / 11), 5)
    turns = dt * (rate + errors(rng, 0.01, count))
    heading = 2.8 + np.cumsum(turns) - turns
    moves = dt * (speed + errors(rng, 0.2, count)) * np.exp(1j * heading)
    place = 500_123.4 + 5_400_123.4j + (np.cumsum(moves) - moves)
    wheels = [k for k in range(0, count, 5) if not 3000 < k < 3150]
    fixes = [k for k in range(0, count, 50) if not 4000 < k < 4600]
    accuracy = rng.uniform(1, 3, len(fixes))
    return {
        "imu": {"stamp": stamps, "rate": rate},
        "wheels": {"time": [time[k] for k in wheels], "v": speed[wheels]},
        "gnss": {
            "time": [f"{np.datetime64(int(stamps[k]), 'ms')}Z" for k in fixes],
            "easting": place.real[fixes] + accuracy * errors(rng, 1, len(fixes)),
            "northing": place.imag[fixes] + accuracy * errors(rng, 1, len(fixes)),
            "hAcc (m)": accuracy,
        },
        "truth": {"time": time, "east": place.real, "north": place.imag, "heading": heading},
    }


def drone(rng):
    anchors = np.array([[-15, -15, 0], [15, -15, 12], [15, 15, 0], [-15, 15, 12], [0, 0, 16], [0, -18, 3]])
    time, dt = np.arange(3000) / 50, 0.02
    wave = np.array([0.3, 0.4, 0.5])
    velocity = [8, 6, 3] * wave * np.cos(wave * time[:, None])
    place = [2, -1, 7] + dt * (np.cumsum(velocity, axis=0) - velocity)
    measured = np.diff(velocity, axis=0, append=velocity[-1:]) / dt + errors(rng, 0.3, len(time), 3)
    heard = np.arange(0, len(time), 2)
    anchor = np.arange(len(heard)) % len(anchors)
    ranges = np.linalg.norm(anchors[anchor] - place[heard], axis=1) + errors(rng, 0.1, len(heard))

    def named(prefix, values):
        return {prefix + axis: column for axis, column in zip("xyz", values.T, strict=True)}

    return {
        "anchors": {"anchor": range(len(anchors)), **named("", anchors)},
        "imu": {"time": time, **named("a", measured)},
        "radio": {"time": time[heard], "anchor": anchor, "range": ranges},
        "truth": {"time": time, **named("", place), **named("v", velocity)},
    }


SIMULATIONS = {simulation.__name__: simulation for simulation in (pendulum, battery, car, drone)}


def write(name, folder, seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    for file, columns in SIMULATIONS[name](np.random.default_rng(seed)).items():
        with (folder / f"{file}.csv").open("w", newline="") as out:
            csv.writer(out).writerows([columns, *zip(*columns.values(), strict=True)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=SIMULATIONS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    write(**vars(parser.parse_args()))
