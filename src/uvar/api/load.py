"""The verbs `load` and `save`."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uvar.api import FilePath
from uvar.errors import InputError
from uvar.files import geojson, model_file
from uvar.files.live import MAGIC
from uvar.files.networks.names import is_network_file

if TYPE_CHECKING:  # tracking loads its model here, and needs no networks
    from uvar.api.filter import Filter
    from uvar.models.network import Network


def load(path: FilePath, set: Mapping[str, Any] | None = None, *, system: Any = None) -> Any:
    """The `Network` in a .bif, .xmlbif, .net, .xdsl or .uai file, gzipped or not; or a model file's `System`.

    A .geojson or .json file gives a `Polygon`.
    `set` overrides a model file's keys, as in {"noise.dv.within": [-1, 1]}.
    A saved `Filter` is resumed. It needs its `system` again, unless its model file is still in place.
    """
    if data := _saved_filter(path):
        from uvar.api import resume

        return resume.from_bytes(data, system, path, set)
    if system is not None:
        cause = "this is not a saved filter" if os.path.exists(path) else "there is no such file"
        raise InputError(f"{path}: {cause}, and system= is only for resuming one")
    if geojson.is_map_file(path) and not set:
        return geojson.read(path)
    if not is_network_file(path):
        return model_file.load(path, set)
    if set:
        raise InputError(
            f"{path}: a network file has no keys to set; readings go in the evidence, or --given"
        )
    from uvar.files.networks import formats

    return formats.read(path)


def save(network: "Network | Filter", path: FilePath) -> None:
    """Write a `Filter`, or a network of tables in the format that the name ends in.

    An old file stays if this fails.
    """
    from uvar.api import resume
    from uvar.api.filter import Filter
    from uvar.files.networks import formats
    from uvar.files.output import replacing
    from uvar.models.network import Network

    if not isinstance(network, Network | Filter):
        kind = type(network).__name__
        raise InputError(f"save takes a Network or a Filter and then a path, but got a {kind} first")
    if isinstance(network, Filter):
        with replacing(path, [Path(network.system.path)] if network.system.path else []) as file:
            file.write(resume.to_bytes(network))
            if os.path.isfile(file.name):  # a robot may lose power at any time
                file.flush()
                os.fsync(file.fileno())
        return
    with replacing(path) as file:
        formats.write(network, path, file)


def _saved_filter(path: FilePath) -> bytes | None:
    with contextlib.suppress(OSError, TypeError, ValueError):  # the other readers say what is wrong
        if os.path.isfile(path := os.fspath(path)):
            with open(path, "rb") as file:
                return MAGIC + file.read() if file.read(len(MAGIC)) == MAGIC else None
    return None
