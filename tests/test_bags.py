"""ROS bags as logs, against what was written into them and against the same values in CSV."""

import math
import shutil
import sqlite3
import sys
from pathlib import Path

import mpmath
import numpy as np
import pytest
from bag_writing import EPOCH, KINDS, STORES, header, write
from rosbags.highlevel import AnyReader

import uvar as uv
from uvar.files.bags import bag as bags
from uvar.files.log import Log
from uvar.files.poses import euler, quaternion
from uvar.tracking.stamps import to_decimal

EXAMPLES = Path(__file__).parents[1] / "examples"
ODOMETRY, POINT, TAGS = "nav_msgs/msg/Odometry", "geometry_msgs/msg/PointStamped", "lab/msg/Tags"
STEP = 100_000_001
each_kind = pytest.mark.parametrize("kind", KINDS)


def model(columns, **file):
    sensor = dict.fromkeys(columns, "s + e")
    return uv.System(
        {"s": {"within": [-100, 100]}},
        {"s": "s + dt * w"},
        {"a": sensor},
        noise={"e": {"within": [-0.5, 0.5], "shared": False}, "w": {"within": [-1, 1]}},
        files={"a": {"topic": "/a", "columns": columns, **file}},
    )


def read(path, columns, **file):
    """Nanoseconds, message numbers, and the middles of the values."""
    parts = [*Log(model(columns, **file), path).sensors[0].chunks]
    stamps, lines, values = map(np.concatenate, zip(*parts, strict=True))
    return [int(to_decimal(stamp).scaleb(9)) for stamp in stamps], lines.tolist(), values.mean(axis=2)


def points(stamps, received=None, xs=None):
    received = received or [EPOCH + k * STEP for k in range(len(stamps))]
    rows = zip(received, stamps, xs or range(len(stamps)), strict=True)
    return POINT, [(at, {"header": header(stamp), "point": {"x": x}}) for at, stamp, x in rows]


def driving(count=20, start=0):
    def message(k):
        pose = {"position": {"x": 0.1 * k}, "orientation": {"z": 0.003, "w": 3}}
        return {"header": header(EPOCH + k * STEP), "pose": {"pose": pose}, "twist": {"twist": twist}}

    twist = {"linear": {"x": 1}}
    return {"/odom": (ODOMETRY, [(EPOCH + k * STEP + 999, message(k)) for k in range(start, start + count)])}


def track(log, **options):
    return uv.track(EXAMPLES / "odometry.toml", log, "box", **options)


def assert_same(a, b):
    assert np.array_equal(a.time, b.time) and np.array_equal(a.lo, b.lo) and np.array_equal(a.hi, b.hi)


@pytest.mark.parametrize(("kind", "little_endian"), [*((kind, True) for kind in KINDS), ("mcap", False)])
def test_fields_behind_others_of_any_size(tmp_path, monkeypatch, kind, little_endian):
    monkeypatch.setattr(bags, "BATCH_MESSAGES", 7)
    rng = np.random.default_rng(0)

    def some(make):
        return [make() for _ in range(rng.integers(4))]

    def tag():
        return {"name": "é" * rng.integers(6), "id": some(lambda: rng.integers(99)), "range": rng.normal()}

    messages = [
        {
            **{"flag": k % 2 == 1, "empty": some(rng.normal), "small": -k, "words": some(lambda: "abc")},
            **{"pair": [tag(), tag()], "large": 2**63 + 4096 * k, "last": -3, "fixed": [1, 2, k / 4]},
            "groups": some(lambda: {"tags": some(tag)}),
        }
        for k in range(40)
    ]
    topics = {"/a": ("lab/msg/Mixed", [(EPOCH + k, own) for k, own in enumerate(messages)])}
    path = write(tmp_path / "b", kind, topics, little_endian=little_endian)

    def at(value, *steps):
        try:
            return at(value[steps[0]], *steps[1:]) if steps else float(value)
        except IndexError:
            return math.nan

    paths = {
        **{name: (name,) for name in ("flag", "small", "large", "last")},
        **{"empty[-2]": ("empty", -2), "fixed[2]": ("fixed", 2), "pair[1].id[1]": ("pair", 1, "id", 1)},
        "groups[1].tags[-1].range": ("groups", 1, "tags", -1, "range"),
    }
    stamps, lines, values = read(path, {f"c{k}": text for k, text in enumerate(paths)}, time="received")
    assert stamps == [EPOCH + k for k in range(40)] and lines == [*range(1, 41)]
    expected = [[at(message, *steps) for steps in paths.values()] for message in messages]
    np.testing.assert_allclose(values, expected, rtol=0, atol=3e-7)
    _, lines, values = read(path, {"r": "groups[0].tags[:].range", "s": "small"}, time="received")
    tags = [(k, own) for k, m in enumerate(messages) for group in m["groups"][:1] for own in group["tags"]]
    assert lines == [k + 1 for k, _ in tags] and values.tolist() == [[own["range"], -k] for k, own in tags]


