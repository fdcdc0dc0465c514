"""Time writing reports and opening them in headless Chromium, and print a table.

    python benchmarks/report.py [--shared ../shared] [--keep FOLDER]

Writing is in CPU seconds, with kernels already loaded. The browser's are those of the page's process.
`--keep` leaves the reports there, each with a screenshot.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import uvar as uv

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))
from browsing import chromium, draw_all, opened, slide  # noqa: E402

LOGS = [
    ("woods", "woods"),
    ("mrclam6-robot3", "mrclam"),
    ("mrclam6-robot3", "mrclam-outliers"),
    ("milk", "milk"),
]
ROWS, MOVES = 100_000, 10


def circling(wild):
    """A robot that hears one of four beacons at each step, with so many wild ranges."""
    rng, steps = np.random.default_rng(0), np.arange(ROWS)
    time, theta, omega = 1.7e9 + steps / 8, steps / 80, np.full(ROWS, 0.1)
    place = np.cumsum(moves := np.exp(1j * theta) / 8) - moves
    beacons = np.array([-15 - 5j, 15 - 5j, 15 + 25j, -15 + 25j])[steps % 4]
    ranges = abs(beacons - place) + rng.uniform(-0.3, 0.3, ROWS)
    ranges[rng.choice(ROWS, wild, replace=False)] += 8
    near = {"within": [-1, 1], "mean": 0, "sigma": 0.5}
    system = uv.System(
        {"x": near, "y": near, "theta": near | {"angle": True}},
        {
            "x": "x + dt * (cos(theta) + w)",
            "y": "y + dt * (sin(theta) + w)",
            "theta": "theta + dt * (omega + w)",
        },
        {"radio": {"range": "hypot(east - x, north - y) + e"}},
        inputs=["odometry"],
        noise={"w": {"within": [-0.05, 0.05], "shared": False}, "e": {"within": [-0.4, 0.4]}},
    )
    radio = {"time": time, "range": ranges, "east": beacons.real, "north": beacons.imag}
    truth = {"time": time, "x": place.real, "y": place.imag, "theta": theta}
    return system, {"odometry": {"time": time, "omega": omega}, "radio": radio}, truth


def cases(shared):
    for name, model in LOGS if (shared / "logs").is_dir() else ():
        log = shared / "logs" / name
        yield f"{name} {model}", uv.load(shared / "models" / f"{model}.toml"), log, log / "truth.csv", "sets"
    for engine, wild in ("sets", 0), ("sets", 300), ("ekf", 0):
        yield f"{ROWS} rows {wild} wild", *circling(wild), engine


def timed(*arguments, **options):
    start = time.process_time()
    uv.track(*arguments, overview=True, **options)
    return time.process_time() - start


def browsed(browser, path, screenshot):
    """The time to open it, and to move the slider once."""
    with opened(browser, path) as page:
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable")

        def clock():
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(own["value"] for own in metrics if own["name"] == "ProcessTime")

        page.wait_for_timeout(300)
        opening = clock()
        for frame in range(MOVES):
            slide(page, 50 * frame)
        moving = (clock() - opening) / MOVES
        if screenshot:
            draw_all(page)
            page.screenshot(path=path.with_suffix(".png"), full_page=True)
    return opening, moving


def main(shared, keep):
    print("| Log | Engine | Tracking, s | With a report, s | MB | Opening, s | A move of the slider, ms |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for name, system, log, truth, engine in cases(shared):
            path = Path(keep or folder).resolve() / f"{name} {engine}.html".replace(" ", "_")
            first, plain, whole = (
                timed(system, log, engine, truth=truth, report=own) for own in (path, None, path)
            )
            opening, moving = browsed(browser, path, bool(keep))
            print(
                f"| {name} | {engine} | {plain:.2f} | {min(first, whole):.2f} "
                f"| {path.stat().st_size / 1e6:.1f} | {opening:.1f} | {1000 * moving:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    parser.add_argument("--keep", type=Path, help="a folder for the reports and their screenshots")
    arguments = parser.parse_args()
    main(arguments.shared, arguments.keep)
