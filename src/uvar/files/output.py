"""Write a file without losing the old one."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from uvar.errors import InputError
from uvar.stopping import tidying


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once the block ends well."""
    target = Path(os.path.realpath(path))
    refuse_input(path, inputs)
    if os.path.exists(path) and not os.access(path, os.W_OK):  # which a rename would ignore
        raise InputError(f"{path}: cannot write it, as it is read-only")
    in_place = os.path.exists(path) and not os.path.isfile(path)  # a pipe or a device
    draft = Path(path) if in_place else target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}")

    def discard() -> None:
        if not in_place and os.path.exists(draft):
            draft.unlink()

    with tidying(discard):
        try:
            file = draft.open("wb")
        except OSError as error:
            raise InputError(f"{path}: cannot write it: {error.strerror}") from None
        with file:
            yield file
        if not in_place:
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def refuse_input(path: str | os.PathLike[str], inputs: Iterable[Path]) -> None:
    if os.path.exists(path) and any(source.exists() and source.samefile(path) for source in inputs):
        raise InputError(f"{path}: this run reads that file, so it will not write over it")
