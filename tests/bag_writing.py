"""Small bags of each kind, written with rosbags."""

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

KINDS = ("ros1", "sqlite", "mcap")
EPOCH = 1_700_000_000_123_456_789
_CUSTOM = {
    "tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms",
    "lab/msg/Tag": "uint8 quality\nstring name\nint32[] id\nfloat64 range",
    "lab/msg/Tags": "std_msgs/Header header\nlab/Tag[] tags",
    "lab/msg/Mixed": """bool flag\nfloat64[] empty\nint16 small\nstring[] words\nlab/Tag[2] pair
        std_msgs/Empty nothing\nuint64 large\nlab/Tags[] groups\nint8 last\nfloat32[3] fixed""",
}
STORES = {False: get_typestore(Stores.ROS1_NOETIC), True: get_typestore(Stores.ROS2_HUMBLE)}
for _store in STORES.values():
    for _name, _text in _CUSTOM.items():
        if _name not in _store.types:
            _store.register(get_types_from_msg(_text, _name))


def header(stamp):
    return {"stamp": {"sec": stamp // 10**9, "nanosec": stamp % 10**9}}


def built(store, description, value):
    """A message from nested dicts. What they leave out is zero or empty."""
    form, detail = description
    if form.name == "NAME":
        fields = store.fielddefs[detail][1]
        return store.types[detail](*(built(store, own, (value or {}).get(name)) for name, own in fields))
    if form.name == "BASE":
        return value if value is not None else "" if detail[0] == "string" else 0
    item, length = detail
    items = [built(store, item, own) for own in ([None] * length if value is None else value)]
    return items if item[0].name == "NAME" or item[1][0] == "string" else np.array(items, item[1][0])


def write(path, kind, topics, compression=None, little_endian=True):
    """`topics` has each one's type, and its (time of receiving, message) pairs."""
    store = STORES[kind != "ros1"]
    if kind == "ros1":
        writer = rosbag1.Writer(path := path.with_suffix(".bag"))
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        plugin = rosbag2.StoragePlugin["MCAP" if kind == "mcap" else "SQLITE3"]
        writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    named = store.fielddefs["std_msgs/msg/Header"][1][-2][1][0]
    with writer:
        for topic, (name, messages) in topics.items():
            connection = writer.add_connection(topic, name, typestore=store)
            for received, value in messages:
                message = built(store, (named, name), value)
                if kind == "ros1":
                    writer.write(connection, received, store.serialize_ros1(message, name))
                else:
                    raw = store.serialize_cdr(message, name, little_endian=little_endian)
                    writer.write(connection, received, raw)
    return path
