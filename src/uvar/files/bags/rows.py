"""A batch of messages as rows: one a message, or one for each item of the arrays that are read whole."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from uvar.compiled import Flags, Ints
from uvar.files.bags.fields import TIME, Field, Schema
from uvar.files.bags.messages import EACH, FieldPath, Messages
from uvar.files.frames import from_arrow
from uvar.files.poses import euler

# The fields that a message's definition says to ignore when another is negative.
_DISOWNED: dict[str, tuple[tuple[str, ...], FieldPath]] = {
    "sensor_msgs/msg/NavSatFix": (("latitude", "longitude", "altitude"), ("status", "status")),
    "sensor_msgs/msg/Imu": (("orientation",), ("orientation_covariance", 0)),
}
# The messages' definitions say to discard a range outside these limits. Drivers use it to mean no echo.
_REACH = {
    "sensor_msgs/msg/LaserScan": ("ranges", "range_min", "range_max"),
    "sensor_msgs/msg/Range": ("range", "min_range", "max_range"),
}


class MessageRows:
    def __init__(self, messages: Messages, count: int, schema: Schema, arrays: Sequence[FieldPath]) -> None:
        """Several `arrays` run side by side, like the names and positions of joints."""
        self._messages, self._schema = messages, schema
        counts = [np.bincount(messages.find(path).message, minlength=count) for path in arrays]
        most = np.max(counts, axis=0) if counts else np.ones(count, np.int64)
        self._count, self._firsts = count, np.cumsum(most) - most
        self.message: Ints = np.repeat(np.arange(count), most)  # of each row

    def column(self, field: Field, kept: Ints | None = None) -> Any:
        """As a table's chunk holds it, in all rows or in those that are `kept`."""
        if kept is not None:
            whole = self.column(field)
            return whole[kept] if isinstance(whole, np.ndarray) else whole.take(kept)
        path = field.path
        if field.angle:
            return euler(field.angle, [self.column(Field((*path, name), "float64")) for name in "xyzw"])
        if field.kind == TIME:
            (seconds, gaps), (rest, _) = self._spread((*path, "sec")), self._spread((*path, "nanosec"))
            counts = seconds.astype(np.int64) * 10**9 + rest
            return np.where(gaps, np.timedelta64("NaT", "ns"), counts.view("m8[ns]"))
        values, gaps = self._spread(path)
        if isinstance(values, np.ndarray):
            gaps |= self._is_invalid(path[0], values)
            return from_arrow(pa.array(values, mask=gaps)) if gaps.any() else values
        return values.fill_null("")

    def _spread(self, path: FieldPath) -> tuple[Any, Flags]:
        """A field's value in each row, and the rows whose message lacks it."""
        places = self._messages.find(path)
        values, which = self._messages.values(places), np.arange(len(places.at))
        if EACH in path:
            index = np.full(len(self.message), -1)
            index[self._firsts[places.message] + places.item] = which
        else:
            index = np.full(self._count, -1)
            index[places.message] = which
            index = index[self.message]
        if isinstance(values, np.ndarray):
            return np.append(values, values.dtype.type(0))[index], index < 0
        return values.take(pa.array(index, mask=index < 0)), index < 0

    def _is_invalid(self, name: Any, values: Any) -> Any:
        kind = self._schema.name
        if kind in _DISOWNED and name in _DISOWNED[kind][0]:
            return self._spread(_DISOWNED[kind][1])[0] < 0
        if kind in _REACH and name == _REACH[kind][0]:
            least, most = (self._spread((field,))[0] for field in _REACH[kind][1:])
            return (values < least) | ((values > most) & (most > least))  # some drivers leave both at 0
        return False
