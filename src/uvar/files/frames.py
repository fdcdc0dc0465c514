"""The columns of pandas, Polars and Arrow tables, as a table's chunk holds them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from uvar.errors import InputError


def column_names(value: Any) -> Sequence[str]:
    """Those of a dict, a structured array or a data frame. Anything else has none."""
    if isinstance(value, Mapping):
        return [*value]
    if isinstance(value, np.ndarray):
        return value.dtype.names or ()
    if hasattr(type(value), "collect_schema"):  # a lazy frame of Polars warns if asked for its columns
        return [*value.collect_schema()]
    return [*getattr(value, "column_names", getattr(value, "columns", ()))]


def by_name(table: Any) -> dict[str, Any]:
    """With the named levels of a pandas index. An index of times is also `time`, if nothing else is."""
    table = table.collect() if hasattr(type(table), "collect") else table
    if isinstance(table, pa.Table | pa.RecordBatch) and len({*(names := table.column_names)}) < len(names):
        raise InputError(f"two columns are named {max(names, key=names.count)!r}; rename one")
    columns = {name: table[name] for name in column_names(table)}
    if hasattr(type(table), "reset_index"):
        levels = [table.index.get_level_values(k) for k in range(table.index.nlevels)]
        columns = {level.name: level for level in levels if level.name is not None} | columns
        times = [level for level in levels if level.dtype.kind in "Mm"]
        if len(times) == 1 and "time" not in (str(name).casefold() for name in columns):
            columns["time"] = times[0]
    return columns


def from_series(given: Any) -> Any:
    """A column of plain values from one of these libraries, or else None."""
    library = type(given).__module__.partition(".")[0]
    if library not in ("pandas", "polars", "pyarrow") or getattr(given, "ndim", 1) != 1:
        return None
    if str(getattr(given, "dtype", "")).casefold() == "object":  # it may hold labels of any kind
        return None
    if library == "polars" and str(given.dtype).endswith("Int128"):  # neither Arrow nor NumPy has these
        given = given.cast(str)
    try:
        column = (
            given.to_arrow() if library == "polars" else pa.array(given) if library == "pandas" else given
        )
    except (pa.ArrowException, TypeError):
        return None
    is_plain = not (pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType))
    return from_arrow(column) if is_plain else None


def from_arrow(column: Any) -> Any:
    """NumPy numbers and times; Arrow times if they have a zone; or else Arrow text, which loses no digit."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        values = column.dictionary.cast(pa.string()) if _is_text(kind.value_type) else column.dictionary
        return from_arrow(values.take(column.indices))
    if types.is_timestamp(kind) and kind.tz:
        return column
    has_gaps = types.is_integer(kind) and column.null_count
    if types.is_decimal(kind) or types.is_time(kind) or has_gaps or _is_text(kind):
        return column.cast(pa.string()).fill_null("")
    return column.to_numpy(zero_copy_only=False)


def _is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null())
