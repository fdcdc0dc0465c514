"""Digests of files, which tell whether they have changed."""

import functools
import hashlib
from pathlib import Path


@functools.cache
def build() -> str:
    """A digest of uvar's source."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def digest(path: Path) -> str | None:
    """Of a file's contents, or of all that a folder holds. None if there is neither."""
    if path.is_dir():
        contents = [(own.name, digest(own)) for own in sorted(path.iterdir())]
        return hashlib.sha256(ascii(contents).encode()).hexdigest()
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
