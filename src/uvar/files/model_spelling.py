"""Undo what editors and habits do to a model file. One that is written as the manual says is not changed."""

import re
from typing import Any

from uvar.tape.formulas import TYPESET

_OPENING = "\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}\N{DOUBLE LOW-9 QUOTATION MARK}"
_SINGLE = "\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}"
# Comments and TOML's own strings come first, so that nothing in them is touched.
_TOKEN = re.compile(
    r"""(?P<kept>#[^\r\n]*+|"{3}(?:\\.|[^\\])*?(?:"{3,5}|\Z)|'{3}.*?(?:'{3,5}|\Z)"""
    r"""|"(?:\\.|[^"\\\r\n])*+"|'[^'\r\n]*+')"""
    rf"""|(?:(?:"(?![^\\\r\n]*+\\)|[{_OPENING}])(?P<double>[^"{_OPENING}\r\n]*+)["{_OPENING}]"""
    rf"""|['{_SINGLE}](?P<single>[^'{_SINGLE}\r\n]*+)['{_SINGLE}])"""
    r"""|(?P<flag>=[ \t\xa0]*+(?:True|TRUE|False|FALSE)\b)"""
    r"""|(?P<point>(?<=[-+=\[, ])\.(?=\d++\s*+[,\]}\neE#]))|(?P<whole>(?<=\d)\.(?=[ \t]*+[,\]}\r\n#]))"""
    r"""|(?P<unseen>[\u200b-\u200f\u2060\ufeff\x1a])|["'][^\r\n]*+|[^\x00-\x7f]|\r(?!\n)""",
    re.DOTALL,
)
# Where the keys are uvar's words, and not the user's names. * is any name.
_WORDS_IN = {
    (),
    *((table, "*") for table in ("state", "noise", "tables", "maps", "files", "outliers", "outputs")),
    ("files", "*", "time"),
    ("sensors", "*", "*"),
}


def as_typed(text: str) -> str:
    """With straight quotes, plain spaces and minus signs, `true` for `True`, 0.5 for .5 and 5.0 for 5."""

    def plain(token: re.Match[str]) -> str:
        match token.lastgroup:
            case "kept":
                return token[0]
            case "double" | "single":
                return '"' + token[token.lastgroup] + '"'
            case "flag":
                return " ".join(token[0].lower().split())
            case "point" | "whole" | "unseen" as kind:
                return {"point": "0.", "whole": ".0", "unseen": ""}[kind]
        return "\n" if token[0] == "\r" else " " if token[0].isspace() else token[0].translate(TYPESET)

    return _TOKEN.sub(plain, text)


def in_lower_case(table: Any, place: tuple[str, ...] = ()) -> Any:
    """A key that is there in both cases is left, to be refused as unknown."""
    if not isinstance(table, dict) or len(place) > 3:
        return table
    are_words, found = place in _WORDS_IN, dict[str, Any]()
    for key, value in table.items():
        is_word = are_words or (place == ("motion",) and isinstance(value, list))
        own = key.lower() if is_word and key.lower() not in table and key.lower() not in found else key
        found[own] = in_lower_case(value, (*place, own if are_words else "*"))
    return found


def as_written(table: Any, keys: list[str], place: tuple[str, ...] = ()) -> list[str]:
    """The keys that lead to an entry, in the letter case that the file has them in."""
    if not keys or not isinstance(table, dict):
        return keys
    key, are_words = keys[0], place in _WORDS_IN
    own = next((own for own in table if are_words and own.lower() == key and key not in table), key)
    return [own, *as_written(table.get(own), keys[1:], (*place, key if are_words else "*"))]
