"""Time whole commands, the first time and later, and then on a very long log. Print two tables.

    python benchmarks/commands.py [--shared ../shared] [--repeats 5] [--rows 10000000]

It needs two idle cores. Each first run starts with no compiled kernels. Later runs give the least of the
repeats. The long log has one state, with half of its rows inputs and half readings.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
COMMANDS = [
    "--help",
    "demo",
    "track shared/models/woods.toml shared/logs/woods -o out.csv --plot out.png",
    "track shared/models/woods.toml shared/logs/woods -o out.csv --engine box",
    "track shared/models/milk.toml shared/logs/milk -o out.csv",
    "track shared/models/milk.toml shared/logs/milk -o out.csv --engine kalman",
    "infer examples/stack_up.toml",
    "infer shared/models/misra1a.toml shared/fits/misra1a.csv",
    "infer shared/networks/alarm.bif --given HRBP=HIGH",
]


def timed(command, kernels):
    """Wall and CPU seconds, and the peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "uvar", *command.split()],
        env=os.environ | {"NUMBA_CACHE_DIR": str(Path(kernels).resolve())},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def write_log(rows, stride):
    """A robot that rocks on the milk model's rail. A stride other than 1 scatters the rows."""
    rng, steps = np.random.default_rng(0), rows // 2
    Path("long/landmarks.csv").write_text("landmark,x\n1,4\n")
    with open("long/odometry.csv", "w") as odometry, open("long/readings.csv", "w") as readings:
        odometry.write("time,v\n")
        readings.write("time,landmark,range\n")
        for first in range(0, steps, 100_000):
            t = np.arange(first, min(first + 100_000, steps)) * stride % steps / 10
            np.savetxt(odometry, np.c_[t, np.cos(t + 0.05)], "%.1f,%.4f")
            np.savetxt(readings, np.c_[t, 4 - np.sin(t) + rng.uniform(-0.05, 0.05, len(t))], "%.1f,1,%.4f")


def main(shared, repeats, rows):
    Path("shared").symlink_to(shared)
    Path("examples").symlink_to(ROOT / "examples")
    print("| Command | First run, s | Its CPU, s | Later runs, s |\n|---|---|---|---|")
    for k, command in enumerate(COMMANDS):
        wall, cpu, _ = timed(command, f"kernels{k}")
        later = min(timed(command, f"kernels{k}")[0] for _ in range(repeats))
        print(f"| `uvar {command}` | {wall:.1f} | {cpu:.1f} | {later:.2f} |", flush=True)

    print(f"\n| {rows:,} rows | Engine | Wall, s | CPU, s | Memory, MB |\n|---|---|---|---|---|")
    Path("long").mkdir()
    for order, stride, engines in ("Sorted", 1, ["box", "kalman"]), ("Unsorted", 7919, ["kalman"]):
        write_log(rows, stride)
        for engine in engines:
            track = f"track shared/models/milk.toml -o out.csv --engine {engine}"
            timed(f"{track} shared/logs/milk", "kernels")
            wall, cpu, memory = timed(f"{track} long", "kernels")
            print(f"| {order} | `{engine}` | {wall:.1f} | {cpu:.1f} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments = parser.parse_args()
    shared = arguments.shared.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(shared, arguments.repeats, arguments.rows)
