"""A system: states that move, and sensors that read them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from uvar.errors import InputError, suggest
from uvar.models.entries import Entry, File, Noise, Path, State, components, indexed
from uvar.models.scope import Scope, Uses, parameters
from uvar.sets.box import Box
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Tape, Variable
from uvar.tape.structure import winding

MAX_STATES = 200


class Equation(NamedTuple):
    """One recorded formula. An angle is compared modulo 2 pi."""

    slot: int
    angle: bool
    place: str


class Part(NamedTuple):
    """The motion, one sensor, or the outputs: formulas by state or column, and the names that they use."""

    equations: dict[str, Equation]
    uses: Uses

    @property
    def slots(self) -> list[int]:
        return [equation.slot for equation in self.equations.values()]


def angle(value: Any = None) -> dict[str, Any]:
    """Mark a reading or an output as an angle. With no value, a state that starts as any heading."""
    return {"angle": True} if value is None else {"is": value, "angle": True}


class System:
    """A model for `track`. Its functions are traced at once, so it holds no closures and can be pickled.

    Each argument matches a table of the model file, with `start` for `[state]`. Wherever the file has a
    formula, give its text or a NumPy function; wherever it has `within`, a `Box` will do. If `start` is
    one `Box`, the state is one vector and each function's first argument.
    """

    def __init__(
        self,
        start: Box | Mapping[str, Any],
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
        always: Box | Mapping[str, Box] | None = None,
        angles: Sequence[int | str] = (),
        locate: Callable[[Path], str] = ".".join,
    ) -> None:
        def entry(table: str, value: Any) -> Entry:
            return Entry(value, (table,), locate)

        self.tape = Tape()
        self.states: dict[str, State] = {}
        self.noises: dict[str, Noise] = {}
        self.tables: dict[str, str | None] = {}  # each one's key column; None for a curve
        self.path: str | None = None  # of the model file, beside which tables may lie
        self.inputs = _file_names(entry("motion", None).child("inputs", inputs))

        scope, vector = Scope(self.tape), None
        if isinstance(start, Box):
            vector = _vector_name(
                [entry("motion", motion), *(e for _, e in entry("sensors", sensors).items())]
            )
            start, always = {vector: start}, {vector: always} if isinstance(always, Box) else always
        self._declare_states(scope, entry("state", start), entry("always", always), entry("angles", angles))
        noise_entries = self._declare_noises(scope, entry("noise", noise))
        for name, item in entry("constants", constants).names():
            is_array = isinstance(item.value, np.ndarray)
            scope.declare(
                name,
                "a constant",
                item,
                scope.exprs(item, {}) if is_array else lift(self.tape, item.number()),
            )
        for name, item in entry("tables", tables).names():
            scope.declare(name, "a table", item)
            self.tables[name] = item.only("key")["key"].text()
        scope.owners |= set(self.inputs)
        scope.define(entry("define", define))

        self.motion = self._read_motion(scope, entry("motion", motion), [*start], vector)
        self.sensors = {
            name: _read_part(scope, name, e, vector) for name, e in entry("sensors", sensors).items()
        }
        self.outputs = self._read_outputs(scope, entry("outputs", outputs), vector)
        self.declared = {name: kind for name, kind in scope.kinds.items() if kind != "a table"}
        self.noises |= {name: Noise(bounds, shared=True) for name, bounds in scope.tracer.noises.items()}
        self.files = self._read_files(entry("files", files))
        self._check_noises(noise_entries)
        self._check_angles()
        self._check_columns(entry("state", start), entry("outputs", outputs))

    def __repr__(self) -> str:
        return f"System(states={[*self.states]}, inputs={self.inputs}, sensors={[*self.sensors]})"

    @property
    def names(self) -> list[str]:
        """The states and then the outputs, as in a result."""
        return [*self.states, *self.outputs.equations]

    @property
    def angles(self) -> list[bool]:
        return [s.angle for s in self.states.values()] + [e.angle for e in self.outputs.equations.values()]

    def known(self, part: Part) -> list[str]:
        """The values from the log that a part needs, `dt` among them."""
        return [v.name for v in self.tape.variables(part.slots) if v.kind == "known"]

    def _leaves(self, kind: Any, names: Sequence[str], entry: Entry) -> Any:
        leaves = [Expr(self.tape, self.tape.variable(Variable(kind, name))) for name in names]
        return np.array(leaves, dtype=object).reshape(
            entry.value.shape if isinstance(entry.value, Box) else ()
        )

    def _declare_states(self, scope: Scope, start: Entry, always: Entry, angles: Entry) -> None:
        limits = {name: e for group, item in always.items() for name, e in self._limits(group, item, start)}
        entries: dict[str, Entry] = {}
        for group, item in start.names():
            scalars = dict(components(group, item))
            scope.declare(group, "a state", item, self._leaves("state", [*scalars], item))
            entries |= scalars
        if not 0 < len(entries) <= MAX_STATES:
            raise start.fail(f"a model needs from 1 to {MAX_STATES} states, but has {len(entries)}")
        known = {**dict(enumerate(entries)), **{name: name for name in entries}}
        if strangers := [name for name in angles.value if name not in known]:
            raise angles.fail(f"there is no state {strangers[0]!r}; {suggest(str(strangers[0]), entries)}")
        turning = {known[name] for name in angles.value}
        for name, item in entries.items():
            keys = {key: value.value for key, value in item.items()}
            keys |= {"angle": True} if name in turning else {}
            keys |= {"always": limits[name].value["within"]} if name in limits else {}
            self.states[name] = State.read(item.having(keys))

    @staticmethod
    def _limits(group: str, item: Entry, start: Entry) -> Iterator[tuple[str, Entry]]:
        shape = getattr(start[group].value, "shape", ())
        if (
            start[group].value is None
            or not isinstance(item.value, Box)
            or item.value.shape not in ((), shape)
        ):
            raise item.fail("expected the name of a state, and a Box of its shape")
        lo, hi = (np.broadcast_to(end, shape) for end in item.value.noise_bounds())
        return components(group, item.having(Box(lo, hi)))

    def _declare_noises(self, scope: Scope, noise: Entry) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        for group, item in noise.names():
            scalars = dict(components(group, item))
            scope.declare(group, "a noise", item, self._leaves("noise", [*scalars], item))
            entries |= scalars
        self.noises = {name: Noise.read(item) for name, item in entries.items()}
        return entries

    def _read_motion(self, scope: Scope, motion: Entry, groups: list[str], vector: str | None) -> Part:
        uses: Uses = {}
        if callable(motion.value):
            result = scope.call(motion, uses, vector)
            if not isinstance(result, Mapping) and len(groups) == 1:
                result = {groups[0]: result}
            elif not isinstance(result, Mapping):
                count = (len(result),) if isinstance(result, list | tuple) else np.shape(result)[:1]
                if count != (len(groups),):
                    raise motion.fail(f"expected a dict, or one value for each of {', '.join(groups)}")
                result = dict(zip(groups, result, strict=True))
            motion = motion.having(result)
        equations = {}
        for group, item in motion.items():
            if group not in groups:
                raise item.fail(f"there is no state {group!r}; {suggest(str(group), groups)}")
            names = [name for name in self.states if name.partition("[")[0] == group]
            values = scope.exprs(item, uses).ravel()
            if len(values) != len(names):
                raise item.fail(f"the state has {len(names)} values, but the motion gives {len(values)}")
            for name, value in zip(names, values, strict=True):
                equations[name] = Equation(value.slot, self.states[name].angle, item.place)
        return Part(equations, uses)

    def _read_outputs(self, scope: Scope, outputs: Entry, vector: str | None) -> Part:
        part = Part({}, {})
        for name, item in outputs.names():
            single = _read_part(
                scope, name, item if callable(item.value) else outputs.having({name: item.value}), vector
            )
            for variable in self.tape.variables(single.slots):
                if variable.kind != "state":
                    hint = "" if variable.name in scope.kinds else f"; {suggest(variable.name, scope.kinds)}"
                    raise item.fail(
                        f"an output may use only states and constants, not {variable.name!r}{hint}"
                    )
            part.equations.update(single.equations)
            part.uses.update(single.uses)
        return part

    def _read_files(self, files: Entry) -> dict[str, File]:
        names = [*self.inputs, *self.sensors, *self.tables]
        for name, item in files.items():
            if name not in (*names, "truth"):
                raise item.fail(f"the model reads no file {name!r}; {suggest(name, names)}")
        return {name: File.read(files[name], name in self.inputs) for name in (*names, "truth")}

    def _check_noises(self, entries: Mapping[str, Entry]) -> None:
        """Settle each noise that several formulas use, and each sigma that time could rescale."""
        users: dict[str, list[tuple[Part, str]]] = {name: [] for name in entries}
        for part in (self.motion, *self.sensors.values()):
            for key, equation in part.equations.items():
                for variable in self.tape.variables([equation.slot]):
                    if variable.kind == "noise" and variable.name in users:
                        users[variable.name].append((part, key))
        timed = "dt" in self.known(self.motion)
        for name, formulas in users.items():
            noise = self.noises[name]
            if (
                timed
                and noise.sigma is not None
                and noise.over is None
                and any(p is self.motion for p, _ in formulas)
            ):
                raise entries[name].fail(
                    'the motion uses dt, so this sigma must say over = SECONDS (white noise) or over = "step"'
                )
            if len(formulas) > 1 and noise.shared is None:
                raise entries[name].fail(
                    f"{name!r} is in the formulas of {' and '.join(key for _, key in formulas)}, "
                    "so it must say shared = true (one value for all) or shared = false (one each)"
                )
            for k, (part, key) in enumerate(formulas[1:] if noise.shared is False else ()):
                self.noises[f"{name}#{k}"] = noise
                old, new = (self.tape.variable(Variable("noise", n)) for n in (name, f"{name}#{k}"))
                slot = self.tape.substitute(part.equations[key].slot, {old: new})
                part.equations[key] = part.equations[key]._replace(slot=slot)

    def _check_columns(self, start: Entry, outputs: Entry) -> None:
        columns = {"time", "status"}
        for table, names in ((start, self.states), (outputs, self.outputs.equations)):
            for name in names:
                own = {name, f"{name}_lo", f"{name}_hi"}
                if not name.partition("[")[0].isidentifier() or own & columns:
                    raise table[name].fail(
                        f"the result cannot have a column {min(own & columns or own)!r}; rename this"
                    )
                columns |= own

    def _check_angles(self) -> None:
        for name in (name for name, state in self.states.items() if state.angle):
            slot = self.tape.variable(Variable("state", name))
            for part in (self.motion, self.outputs, *self.sensors.values()):
                for equation in part.equations.values():
                    turns = winding(self.tape, equation.slot, slot)
                    if turns is None or (turns.denominator > 1 if equation.angle else turns):
                        whole = turns is not None and turns.denominator == 1
                        remedy = (
                            "mark the result with angle = true"
                            if whole
                            else "use it inside sin, cos, tan or wrap"
                        )
                        raise InputError(
                            f"{equation.place}: the formula is not periodic in the angle {name!r}; {remedy}"
                        )


def _file_names(entry: Entry) -> list[str]:
    names = [entry.value] if isinstance(entry.value, str) else entry.value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise entry.fail('expected a list of file names, such as ["imu", "wheels"]')
    return [*dict.fromkeys(names)]


def _vector_name(entries: Sequence[Entry]) -> str:
    """A state that is one vector is named after the first argument of the first function."""
    return next((p.name for entry in entries if callable(entry.value) for p in parameters(entry)), "x")


def _read_part(scope: Scope, name: str, entry: Entry, vector: str | None) -> Part:
    """A table of formulas by column, or a function that returns one, or that returns just its values."""
    part = Part({}, {})
    value = scope.call(entry, part.uses, vector) if callable(entry.value) else entry.value
    is_table = isinstance(value, Mapping) and "is" not in value
    for column, item in entry.having(value).items() if is_table else [(name, entry.having(value))]:
        listed = isinstance(item.value, list | tuple) and any(isinstance(v, Mapping) for v in item.value)
        pieces = (
            {indexed(column, (k,)): item.having(v) for k, v in enumerate(item.value)}
            if listed
            else {column: item}
        )
        for label, piece in pieces.items():
            marked = piece if isinstance(piece.value, Mapping) else piece.having({"is": piece.value})
            if marked.only("is", "angle")["is"].value is None:
                raise piece.fail('expected a formula, or { is = "formula", angle = true }')
            formula = piece.having(marked["is"].value)
            if callable(formula.value):
                formula = piece.having(scope.call(formula, part.uses, vector))
            for index, expr in np.ndenumerate(scope.exprs(formula, part.uses)):
                part.equations[indexed(label, index)] = Equation(
                    expr.slot, bool(marked["angle"].flag()), piece.place
                )
    if not part.equations:
        raise entry.fail("there is no formula here")
    return part