@pytest.mark.parametrize(
    ("kind", "compression"),
    [("ros1", "BZ2"), ("ros1", "LZ4"), ("sqlite", "FILE"), ("sqlite", "MESSAGE"), ("mcap", "STORAGE")],
)
def test_compressed_bags(tmp_path, kind, compression):
    run = track(write(tmp_path / "b", kind, driving(), compression))
    assert_same(run, track(write(tmp_path / "plain", "ros1", driving())))
    assert run.steps == 20 and run.lo[-1, 0] < 1.9 < run.hi[-1, 0] < 2.01


@each_kind
def test_bare_and_split_files(tmp_path, kind):
    whole, folder = track(write(tmp_path / "whole", kind, driving(22))), tmp_path / "split"
    folder.mkdir()
    for k in range(count := 11 if kind == "ros1" else 2):  # 10 sorts before 2
        path = write(tmp_path / f"run_{k}", kind, driving(22 // count, 22 // count * k))
        path = path if kind == "ros1" else next(path.glob("run*"))
        last = shutil.copy(path, folder / f"run_{k}{path.suffix}")
    assert_same(track(folder), whole)
    assert track(last).steps == 22 // count
    with pytest.raises(uv.InputError, match="will not write over it"):
        track(folder, output=last)
    last.rename(last.with_stem("other"))
    with pytest.raises(uv.InputError, match=f"there are {count} bags.*give one"):
        track(folder)


def test_results_may_be_kept_in_a_bags_folder(tmp_path):
    path = write(tmp_path / "b", "mcap", driving())
    assert_same(*(track(path, output=path / "out.csv") for _ in range(2)))
    with pytest.raises(uv.InputError, match="will not write over it"):
        track(path, output=path / "metadata.yaml")


def test_stamps_are_exact_and_sorted(tmp_path):
    stamps = [EPOCH + 5, EPOCH + 1, 0, EPOCH + 3]
    path = write(tmp_path / "b", "ros1", {"/a": points(stamps)})
    assert read(path, {"x": "point.x"})[:2] == ([EPOCH + 1, EPOCH + 3, EPOCH + 5], [2, 4, 1])
    assert uv.track(model({"x": "point.x"}), path, "box").skipped == [
        f"{path}, topic /a, message 3 had no time"
    ]
    assert read(path, {"x": "point.x"}, time="received")[0] == [EPOCH + k * STEP for k in range(4)]
    assert read(path, {"x": "point.y"}, time={"column": "point.x", "unit": "ms"})[0][3] == 3 * 10**6


def test_stamps_of_zero(tmp_path):
    path = write(tmp_path / "b", "mcap", {"/a": points([0, 0]), "/sim": points([0, STEP])})
    assert read(path, {"x": "point.x"})[0] == [EPOCH, EPOCH + STEP]
    assert read(path, {"x": "point.x"}, topic="sim")[0] == [0, STEP]
    with pytest.raises(uv.InputError, match=r'every header.stamp.*is zero.*time = "received"'):
        read(path, {"x": "point.x"}, time="header.stamp")
    topics = driving()
    topics["/odom"][1][4][1]["header"] = header(0)
    with pytest.raises(uv.InputError, match=r'message 5 has a stamp of zero.*time = "received"'):
        track(write(tmp_path / "c", "mcap", topics))


def test_simulated_stamps_are_not_mixed_with_the_recorders_clock(tmp_path):
    commands = "std_msgs/msg/Float64", [(EPOCH, {"data": 1})]
    path = write(tmp_path / "b", "ros1", {"/a": points([STEP, 2 * STEP]), "/u": commands})
    files = {"u": {"topic": "/u"}, "a": {"topic": "/a", "columns": {"x": "point.x"}}}
    system = {"start": {"s": {}}, "motion": {"s": "s + dt * data"}, "inputs": ["u"]}
    system |= {"sensors": {"a": {"x": "s + e"}}, "noise": {"e": {"within": [-1, 1]}}}
    with pytest.raises(uv.InputError, match=r'topic /u has no stamps.*time = "received"'):
        uv.track(uv.System(**system, files=files), path, "box")
    files["a"]["time"] = "received"
    assert uv.track(uv.System(**system, files=files), path, "box").steps == 2


def test_ranges_are_widened_as_float32_and_missing_without_an_echo(tmp_path):
    ranges = [1.7, math.inf, math.nan, 0.0, np.finfo("f4").max, 20.0]
    scan = {"header": header(EPOCH), "range_min": 0.1, "range_max": 12, "ranges": ranges}
    path = write(tmp_path / "b", "sqlite", {"/a": ("sensor_msgs/msg/LaserScan", [(EPOCH, scan)])})
    (rows,) = Log(model({f"r{k}": f"ranges[{k}]" for k in range(7)}), path).sensors[0].chunks
    lo, hi = rows.values[0].T
    assert lo[0] < 1.7 < hi[0] < lo[0] + 3e-7
    assert np.isnan(lo[[1, 2, 3, 4, 5, 6]]).all()


def test_no_fix_is_no_reading(tmp_path):
    fixes = [(EPOCH + k, {"status": {"status": k - 1}, "latitude": 42.0 * k}) for k in range(2)]
    path = write(tmp_path / "b", "ros1", {"/a": ("sensor_msgs/msg/NavSatFix", fixes)})
    np.testing.assert_array_equal(read(path, {"latitude": "latitude"})[2], [[math.nan], [42]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_angles_hold_those_of_every_quaternion_within_a_last_place(dtype):
    rng = np.random.default_rng(1)
    angles = rng.uniform(-math.pi, math.pi, (3, 90)) * [[1], [0.5], [1]]
    angles[1, :30], angles[2, 30:40] = math.pi / 2 - np.logspace(-3, -1, 30), math.pi
    parts = (np.array(quaternion(*angles)) * rng.choice([-1e-30, 1, 3, 1e30], 90)).astype(dtype)
    bounds = [euler(name, parts) for name in ("roll", "pitch", "yaw")]
    moved = np.nextafter(parts, rng.choice([-np.inf, np.inf], parts.shape).astype(dtype))
    with mpmath.workdps(50):
        for k, row in enumerate(moved.T.tolist()):
            x, y, z, w = mpmath.matrix(row) / mpmath.norm(mpmath.matrix(row))
            roll = mpmath.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
            yaw = mpmath.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
            for exact, own in zip((roll, mpmath.asin(2 * (w * y - z * x)), yaw), bounds, strict=True):
                assert any(own[k, 0] <= exact + turn * 2 * mpmath.pi <= own[k, 1] for turn in (-1, 0, 1))
    assert np.median(np.diff(bounds[2])[30:]) < 200 * np.finfo(dtype).eps
    np.testing.assert_allclose(np.cos(np.mean(bounds, axis=2) - angles), 1, atol=1e-6)
    undefined = np.array([[0, 0, 0, 0], [0, 1, 0, 1], [0, 0, np.nan, 1], [0, 0, np.inf, 1]], dtype)
    assert np.isnan(euler("yaw", undefined.T)).all()


@each_kind
def test_one_frame_of_tf(tmp_path, kind):
    def link(child, k):
        move = {"translation": {"x": k}, "rotation": {"w": 1}}
        return {
            "header": header(EPOCH + k) | {"frame_id": "odom"},
            "child_frame_id": child,
            "transform": move,
        }

    links = [[link("laser", 9), link("/base", 1)], [link("laser", 8)], [link("base", 2)]]
    messages = [(EPOCH + 99 + k, {"transforms": own}) for k, own in enumerate(links)]
    path = write(tmp_path / "b", kind, {"/a": ("tf2_msgs/msg/TFMessage", messages)})
    columns = {"x": "transforms[:].transform.translation.x", "t": "yaw(transforms[:].transform.rotation)"}
    stamps, lines, values = read(
        path, columns, where={"child_frame_id": "base", "header": {"frame_id": "odom"}}
    )
    assert (stamps, lines, values.tolist()) == ([EPOCH + 1, EPOCH + 2], [1, 3], [[1, 0], [2, 0]])
    with pytest.raises(uv.InputError, match=r"mixes the frames base, laser.*where = "):
        read(path, columns)
    with pytest.raises(uv.InputError, match=r"nothing in .* matches; there child_frame_id is base, laser"):
        read(path, columns, where={"child_frame_id": "bass"})


def test_arrays_side_by_side(tmp_path):
    joints = [{"name": ["a", "b"], "position": [1, 2], "velocity": [3]}, {"name": ["b"], "position": [5]}]
    path = write(tmp_path / "b", "mcap", {"/a": ("sensor_msgs/msg/JointState", [*enumerate(joints)])})
    values = read(path, {"p": "position[:]", "v": "velocity[:]"}, where={"name[:]": "b"})[2]
    np.testing.assert_array_equal(values, [[2, math.nan], [5, math.nan]])


DETECTIONS = """
[state]
s = { within = [0, 9] }
[noise]
e = { within = [-0.5, 0.5] }
[tables]
posts = { key = "post" }
[sensors.tags]
range = "posts.x - s + e"
[files.tags]
topic = "/tags"
columns = { post = "tags[:].id[0]", range = "tags[:].range" }
"""


@pytest.mark.parametrize(("kind", "beside"), [("ros1", "log"), ("sqlite", "."), ("mcap", "log")])
def test_detections_with_a_table_and_a_conflict(tmp_path, kind, beside):
    (tmp_path / "log").mkdir()
    (tmp_path / beside / "posts.csv").write_text("post,x\n7,10\n8,20\n")
    (file := tmp_path / "m.toml").write_text(DETECTIONS)
    seen = [[(7, 8.2), (8, 17.8)], [], [(7, 8.0), (8, 90.0)]]
    tags = [{"tags": [{"id": [post], "range": r} for post, r in own]} for own in seen]
    path = write(tmp_path / "log" / "b", kind, {"/tags": (TAGS, [*enumerate(tags)])})
    report = uv.infer(file, path).report()
    assert report.bounds["s"] == pytest.approx((1.7, 2.3)) and "message 3, row 2" in report.json()
    file.write_text(DETECTIONS + '[motion]\ns = "s"')
    for log in (path, path.parent):
        run = uv.track(file, log, "box")
        assert f"{path}, topic /tags, message 3" in str(run.conflicts[0])
        assert [run.lo[-1, 0], run.hi[-1, 0]] == pytest.approx([1.7, 2.3])


def test_a_trajectory_uses_each_row_of_a_message(tmp_path):
    tags = {"tags": [{"range": 1.0}, {"range": 1.9}]}
    path = write(tmp_path / "b", "ros1", {"/a": (TAGS, [(EPOCH, tags)])})
    assert 1.4 <= uv.trajectory(model({"r": "tags[:].range"}), path).estimate[0, 0] <= 1.5


def test_truth_from_a_topic(tmp_path):
    path = write(tmp_path / "b", "mcap", driving())
    run = track(path, truth="/odom")
    assert run.score.steps == 20 and run.score.inside == 1
    assert run.truth[-1] == pytest.approx([1.9, 0, 2 * math.atan(0.001)])
    settings = {"files.truth": {"topic": "/odom", "columns": {"y": "twist.twist.linear.x"}}}
    assert (
        uv.track(uv.load(EXAMPLES / "odometry.toml", set=settings), path, "box", truth=path).score.inside == 0
    )
    with pytest.raises(uv.InputError, match=r"\[files.truth\], write topic.*/odom \(Odometry\)"):
        track(path, truth=path)


@each_kind
@pytest.mark.parametrize("share", [0, 0.3, 0.6, 0.99])
def test_truncated_bags(tmp_path, kind, share):
    path = write(tmp_path / "b", kind, driving(100))
    file = path if kind == "ros1" else next(path.glob("b*"))
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    remedy = {"ros1": "rosbag reindex", "sqlite": r"\.recover", "mcap": "mcap recover"}[kind]
    for log in {path, file}:
        with pytest.raises(uv.InputError, match=f"truncated or damaged.*{remedy}"):
            track(log)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("DELETE FROM messages WHERE id > 15", "5 of the messages that it lists are missing"),
        ("UPDATE messages SET data = substr(data, 1, 99) WHERE id = 4", "message 4: this is not a nav_msgs"),
        ("UPDATE messages SET data = x'' WHERE id = 20", "message 20: this is not a nav_msgs"),
        ("UPDATE message_definitions SET encoded_message_definition = 'Odometry o'", "30 levels deep"),
        ("UPDATE message_definitions SET encoded_message_definition = 'a/B c'", "does not define a/msg/B"),
        ("UPDATE message_definitions SET encoded_message_definition = '?'", "cannot be read"),
    ],
)
def test_damaged_contents(tmp_path, change, message):
    path = write(tmp_path / "b", "sqlite", driving())
    database = sqlite3.connect(next(path.glob("*.db3")), isolation_level=None)
    database.execute(change)
    database.close()
    with pytest.raises(uv.InputError, match=message):
        track(path)


@pytest.mark.parametrize(
    ("text", "file", "message"),
    [
        ("x", {"topic": "/odon"}, r"no topic '/odon' .did you mean '/odom'.*: /odom \(Odometry\)"),
        ("twist.linear.x", {}, r"a.columns.c: .*has twist, covariance; did you mean 'twist.twist.linear.x'"),
        ("pose.pose.orientation", {}, r"several values.*yaw\(pose.pose.orientation\)"),
        ("yaw(pose.pose)", {}, "needs a quaternion; did you mean 'pose.pose.orientation'"),
        ("pose.covariance", {}, r"is an array; write pose.covariance\[0\]"),
        ("pose.covariance[36]", {}, "only 36 items"),
        ("2 * pose.covariance[0]", {}, "leave arithmetic to the formulas"),
        ("child_frame_id", {}, "message 1: 'base' in column 'c' is not a number"),
        ("pose.covariance[0]", {"where": {"child_frame_id": 1}}, "text in quotes"),
    ],
)
def test_mistakes_in_the_model(tmp_path, text, file, message):
    path = write(tmp_path / "b", "mcap", {"/odom": (ODOMETRY, [(EPOCH, {"child_frame_id": "base"})])})
    with pytest.raises(uv.InputError, match=message):
        read(path, {"c": text}, **{"topic": "/odom", **file})


def test_definitions_in_idl_or_not_in_the_bag(tmp_path):
    path = write(tmp_path / "b", "sqlite", {"/a": ("geometry_msgs/msg/Point", [(EPOCH, {"y": 2.5})])})
    struct = "module geometry_msgs { module msg { struct Point { double a; double b[2]; }; }; };"
    database = sqlite3.connect(next(path.glob("*.db3")), isolation_level=None)
    change = "UPDATE message_definitions SET encoding = 'ros2idl', encoded_message_definition = ?"
    database.execute(change, ["=" * 80 + "\nIDL: geometry_msgs/msg/Point\n" + struct])
    assert read(path, {"c": "b[0]"})[2].tolist() == [[2.5]]
    database.execute("DELETE FROM message_definitions")
    database.close()
    assert read(path, {"c": "y"})[2].tolist() == [[2.5]]


def test_a_recording_that_was_not_closed(tmp_path):
    file = next(write(tmp_path / "b", "sqlite", driving()).glob("*.db3"))
    database = sqlite3.connect(file, isolation_level=None)
    database.executescript("PRAGMA journal_mode = WAL; DELETE FROM messages WHERE id = 1")
    with pytest.raises(uv.InputError, match="PRAGMA wal_checkpoint"):
        track(file)
    database.close()
    assert track(file).steps == 19


def test_a_bags_model_takes_live_rows_and_exported_fields():
    system = model({"x": "point.x"}, time="header.stamp")
    live = uv.Filter(system, "box")
    live.add("a", {"x": 3.0}, time=1)
    run = uv.track(system, {"a": {"header.stamp": [1], "point.x": [3.0]}}, "box")
    assert live.lo[0] == run.lo[0, 0] == pytest.approx(2.5)


def test_a_missing_extra(tmp_path, monkeypatch):
    path = write(tmp_path / "b", "ros1", driving())
    monkeypatch.setitem(sys.modules, "rosbags.rosbag1", None)
    with pytest.raises(uv.InputError, match=r"needs rosbags.*pip install .*\[ros\]"):
        track(path)


@pytest.mark.parametrize(("name", "bag"), [("husky", "husky.bag"), ("odometry", "neato")])
def test_real_bags_give_what_csv_does(shared, tmp_path, name, bag):
    def value(message, text):
        if text.startswith("yaw"):
            q = message.pose.pose.orientation
            return math.atan2(2 * (q.w * q.z + q.x * q.y), q.w**2 + q.x**2 - q.y**2 - q.z**2)
        return float(eval(f"message.{text}"))

    system, path = uv.load(EXAMPLES / f"{name}.toml"), shared / "bags" / bag
    with AnyReader([path], default_typestore=STORES[True]) as reader:
        for key in (*system.inputs, *system.sensors):
            file = system.files[key]
            fields = {c: c for c in ("latitude", "longitude") if key == "gps"} | file.fields
            lines = [",".join(["time", *fields])]
            for connection, _, raw in reader.messages(reader.topics[file.topic].connections):
                message = reader.deserialize(raw, connection.msgtype)
                time = f"{message.header.stamp.sec}.{message.header.stamp.nanosec:09}"
                lines.append(",".join([time, *(repr(value(message, text)) for text in fields.values())]))
            (tmp_path / f"{key}.csv").write_text("\n".join(lines))
    run, expected = (uv.track(system, log, "box") for log in (path, tmp_path))
    assert np.array_equal(run.time, expected.time) and not run.conflicts
    np.testing.assert_allclose([run.lo, run.hi], [expected.lo, expected.hi], rtol=0, atol=1e-12)
