"""Modules that load on first use. They need the solvers and every kind of set, and a plain Box must not."""

import importlib
from typing import Any


class _Deferred:
    def __init__(self, name: str) -> None:
        self._name = f"uvar.sets.{name}"

    def __getattr__(self, attribute: str) -> Any:
        return getattr(importlib.import_module(self._name), attribute)


algebra, near, queries, shadows = map(_Deferred, ("algebra", "near", "queries", "shadows"))
