"""Open a ROS 1 or ROS 2 bag, and hand out its topics' messages in batches."""

import contextlib
import importlib
import os
import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from uvar.compiled import Ints
from uvar.errors import InputError, extra, suggest
from uvar.files.bags.definitions import read_schema
from uvar.files.bags.fields import Schema

_ROS1, _ROS2 = (".bag", ".bag.active"), (".db3", ".mcap", ".db3.zstd", ".mcap.zstd")
BATCH_MESSAGES, BATCH_BYTES = 1 << 13, 1 << 22
_REPAIRS = {
    ".bag": "run `rosbag reindex` on a copy",
    ".db3": "run `sqlite3 OLD.db3 .recover | sqlite3 NEW.db3`",
    ".mcap": "run `mcap recover OLD.mcap -o NEW.mcap`",
}

Receiver = Callable[[Ints, Sequence[bytes]], None]  # takes the nanoseconds of receiving, and the messages


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return os.path.isfile(path / "metadata.yaml") and any(
            own.name.endswith(_ROS2) for own in path.iterdir()
        )
    return path.name.endswith((*_ROS1, *_ROS2)) and not path.name.startswith("._")  # macOS leaves those


def find_bag(path: Path) -> list[Path]:
    """The bag that is at `path` or in that folder, as its parts in order. With no bag there are none."""
    if is_bag(path):
        return [path]
    found = sorted(filter(is_bag, path.iterdir())) if path.is_dir() else []
    # A split recording ends its names with _0, _1 and so on, after a date for each part in ROS 1.
    parts = [re.fullmatch(r"(.*?)(?:_?\d{4}(?:-\d\d){5})?_(\d+)(\.\w+)", own.name) for own in found]
    numbered = {int(part[2]): own for part, own in zip(parts, found, strict=True) if part}
    if len(found) < 2:
        return found
    if sorted(numbered) == [*range(len(found))] and len({part.group(1, 3) for part in parts if part}) == 1:
        return [numbered[k] for k in range(len(found))]
    names = ", ".join(own.name for own in found[:10])
    raise InputError(f"{path}: there are {len(found)} bags ({names}); give one as the log, or as a `path`")


class Bag:
    def __init__(self, parts: Sequence[Path]) -> None:
        self.name = str(parts[0] if len(parts) == 1 else parts[0].parent)
        self.paths = [own for part in parts for own in _files(part)]
        self.is_ros2 = parts[0].is_dir() or not parts[0].name.endswith(_ROS1)
        self.lags: dict[str, float] = {}  # for the topics' clocks
        self._waiting: dict[str, list[Receiver]] = {}
        library = extra("ros", f"rosbags.rosbag{1 + self.is_ros2}", f"{self.name}: reading a bag")
        if not self.is_ros2:
            library = importlib.import_module("uvar.files.bags.ros1")
        if parts[0].suffix == ".zstd":
            raise InputError(f"{parts[0]}: give the bag's folder with its metadata.yaml, or run `zstd -d`")
        for path in self.paths:  # rosbags would pass over the newest messages, which are still in there
            if (log := Path(f"{path}-wal")).is_file() and log.stat().st_size:
                raise InputError(
                    f"{log}: the recording was not closed; run `sqlite3 {path.name} 'PRAGMA wal_checkpoint'`"
                )
        stack = contextlib.ExitStack()
        weakref.finalize(self, stack.close)
        self._readers = {}
        for part in parts:
            with _reading(part):
                self._readers[part] = stack.enter_context(library.Reader(part))
        self._connections = [own for reader in self._readers.values() for own in reader.connections]

    def topics(self) -> str:
        """For a message to the user."""
        kinds = {own.topic: own.msgtype.rpartition("/")[2] for own in self._connections}
        return ", ".join(f"{topic} ({kinds[topic]})" for topic in sorted(kinds)[:200]) or "none"

    def topic(self, name: str, place: str) -> str:
        """As the bag spells it, with or without a first slash."""
        names = [own.topic for own in self._connections]
        for spelling in (name, f"/{name}", name.removeprefix("/")):
            if spelling in names:
                return spelling
        likely = suggest(name, names)
        raise InputError(
            f"{place}: {self.name} has no topic {name!r}{f' ({likely})' * likely.endswith('?')}; "
            f"set `topic` to one of these: {self.topics()}"
        )

    def schema(self, topic: str) -> Schema:
        connections = [own for own in self._connections if own.topic == topic]
        if len({(own.msgtype, "" if self.is_ros2 else own.digest) for own in connections}) > 1:
            kinds = " and ".join(sorted({own.msgtype for own in connections}))
            raise InputError(f"{self.name}: the topic {topic} mixes definitions of {kinds}; filter out one")
        return read_schema(connections[0], self.is_ros2, f"{self.name}, topic {topic}")

    def subscribe(self, topic: str, receiver: Receiver) -> None:
        self._waiting.setdefault(topic, []).append(receiver)

    def play(self) -> None:
        """One pass, for all who have subscribed since the last."""
        waiting, self._waiting = self._waiting, {}
        for part, reader in self._readers.items():
            if connections := [own for own in reader.connections if own.topic in waiting]:
                for topic, received, raw in _batches(part, reader, connections):
                    for receiver in waiting[topic]:
                        receiver(received, raw)


def _files(part: Path) -> list[Path]:
    if not part.is_dir():
        return [part]
    return [part / "metadata.yaml", *sorted(own for end in _ROS2 for own in part.glob(f"*{end}"))]


def _batches(part: Path, reader: Any, connections: list[Any]) -> Iterator[tuple[str, Ints, list[bytes]]]:
    batches: dict[str, tuple[list[int], list[bytes]]] = {own.topic: ([], []) for own in connections}
    sizes, owed = dict.fromkeys(batches, 0), sum(own.msgcount for own in connections)
    with _reading(part):
        for connection, time, data in reader.messages(connections):
            received, raw = batches[topic := connection.topic]
            received.append(time)
            raw.append(data)
            sizes[topic] += len(data)
            if sizes[topic] > BATCH_BYTES or len(raw) == BATCH_MESSAGES:
                yield topic, np.array(received, np.int64), raw
                batches[topic], sizes[topic], owed = ([], []), 0, owed - len(raw)
        for topic, (received, raw) in batches.items():
            if raw:
                yield topic, np.array(received, np.int64), raw
                owed -= len(raw)
    if owed > 0:
        raise InputError(
            f"{part}: {owed:,} of the messages that it lists are missing; copy it again, "
            "or run `ros2 bag reindex` to accept the loss"
        )


@contextlib.contextmanager
def _reading(part: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
    except Exception as error:  # rosbags and its decompressors raise many kinds
        names = " ".join(path.name for path in _files(part))
        repair = next(_REPAIRS[suffix] for suffix in reversed(_REPAIRS) if suffix in names)
        if ".db3" in names and re.search(r"[?#]|%[\da-fA-F]{2}", os.fspath(part)):
            raise InputError(f"{part}: rosbags cannot open a path with ?, # or % in it; rename it") from None
        raise InputError(
            f"{part}: the bag cannot be read ({str(error).rstrip('.') or 'bad record':.200}); "
            f"if it is truncated or damaged, copy it again, or to save what is there, {repair}"
            + ", and then `ros2 bag reindex`"
            * part.is_dir()
        ) from None
