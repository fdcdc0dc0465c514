"""The verb `fit`."""

import math
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from uvar.calibration.counting import counted
from uvar.errors import InputError, suggest
from uvar.files.frames import column_names
from uvar.files.networks.cases import read_cases
from uvar.files.networks.draft import MAX_ENTRIES
from uvar.inference.discrete_rows import GAP, Codes, cells_of, coded
from uvar.inference.readings import as_state
from uvar.models.network import Names, Network
from uvar.models.ordering import parents_first


def fit(structure: Network | Mapping[str, Names], rows: Any, prior: float = 1) -> Network:
    """A new network, whose tables are counted from data. A gap leaves its row out of the tables that need it.

    Args:
        structure: A network of finite nodes, whose parents and states are kept. Or a dict from each name
            to its parents; the states are then those in the data, sorted.
        rows: The path of a CSV file, a dict of columns, a list of dicts or a data frame.
        prior: The count that each entry starts with. With 0, the fit has the maximum likelihood.
    """
    if not isinstance(prior, numbers.Real) or not 0 <= float(prior) < math.inf:
        raise InputError(f"the prior is a count of 0 or more, but got {prior!r}")
    parents = _parents(structure)
    known = {name: structure.states[name] if isinstance(structure, Network) else None for name in parents}
    is_file = isinstance(rows, str | os.PathLike)
    source, rows = (f"{rows}: ", read_cases(rows, known).columns) if is_file else ("", rows)
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        rows = {
            name: [row.get(name, math.nan) for row in rows] for name in {key for row in rows for key in row}
        }
    if not (headers := column_names(rows)):
        raise InputError(
            f"fit needs a CSV file, a dict of columns, a list of dicts or a frame, not {rows!r:.60}"
        )
    alone, fitted = Network(), Network()  # the first has only the states, to code the cells by
    for name, states in known.items():
        if name not in headers:
            raise InputError(
                f"{source}there is no column {name!r} to count; {suggest(name, map(str, headers))}"
            )
        states = states or _seen(name, rows[name])
        alone.add_table(name, states, (), [1 / len(states)] * len(states))
    codes = coded(alone, {name: rows[name] for name in parents})
    for name in parents_first(parents):
        family = (*parents[name], name)
        if math.prod(shape := tuple(len(alone.states[member]) for member in family)) > MAX_ENTRIES:
            raise InputError(f"node {name!r}: its table of shape {shape} has over {MAX_ENTRIES:,} entries")
        table = counted([codes[member] for member in family], shape, float(prior))
        fitted.add_table(name, alone.states[name], parents[name], table)
    return fitted


def _parents(structure: Any) -> dict[str, Sequence[str]]:
    if isinstance(structure, Network):
        for name, node in structure.nodes.items():
            if name not in structure.states or len(node.names) > 1:
                raise InputError(
                    f"fit counts tables of one finite node each, but {name!r} is not such a node"
                )
        return {name: node.parents for name, node in structure.nodes.items()}
    if not isinstance(structure, Mapping):
        raise InputError(
            f"fit needs a Network or a dict from name to parents, not a {type(structure).__name__}"
        )
    parents: dict[str, Sequence[str]] = {}
    for name, given in structure.items():
        parents[name] = (
            [*given]
            if isinstance(given, Iterable) and not isinstance(given, str)
            else [given] * (given is not None)
        )
        if not all(isinstance(member, str) for member in (name, *parents[name])):
            raise InputError(f"a name and its parents are strings, but got {name!r}: {given!r}")
    return parents | {parent: [] for given in parents.values() for parent in given if parent not in parents}


def _seen(name: str, column: Any) -> list[Any]:
    cells, blank = dict.fromkeys(map(as_state, cells_of(name, column))), Codes(())
    if not (states := [cell for cell in cells if blank[cell] != GAP]):
        raise InputError(f"the column {name!r} has only gaps, so its states are unknown")
    try:
        return sorted(states)
    except TypeError:
        return states
