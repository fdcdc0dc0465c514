"""A system: states that move, and sensors that read them."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from uvar.distributions.discrete import Table
from uvar.errors import InputError, suggest
from uvar.models import declarations, floor_plans, rules
from uvar.models.chains import MAX_STATES, Chain, is_listed, may_start_numbers
from uvar.models.entries import UNBOUNDED, Bounds, Entry, File, Outliers, Path, State
from uvar.models.parts import Equation, Part, read_motion, read_outputs, read_sensor
from uvar.models.scope import Scope, parameters
from uvar.sets.box import Box
from uvar.tape.graph import Tape
from uvar.tape.tracing import is_random

if TYPE_CHECKING:
    from uvar.models.chain_tracing import ChainScope
    from uvar.models.network import Network

__all__ = ["Equation", "Part", "System", "angle"]


def angle(value: Any = None) -> dict[str, Any]:
    """Mark a reading or an output as an angle. With no value, a state that starts as any heading."""
    return {"angle": True} if value is None else {"is": value, "angle": True}


class System:
    """A model for `track`, or for `infer` if it has no motion.

    Its functions are traced at once, so it holds no closures and can be pickled.
    Each argument matches a table of the model file, with `start` for `[state]`. Wherever the file has a
    formula, give its text or a NumPy function; wherever it has `within`, a `Box` or a distribution
    will do. If `start` is just one of those, the state is one vector and each function's first argument.
    A start that is a `Categorical` or `Finite` makes the states finite, if the motion keeps to a list.
    `always` is a `Box` for each state by its name, or a `Polygon` for two, as in {("x", "y"): floor}.
    """

    maps: Sequence[floor_plans.FloorPlan] = ()  # those that two states always lie in, or that rays read
    map_paths: Sequence[str] = ()  # the files that they came from
    chain: Chain | None = None  # if the states are finite
    period: float | None = None  # the seconds that each step must last, if the motion holds for no others
    text = ""  # of the model file
    overrides: Mapping[str, Any] = {}  # of that file's keys

    def __init__(
        self,
        start: Any,
        motion: Any = None,
        sensors: Mapping[str, Any] | None = None,
        *,
        inputs: Sequence[str] = (),
        noise: Mapping[str, Any] | None = None,
        constants: Mapping[str, Any] | None = None,
        define: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None,
        tables: Mapping[str, Any] | None = None,
        files: Mapping[str, Any] | None = None,
        outliers: Mapping[str, Any] | None = None,
        maps: Mapping[str, Any] | None = None,
        always: Any = None,
        angles: Sequence[int | str] = (),
        locate: Callable[[Path], str] = ".".join,
    ) -> None:
        def entry(table: str, value: Any) -> Entry:
            return Entry(value, (table,), locate)

        self.tape = Tape()
        self.path: str | None = None  # of the model file, beside which tables may lie
        self.inputs = _file_names(entry("motion", None).child("inputs", inputs))
        moves, senses = entry("motion", motion), dict(entry("sensors", sensors).items())

        scope, vector = Scope(self.tape, self.inputs), None
        if isinstance(start, Box) or is_random(start) or is_listed(start):
            vector = _vector_name([moves, *senses.values()])
            start, always = {vector: start}, {vector: always} if isinstance(always, Box) else always
        elif hasattr(type(start), "__geo_interface__"):
            raise InputError("start needs a Box, as a set's bounds() is; to keep to a map, add always=MAP")
        bounds, polygons = floor_plans.split_always(entry("always", always))
        states, results = entry("state", start), entry("outputs", outputs)
        if isinstance(start, Mapping) and start and all(map(is_listed, start.values())):
            from uvar.models.chain_tracing import ChainScope

            finite = ChainScope(states, self.inputs)
            others = {"noise": noise, "define": define, "always": always, "angles": np.size(angles)}
            others["maps"] = maps
            others["formula as text"] = _has_text([motion, sensors, outputs])
            extra = [name for name, value in others.items() if value]
            if extra and not finite.may_be_continuous:
                raise InputError(
                    f"a system with finite states takes no {extra[0]}; write it in the functions"
                )
            declarations.declare_constants(finite, entry("constants", constants))
            self.tables = declarations.declare_tables(finite, entry("tables", tables))
            finite.vector = vector
            if not extra and self._read_chain(finite, states, moves, senses, results):
                self.files = self._read_files(entry("files", files))
                self.outliers = self._read_outliers(entry("outliers", outliers))
                return
        for _, item in states.items():
            if is_listed(item.value) and not may_start_numbers(item.value):
                raise item.fail(
                    "these states are finite, so every other must be too; "
                    "beside continuous ones, give a Categorical of numbers"
                )
        self.states = declarations.declare_states(scope, states, bounds, entry("angles", angles))
        for name, polygon, chosen in floor_plans.read_maps(entry("maps", maps)):
            scope.declare(name, "a map", entry("maps", maps)[name])
            scope.maps[name] = polygon
            polygons += [] if chosen.value is None else [(polygon, chosen)]
        self.maps = [floor_plans.confine(self.states, *own) for own in polygons]
        noises = declarations.declare_variables(scope, "noise", entry("noise", noise))
        declarations.declare_constants(scope, entry("constants", constants))
        self.tables = declarations.declare_tables(scope, entry("tables", tables))
        scope.define(entry("define", define))
        self.declared = {name: kind for name, kind in scope.kinds.items() if kind != "a table"}

        scope.vector = vector  # only now, as a definition need not take the state
        self.motion = read_motion(scope, moves, self.states)
        self.sensors = {name: read_sensor(scope, name, item) for name, item in senses.items()}
        self.outputs = read_outputs(scope, results)
        self.files = self._read_files(entry("files", files))
        self.outliers = self._read_outliers(entry("outliers", outliers))
        self.maps += floor_plans.read_by_rays(self.tape, self.states, self.maps)

        self.noises = rules.settle_noises(self.tape, noises, self.motion, self.sensors.values())
        self.noises |= rules.inline_noises(scope, entry("noise", noise), self.parts)
        self.joints = scope.tracer.joints
        rules.settle_shapes(self.tape, self.noises, self.sensors.values(), self.motion)
        rules.check_periodic(self.tape, self.states, self.parts)
        rules.check_result_columns(
            [*((states, name) for name in self.states), *((results, name) for name in self.outputs.equations)]
        )

    @staticmethod
    def from_state_space(
        model: Any, *, start: Any, process: Any, measurement: Any, **options: Any
    ) -> "System":
        """From a discrete-time model of python-control or SciPy. A log gives its `y` and any `u`.

        The next state is A x + B u + process, and y is C x + D u + measurement. Those two and `start` are
        each a `Box` or a `Gaussian`. The `options` are the constructor's, such as `always` and `outliers`.
        """
        from uvar.models.state_space import from_state_space

        return from_state_space(model, start, process, measurement, **options)

    def __repr__(self) -> str:
        return f"System(states={[*self.states]}, inputs={self.inputs}, sensors={[*self.sensors]})"

    @property
    def names(self) -> list[str]:
        """The states and then the outputs, as in a result."""
        return [*self.states, *self.outputs.equations]

    @property
    def angles(self) -> list[bool]:
        return [s.angle for s in self.states.values()] + [e.angle for e in self.outputs.equations.values()]

    @property
    def confines(self) -> list[floor_plans.FloorPlan]:
        """The maps that two states always lie in."""
        return [plan for plan in self.maps if plan.always]

    @property
    def parts(self) -> list[Part]:
        return [self.motion, self.outputs, *self.sensors.values()]

    @property
    def vocabulary(self) -> set[str]:
        """Every name that the formulas use or read."""
        return {name for part in self.parts for name in (*part.uses, *part.equations)}

    @property
    def is_random(self) -> bool:
        """Was it given a distribution, or sigmas for its noise and no bounds?"""
        noises = self.noises.values()
        has_bounds = any(noise.within != UNBOUNDED for noise in noises)
        return bool(self.chain) or any(
            noise.law or (noise.sigma is not None and not has_bounds) for noise in noises
        )

    def unknown(self, name: str) -> Bounds | None:
        """The range of an input for the times when its file has no value, if the model gives one."""
        ranges = (self.files[file].unknown.get(name.removeprefix(f"{file}.")) for file in self.inputs)
        return next(filter(None, ranges), None)

    def unroll(self, steps: int, known: Mapping[str, Any] | None = None) -> "Network":
        """The same model as a network. At step k, each state, sensor and output `name` is a node `name_k`.

        `known` has what a log would give: `dt`, which is 1 by default, inputs, other columns and curves.
        Each is one value, or one for each step. An input and `dt` hold from their step to the next,
        so the last may be left out. Where `dt` is 0 there is no motion, as between a log's rows at one time.
        """
        from uvar.models.unrolling import unroll

        return unroll(self, steps, {} if known is None else known)

    def known(self, part: Part) -> list[str]:
        """The values from the log that a part needs, `dt` among them."""
        if part.known is None:
            leaves = self.tape.variables([*part.slots, *part.shapes])
            part.known = [v.name for v in leaves if v.kind == "known"]
        return [*part.known]

    def _read_chain(
        self, scope: "ChainScope", start: Entry, motion: Entry, sensors: Mapping[str, Entry], outputs: Entry
    ) -> bool:
        """False if the states are numbers that the motion treats as continuous."""
        if (found := scope.chain(motion, sensors, outputs)) is None:
            if scope.may_be_continuous:
                return False
            raise motion.fail(
                f"the next state must be one of at most {MAX_STATES:,}, as from a uv.Categorical; "
                f"any argument but {', '.join(start.value)} is a number from the log, which may set their "
                "probabilities or pick one with np.where"
            )
        self.chain, self.motion, self.sensors, self.outputs = found
        self.tape, self.noises, self.joints = scope.tape, {}, {}
        self.states = dict.fromkeys(start.value, State(UNBOUNDED, UNBOUNDED, False, None, None))
        self.declared = {name: kind for name, kind in scope.kinds.items() if kind != "a table"}
        rules.check_result_columns((start if n in self.states else outputs, n) for n in self.names)
        return True

    def _read_files(self, files: Entry) -> dict[str, File]:
        names = [*self.inputs, *self.sensors, *self.tables]
        for name, item in files.items():
            if name not in (*names, "truth"):
                raise item.fail(
                    f"{name!r} is not among the inputs, sensors or tables; {suggest(name, names)}"
                )
        for name in (name for name in self.inputs if self.chain and files[name]["unknown"].value):
            raise files[name].fail("a system with finite states needs every input's value, not a range")
        return {name: File.read(files[name], name in self.inputs) for name in (*names, "truth")}

    def _read_outliers(self, outliers: Entry) -> dict[str, Outliers]:
        for name, item in outliers.items():
            if name not in self.sensors:
                raise item.fail(f"{name!r} is not among the sensors; {suggest(name, self.sensors)}")
        return {name: Outliers.read(item) for name, item in outliers.items()}


def _has_text(value: Any) -> bool:
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return isinstance(value, str) or any(map(_has_text, items))


def _file_names(entry: Entry) -> list[str]:
    names = [entry.value] if isinstance(entry.value, str) else entry.value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise entry.fail('expected a list of file names, such as ["imu", "wheels"]')
    return [*dict.fromkeys(names)]


def _vector_name(entries: Sequence[Entry]) -> str:
    """A state that is one vector is named after the first argument of the first function."""
    for entry in entries:
        if isinstance(entry.value, Table) and entry.value.parents:
            return entry.value.parents[0]
        for parameter in parameters(entry) if callable(entry.value) else ():
            return parameter.name
    return "x"
