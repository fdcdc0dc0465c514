"""Text as a cell of CSV, which a spreadsheet shows and does not run."""

import re

_FORMULA = re.compile(r"\s*[=@]|\s*[+-](?!(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\Z)|[\t\r]")


def cell(text: str) -> str:
    """What starts like a formula gets an apostrophe. What any usual separator would split gets quotes."""
    text = "'" + text if _FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if {*text} & {*',;"\t\r\n'} else text
