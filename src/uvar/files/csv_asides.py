"""What stands among a CSV file's rows and is no data: comments, the header again, a footer, a cut cell.

Lines keep their numbers.
"""

import itertools
import re

from uvar.files.csv_header import Header
from uvar.files.decoding import lines_of

_TAIL = 1 << 13  # characters, in which the last rows are looked for
_FRACTION = re.compile(r"[-+]?\d*(?:[.,](\d*(?:[eE][-+]?\d*)?))?")
_WORD = r"(?!(?i:nan?|n/a|null|none|inf|true|false)\b)[^\W\d]"
_CUT = re.compile(r'[^\0]*\0|[-+]?[\d.,]+[eE][-+]?|"[-+.\d]*')


def without_comments(text: str, header: Header) -> str:
    """Where rows start with words, one such as #1 may be data. So is #N/A."""
    if not ("#" in text or "%" in text or ("/" in text and "//" in text)):
        return text
    error = rf"#+(?:[A-Z/0]+[!?]?){'?' * (header.separator != ' ')}[{header.separator}]"
    start = rf"(?!{error})(?:[#%]|//)" if header.starts_with_number else "# "
    comment = rf'([\r\n])[ \t]*+{start}(?:[^"\r\n]++|"[^"\r\n]*+")*+(?![^\r\n])'
    return re.sub(comment, r"\1" + _no_row(header), "\n" + text)[1:]


def without_headers(text: str, header: Header) -> tuple[str, list[int]]:
    """Files that were joined each bring what is above their rows. With those lines' places, from 1."""
    line = header.above[header.line - 1]
    letters = {*filter(str.isalpha, line)}  # one character is far quicker to look for
    if not (letters and all(map(text.__contains__, letters)) and line in text and header.has_numbers):
        return text, []
    lines, above = [*lines_of(text)], {*header.above} - {""}
    found = [k for k, own in enumerate(lines, 1) if own.strip("\ufeff\r\n") in above]
    for k in found:
        lines[k - 1] = _no_row(header) + "\n"
    return "".join(lines), found


def _no_row(header: Header) -> str:
    """An empty line would be a step with no readings, where rows have no times."""
    return "#" if header.names[1:] else f"#{header.separator}#"


def without_footer(text: str, header: Header) -> str:
    """Last lines that are each one remark, as in "End of log" or "(4 rows)"."""
    if not header.has_numbers or len(header.names) < 2:
        return text
    separator, is_plain = header.separator, header.starts_with_number and header.separator != " "
    start = _WORD if is_plain else r"[^\W\d]{2,}+ [^\W\d]{2,}+ [^\W\d]"  # one word may be a key
    rest = r"[^\r\n]*+" if separator == " " else rf'[^{separator}"]*+'
    remark = re.compile(rf"(?:(?:{start}|[(\[=*]|--){rest})?[{separator}\s]*+")
    lines = [*lines_of(text[-_TAIL:])][len(text) > _TAIL :]
    footer = [*itertools.takewhile(remark.fullmatch, reversed(lines))]
    remarks = itertools.dropwhile(lambda line: not line.strip(f"{separator} \r\n"), reversed(footer))
    return text[: len(text) - sum(map(len, remarks))]


def without_cut_cell(text: str, separator: str) -> str:
    """A logger that is stopped may leave part of a number, which shows if the rows above all have more."""
    if text.endswith(("\n", "\r")) or separator not in (lines := text[-_TAIL:].splitlines())[-1]:
        return text
    *above, last = (line.rpartition(separator)[2].strip(" ") for line in lines)
    is_cut = _CUT.fullmatch(last) or _lacks_decimals(last, [*filter(None, above[len(text) > _TAIL :])])
    return text[: text.rindex(separator) + 1] if is_cut else text


def _lacks_decimals(cell: str, above: list[str]) -> bool:
    """Zeros at the end show a fixed number of decimals. A float's shortest digits vary by a few."""
    found = [match[1] or "" for match in map(_FRACTION.fullmatch, [*above, cell]) if match]
    if len(found) <= len(above) or len(above) < 3:
        return False
    *fractions, own = found
    least = min(map(len, fractions))
    if least > 1 and any(fraction.endswith("0") for fraction in fractions):
        return len(own) < least and least * len(above) >= 12
    return len(own) < least - 5 and own != "0"
