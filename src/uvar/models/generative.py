"""A system as the probabilistic engines see it: formulas of independent draws, each with its law."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from uvar.errors import InputError
from uvar.models.entries import Noise, State, stem
from uvar.models.parts import Part
from uvar.models.system import System
from uvar.tape.evaluation import at_points
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Curve, NamedCurve, Variable
from uvar.tape.laws import NORMAL, UNIFORM, Choice, Joint, Law, Mechanism
from uvar.tape.roots import root_of
from uvar.tape.structure import nonlinear_in, signed_sum, signed_terms

HALF = "~"  # before an input's name: half the width of its range, where its own name is the middle


class Generative:
    """`start`, `motion`, `outputs` and each of the `sensors` are mechanisms on one tape.

    Their arguments are states and known values. `start` and `motion` have a value for every state.
    With `gaussian`, every other law gives way to the normal one with its mean and variance. A state that
    may start anywhere on the line or the circle keeps a flat law either way.
    """

    def __init__(self, system: System, curves: Mapping[NamedCurve, Curve], gaussian: bool = False) -> None:
        self.system, self.tape, self._gaussian = system, system.tape.copy(curves), gaussian
        self.laws: dict[int, Law] = {}
        self.stand_ins: set[int] = set()  # the normal draws that stand for discrete ones
        self.is_gaussian = True  # as the model gave it, flat starts aside
        self.states = tuple(self.tape.variable(Variable("state", name)) for name in system.states)
        self.vague = [name for name, state in system.states.items() if state.sigma is state.slot is None]
        self.start = self._mechanism(
            [self._first(name, state) for name, state in system.states.items()], system.angles
        )
        moved = system.motion.equations
        self.motion = self._mechanism(
            [
                moved[name].slot if name in moved else x
                for name, x in zip(system.states, self.states, strict=True)
            ],
            system.angles,
            moves=True,
        )
        self.sensors = {name: self._part(part) for name, part in system.sensors.items()}
        self.outputs = self._part(system.outputs)

    @property
    def is_linear(self) -> bool:
        """In the states and the draws together, with weights that known values may set."""
        values = [slot for part in (self.motion, *self.sensors.values()) for slot in self.unwrapped(part)]
        return not nonlinear_in(self.tape, values, [*self.states, *self.laws], branches=True)

    def unwrapped(self, part: Mechanism) -> list[int]:
        """A part's values, without any `wrap` that changes an angle only by whole turns."""
        zero = lift(self.tape, 0)
        return [
            signed_sum(signed_terms(zero.at(slot)), zero).slot if k in part.angles else slot
            for k, slot in enumerate(part.values)
        ]

    def _part(self, part: Part) -> Mechanism:
        return self._mechanism(part.slots, [equation.angle for equation in part.equations.values()])

    def _mechanism(self, slots: list[int], angles: Iterable[bool], moves: bool = False) -> Mechanism:
        tape, standard = self.tape, dict[int, int]()
        if self._gaussian and self.system.joints:
            used = {*tape.ancestors(slots)}
            for own, joint in self.system.joints.items():
                standard |= zip(own, self._matched(joint), strict=True) if used.intersection(own) else ()
            slots = [tape.substitute(slot, standard) for slot in slots]
        for (kind, name), slot in tape.variables(slots).items():
            if kind == "noise" and name in self.system.noises:
                standard[slot] = self._noise(name, self.system.noises[name], moves).slot
            elif kind == "known" and moves and (limits := self.system.unknown(name)):
                if not math.isfinite(limits[1] - limits[0]):
                    raise InputError(
                        f"the input {name!r} needs a finite `unknown` range to have a distribution"
                    )
                half = Expr(tape, tape.variable(Variable("known", HALF + name)))
                standard[slot] = (half.at(slot) + half * self._uniform(-1, 1)).slot
        values = tuple(tape.substitute(slot, standard) for slot in slots)
        shapes = [
            p
            for slot in tape.variables(values).values()
            if slot in self.laws
            for p in self.laws[slot].parameters
        ]
        arguments = tuple(
            slot for slot in tape.variables([*values, *shapes]).values() if slot not in self.laws
        )
        places = tuple(k for k, is_angle in zip(range(len(slots)), angles, strict=False) if is_angle)
        return Mechanism(tape, values, arguments, self.laws, places)

    def _first(self, name: str, state: State) -> int:
        if state.slot is not None:
            return state.slot
        lo, hi = state.first
        if state.angle:
            lo, hi = min(state.within, state.always, (-math.pi, math.pi), key=lambda arc: arc[1] - arc[0])
        if state.sigma is None and state.mean is None:
            return self._uniform(lo, hi, flat=state.angle and hi - lo >= math.tau).slot
        if state.sigma is None or state.mean is None:
            missing = "sigma" if state.sigma is None else "mean"
            raise InputError(
                f"the state {name!r} needs a {missing} too; add --set state.{stem(name)}.{missing}=VALUE"
            )
        return (state.mean + state.sigma * self._draw(Law(NORMAL))).slot

    def _noise(self, name: str, noise: Noise, moves: bool) -> Expr:
        if noise.law is not None:
            return self._lawful(noise.law, self.tape.variable(Variable("noise", name)))
        if noise.sigma is None:
            if not math.isfinite(noise.within[1] - noise.within[0]):
                raise InputError(
                    "an unbounded Box has no distribution"
                    if name.startswith("#")
                    else f"the noise {name!r} has no sigma or bounds; add --set noise.{name}.sigma=VALUE"
                )
            return self._uniform(*noise.within)
        sigma = lift(self.tape, noise.sigma)
        if isinstance(noise.over, float):
            if not moves:
                raise InputError(
                    f'the noise {name!r} is in a sensor, whose rows take no time; use over = "step"'
                )
            sigma *= (noise.over / sigma.at(self.tape.variable(Variable("known", "dt")))).apply("sqrt")
        return noise.mean + sigma * self._draw(Law(NORMAL))

    def _lawful(self, law: Law, slot: int) -> Expr:
        if self.tape.variables(law.parameters):
            self.is_gaussian = False
            if self._gaussian:
                raise InputError(
                    "a distribution whose shape varies needs the particle or histogram engine; "
                    "or give a uv.Gaussian with its mean and variance"
                )
            return self._draw(law)
        family, given = law.family, [float(x) for x in at_points(self.tape, law.parameters, {})]
        if family == UNIFORM:
            return self._uniform(*given)
        self.is_gaussian &= family == NORMAL
        if family == NORMAL or not self._gaussian:
            return self._draw(law)
        if isinstance(family, Choice):
            weights = given or family.weights
            mean = np.average(family.values, weights=weights)
            variance = np.average((np.array(family.values) - mean) ** 2, weights=weights)
        else:
            mean, variance = family.stats(*given)
            if not np.isfinite([mean, variance]).all():
                raise InputError(f"scipy's {family.name} has no variance here, so use the particle engine")
        draw = self._draw(Law(NORMAL))
        if law.is_discrete:
            self.stand_ins.add(draw.slot)
        return float(mean) + math.sqrt(variance) * draw

    def _matched(self, joint: Joint) -> list[int]:
        if not np.isfinite(joint.cov).all():
            raise InputError("a distribution in the model has no covariance, so use the particle engine")
        root, self.is_gaussian = root_of(joint.cov), False
        draws = [self._draw(Law(NORMAL)) for _ in root.T]
        return [
            sum((z * weight for z, weight in zip(draws, row, strict=True)), lift(self.tape, mean)).slot
            for mean, row in zip(joint.mean.tolist(), root.tolist(), strict=True)
        ]

    def _uniform(self, lo: float, hi: float, *, flat: bool = False) -> Expr:
        if math.nextafter(lo, math.inf) >= math.nextafter(hi, -math.inf):  # one number, widened
            return lift(self.tape, lo / 2 + hi / 2)
        self.is_gaussian &= hi == -lo == math.inf
        if self._gaussian and math.isfinite(hi - lo) and not flat:
            return (lo / 2 + hi / 2) + (hi - lo) / math.sqrt(12) * self._draw(Law(NORMAL))
        return self._draw(Law(UNIFORM, (lift(self.tape, lo).slot, lift(self.tape, hi).slot)))

    def _draw(self, law: Law) -> Expr:
        slot = self.tape.variable(Variable("noise", f"*{len(self.laws)}"))
        self.laws[slot] = law
        return Expr(self.tape, slot)
