"""Turn a table's cells into numbers, however people spell them."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uvar.compiled import Flags, Floats, Ints
from uvar.errors import InputError
from uvar.files import marks
from uvar.files.arrow import EMPTY, NULL, as_arrow, as_numpy, holds, matches, string, strings
from uvar.files.marks import OTHER, Marks
from uvar.files.tables import Table

# The later ones are from spreadsheets in several languages, and from C on Windows.
MISSING = frozenset(
    """nan -nan nat na <na> n/a null none #n/a #nv #n/d #n/b #div/0! #num! #value! #zahl! #wert!
    -nan(ind) nan(ind) 1.#qnan -1.#qnan -1.#ind 1.#inf -1.#inf""".split()
) | {""}
_NO_NUMBER = strings(
    [*MISSING, *"- -- --- \N{EN DASH} \N{EM DASH} ∞ -∞ <missing> missing \\n #ref! #name? #null!".split()]
)
_QUOTE = "[\"'\u2018\u2019\u201c\u201d]"
_WORDS = {"1": "true wahr vrai verdadero vero waar", "0": "false falsch faux falso onwaar"}
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
_SPACE = "[\\p{Zs}'\N{RIGHT SINGLE QUOTATION MARK}]"  # between thousands


def as_text(column: Any) -> Any:
    """A column as trimmed Arrow strings. A float becomes its shortest decimal."""
    if isinstance(column, np.ndarray):
        plain = column.dtype.isnative and (column.dtype.kind in "iu" or column.dtype.char in "fd")
        column = as_arrow(column).cast(pa.string()) if plain else strings(map(str, column))
    elif isinstance(column, pa.TimestampArray):
        column = column.cast(pa.string()).fill_null(EMPTY)
    return pc.utf8_trim_whitespace(column)


def present(column: Any) -> Any:
    """As text, with null for a missing number."""
    text = as_text(column)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), _NO_NUMBER), NULL, text)


