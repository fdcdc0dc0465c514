"""Record a system's motion, sensors and outputs."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uvar.errors import suggest
from uvar.models.entries import Entry, State, indexed, stem
from uvar.models.scope import Scope, Uses


@dataclass(frozen=True)
class Equation:
    """One recorded formula. An angle is compared modulo 2 pi."""

    slot: int
    angle: bool
    place: str


@dataclass
class Part:
    """The motion, one sensor, or the outputs: formulas by state or column, and the names that they use."""

    equations: dict[str, Equation] = field(default_factory=dict)
    uses: Uses = field(default_factory=dict)
    shapes: list[int] = field(default_factory=list)  # the parameters of its noises' laws that vary
    known: list[str] | None = field(default=None, init=False, compare=False)  # once `System.known` has looked

    @property
    def slots(self) -> list[int]:
        return [equation.slot for equation in self.equations.values()]


def read_motion(scope: Scope, motion: Entry, states: Mapping[str, State]) -> Part:
    part, groups = Part(), [*dict.fromkeys(map(stem, states))]
    if callable(motion.value):
        motion = motion.having(by_state(scope.call(motion, part.uses), groups, motion))
    for group, item in motion.items():
        if group not in groups:
            raise item.fail(f"there is no state {group!r}; {suggest(str(group), groups)}")
        names = [name for name in states if stem(name) == group]
        values = scope.exprs(item, part.uses, len(names)).ravel()
        if len(values) != len(names):
            raise item.fail(f"the state has {len(names)} values, but the motion gives {len(values)}")
        for name, value in zip(names, values, strict=True):
            part.equations[name] = Equation(value.slot, states[name].angle, item.place)
    return part


def by_state(result: Any, groups: list[str], motion: Entry) -> Mapping[str, Any]:
    if result is None:
        raise motion.fail("the function returns nothing; return the next state")
    if isinstance(result, Mapping):
        return result
    if len(groups) == 1:
        return {groups[0]: result}
    count = (len(result),) if isinstance(result, list | tuple) else np.shape(result)[:1]
    if count != (len(groups),):
        raise motion.fail(f"expected a dict, or one value for each of {', '.join(groups)}")
    return dict(zip(groups, result, strict=True))


def read_sensor(scope: Scope, name: str, entry: Entry) -> Part:
    """A table of formulas by column, or a function that returns one, or that returns just its values."""
    part = Part()
    entry = entry.having(scope.call(entry, part.uses)) if callable(entry.value) else entry
    for column, item in columns_of(name, entry):
        part.equations.update(equations(scope, column, item, part.uses))
    if not part.equations:
        raise entry.fail("there is no formula here")
    return part


def columns_of(name: str, entry: Entry) -> Iterable[tuple[str, Entry]]:
    is_table = isinstance(entry.value, Mapping) and "is" not in entry.value
    return entry.items() if is_table else [(name, entry)]


def read_outputs(scope: Scope, outputs: Entry) -> Part:
    part = Part()
    for name, item in outputs.names():
        single = read_sensor(
            scope, name, item if callable(item.value) else outputs.having({name: item.value})
        )
        for variable in scope.tape.variables(single.slots):
            if variable.kind != "state":
                hint = "" if variable.name in scope.kinds else f"; {suggest(variable.name, scope.kinds)}"
                raise item.fail(f"an output may use only states and constants, not {variable.name!r}{hint}")
        part.equations.update(single.equations)
        part.uses.update(single.uses)
    return part


def equations(scope: Scope, label: str, entry: Entry, uses: Uses) -> Iterator[tuple[str, Equation]]:
    """A column's formula, which may be marked as an angle, or be a vector with some parts so marked."""
    if isinstance(entry.value, list | tuple) and any(isinstance(item, Mapping) for item in entry.value):
        for k, item in enumerate(entry.value):
            yield from equations(scope, indexed(label, (k,)), entry.having(item), uses)
        return
    marked = entry if isinstance(entry.value, Mapping) else entry.having({"is": entry.value})
    formula, is_angle = marked.only("is", "angle")["is"].value, bool(marked["angle"].flag())
    if formula is None:
        raise entry.fail('expected a formula, or { is = "formula", angle = true }')
    for index, expr in np.ndenumerate(scope.exprs(entry.having(formula), uses)):
        yield indexed(label, index), Equation(expr.slot, is_angle, entry.place)
