"""Call an engine's kernel on a short block, where finding the types of its many arrays would take longest."""

from collections.abc import Callable
from typing import Any

from uvar.compiled import Floats, bound
from uvar.tracking.timeline import Block

_built: dict[tuple[Any, ...], Any] = {}


def call(function: Callable[..., int], own: Any, block: Block, out: Floats) -> int:
    """The types in `own`, which the engine made, must be the same at every call."""
    key = function, *[(array.dtype, array.flags.c_contiguous) for array in (*block, out)]
    if key not in _built:
        _built[key] = bound(function, own, block, out).func  # type: ignore[attr-defined]
    return int(_built[key](own, block, out))
