"""Compiled kernels on disk.

Numba's own cache watches only a kernel's own file, so it would keep a stale copy of a rule from another. Two
processes can also mismatch its index and its data, and it trusts whatever it reads. Here each signature has
one file, which is used only if its digest holds, and one process compiles it while the others wait.
"""

import contextlib
import gc
import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, event, serialize, sigutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

from uvar.stopping import tidying

_PACKAGE = Path(__file__).parent
_PATIENCE = 300  # seconds to wait for another process, which may have been suspended


class Cache(caching.NullCache):  # type: ignore[misc]
    """It puts itself in the dispatcher. If no folder can be written, each run compiles for itself."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher, self._compile = dispatcher, dispatcher.compile
        dispatcher._cache, dispatcher.compile = self, self._compile_in_turn

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (data := self._read(signature)) is None:
            return None
        if b"NRT_" in data:  # Numba would load its whole compiler here, which takes a third of a second
            rtsys.initialize(context)
        result = compiler.CompileResult._rebuild(context, *pickle.loads(data))
        return result if result.signature.args == _kinds(signature) else None  # two types may print alike

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals or not (folder := _writable()):
            return
        name, data = self._name(signature), serialize.dumps(result._reduce())
        draft = folder / f"{name}.draft"
        with contextlib.suppress(OSError), tidying(lambda: draft.unlink(missing_ok=True)):
            draft.write_bytes(_seal(name, data) + data)
            draft.replace(folder / name)

    def _compile_in_turn(self, signature: Any) -> Any:
        # Numba's lock comes first, or two threads could each hold what the other needs.
        with global_compiler_lock, contextlib.ExitStack() as stack:
            is_new = _kinds(signature) not in self._dispatcher.overloads and self._read(signature) is None
            if is_new and (folder := _writable()):
                import filelock

                details = {"dispatcher": self._dispatcher, "args": signature, "return_type": None}
                with event.trigger_event("numba:compile", details), contextlib.suppress(OSError):
                    stack.enter_context(
                        filelock.FileLock(folder / f"{self._name(signature)}.lock", _PATIENCE)
                    )
            if is_new:  # full collections find little in Numba's many objects, and take a tenth of the time
                stack.callback(gc.set_threshold, *(thresholds := gc.get_threshold()))
                gc.set_threshold(*thresholds[:2], 10**6)
            return self._compile(signature)

    def _name(self, signature: Any) -> str:
        function, processor = self._dispatcher.py_func, self._dispatcher.targetctx.codegen().magic_tuple()
        key = hashlib.sha256(
            repr([[*map(str, _kinds(signature))], processor, sys.implementation.cache_tag]).encode()
        )
        return f"{function.__module__}.{function.__name__}.{key.hexdigest()[:16]}"

    def _read(self, signature: Any) -> bytes | None:
        name = self._name(signature)
        for folder in _folders():
            with contextlib.suppress(OSError):
                data = (folder / name).read_bytes()
                if data[:32] == _seal(name, data[32:]):
                    return data[32:]
        return None


def _kinds(signature: Any) -> tuple[Any, ...]:
    return tuple(sigutils.normalize_signature(signature)[0])


def _seal(name: str, data: bytes) -> bytes:
    return hashlib.sha256(_STAMP + name.encode() + data).digest()


def _stamp() -> bytes:
    """A digest of Numba's version, and every file that holds compiled code or the table of operations."""
    marks = (b"@kernel", b"@inlined", b"@internal", b"intrinsic(", b"(NamedTuple)", b"CodeLibrary")
    sources = (path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))
    text = b"".join(source for source in sources if any(mark in source for mark in marks))
    return hashlib.sha256(numba.__version__.encode() + text).digest()


_STAMP = _stamp()  # now, as the files may change under a process that keeps running


def _folders() -> Iterator[Path]:
    """Up to the first that can be written. Those before it may hold what another user has compiled."""
    for folder in _places():
        yield folder
        if _can_write(folder):
            return


def _writable() -> Path | None:
    return next(filter(_can_write, _places()), None)


def _places() -> Iterator[Path]:
    own = f"uvar-{hashlib.sha256(os.fsencode(_PACKAGE)).hexdigest()[:16]}"
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, own)
    yield _PACKAGE / "__pycache__" / "kernels"
    if (home := Path(user_cache_dir("numba", False))).is_absolute():
        yield home / own
    with contextlib.suppress(OSError, AttributeError):  # Windows has no getuid, and always has a home
        (shared := Path(tempfile.gettempdir(), f"uvar-cache-{os.getuid()}")).mkdir(0o700, exist_ok=True)
        # Its files are run as code, so nobody else may have made it, or be able to write there.
        if (status := shared.lstat()).st_uid == os.getuid() and not status.st_mode & 0o077:
            yield shared / own


def _can_write(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