class CellReader:
    """Reads one table's cells, and refuses a table that mixes spellings so that some are ambiguous."""

    def __init__(self, table: Table, decimal: str | None = None) -> None:
        self._table, self._stated = table, decimal and Marks(",", {decimal}, {OTHER[decimal]})
        self._decimal: dict[str, tuple[str, str]] = {}  # a column's decimal mark, and a place where it is
        self._grouping: set[tuple[str, str]] = set()  # columns, each with its mark between thousands

    def numbers(self, column: Any, header: str, lines: Ints) -> Floats:
        """[row, lo or hi], with NaN where there is no finite number. The machine widens doubles itself."""
        if isinstance(column, np.ndarray) and column.ndim == 2:  # bounds already
            return column
        if isinstance(column, np.ndarray) and column.dtype.kind in "fiub":
            values = column
        else:
            values = self._parsed(column, header, lines)
        if values.dtype.kind == "f" and values.itemsize < 8:
            with np.errstate(all="ignore"):  # drivers send the largest float32 for "no reading"
                ends = [np.nextafter(values, values.dtype.type(way)) for way in (-np.inf, np.inf)]
        else:
            ends = [values, values]
        result = np.array(ends, dtype=float)
        if (endless := np.isinf(ends[0]) | np.isinf(ends[1])).any():
            result[:, endless] = np.nan
        return result.T

    def is_plain(self, text: Any, header: str, lines: Ints) -> bool:
        """Whether the only mark in a column is a point, which nothing puts in doubt."""
        shown = self._stated or self._table.marks
        if holds(text, ",") or "," in shown.decimals or "." in shown.groups:
            return False
        if header not in self._decimal and holds(text, "."):
            self._note(".", as_numpy(pc.match_substring(text, ".")), text, header, lines)
        return self._decimal.get(header, ".")[0] == "."

    def with_points(self, text: Any, header: str, lines: Ints) -> Any:
        """With a plain minus, a decimal point, and nothing between thousands."""
        if bytes(text.buffers()[2] or b"").translate(None, b"0123456789+-.,eE"):
            text = pc.replace_substring_regex(text, "[\N{MINUS SIGN}\N{EN DASH}]", "-")
            text = pc.replace_substring_regex(text, rf"^=?{_QUOTE}(.*){_QUOTE}$|^'|\p{{Cf}}", r"\1")
            text = pc.replace_substring_regex(text, r"(\d)[dD]([+-]\d+)$", r"\1e\2")  # Fortran's
            spaced = matches(text, rf"^[+-]?\d{{1,3}}({_SPACE}\d{{3}})+([.,]\d*)?$")
            text = pc.if_else(as_arrow(spaced), pc.replace_substring_regex(text, _SPACE, ""), text)
        if self.is_plain(text, header, lines):
            return text
        mark = self._mark(text, header, lines)
        if holds(text, other := OTHER[mark]):
            grouped = marks.grouped(text, other)
            if (header, other) in self._grouping or self._separates_thousands(other, text):
                self._grouping.add((header, other))
            else:
                self._refuse_unclear(grouped, other, text, header, lines)
            text = pc.if_else(as_arrow(grouped), pc.replace_substring(text, other, ""), text)
            self.refuse(matches(text, rf"\d[{other}]\d"), text, header, lines, "is not a number")
        return pc.replace_substring(text, ",", ".") if mark == "," else text

    def refuse(self, bad: Flags, text: Any, header: str, lines: Ints, cause: str) -> None:
        if bad.any():
            cell = text[row := int(bad.argmax())].as_py()
            cause += "; a spreadsheet shows this in a column that is too narrow" * cell.startswith("###")
            raise InputError(f"{self._table.label} {lines[row]}: {cell!r:.60} in column {header!r} {cause}")

    def _parsed(self, column: Any, header: str, lines: Ints) -> Any:
        if isinstance(column, pa.StringArray) and self.is_plain(column, header, lines):
            if (values := _cast(column)) is not None:
                return values
        plain = self.with_points(text := present(column), header, lines)
        if (values := _cast(plain)) is not None:
            return values
        for value, words in _WORDS.items():
            plain = pc.if_else(pc.is_in(pc.ascii_lower(plain), strings(words.split())), string(value), plain)
        self.refuse(
            as_numpy(plain.is_valid()) & ~matches(plain, _NUMBER), text, header, lines, "is not a number"
        )
        return _cast(plain)

    def _mark(self, text: Any, header: str, lines: Ints) -> str:
        """The decimal mark that a column's cells show, or else the rest of the table."""
        shown, is_proved = self._stated or self._table.marks, False
        for mark in OTHER:
            if holds(text, mark) and (found := marks.decimal(text, mark)).any():
                self._note(mark, found, text, header, lines)
                is_proved = True
        if header in self._decimal and (is_proved or self._decimal[header][0] not in shown.groups):
            mark = self._decimal[header][0]
        elif len(shown.decimals) == 1:
            (mark,) = shown.decimals
        else:
            mark = "," if shown.separator == ";" and holds(text, ",") else "."
        if not is_proved and (found := matches(text, f"[{mark}]")).any():
            if mark in shown.groups:
                self._refuse_unclear(found, mark, text, header, lines)
            self._note(mark, found, text, header, lines)
        return mark

    def _note(self, mark: str, found: Flags, text: Any, header: str, lines: Ints) -> None:
        if not found.any():
            return
        row = int(found.argmax())
        place = f"{lines[row]} has {text[row].as_py()!r:.60}"
        if (first := self._decimal.setdefault(header, (mark, place)))[0] != mark:
            unit = self._table.label.rpartition(" ")[2]
            raise InputError(
                f"{self._table.label} {place}, but {unit} {first[1]}; "
                f"use one decimal mark in column {header!r}"
            )

    def _separates_thousands(self, mark: str, text: Any) -> bool:
        """A logger may write its times with points and its values with commas, so that is not enough."""
        shown = self._stated or self._table.marks
        if mark in shown.groups or marks.is_grouping(text, mark):
            return True
        if shown.decimals != {OTHER[mark]}:
            return False
        return mark == shown.separator or bool(matches(text, r"^[+-]?[1-9]\d{0,2}$").any())

    def _refuse_unclear(self, bad: Flags, mark: str, text: Any, header: str, lines: Ints) -> None:
        cause = f"has a {'comma' if mark == ',' else 'point'} that could mark decimals or thousands"
        self.refuse(bad, text, header, lines, f'{cause}; under [files], say decimal = "." or decimal = ","')


def _cast(text: Any) -> Any:
    """None if some cell is no plain number."""
    try:
        return as_numpy(text.cast(pa.float64()), np.nan)
    except pa.ArrowInvalid:
        return None
