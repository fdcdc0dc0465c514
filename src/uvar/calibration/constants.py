"""Fit the constants and the noises' means that a log shows to be wrong, by their likelihood.

Standard errors come from how the log's spans differ, so they allow for errors that are correlated in time.
"""

import functools
import math
from collections.abc import Collection, Sequence

import numpy as np

from uvar.calibration.reference import Build, Ekf, Guess
from uvar.compiled import Floats

SPANS = 24
SURE = 4  # standard errors, by which the log must contradict a value
BEND = 10  # the fall in log-likelihood across which slopes are measured
SILENT, CONFOUNDED = "the log says nothing of it", "the log cannot tell it from {}"


def refit(
    ekf: Ekf, guess: Guess, names: Sequence[str], free: Collection[str]
) -> tuple[Guess, dict[str, float], dict[str, str]]:
    """A Newton step in the `free` ones of `names`, and in the others that are surely wrong.

    Returns the new guess; for each name that it fits, a change that just matters; and why others cannot be.
    """
    surface = _Surface(ekf, guess, names)
    reasons = {name: SILENT for name in names if name not in surface.slopes}
    own = [name for name in surface.slopes if name in guess.constants]
    for name in own:
        if twins := [b for b in own if b != name and _alike(surface.slopes[name], surface.slopes[b])]:
            reasons[name] = CONFOUNDED.format(" and ".join(twins))
    chosen = list[str]()
    while True:
        gains = {}
        for name in (name for name in names if name not in (*chosen, *reasons)):
            gain, sureness = surface.gain(chosen, name)
            if gain and (name in free or sureness > SURE):
                # A mean only takes up what no constant explains nearly as well.
                gains[name] = (name in free, gain if name in guess.constants else gain * 0.9)
        if not gains:
            break
        chosen.append(max(gains, key=gains.__getitem__))
    reasons |= {
        n: CONFOUNDED.format("the others") for n in free if n in names and n not in (*chosen, *reasons)
    }
    units = {name: surface.units[name] for name in chosen}
    if chosen:
        step = np.linalg.solve(surface.bends(chosen), [surface.slopes[name].sum() for name in chosen])
        for share in 0.5 ** np.arange(6):
            moved = surface.moved(dict(zip(chosen, share * step, strict=True)))
            if ekf.likelihoods(moved)[0] > surface.level.sum():
                return moved, units, reasons
    return guess, units, reasons


def shapes_the_path(build: Build, constants: dict[str, float], name: str) -> bool:
    """False for a constant that is unused or only scales a noise, as that noise's own fit covers it."""

    def numbers(value: float) -> list[object]:
        system = build({**constants, name: value})
        tape, slots = system.tape.copy(), [slot for part in system.parts for slot in part.slots]
        quiet = {slot: tape.number(0) for v, slot in tape.variables(slots).items() if v.kind == "noise"}
        nodes = (tape.nodes[slot] for slot in tape.ancestors([tape.substitute(s, quiet) for s in slots]))
        return [data for op, _, data in nodes if op in ("number", "interp")]

    return numbers(constants[name]) != numbers(float(np.nextafter(constants[name], math.inf)))


def _alike(a: Floats, b: Floats) -> bool:
    a, b = a - a.mean(), b - b.mean()
    return bool(abs(a @ b) > 0.9999 * np.linalg.norm(a) * np.linalg.norm(b))


class _Surface:
    """The log-likelihood of each span near a guess, by differences. Each name has a unit to suit it."""

    def __init__(self, ekf: Ekf, guess: Guess, names: Sequence[str]) -> None:
        self._ekf, self._guess, self.units = ekf, guess, dict[str, float]()
        self._values = {name: noise.mean for name, noise in guess.noises.items()} | guess.constants
        self.level, self.slopes, self._own = self._at({}), dict[str, Floats](), dict[str, float]()
        self._across = functools.cache(lambda a, b: self._fall({a: 1, b: 1})[0])
        for name in names:
            size = abs(self._values[name])
            self.units[name] = (
                guess.sigma(name) / 20 if name in guess.noises else 1e-3 * (size if size > 1e-200 else 1)
            )
            for _ in range(8):
                fall, slopes = self._fall({name: 1})
                if BEND / 10 < abs(fall) < BEND * 100:
                    self.slopes[name], self._own[name] = slopes, abs(fall)
                    break
                self.units[name] *= (
                    np.clip(np.sqrt(BEND / abs(fall)), 1e-3, 1e3) if np.isfinite(fall) else 0.01
                )

    def moved(self, steps: dict[str, float]) -> Guess:
        values = {name: float(self._values[name] + step * self.units[name]) for name, step in steps.items()}
        return self._guess.having("mean", values)

    def bends(self, names: Sequence[str]) -> Floats:
        """Minus the second derivatives."""
        own = self._own
        return np.array(
            [
                [own[a] if a == b else (self._across(*sorted((a, b))) - own[a] - own[b]) / 2 for b in names]
                for a in names
            ]
        )

    def gain(self, chosen: list[str], name: str) -> tuple[float, float]:
        """What fitting one more adds to the log-likelihood, and its change in standard errors."""
        bends = self.bends([*chosen, name])
        if not np.isfinite(bends).all():
            return 0, 0
        weights = np.append(-np.linalg.solve(bends[:-1, :-1], bends[:-1, -1]), 1)
        bend, slopes = weights @ bends[-1], weights @ [self.slopes[own] for own in (*chosen, name)]
        if bend < 1e-3 * bends[-1, -1]:
            return 0, 0
        pull = abs(slopes.sum())
        return pull**2 / bend / 2 + 1e-300, pull / math.sqrt(max(bend, SPANS * slopes.var(ddof=1)))

    def _at(self, steps: dict[str, float]) -> Floats:
        return self._ekf.likelihoods(self.moved(steps), SPANS)

    def _fall(self, steps: dict[str, float]) -> tuple[np.float64, Floats]:
        """The second difference, negated, and each span's first."""
        ahead, behind = self._at(steps), self._at({name: -step for name, step in steps.items()})
        return (2 * self.level - ahead - behind).sum(), (ahead - behind) / 2
