"""Time the tunnel, rays beside Shapely's, and tracking in floor plans of more and more edges.

    python benchmarks/maps.py

Times are of the processor, with kernels already loaded.
"""

import functools
import itertools
import time

import numpy as np
import shapely

import uvar as uv

BEAMS = np.linspace(0, 2 * np.pi, 8, endpoint=False)
STEPS = 200


def timed(work):
    work()
    start, result = time.process_time(), work()
    return time.process_time() - start, result


def tunnel(*names, resolution=None):
    walls = uv.Polygon([(0, -4), (3, -4), (3, 0), (12, 0), (12, 7), (9, 7), (9, 3), (0, 3)])
    net, beams = uv.Network(), np.radians([90, 0, -90])
    net.add("place", walls)
    net.add("heading", uv.angle())
    net.add("distances", lambda place, heading: walls.ray(*place, heading + beams) + uv.Box(-0.3, 0.3))
    readings = walls.ray(1.6, 1.4, 0.05 + beams) + np.array([0.1, -0.15, 0.05])
    return uv.infer(net, {"distances": readings}).set(*names, resolution=resolution).components()


def hall(side, rng):
    """A square hall with side * side square pillars, turned at random, and none on the robot's circle."""
    centres = 4 * (np.argwhere(np.ones((side, side))) - (side - 1) / 2) + rng.uniform(-1, 1, (side**2, 2))
    centres = centres[np.abs(np.hypot(*centres.T) - 4) > 1]
    turns = rng.uniform(0, 2, (len(centres), 1)) + np.arange(4) * np.pi / 2
    pillars = centres[:, None] + 0.6 * np.stack([np.cos(turns), np.sin(turns)], axis=-1)
    return uv.Polygon(shapely.Polygon(shapely.box(*np.repeat([-1, 1], 2) * (2 * side + 1)).exterior, pillars))


def shapely_rays(floor, poses):
    """With a tree of the edges, and each ray as long as the map."""
    edges = np.concatenate([np.stack([ring, np.roll(ring, -1, axis=0)], axis=1) for ring in floor.rings])
    tree, starts = shapely.STRtree(shapely.linestrings(edges)), poses[:, :2]
    ends = starts + 1.5 * np.ptp(edges) * np.column_stack([np.cos(poses[:, 2]), np.sin(poses[:, 2])])

    def cast():
        rays, found = shapely.linestrings(np.stack([starts, ends], axis=1)), np.full(len(poses), np.inf)
        which, edge = tree.query(rays, "intersects")
        hits = shapely.intersection(rays[which], tree.geometries[edge])
        np.minimum.at(found, which, shapely.distance(shapely.points(starts)[which], hits))
        return found

    return cast


def robot(floor, reach):
    def motion(x, y, theta):
        step = 0.2 + uv.Box(-0.02, 0.02)
        return x + step * np.cos(theta), y + step * np.sin(theta), theta + 0.05 + uv.Box(-0.02, 0.02)

    return uv.System(
        start={
            "x": uv.Box(-reach, reach),
            "y": uv.Box(-4 - reach, -4 + reach),
            "theta": uv.Box(-reach / 3, reach / 3),
        },
        motion=motion,
        sensors={"scan": lambda x, y, theta: floor.ray(x, y, theta + BEAMS) + uv.Box(-0.05, 0.05)},
        always=floor,
        angles=["theta"],
    )


def rows(side, rng):
    floor, theta = hall(side, rng), 0.05 * np.arange(STEPS)
    path = np.cumsum([[0, -4], *(0.2 * np.column_stack([np.cos(theta), np.sin(theta)]))[:-1]], axis=0)
    log = {
        "scan": floor.ray(*path.T[..., None], theta[:, None] + BEAMS) + rng.uniform(-0.05, 0.05, (STEPS, 8))
    }
    poses = np.column_stack([floor.sample(2000, 0), rng.uniform(0, 7, 2000)])
    (ours, found), (theirs, expected) = timed(lambda: floor.ray(*poses.T)), timed(shapely_rays(floor, poses))
    assert np.allclose(found, expected)
    yield f"{len(floor.vertices())} edges: a ray takes {ours * 500:.2f} us, and {theirs * 500:.1f} in Shapely"
    for engine, reach, steps in (
        ("sets", 0.3, STEPS),
        ("sets", 10, STEPS),
        ("box", 0.3, STEPS),
        ("particle", 0.3, 10),
    ):
        system, part = robot(floor, reach), {"scan": log["scan"][:steps]}
        seconds, run = timed(lambda: uv.track(system, part, engine))  # noqa: B023
        held = ((run.lo[:, :2] <= path[:steps]) & (path[:steps] <= run.hi[:, :2])).all(axis=1).mean()
        yield (
            f"  {engine}, from within {reach} m: {seconds / steps * 1e3:.2f} ms a step, "
            f"median width {np.median((run.hi - run.lo)[:, :2]):.3f} m, truth held at {held:.0%}"
        )


if __name__ == "__main__":
    for names, width in itertools.product((["place"], ["place", "heading"]), (0.02, None)):
        seconds, parts = timed(functools.partial(tunnel, *names, resolution=width))
        print(f"The tunnel's {names} at resolution {width}: {len(parts)} components in {seconds:.2f} s")
    for side in (5, 32):
        for row in rows(side, np.random.default_rng(0)):
            print(row, flush=True)
