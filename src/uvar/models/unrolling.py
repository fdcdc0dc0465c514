"""A system as a network, with a node for each step's state, and for each of its sensors and outputs."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.distributions.base import numbers
from uvar.errors import InputError, suggest
from uvar.models.chain_unrolling import add_step
from uvar.models.entries import UNBOUNDED, indexed, stem
from uvar.models.generative import HALF, Generative
from uvar.models.maps import Relation
from uvar.models.network import Network
from uvar.models.parts import Part
from uvar.models.system import System
from uvar.models.templates import drawn, limits, state_map
from uvar.sets.values import Shape
from uvar.tape.conditions import Region
from uvar.tape.expr import Expr
from uvar.tape.graph import Curve, NamedCurve, Tape, Variable
from uvar.tape.laws import Law, Mechanism
from uvar.tape.relations import RelationTracer

MAX_STEPS = 1_000_000


class Step(Relation):
    """A map whose sets come from a system's bounds, and whose distribution from its sigmas."""

    def __init__(self, sets: Relation, chances: Mechanism | str) -> None:
        super().__init__(sets.region, sets.is_definite, sets.angles, sets.proviso)
        self._chances = chances

    @property
    def mechanism(self) -> Mechanism:
        if isinstance(self._chances, str):
            raise InputError(self._chances)
        return self._chances


def unroll(system: System, steps: int, known: Mapping[str, Any]) -> Network:
    if not isinstance(steps, int | np.integer) or not 0 < steps <= MAX_STEPS:
        raise InputError(f"unroll needs 1 to {MAX_STEPS:,} steps, but got {steps!r}")
    maps, network, shapes = _Maps(system, steps, known), Network(), _shapes([*system.states])
    if clash := sorted({*system.sensors} & {*map(stem, system.names)}):
        raise InputError(f"the sensor {clash[0]!r} needs another name than a state's or an output's")
    if system.chain:
        for k in range(steps):
            add_step(network, system, maps.tape, maps.columns, k)
        return network
    parents: tuple[str, ...] = ()
    for k in range(steps):
        states = {f"{name}_{k}": shape for name, shape in shapes.items()}
        network.adopt(states, parents, maps.motion(k) if k else maps.start())
        parents = (*states,)
        for name, part in system.sensors.items():
            size = len(part.equations)
            network.adopt({f"{name}_{k}": (size,) if size > 1 else ()}, parents, maps.sensor(name, k))
        if outputs := {f"{name}_{k}": shape for name, shape in _shapes([*system.outputs.equations]).items()}:
            network.adopt(outputs, parents, maps.outputs)
    network.is_random = system.is_random
    return network


