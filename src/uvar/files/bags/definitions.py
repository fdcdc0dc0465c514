"""A topic's message type, from the definition that its bag holds."""

import re
from typing import Any

from uvar.errors import InputError
from uvar.files.bags.fields import TIME, Schema
from uvar.files.bags.messages import NUMBERS, Array, Kind

MAX_FIELDS, MAX_DEPTH = 10_000, 30  # of a message with all that it contains
_DURATION = "builtin_interfaces/msg/Duration"


def read_schema(connection: Any, is_ros2: bool, place: str) -> Schema:
    name = connection.msgtype
    if is_ros2 and (encoding := connection.ext.serialization_format) != "cdr":
        raise InputError(f"{place}: its messages are {encoding}; convert them to ROS 2's CDR")
    try:
        defined = _defined(name, connection.msgdef)
    except Exception as error:  # of rosbags' parsers
        raise InputError(f"{place}: the definition of {name} cannot be read: {error!s:.200}") from None
    types: dict[str, dict[str, Kind]] = {
        TIME: {"sec": "int32" if is_ros2 else "uint32", "nanosec": "uint32"},
        _DURATION: {"sec": "int32", "nanosec": "uint32" if is_ros2 else "int32"},
    }
    pending, count = [(name, 0)], 0
    while pending:
        (kind, depth), count = pending.pop(), count + 1
        if depth > MAX_DEPTH or count > MAX_FIELDS:
            raise InputError(f"{place}: a message may have {MAX_FIELDS:,} fields, {MAX_DEPTH} levels deep")
        if kind in NUMBERS or kind in ("string", TIME, _DURATION):
            continue
        if kind not in defined:
            raise InputError(
                f"{place}: the bag does not define {kind}; with that type's workspace sourced, "
                "`ros2 bag convert` to MCAP stores its definition"
            )
        fields = [(field, _kind(own, is_ros2)) for field, own in defined[kind][1]]
        # An empty message takes one byte in ROS 2, and none in ROS 1.
        own = {field: own for field, own in fields if field != "structure_needs_at_least_one_member"}
        types[kind] = own or ({"_": "uint8"} if is_ros2 else {})
        pending += [(item.item if isinstance(item, Array) else item, depth + 1) for item in own.values()]
    return Schema(name, types)


def _defined(name: str, definition: Any) -> Any:
    from rosbags import typesys

    if definition.format.name == "MSG" and definition.data:
        return typesys.get_types_from_msg(definition.data, name)
    if definition.format.name == "IDL":
        files = filter(str.strip, re.split(r"={80}\nIDL: .*\n", definition.data))
        return {kind: own for text in files for kind, own in typesys.get_types_from_idl(text).items()}
    # Humble was the last release whose bags held no definitions.
    return typesys.get_typestore(typesys.Stores.ROS2_HUMBLE).fielddefs


def _kind(description: Any, is_ros2: bool) -> Kind:
    form, detail = description
    if form.name == "NAME":
        return str(detail)
    if form.name == "BASE":
        return "int8" if detail[0] == "byte" and not is_ros2 else str(detail[0])
    return Array(str(_kind(detail[0], is_ros2)), detail[1] if form.name == "ARRAY" else None)
