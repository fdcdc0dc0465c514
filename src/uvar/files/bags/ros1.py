"""rosbags' reader of ROS 1 bags, made to hold one chunk's index at a time and not the whole bag's."""

import struct
from collections.abc import Iterator
from typing import Any

from rosbags.rosbag1 import reader

_LENGTH = struct.Struct("<I").unpack_from
_IS_MESSAGE = b"\4\0\0\0op=\2"  # a field of a record's header


class Reader(reader.Reader):  # type: ignore[misc]
    def read_index_data(self, *_: Any) -> None:
        """Left until the chunk is read."""

    def messages(self, connections: list[Any]) -> Iterator[tuple[Any, int, bytes]]:
        wanted, file = {own.id: own for own in connections}, self.bio
        for info in (own for own in self.chunk_infos if wanted.keys() & own.connection_counts):
            chunk, entries = self.chunks[info.pos], []
            file.seek(chunk.datapos)
            data = chunk.decompressor(reader.read_bytes(file, chunk.datasize))
            for _ in info.connection_counts:
                key = reader.Header.read(file, reader.RecordType.IDXDATA).get_uint32("conn")
                index = reader.read_bytes(file, reader.read_uint32(file))
                if key in wanted:
                    entries += [(s * 10**9 + ns, at, key) for s, ns, at in struct.iter_unpack("<III", index)]
            for time, end, key in sorted(entries):
                while True:  # a connection's record may come first
                    at, body = end, end + 4 + _LENGTH(data, end)[0]
                    end = body + 4 + _LENGTH(data, body)[0]
                    if _IS_MESSAGE in data[at:body]:
                        break
                    if body == at + 4:
                        raise ValueError("a record has no header")
                yield wanted[key], time, data[body + 4 : end]
