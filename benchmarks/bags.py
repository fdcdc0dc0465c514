"""Read fields from bags beside a plain rosbags loop, and print a table.

    python benchmarks/bags.py [--shared ../shared] [--copies 25] [--repeats 3]

Both open the bag and give each message's stamp, speed, position and yaw. The long bags repeat the Husky's
odometry. The time is the least CPU time, and the memory is the most that Python and NumPy held.
"""

import argparse
import math
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

import uvar as uv
from uvar.files.log import Log

MODEL = Path(__file__).parents[1] / "examples" / "odometry.toml"
HUSKY, ODOMETRY = "/husky_velocity_controller/odom", "nav_msgs/msg/Odometry"
ROS2 = get_typestore(Stores.ROS2_HUMBLE)


def ours(path, system):
    log = Log(system, path)
    return [sum(len(rows.stamps) for rows in stream.chunks) for stream in (*log.inputs, *log.sensors)][-1]


def plain(path, topic):
    rows = []
    with AnyReader([path], default_typestore=ROS2) as reader:
        for connection, _, raw in reader.messages(reader.topics[topic].connections):
            message = reader.deserialize(raw, connection.msgtype)
            stamp, pose, twist = message.header.stamp, message.pose.pose, message.twist.twist
            p, q = pose.position, pose.orientation
            yaw = math.atan2(2 * (q.w * q.z + q.x * q.y), 1 - 2 * (q.y * q.y + q.z * q.z))
            rows.append((stamp.sec * 10**9 + stamp.nanosec, twist.linear.x, twist.angular.z, p.x, p.y, yaw))
    return len(np.array(rows))


def repeated(source, folder, copies):
    with AnyReader([source]) as reader:
        records = reader.messages(reader.topics[HUSKY].connections)
        messages, ros1 = [reader.deserialize(raw, ODOMETRY) for _, _, raw in records], reader.typestore
    writers = {
        "long.bag": rosbag1.Writer(folder / "long.bag"),
        "sqlite": rosbag2.Writer(folder / "sqlite", version=9),
        "mcap": rosbag2.Writer(folder / "mcap", version=9, storage_plugin=rosbag2.StoragePlugin.MCAP),
    }
    for name, writer in writers.items():
        store, serialize = (ros1, ros1.serialize_ros1) if name == "long.bag" else (ROS2, ROS2.serialize_cdr)
        with writer:
            connection = writer.add_connection(HUSKY, ODOMETRY, typestore=store)
            for _ in range(copies):
                for message in messages:
                    stamp = message.header.stamp
                    stamp.sec += 400
                    writer.write(connection, stamp.sec * 10**9 + stamp.nanosec, serialize(message, ODOMETRY))
        yield folder / name, HUSKY


def measured(read, *arguments, repeats):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        count = read(*arguments)
        times.append(time.process_time() - start)
    tracemalloc.start()
    read(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return count, 1000 * min(times), peak / 1e6


def main(shared, copies, repeats):
    husky = shared / "bags" / "husky.bag"
    print(
        "| Bag | Messages | uvar, ms | Loop, ms | Times its speed | uvar, MB | Loop, MB |\n"
        + "|---" * 7
        + "|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        long = repeated(husky, Path(scratch), copies)
        for path, topic in [(husky, HUSKY), (shared / "bags" / "neato", "/odom"), *long]:
            system = uv.load(MODEL, set={"files.wheels.topic": topic, "files.pose.topic": topic})
            count, own, held = measured(ours, path, system, repeats=repeats)
            theirs, other, kept = measured(plain, path, topic, repeats=repeats)
            assert count == theirs
            cells = f"{count:,} | {own:.0f} | {other:.0f} | {other / own:.1f} | {held:.0f} | {kept:.0f}"
            print(f"| {path.name} | {cells} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--copies", type=int, default=25)
    parser.add_argument("--repeats", type=int, default=3)
    main(**vars(parser.parse_args()))
