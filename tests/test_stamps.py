"""Time stamps keep every digit, however they are written."""

import io
import random
import re
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import uvar as uv

EPOCH = 1_700_000_000  # 2023-11-14T22:13:20Z


def clock(unit=None):
    """Its state is the time since the first row."""
    return uv.System(
        {"x": uv.Box(0, 0)}, {"x": "x + dt"}, inputs=["ticks"], files={"ticks": {"time": {"unit": unit}}}
    )


@pytest.fixture
def track(tmp_path):
    def track(stamps, unit=None, **options):
        (tmp_path / "ticks.csv").write_text("time,n\n" + "".join(f'"{stamp}",1\n' for stamp in stamps))
        return uv.track(clock(unit), tmp_path, "box", **options)

    return track


def assert_gap(run, gap):
    assert Fraction(run.lo[-1, 0]) <= Fraction(gap) <= Fraction(run.hi[-1, 0])
    assert run.hi[-1, 0] - run.lo[-1, 0] < 1e-13 * float(gap) + 1e-17


@pytest.mark.parametrize(
    ("first", "second", "unit", "gap"),
    [
        ("1700000000.001", "1700000000.002", None, "0.001"),
        ("1700000000.0000001", "1700000000.0000002", None, "1e-7"),
        ("1.700000000001e9", "17000000000.02E-1", None, "0.001"),
        ("1700000000001", "1700000000002.5", "ms", "0.0015"),
        ("1700000000000001", "1700000000000003", "us", "2e-6"),
        ("1700000000999999999", "1700000001000000000", "ns", "1e-9"),
        ("1700000000000", "1700000000001", "s", "1"),
        ("-0.0005", "+.00025", None, "0.00075"),
        ("2023-12-31T23:59:59.999999999Z", "2024-01-01T00:00:00Z", None, "1e-9"),
        ("2024-03-31T01:59:59+01:00", "2024-03-31T03:00:00+02:00", None, "1"),
        ("2024-02-28 23:59:59.5", "2024-03-01 00:00:00", None, "86400.5"),
        ("1969-12-31T23:59:59.9995", "1970-01-01T00:00:00.0005", None, "0.001"),
        ("2024-01-01", "2024-01-03", None, "172800"),
    ],
)
def test_differences_are_exact(track, first, second, unit, gap):
    assert_gap(track([first, second], unit), gap)


@pytest.mark.parametrize(
    "stamp",
    [
        "2023-11-14T22:13:20.5Z",
        "2023-11-14t22:13:20,5z",
        "2023-11-14 22:13:20.500 UTC",
        "2023-11-15 3:43:20.5 +0530",
        "2023/11/14 22:13:20.5",
        "14.11.2023 22:13:20.5",
        "20231114T221320.5Z",
    ],
)
def test_spellings_of_one_time(track, stamp):
    assert track([stamp]).time.tolist() == [EPOCH + 0.5]


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        (["01/02/2024 10:00"], "line 2: '01/02/2024 10:00' in column 'time' could have its day or its month"),
        (["2024-01-01T10:00:00Z", "2024-01-01T11:00:00"], "line 3: '2024-01-01T11:00:00' in column 'time'"),
        (["2024-02-28", "2024-02-30"], "line 3: '2024-02-30' in column 'time' is not an ISO 8601 time"),
        (["2024-01-01T00:00:00.0000000001"], "with at most 9 decimals"),
        (["9999-01-01T00:00:00"], "line 2"),
        (["0", "noon"], "line 3: 'noon' in column 'time' is neither a number nor"),
        (["1700000000000"], "line 2: '1700000000000' in column 'time' is too large a time; give its unit"),
        (["1e400"], "too large a time"),
    ],
)
def test_an_unclear_time_is_refused(track, stamps, message):
    with pytest.raises(uv.InputError, match=re.escape(message)):
        track(stamps)


def test_local_times_are_not_lined_up_with_epoch_times():
    system = uv.System({"x": {}}, sensors={"a": "x", "b": "x"})
    log = {"a": {"time": ["2023-11-14T22:13:20"], "a": [1]}, "b": {"time": [EPOCH], "b": [1]}}
    with pytest.raises(uv.InputError, match="cannot be lined up"):
        uv.track(system, log, "box")
    log["a"]["time"] = ["2023-11-14T22:13:20Z"]
    assert uv.track(system, log, "box").time.tolist() == [EPOCH]


@pytest.mark.parametrize(
    ("stamps", "unit", "gap"),
    [
        (np.array([1700000000.001, 1700000000.002]), None, "0.001"),
        (np.float32([100.1, 100.2]), None, "0.1"),
        (np.longdouble([1, 2.5]), None, "1.5"),
        (EPOCH * 10**9 + np.array([1, 2]), "ns", "1e-9"),
        (np.ma.array(EPOCH * 10**9 + np.array([1, 2, 3]), mask=[0, 0, 1]), "ns", "1e-9"),
        (np.array([EPOCH * 10**9, EPOCH * 10**9 + 7], "datetime64[ns]"), None, "7e-9"),
        (np.array([3, 5], "timedelta64[m]"), None, "120"),
    ],
)
def test_times_in_arrays(stamps, unit, gap):
    assert_gap(uv.track(clock(unit), {"ticks": {"time": stamps}}, "box"), gap)


def test_a_date_beyond_nanoseconds_is_refused():
    with pytest.raises(uv.InputError, match="does not fit"):
        uv.track(clock(), {"time": np.array(["2000", "3000"], "datetime64[s]")}, "box")


@pytest.mark.parametrize("origin", [0, EPOCH])
def test_random_stamps_are_sorted_and_written_back_exactly(track, origin):
    rng, output = random.Random(origin), io.BytesIO()
    stamps = [origin + Decimal(rng.randint(-9999, 9999)).scaleb(-rng.randint(0, 15)) for _ in range(500)]
    run, ordered = track(stamps, output=output), sorted(set(stamps))
    assert [Decimal(line.split(",")[0]) for line in output.getvalue().decode().split()[1:]] == ordered
    assert run.time.tolist() == [float(stamp) for stamp in ordered]
    for lo, hi, stamp in zip(run.lo[:, 0], run.hi[:, 0], ordered, strict=True):
        assert Fraction(lo) <= Fraction(stamp) - Fraction(ordered[0]) <= Fraction(hi)
