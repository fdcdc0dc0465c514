"""A system that has no motion, with its rows of data, as a network with evidence."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.models.maps import Relation
from uvar.models.network import Network
from uvar.models.nodes import Node
from uvar.models.system import System
from uvar.models.templates import Filled, Template, state_map
from uvar.tape.graph import Curve, NamedCurve


class Static:
    """The states are roots. Each output is a node below them, and so is each row."""

    def __init__(self, system: System, curves: Mapping[NamedCurve, Curve], given: Mapping[str, Any]) -> None:
        """`given` has readings of states and outputs."""
        self.system, self.tape, self.network = system, system.tape.copy(curves), Network()
        self.evidence, self.rows = dict(given), list[str]()
        self.budgets: dict[tuple[str, ...], int] = {}  # how many rows of each group may be wrong
        for name, state in system.states.items():
            self._add(name, 1, (), state_map(state, name in given))
        for name, equation in system.outputs.equations.items():
            template = Template(self.tape, [equation], {}, {}, np.zeros((1, 1, 3)))
            self._add(name, 1, template.states, Filled(template, 0))

    def add_rows(self, sensor: str, names: Sequence[str], values: Floats) -> None:
        """`values` is [row, readings and then known columns, lo or hi], with NaN for an empty cell."""
        part = self.system.sensors[sensor]
        equations, columns = [*part.equations.values()], self.system.known(part)
        with np.errstate(over="ignore"):
            middle = np.where(values[..., 0] == values[..., 1], values[..., 0], (values / 2).sum(axis=2))
            numbers = np.dstack([middle, np.nextafter(values, [-np.inf, np.inf])])
        readings, known = middle[:, : len(equations)], numbers[:, len(equations) :].swapaxes(0, 1)
        blurs = (numbers[:, : len(equations)] - readings[..., None]).swapaxes(0, 1)
        alike: dict[tuple[int, ...], list[int]] = {}  # rows, by the readings that they have
        for row, gaps in enumerate(np.isnan(readings).tolist()):
            alike.setdefault(tuple(k for k, gap in enumerate(gaps) if not gap), []).append(row)
        alike.pop((), None)
        maps: dict[int, tuple[tuple[int, ...], Filled]] = {}
        for present, rows in alike.items():
            chosen, own = [equations[k] for k in present], dict(zip(columns, known[:, rows], strict=True))
            template = Template(self.tape, chosen, self.system.noises, own, blurs[np.ix_(present, rows)])
            maps |= {row: (present, Filled(template, k)) for k, row in enumerate(rows)}
        for row, (present, filled) in sorted(maps.items()):
            self._add(names[row], len(present), filled.template.states, filled)
            self.evidence[names[row]] = readings[row, present if len(present) > 1 else present[0]]
            self.rows.append(names[row])
        if outliers := self.system.outliers.get(sensor):
            span = outliers.of or len(names)
            for start in range(max(len(names) - span, 0) + 1):
                self.allow(names[start : start + span], outliers.at_most)

    def allow(self, rows: Collection[str], wrong: int) -> None:
        """So many of these rows may be wrong."""
        self.budgets[tuple(row for row in rows if row in self.evidence)] = wrong

    def _add(self, name: str, size: int, parents: tuple[str, ...], relation: Relation) -> None:
        self.network.nodes[name] = Node((name,), parents, (name,), parents, {(): relation})
        self.network.shapes[name] = (size,) if size > 1 else ()
