"""Trace a function once, however many nodes it is added for, if it plainly must give the same map.

That takes a function that reads only numbers, arrays, boxes, Gaussians, NumPy's arithmetic and other such
functions, and that changes none of them. Any other is traced each time.
"""

import dis
from collections.abc import Hashable
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from uvar.distributions.gaussian import Gaussian
from uvar.sets.box import Box

_ATTRIBUTES = {name for name, value in vars(np).items() if type(value) is np.ufunc} | {
    *("Box", "Gaussian", "T", "array", "concatenate", "dot", "hstack", "linalg", "norm", "pi", "stack", "sum")
}
_BUILTINS = {"abs", "enumerate", "len", "range", "sum", "zip"}
_MAX_MISSES, _MAX_OBJECTS, _MAX_ITEMS = 64, 64, 1024


class Repeats(dict[Hashable, Any]):
    """What was traced, by `key`. It is not pickled."""

    def __init__(self) -> None:
        self._codes: dict[int, list[Any]] = {}  # by id: the code, its global names, and how often it was new

    def keep(self, key: Any, function: Any, held: list[Any], traced: Any) -> None:
        if self.key(function, []) == key[0]:
            self[key] = traced, held
        (entry := self._codes[id(function.__code__)])[2] += 1
        if entry[2] > _MAX_MISSES:  # it seldom repeats, so its key would only cost time
            entry[1] = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Repeats, ()

    def key(self, function: Any, held: list[Any]) -> tuple[Any, ...] | None:
        """All that a function's result depends on. The objects whose `id` it has are added to `held`."""
        if type(function) is not FunctionType or function.__kwdefaults__ or len(held) > _MAX_OBJECTS:
            return None
        key: list[Any] = [place := id(code := function.__code__)]
        if place not in self._codes:
            self._codes[place] = [code, _globals(code), 0]
        if (names := self._codes[place][1]) is None:
            return None
        held.append(code)
        values = [*function.__defaults__] if function.__defaults__ else []
        try:
            for cell in function.__closure__ or ():
                values.append(cell.cell_contents)
            for name in names:
                scope = function.__globals__
                values.append(scope.get(name) if name in _BUILTINS else scope[name])
        except (KeyError, ValueError):  # it is not set yet
            return None
        for value in values:
            kind = type(value)
            part: Any
            if kind is Box or value is None or (kind is np.ufunc and value.__name__ in _ATTRIBUTES):
                held.append(value)
                part = id(value)
            elif kind is Gaussian:
                part = value._key
            elif kind in (int, float, np.float64, np.int64):
                part = kind, repr(value)
            elif kind is np.ndarray and value.dtype.kind in "fi" and value.size <= _MAX_ITEMS:
                part = value.dtype, value.shape, value.tobytes()
            elif kind is ModuleType and value.__name__ in ("numpy", "uvar"):
                part = value.__name__
            elif (part := self.key(value, held)) is None:
                return None
            key.append(part)
        return (*key,)


def _globals(code: CodeType) -> tuple[str, ...] | None:
    """The global names that some code reads, or None if it may reach anything else."""
    names: list[str] = []
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_GLOBAL":
            names.append(step.argval)
        elif step.opcode in dis.hasname:
            if step.opname not in ("LOAD_ATTR", "LOAD_METHOD") or step.argval not in _ATTRIBUTES:
                return None
    for inner in (own for own in code.co_consts if type(own) is CodeType):
        if (more := _globals(inner)) is None:
            return None
        names += more
    return (*dict.fromkeys(names),)
