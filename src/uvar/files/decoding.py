"""A file's text, for every reader."""

import codecs
import gzip
import os
import re
import zlib
from collections.abc import Iterator
from typing import Any

import webencodings

from uvar.errors import InputError

ZIPPED = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_WESTERN = {chr(0xDC00 + k): bytes([k]).decode("cp1252", "ignore") or chr(k) for k in range(128, 256)}
_STRAY = re.compile("[\udc80-\udcff]")
_GARBLED = re.compile(rf"(?!(.)\1\1)[{''.join(filter(str.strip, _WESTERN.values()))}]{{3}}")
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")


def pieces(path: str | os.PathLike[str], size: int, encoding: str | None = None) -> Iterator[str]:
    """A byte that is not of the encoding stands for what it does in Windows-1252, as Excel saves it."""
    codec = _codec(encoding or "utf-8", path)
    try:
        with open(path, "rb") as file:
            stream = _unzipped(file, str(path).casefold())
            texts, _ = webencodings.iter_decode(
                iter(lambda: stream.read(size), b""), codec, "surrogateescape"
            )
            for text in texts:
                yield text if text.isascii() else _STRAY.sub(lambda byte: _WESTERN[byte[0]], text)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip data is damaged: {error}") from None
    except UnicodeError as error:
        raise InputError(f"{path}: the text is damaged or cut short ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _codec(name: str, path: str | os.PathLike[str]) -> webencodings.Encoding:
    """By its name on the web, or in Python."""
    if codec := webencodings.lookup(name):
        return codec
    try:
        "".encode(name)  # some codecs are not for text
    except (LookupError, ValueError):
        raise InputError(f"{path}: the encoding {name!r} is unknown; give one such as shift_jis") from None
    return webencodings.Encoding(name, codecs.lookup(name))


def _unzipped(file: Any, name: str) -> Any:
    if file.peek(2)[:2] == b"\x1f\x8b":
        return gzip.GzipFile(fileobj=file)
    if not name.endswith((".bz2", ".zst")):
        return file
    import pyarrow  # which a model file does without

    return pyarrow.input_stream(file, ZIPPED[name[-4:]])


def whole(path: str | os.PathLike[str], limit: int, encoding: str | None = None) -> str:
    texts, length = [], 0
    for text in pieces(path, 1 << 16, encoding):
        if (length := length + len(text)) > limit:
            raise InputError(f"{path}: it holds over {limit:,} bytes of text, which is the limit")
        texts.append(text)
    return "".join(texts)


def lines_of(text: str) -> Iterator[str]:
    """With their ends."""
    return (match[0] for match in _LINE.finditer(text))


def is_garbled(text: str) -> bool:
    """As other alphabets are when taken for Windows-1252."""
    return bool(_GARBLED.search(text))


def if_garbled(*texts: str) -> str:
    """The end of a message, where the encoding may be the cause."""
    remedy = '; the file is not UTF-8, so save it as UTF-8, or say encoding = "..." under [files]'
    return remedy * any(map(is_garbled, texts))
