"""The verb `infer_rows`, and evidence from files."""

import os
from typing import Any

from uvar.api import FilePath
from uvar.errors import InputError
from uvar.files.networks import formats
from uvar.files.networks.cases import Cases, read_cases
from uvar.files.networks.names import is_network_file
from uvar.inference import discrete_rows
from uvar.inference.discrete_rows import Rows
from uvar.models.network import Names, Network


def infer_rows(network: Network | FilePath, rows: Any, names: Names | None = None) -> Rows:
    """The marginals and the probability of the evidence, for each row of a table.

    Args:
        network: A network whose nodes are all finite, or the path of its file.
        rows: A dict of columns, a list of dicts or a data frame, in which None, NaN and "" are gaps.
            Or the path of a CSV or .evid file.
        names: Whose marginals are wanted, by default all. One that a row gives is certain there.
    """
    model: Any = formats.read(network) if is_network_file(network) else network
    if isinstance(rows, str | os.PathLike) and isinstance(model, Network):
        rows = _cases(model, rows).table()
    return discrete_rows.infer_rows(model, rows, names)


def opened(model: Any, evidence: Any) -> tuple[Any, Any]:
    """The arguments of `infer`, with a network and its evidence read if they are files."""
    model = formats.read(model) if is_network_file(model) else model
    if not (isinstance(model, Network) and isinstance(evidence, str | os.PathLike)):
        return model, evidence
    if (count := len((cases := _cases(model, evidence)).places)) != 1:
        raise InputError(f"{evidence}: infer takes one case, but the file has {count}; infer_rows takes many")
    return model, cases.evidence(0)


def _cases(network: Network, path: FilePath) -> Cases:
    if network.shapes:
        raise InputError(f"{path}: a file of evidence is for finite nodes; give this network's as a dict")
    return read_cases(path, network.states)