class _Maps:
    """Steps that have the same known values share one map."""

    def __init__(self, system: System, steps: int, known: Mapping[str, Any]) -> None:
        if not isinstance(known, Mapping):
            raise InputError(f"the known values are a dict by name, not a {type(known).__name__}")
        arrays = {name: numbers(value, repr(name)) for name, value in ({"dt": 1.0} | {**known}).items()}
        named = [node.data for node in system.tape.nodes if isinstance(node.data, NamedCurve)]
        needed = [name for part in system.parts for name in system.known(part)]
        listed = [*needed, *(name for curve in named for name in curve)]
        for name in arrays.keys() - {"dt", *listed, *map(stem, listed)}:
            raise InputError(f"the system reads no {name!r}; {suggest(str(name), map(stem, listed))}")
        for name in (name for name in listed if not {name, stem(name)} & arrays.keys()):
            raise InputError(f"unroll needs the values of {stem(name)!r} in `known`")
        curves = {curve: Curve.through(*map(arrays.get, curve)) for curve in named}
        read = {name for part in system.sensors.values() for name in system.known(part)}
        self.columns = {name: _column(arrays, name, steps, name in read) for name in ["dt", *needed]}
        if (self.columns["dt"][: steps - 1] < 0).any():
            raise InputError("dt must not be negative; put the steps in order of time")
        self._system, self.tape = system, system.tape.copy(curves)
        self._made: dict[tuple[Any, ...], Step] = {}
        self._model: Generative | str
        try:
            self._model = Generative(system, curves)
        except InputError as error:  # which matters only if probabilities are asked for
            self._model = str(error)
        if any(state.always != UNBOUNDED for state in system.states.values()):
            self._model = "a network of distributions cannot keep a state to its `always` bounds"

    def start(self) -> Step:
        tape = Tape()
        parts = [state_map(state, False) for state in self._system.states.values()]
        regions = [part.region.onto(tape) for part in parts]
        conditions = tuple(condition for region in regions for condition in region.conditions)
        is_exact = all(state.slot is None for state in self._system.states.values())
        states = tuple(region.outputs[0] for region in regions)
        kept = tuple(plan.condition(tape, states) for plan in self._system.confines)
        whole = Region(tape, conditions + kept, states, is_exact)
        sets = Relation(whole, not kept and all(part.is_definite for part in parts))
        return Step(sets, self._chances(lambda model: model.start, {}, (), has_parents=False))

    def motion(self, k: int) -> Step:
        """The inputs and `dt` of a step hold until the next."""
        if self.columns["dt"][k - 1] == 0:
            return self._still
        return self._step(self._system.motion, lambda model: model.motion, k - 1)

    @functools.cached_property
    def _still(self) -> Step:
        """As in a log, no motion comes between rows at one time."""
        tracer = RelationTracer(Tape())
        states = [*tracer.variables((len(self._system.states),)).items]
        sets = Relation.of(tracer, states, [state.slot for state in states], ())
        return Step(sets, self._chances(lambda m: dataclasses.replace(m.motion, values=m.states), {}, ()))

    def sensor(self, name: str, k: int) -> Step:
        return self._step(self._system.sensors[name], lambda model: model.sensors[name], k)

    @functools.cached_property
    def outputs(self) -> Step:
        step = self._step(self._system.outputs, lambda model: model.outputs, 0)
        step.is_definite = True  # an output only reports
        return step

    def _step(self, part: Part, pick: Callable[[Generative], Mechanism], k: int) -> Step:
        known = {name: float(self.columns[name][k]) for name in self._system.known(part)}
        if part is self._system.motion and "dt" not in known:
            known["dt"] = float(self.columns["dt"][k])
        if (key := (id(part), *known.values())) not in self._made:
            # A state or an output is a plain number here, so that it has bounds. The formulas are periodic.
            is_read = part is not self._system.motion and part is not self._system.outputs
            angles = tuple(j for j, e in enumerate(part.equations.values()) if e.angle and is_read)
            self._made[key] = Step(self._sets(part, known, angles), self._chances(pick, known, angles))
        return self._made[key]

    def _sets(self, part: Part, known: Mapping[str, float], angles: tuple[int, ...]) -> Relation:
        system, tracer = self._system, RelationTracer(Tape())
        own = {name: self.tape.variable(Variable("state", name)) for name in system.states}
        parents = [item.slot for item in tracer.variables((len(own),)).items]
        slots, leaves = part.slots, dict(zip(own.values(), parents, strict=True))
        if part is system.motion:
            slots = [part.equations[name].slot if name in part.equations else x for name, x in own.items()]
        for (kind, name), slot in self.tape.variables(slots).items():
            if kind != "state":
                is_noise = kind == "noise"
                leaves[slot] = (
                    drawn(tracer, system.noises[name].within) if is_noise else tracer.tape.number(known[name])
                )
        values = Region(self.tape, (), (*slots,)).onto(tracer.tape, leaves).outputs
        sets = Relation.of(tracer, [Expr(tracer.tape, slot) for slot in values], parents, angles)
        region = sets.region
        kept = [
            limit._replace(centre=None, angle=state.angle)
            for slot, state in zip(region.outputs, system.states.values(), strict=False)
            if part is system.motion and not (state.angle and np.ptp(state.always) >= math.tau)
            for limit in limits(region.tape, slot, state.always)
        ]
        kept += [
            plan.condition(region.tape, region.outputs) for plan in system.confines if part is system.motion
        ]
        return Relation(region.having([*region.conditions, *kept]), False) if kept else sets

    def _chances(
        self,
        pick: Callable[[Generative], Mechanism],
        known: Mapping[str, float],
        angles: tuple[int, ...],
        has_parents: bool = True,
    ) -> Mechanism | str:
        if isinstance(model := self._model, str):
            return model
        tape, given = model.tape, {**known, **{HALF + name: 0 for name in known}}
        filled = {tape.variable(Variable("known", name)): tape.number(x) for name, x in given.items()}
        values = tuple(tape.substitute(slot, filled) for slot in pick(model).values)
        laws = {
            slot: Law(law.family, tuple(tape.substitute(p, filled) for p in law.parameters))
            for slot, law in model.laws.items()
        }
        return Mechanism(tape, values, model.states * has_parents, laws, angles)


def _shapes(names: Sequence[str]) -> dict[str, Shape]:
    """Each vector's shape, which the name of its last item gives."""
    last = {stem(name): name.removeprefix(stem(name)) for name in names}
    return {name: tuple(int(k) + 1 for k in index[1:-1].split("][") if k) for name, index in last.items()}


def _column(arrays: Mapping[str, Floats], name: str, steps: int, is_read: bool) -> Floats:
    """A known value at each step. A vector has its items on the last axis. Only a sensor needs the last."""
    array = arrays[name if name in arrays else stem(name)]
    if name not in arrays:
        items = {indexed(stem(name), (k,)): item for k, item in enumerate(np.atleast_1d(array).T)}
        if name not in items:
            raise InputError(f"{stem(name)!r} has no item {name!r}")
        array = items[name]
    if array.shape == (steps - 1,) and not is_read:
        array = np.append(array, 0)
    if array.shape not in ((), (steps,)):
        raise InputError(f"{name!r} needs one value, or one for each of {steps} steps, but got {array.shape}")
    return np.broadcast_to(array, steps)
