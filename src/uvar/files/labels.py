"""Columns of labels, read from a log and written to a result."""

from collections.abc import Hashable, Sequence

import numpy as np
import pyarrow as pa

from uvar.compiled import Floats
from uvar.errors import InputError, suggest
from uvar.files.arrow import as_numpy, strings
from uvar.files.cells import MISSING, CellReader, as_text
from uvar.files.decoding import if_garbled
from uvar.files.spreadsheet import cell
from uvar.files.tables import Chunk, Table
from uvar.models.chains import are_numbers, label_text


def places(labels: Sequence[Hashable], table: Table, index: int, chunk: Chunk, cells: CellReader) -> Floats:
    """Each cell's place among the labels, or NaN for a gap. A label wins over a word for a missing value."""
    column, header, lines = chunk.columns[index], table.headers[index], chunk.lines
    if are_numbers(labels):
        numbers, ends = np.array(labels, dtype=float), cells.numbers(column, header, lines)
        order, middle = np.argsort(numbers), ends[:, 0] / 2 + ends[:, 1] / 2
        nearest = order[np.searchsorted(numbers[order][1:] / 2 + numbers[order][:-1] / 2, middle)]
        gaps = np.isnan(middle)
        is_unknown = abs(numbers[nearest] - middle) > ends[:, 1] - ends[:, 0] + 2**-50 * abs(middle)
        found = np.where(gaps, np.nan, np.where(is_unknown, -1, nearest))
    else:
        if isinstance(column, np.ndarray) and column.dtype.kind == "S":
            column = np.char.decode(column, errors="replace")
        encoded = as_text(column).dictionary_encode()
        spelled = {text: k for k, label in enumerate(labels) for text in _spellings(label)}
        spelled |= {label_text(label): k for k, label in enumerate(labels)}
        texts = encoded.dictionary.to_pylist()
        codes = [spelled.get(text, np.nan if text.casefold() in MISSING else -1) for text in texts]
        found = np.array(codes, dtype=float)[as_numpy(encoded.indices)]
        if isinstance(column, np.ndarray) and column.dtype == object and None not in labels:
            found[[own is None or (isinstance(own, float) and own != own) for own in column]] = np.nan
    for row in np.flatnonzero(found < 0)[:1]:
        text = as_text(column[row : row + 1])[0].as_py()
        raise InputError(
            f"{table.label} {lines[row]}: {text!r:.60} in column {header!r} is not one of its labels; "
            f"{suggest(text, [*map(label_text, labels)])}{if_garbled(text)}"
        )
    return found


def as_cells(labels: Sequence[Hashable]) -> pa.Array:
    """For CSV."""
    return strings(cell(label_text(label)) for label in labels)


def _spellings(label: Hashable) -> list[str]:
    return [str(label).strip(), *([str(float(label))] if isinstance(label, int) else [])]
