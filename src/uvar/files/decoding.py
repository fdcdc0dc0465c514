"""A file's text, a piece at a time."""

import re
from collections.abc import Iterator
from pathlib import Path

import webencodings

from uvar.errors import InputError

ZIPPED = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
UNREAD = "\N{REPLACEMENT CHARACTER}"
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")


def pieces(path: Path, size: int, encoding: str | None = None) -> Iterator[str]:
    """A byte that is not of the encoding gives UNREAD, which matters only in a cell that is used."""
    if not webencodings.lookup(encoding := encoding or "utf-8"):
        raise InputError(f"{path}: the encoding {encoding!r} is unknown; give one such as windows-1252")
    try:
        with path.open("rb") as stream:
            if zipped := ZIPPED.get(path.suffix.casefold()):
                import pyarrow  # which a model file does without

                stream = pyarrow.input_stream(stream, zipped)
            yield from webencodings.iter_decode(iter(lambda: stream.read(size), b""), encoding)[0]
    except OSError as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def lines_of(text: str) -> Iterator[str]:
    """With their ends."""
    return (match[0] for match in _LINE.finditer(text))


def if_unread(*texts: str) -> str:
    """The end of a message, where the encoding may be the cause."""
    remedy = '; the file is not UTF-8, so save it as UTF-8, or say encoding = "windows-1252" under [files]'
    return remedy * any(UNREAD in text for text in texts)
