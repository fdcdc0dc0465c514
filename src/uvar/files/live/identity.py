"""Tell whether a saved filter belongs to a model."""

import dataclasses
import enum
import hashlib
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from uvar.models.system import System
from uvar.tape.evaluation import at_points
from uvar.tape.graph import Curve, NamedCurve

_PROBES = 8  # points at which the formulas are evaluated
# Where things were written, what is listed elsewhere, and what is worked out on first use.
_INCIDENTAL = {"place", "path", "uses", "tape", "known"}


def identify(system: System, curves: Mapping[NamedCurve, Curve]) -> dict[str, Any]:
    """`digest` covers everything, but another build may trace a model otherwise. The rest will last."""
    parts = [system.states, system.noises, system.parts, system.outliers, system.files, system.chain]
    parts += [system.confines] if system.confines else []
    text = repr(_plain([system.tape.nodes, system.inputs, system.tables, *parts]))
    names = [system.names, system.inputs, {name: [*part.equations] for name, part in system.sensors.items()}]
    numbers: list[Any] = [[*s.within, *s.always, s.mean, s.sigma, s.angle] for s in system.states.values()]
    numbers += [[*noise.within, noise.mean, noise.sigma] for noise in system.noises.values()]
    numbers += [[own.at_most, own.of] for own in system.outliers.values()]
    numbers += [
        [own.max_age, *np.ravel([*own.unknown.values()])]
        for own in map(system.files.get, system.inputs)
        if own
    ]
    numbers += [[*plan.axes, plan.always, *np.concatenate(plan.rings).ravel()] for plan in system.maps]
    if chain := system.chain:
        tables = [odds for sensor in chain.sensors.values() for odds in sensor.tables.values()]
        numbers += [
            chain.start,
            *(odds.fixed @ _probe("", len(odds.options)) for odds in (chain.motion, *tables)),
        ]
    else:
        numbers += _formulas(system, curves)
    return {
        "digest": hashlib.sha256(text.encode()).hexdigest(),
        "names": repr(names),
        "numbers": np.concatenate([np.array(own, float).ravel() for own in numbers]),
    }


def is_same(saved: Mapping[str, Any], given: Mapping[str, Any], is_same_build: bool) -> bool:
    if is_same_build or saved["digest"] == given["digest"]:
        return bool(saved["digest"] == given["digest"])
    a, b = saved["numbers"], given["numbers"]
    return saved["names"] == given["names"] and a.shape == b.shape and np.allclose(a, b, 1e-11, 0, True)


def _formulas(system: System, curves: Mapping[NamedCurve, Curve]) -> list[Any]:
    tape, noises = system.tape.copy(curves), {name: str(k) for k, name in enumerate(system.noises)}
    slots = [slot for part in system.parts for slot in part.slots]
    slots += [state.slot for state in system.states.values() if state.slot is not None]
    points = {v: _probe(noises.get(v.name, v.name), _PROBES) for v in tape.variables(slots)}
    return [np.broadcast_to(values, _PROBES) for values in at_points(tape, slots, points)]


def _probe(name: str, count: int) -> Any:
    return np.array([zlib.crc32(f"{k} {name} {k * k}".encode()) / 2**32 for k in range(count)])


def _plain(value: Any) -> Any:
    """Something whose repr is whole, and the same in every process."""
    if isinstance(value, np.ndarray):
        return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, Mapping):
        return _plain([*value.items()])
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, enum.Enum) or hasattr(value, "rvs"):  # the second is a family of scipy.stats
        return value.name
    if dataclasses.is_dataclass(value) or hasattr(value, "__dict__"):
        fields = getattr(value, "__dict__", {})
        return [(name, _plain(own)) for name, own in fields.items() if name not in _INCIDENTAL]
    return value
