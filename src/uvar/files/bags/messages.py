"""Pick fields out of many serialised messages at once, with a few array operations for each field.

ROS 1 packs its fields. ROS 2 uses CDR, which has a header of four bytes, aligns each number to its size,
and ends a string with a zero.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Ints
from uvar.files.arrow import strings

EACH = slice(None)
FieldPath = tuple[str | int | slice, ...]
NUMBERS = {
    **{f"{kind}{bits}": f"{kind[0]}{bits // 8}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{"float32": "f4", "float64": "f8", "bool": "u1", "byte": "u1", "char": "u1"},
}


class Array(NamedTuple):
    item: str
    length: int | None  # or else each message gives it


Kind = str | Array  # a number, "string", or the name of a message type
Types = Mapping[str, Mapping[str, Kind]]


class Places(NamedTuple):
    """Where a field is, in the messages that have it."""

    kind: Kind
    message: Ints
    at: Ints
    item: Ints | None  # its index, within an array that is read whole


class Malformed(Exception):
    """Its argument is the index of a message that does not match its type."""


class Messages:
    def __init__(self, raw: Sequence[bytes], name: str, types: Types, is_cdr: bool) -> None:
        self._types, self._is_cdr = types, is_cdr
        sizes, every = np.fromiter(map(len, raw), np.int64, len(raw)), np.arange(len(raw))
        self._data = b"".join([*raw, bytes(8)])
        self._starts, self._sizes = np.cumsum(sizes) - sizes + 4 * is_cdr, sizes - 4 * is_cdr
        self._is_swapped = np.zeros(len(raw), bool)
        if is_cdr:
            encoding = self._view(">u2")[self._starts - 4]
            self._check(every, encoding <= 1)
            self._is_swapped = encoding == 0
        root = Places(name, every, np.zeros(len(raw), np.int64), None)
        self._found: dict[tuple[str, ...], Places] = {(): root}
        spare = self._sizes - self._walk((), root)
        self._check(every, (spare >= 0) & (spare <= 3 * is_cdr))

    def find(self, path: FieldPath) -> Places:
        key = tuple(map(str, path))
        if key not in self._found:
            parent, step = self.find(path[:-1]), path[-1]
            if isinstance(step, str):
                self._walk(key[:-1], parent)
            else:
                self._found[key] = self._items(parent, step)
        return self._found[key]

    def values(self, places: Places) -> Any:
        """Numbers for NumPy, or text for Arrow."""
        kind, message, at, _ = places
        if kind != "string":
            return self._read(NUMBERS[str(kind)], message, at)[0]
        lengths, starts = self._read("u4", message, at)
        starts = starts + self._starts[message]
        ends = starts + lengths - self._is_cdr
        spans = zip(starts.tolist(), ends.tolist(), strict=True)
        return strings(self._data[a:b].decode(errors="replace") for a, b in spans)

    def _walk(self, key: tuple[str, ...], places: Places) -> Ints:
        """Note where each field of these messages is, however deep, and return where they end."""
        kind, message, at, item = places
        if kind not in self._types:
            return self._end(kind, message, at)
        for name, own in self._types[str(kind)].items():
            self._found[*key, name] = field = Places(own, message, at, item)
            at = self._walk((*key, name), field)
        return at

    def _end(self, kind: Kind, message: Ints, at: Ints) -> Ints:
        if isinstance(kind, Array):
            counts, at = self._counts(kind, message, at)
            if kind.item not in NUMBERS:
                return self._through(kind.item, message, at, counts, lambda *_: None)
            size = int(NUMBERS[kind.item][1])
            return np.where(counts > 0, self._aligned(at, size) + counts * size, at)
        if kind in NUMBERS:
            size = int(NUMBERS[kind][1])
            return self._aligned(at, size) + size
        if kind == "string":
            lengths, at = self._read("u4", message, at)
            ends: Ints = at + lengths
            return ends
        for own in self._types[kind].values():
            at = self._end(own, message, at)
        return at

    def _items(self, places: Places, index: int | slice) -> Places:
        kind, message, at, item = places
        assert isinstance(kind, Array)
        counts, at = self._counts(kind, message, at)
        firsts = np.cumsum(counts) - counts
        if isinstance(index, slice):
            owner = np.repeat(np.arange(len(at)), counts)
            item = picked = np.arange(len(owner)) - firsts[owner]
        else:
            owner = np.flatnonzero((index < counts) & (index >= -counts))
            picked, item = index % counts[owner], None if item is None else item[owner]
        if kind.item in NUMBERS:
            size = int(NUMBERS[kind.item][1])
            return Places(kind.item, message[owner], self._aligned(at[owner], size) + picked * size, item)
        starts = np.empty(counts.sum(), np.int64)
        self._through(kind.item, message, at, counts, lambda own, k, at: starts.put(firsts[own] + k, at))
        return Places(kind.item, message[owner], starts[firsts[owner] + picked], item)

    def _through(
        self, kind: str, message: Ints, at: Ints, counts: Ints, visit: Callable[[Ints, int, Ints], None]
    ) -> Ints:
        """Step through arrays whose items may differ in size, and return where they end."""
        at, own = at.copy(), np.arange(len(at))
        for k in range(counts.max(initial=0)):
            own = own[counts[own] > k]
            visit(own, k, at[own])
            at[own] = self._end(kind, message[own], at[own])
        return at

    def _counts(self, kind: Array, message: Ints, at: Ints) -> tuple[Ints, Ints]:
        counts, at = (
            (np.full(len(at), kind.length), at) if kind.length is not None else self._read("u4", message, at)
        )
        self._check(message, at + counts <= self._sizes[message])
        return counts.astype(np.int64), at

    def _read(self, code: str, message: Ints, at: Ints) -> tuple[Any, Ints]:
        """The numbers, and where they end."""
        size = int(code[1])
        at = self._aligned(at, size)
        self._check(message, at + size <= self._sizes[message])
        values = self._view(f"<{code}")[self._starts[message] + at]
        if self._is_swapped.any():
            values = np.where(self._is_swapped[message], values.byteswap(), values)
        return values, at + size

    def _view(self, code: str) -> Any:
        """The number that starts at each byte."""
        return np.ndarray(len(self._data) - 7, code, self._data, strides=(1,))

    def _aligned(self, at: Ints, size: int) -> Ints:
        return (at + (size - 1)) & -size if self._is_cdr else at

    @staticmethod
    def _check(message: Ints, is_good: Any) -> None:
        if not is_good.all():
            raise Malformed(int(message[is_good.argmin()]))
