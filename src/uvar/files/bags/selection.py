"""The rows of a topic that `where` picks."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uvar.compiled import Flags
from uvar.errors import InputError
from uvar.files.bags.fields import Field, Finder
from uvar.files.bags.rows import MessageRows
from uvar.models.entries import File

_LISTED = 30  # values of a field, in a message to the user


class Selection:
    def __init__(self, finder: Finder, file: File, topic: str) -> None:
        self._file, self._topic, self._is_met = file, topic, False
        self.fields = [finder.find(text, "where") for text in file.where]
        for field, (text, value) in zip(self.fields, file.where.items(), strict=True):
            if field.angle or (field.kind == "string") != isinstance(value, str):
                wanted = "text in quotes" if field.kind == "string" else "a whole number, and be one"
                raise finder.fail("where", f"{text} must be compared with {wanted}")
        self._seen: dict[str, set[str]] = {text: set() for text in file.where}
        # /tf mixes the poses of many frames, which only a key or `where` can tell apart.
        child = Field((*finder.within[:2], "child_frame_id"), "string")
        is_tf = finder.schema.name.endswith(("/TFMessage", "/tfMessage")) and len(child.path) == 3
        self._child = child if is_tf and child not in finder.columns.values() else None
        self._frames: set[str] = set()

    def of(self, rows: MessageRows) -> Flags:
        picked = np.ones(len(rows.message), bool)
        for field, (text, value) in zip(self.fields, self._file.where.items(), strict=True):
            cells = _texts(rows.column(field))
            wanted = value.lstrip("/") if isinstance(value, str) else str(int(value))
            picked &= pc.equal(cells, wanted).to_numpy(zero_copy_only=False)
            _note(self._seen[text], cells)
        if self._child:
            _note(self._frames, _texts(rows.column(self._child, np.flatnonzero(picked))))
        self._is_met |= bool(picked.any())
        return picked

    def check(self) -> None:
        """Once all messages are seen."""
        place = self._file.place
        if not self._is_met and any(self._seen.values()):
            listed = "; ".join(f"{text} is {', '.join(sorted(own))}" for text, own in self._seen.items())
            raise InputError(f"{place}.where: nothing in {self._topic} matches; there {listed}")
        if len(self._frames) > 1:
            raise InputError(
                f"{place}: {self._topic} mixes the frames {', '.join(sorted(self._frames))}; pick one "
                f'from transforms[:], as with where = {{ child_frame_id = "{min(self._frames)}" }}'
            )


def _texts(column: Any) -> Any:
    """ROS ignores a slash before a frame's name."""
    return pc.utf8_ltrim(pa.array(column).cast(pa.string()), "/")


def _note(seen: set[str], cells: Any) -> None:
    if len(seen) < _LISTED:
        seen.update(filter(None, pc.unique(cells)[:_LISTED].to_pylist()))
