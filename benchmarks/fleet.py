"""Time `uvar track` on eight logs with one worker and with two, start-up included, and print a table.

    python benchmarks/fleet.py [--shared ../shared] [--repeats 3] [--cluster]

It needs two idle cores. Times are the least of the repeats. A cluster is started on loopback, and is
already running when the clock starts.
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FLEETS = {
    "woods": ["woods"] * 8,
    "mrclam": (["mrclam6-robot2", "mrclam6-robot3", "mrclam6-robot5"] * 3)[:8],
    "plaza": ["plaza1"] * 8,
}


@contextlib.contextmanager
def workers(count, on_cluster):
    if not on_cluster:
        yield ["--workers", str(count)]
        return
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield ["--cluster", cluster.scheduler_address]


def timed(arguments, output):
    """Wall and CPU seconds, and what was written."""
    shutil.rmtree(output, ignore_errors=True)
    cpu, wall = sum(os.times()[2:4]), time.perf_counter()
    run = subprocess.run(
        [sys.executable, "-m", "uvar", "track", *arguments, "-o", output], capture_output=True
    )
    wall, cpu = time.perf_counter() - wall, sum(os.times()[2:4]) - cpu
    assert run.returncode in (0, 3), run.stderr.decode()
    return wall, cpu, {file.name: file.read_bytes() for file in output.glob("*.csv")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path(__file__).resolve().parents[2] / "shared")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cluster", action="store_true", help="then CPU is the command's alone")
    options = parser.parse_args()
    print("| Eight logs | One worker, s | Two workers, s | Ratio | CPU with one, s | CPU with two, s |")
    print("|---|---|---|---|---|---|")
    for model, sources in FLEETS.items():
        with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
            logs = [
                shutil.copytree(options.shared / "logs" / s, f"{scratch}/{k}") for k, s in enumerate(sources)
            ]
            arguments = [options.shared / "models" / f"{model}.toml", *logs]
            pools = [stack.enter_context(workers(count, options.cluster)) for count in (1, 2)]
            runs = [timed(arguments + pool, Path(scratch, "out")) for pool in pools * options.repeats]
        assert all(run[2] == runs[0][2] and len(run[2]) == 8 for run in runs)
        one, two, cpu_one, cpu_two = (
            min(run[k] for run in runs[first::2]) for k in (0, 1) for first in (0, 1)
        )
        print(f"| {model} | {one:.2f} | {two:.2f} | {one / two:.2f} | {cpu_one:.2f} | {cpu_two:.2f} |")


if __name__ == "__main__":
    main()
