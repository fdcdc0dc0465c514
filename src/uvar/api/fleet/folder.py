"""A fleet's output folder: each log's name in it, and the records of what is done."""

import collections
import contextlib
import itertools
import json
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from uvar.errors import InputError
from uvar.stopping import tidying


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self._own = path, path / ".uvar"
        self.drafts = self._own / f"drafts-{secrets.token_hex(8)}"
        self.records: dict[str, dict[str, Any]] = {}  # by name

    @contextlib.contextmanager
    def opened(self) -> Iterator["Folder"]:
        import filelock

        with contextlib.ExitStack() as stack:
            try:
                self._own.mkdir(parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(self._own / "lock", timeout=0))
                self._sweep()  # after a run that was killed
                stack.enter_context(tidying(self._sweep))
                self.drafts.mkdir()
            except filelock.Timeout:
                raise InputError(f"{self.path}: another fleet is writing here; wait for it to end") from None
            except OSError as error:
                raise InputError(f"{self.path}: cannot write in this folder: {error.strerror}") from None
            for file in self._own.glob("*.json"):
                with contextlib.suppress(ValueError, TypeError):  # a damaged record is none
                    if {"log", "key", "files", "outcome"} <= {*(record := json.loads(file.read_bytes()))}:
                        self.records[file.name.removesuffix(".json")] = record
            yield self

    def names(self, logs: Sequence[Path]) -> list[str]:
        """A log keeps the name it had. A new one takes the shortest that is its alone, in any letter case."""
        known = {record["log"]: name for name, record in self.records.items()}
        taken = {name.casefold() for name in self.records}
        choices = [_choices(log) for log in logs]
        counts = collections.Counter(name.casefold() for own in choices for name in own)
        names = []
        for log, own in zip(logs, choices, strict=True):
            alone = (name for name in own if counts[name.casefold()] == 1)
            spare = itertools.chain(alone, (f"{own[0]}-{k}" for k in itertools.count(1)))
            names.append(known.get(self._place(log)) or next(n for n in spare if n.casefold() not in taken))
            taken.add(names[-1].casefold())
        return names

    def commit(self, name: str, log: Path, record: dict[str, Any], draft: Path) -> None:
        """The record goes first, to claim the name. It vouches only for files that match its digests."""
        (self.drafts / "record").write_text(json.dumps(record | {"log": self._place(log)}), encoding="ascii")
        (self.drafts / "record").replace(self._own / f"{name}.json")
        for file in record["files"]:
            (draft / file).replace(self.path / file)

    def _place(self, log: Path) -> str:
        """Relative, so that the logs and the results can be moved together."""
        real, home = os.path.realpath(log), self.path.resolve()
        return os.path.relpath(real, home) if Path(real).drive == home.drive else real

    def _sweep(self) -> None:
        for drafts in 2 * [*self._own.glob("drafts-*")]:  # twice, as a worker may just be making a file
            shutil.rmtree(drafts, ignore_errors=True)


def stem(log: Path) -> str:
    """A folder's name may hold a dot, as in a date."""
    return log.name if os.path.isdir(log) else log.stem


def _choices(log: Path) -> list[str]:
    """`run`, then `monday-run`, and so on, while that fits in a file's name."""
    parts = [*log.parts[1:-1], stem(log)]
    names = ["-".join(parts[-k:]) for k in range(1, len(parts) + 1)]
    return [name for name in names if len(os.fsencode(name)) < 200] or [names[0][:40]]
