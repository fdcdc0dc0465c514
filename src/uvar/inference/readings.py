"""Check a network's evidence, and sort it by the kind of reading."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from uvar.compiled import Flags, Floats
from uvar.errors import InputError, suggest
from uvar.models.deferred import NodeTracer
from uvar.models.network import Network
from uvar.models.nodes import Node
from uvar.models.outcomes import Outcome
from uvar.sets.base import Set
from uvar.sets.box import Box
from uvar.sets.finite import Finite
from uvar.sets.geometries import as_set

_DOUBLE = np.dtype(float)


class Readings:
    """A reading is a point, a mask over a finite node's states, or a set that a value is known to lie in."""

    def __init__(self, network: Network, evidence: Mapping[str, Any]) -> None:
        if not isinstance(evidence, Mapping):
            raise InputError(
                f"the evidence is a dict from names to readings, not a {type(evidence).__name__}"
            )
        self.network, self.shapes, self.states = network, network.shapes, network.states
        self.points: dict[str, Floats] = {}
        self.masks: dict[str, Flags] = {}
        self.limits: dict[str, Node] = {}
        self.rounded: dict[str, Floats] = {}  # whole points that have limits, for their rounding
        for name, value in evidence.items():
            if type(value) is np.ndarray and value.dtype is _DOUBLE and value.shape == self.shapes.get(name):
                self.points[name] = value.copy()
                continue
            network.named([name])
            try:
                self._read(name, as_set(value))
            except InputError as error:
                raise InputError(f"the reading of {name!r}: {error}") from None
        if not np.isfinite(joined(self.points.values())).all():
            for name in [name for name, point in self.points.items() if not np.isfinite(point).all()]:
                self._read_gaps(name, self.points.pop(name))

    def _read(self, name: str, value: Any) -> None:
        if name in self.states:
            self._read_state(name, value)
        elif isinstance(value, Set):
            self._read_set(name, value)
        elif isinstance(value, set | frozenset):
            self._read_set(name, Finite(sorted(value, key=repr)))
        elif value is not None:
            shape = self.shapes[name]
            if isinstance(value, list | tuple):
                value = [np.nan if item is None else item for item in value]
            try:
                point = np.array(value.filled(np.nan) if type(value) is np.ma.MaskedArray else value)
                doubles = point if point.dtype == np.float64 else point.astype(float, casting="same_kind")
            except (TypeError, ValueError):
                raise InputError(f"expected {self.network.describe(name)}, but got {value!r}") from None
            if point.shape != shape and (point.size != math.prod(shape) or np.squeeze(point).ndim > 1):
                raise InputError(
                    f"expected {self.network.describe(name)}, but got an array of shape {point.shape}"
                )
            if doubles is point or (point.dtype.kind != "f" and np.all(np.abs(doubles) < 2**53)):
                self.points[name] = doubles
            else:  # it must be widened by its own last place
                self._read_gaps(name, point)
                self.rounded |= {} if np.isnan(doubles).any() else {name: doubles.reshape(shape)}

    def _read_gaps(self, name: str, point: Any) -> None:
        """NaN is a missing value."""
        if np.isinf(point).any():
            raise InputError(f"the reading of {name!r} is infinite; a missing value is NaN")
        if not (missing := np.isnan(point)).all():
            ends = (np.where(missing, end, point) if missing.any() else point for end in (-np.inf, np.inf))
            self._read_set(name, Box(*ends))

    def _read_set(self, name: str, values: Set) -> None:
        if math.prod(values.shape) != math.prod(self.shapes[name]):
            raise InputError(f"expected {self.network.describe(name)}, but got a set of shape {values.shape}")
        self.limits[name] = Node((name,), (), (name,), (), {(): Outcome(NodeTracer(()), values).map()[1]})

    def _read_state(self, name: str, value: Any) -> None:
        states = self.states[name]
        if is_gap(value) and not (value is None and None in states):
            return
        listed = [*map(as_state, value if isinstance(value, Finite | set | frozenset) else [value])]
        for item in listed:
            if not isinstance(item, Set) and item not in states:
                raise InputError(
                    f"{item!r} is not one of its states; {suggest(str(item), [*map(str, states)])}"
                )
        is_set = isinstance(value, Set) and not isinstance(value, Finite)
        self.masks[name] = np.array(
            [value.contains(state) if is_set else state in listed for state in states]
        )


def is_gap(value: Any) -> bool:
    """None, NaN, or what pandas puts in an empty cell."""
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    return is_nan or value is None or type(value).__name__ in ("NAType", "NaTType")


def as_state(value: Any) -> Any:
    """A vector as a network keeps it."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return tuple(value) if isinstance(value, list) else value


def joined(points: Iterable[Floats]) -> Floats:
    """The items of many small arrays of doubles, in half the time that np.concatenate takes."""
    return np.frombuffer(b"".join(map(np.ndarray.tobytes, points)))
