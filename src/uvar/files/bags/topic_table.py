"""A topic as a table, whose columns are the fields that the model names."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from uvar.compiled import Ints
from uvar.errors import InputError
from uvar.files.bags.bag import Bag
from uvar.files.bags.clock import Clock
from uvar.files.bags.fields import Finder
from uvar.files.bags.messages import EACH, Malformed, Messages
from uvar.files.bags.rows import MessageRows
from uvar.files.bags.selection import Selection
from uvar.files.marks import Marks
from uvar.files.tables import Chunk
from uvar.models.entries import File

SPOOL_BYTES = 1 << 20  # of columns, past which they wait on disk


class TopicTable:
    """A bag is decoded once for all its tables. Each spools its columns, since a log is read twice."""

    marks = Marks()

    def __init__(
        self, bag: Bag, file: File, expected: Sequence[str], pose: Mapping[str, str], is_input: bool
    ) -> None:
        """`expected` names that are fields need no mapping. Nor do those of the `pose`, such as x or yaw."""
        topic = bag.topic(file.topic or "", file.place)
        self._bag, self._schema = bag, bag.schema(topic)
        self.name = f"{bag.name}, topic {topic}"
        self.label = f"{self.name}, message"
        self.header_place = f"{self.name} (see `columns` in {file.place})"
        texts = {name: name for name in expected if name != "time" and self._schema.has(name)}
        texts |= file.fields or self._schema.pose_fields(pose)
        finder = Finder(self._schema, texts, file.place, self.name)
        self._fields = [*finder.columns.values()]
        self._selection = Selection(finder, file, self.name)
        self._clock = Clock(finder, file, self.name, bag.lags, is_input)
        paths = (field.path for field in (*self._fields, *self._selection.fields, *self._clock.fields))
        self._arrays = [path[: path.index(EACH) + 1] for path in paths if EACH in path]
        self.headers = [*texts, "time"]

        self._spool = tempfile.SpooledTemporaryFile(SPOOL_BYTES)
        weakref.finalize(self, self._spool.close)
        self._offsets: list[int] = []
        self._count = 0
        bag.subscribe(topic, self._receive)

    def chunks(self) -> Iterator[Chunk]:
        self._bag.play()
        self._selection.check()
        for offset in self._offsets:
            self._spool.seek(offset)
            lines, columns, stamps = pickle.load(self._spool)
            yield Chunk(lines, [*columns, self._clock.pick(stamps, lines)], [])

    def _receive(self, received: Ints, raw: Sequence[bytes]) -> None:
        schema = self._schema
        try:
            messages = Messages(raw, schema.name, schema.types, self._bag.is_ros2)
        except Malformed as error:
            raise InputError(
                f"{self.label} {self._count + error.args[0] + 1}: this is not a {schema.name}, so the bag is "
                "damaged or its definition differs; `ros2 bag convert` to MCAP stores the right one"
            ) from None
        rows = MessageRows(messages, len(raw), schema, self._arrays)
        if len(kept := np.flatnonzero(self._selection.of(rows))):
            columns = [rows.column(field, kept) for field in self._fields]
            stamps = self._clock.candidates(rows, kept, received)
            self._offsets.append(self._spool.seek(0, os.SEEK_END))
            pickle.dump((self._count + 1 + rows.message[kept], columns, stamps), self._spool)
        self._count += len(raw)
