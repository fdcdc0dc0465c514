"""Maps as users give them: in files, under each engine, in networks, and exported."""

import json
import math
import pickle

import numpy as np
import pytest
import shapely
from floor_plans import HOLES, MODEL, OUTLINE, TURNS, drive, floor
from set_cases import CASES, FRAMES, inside, some

import uvar as uv

SHAPE = shapely.Polygon(OUTLINE, HOLES)
SQUARE = [[0, 0], [4, 0], [4, 4], [0, 4]]
POSES, LOG = drive(25)
LOST = {"state.x.within": [-50, 50], "state.y.within": [-50, 50], "state.theta.within": [-4, 4]}


@pytest.fixture
def model(tmp_path):
    (tmp_path / "floor.geojson").write_text(shapely.to_geojson(SHAPE))
    (tmp_path / "model.toml").write_text(MODEL)
    return tmp_path / "model.toml"


def holds(run, poses):
    poses = np.where(run.angles, run.lo + (poses - run.lo) % math.tau, poses)
    return ((run.lo <= poses) & (poses <= run.hi)).all()


def feature(geometry):
    return {"type": "Feature", "properties": {}, "geometry": geometry and geometry.__geo_interface__}


def test_every_source_gives_the_same_polygon(tmp_path):
    label = shapely.Point(1, 1)
    collection = {"type": "FeatureCollection", "features": [*map(feature, (label, None, SHAPE))]}
    sources = [SHAPE, shapely.force_3d(SHAPE.reverse()), shapely.MultiPolygon([SHAPE]), collection, floor()]
    found = [*map(uv.Polygon, sources), uv.Polygon(np.repeat(OUTLINE, 2, axis=0), HOLES)]
    found.append(uv.Polygon(SHAPE.exterior.coords, [ring.coords for ring in SHAPE.interiors]))
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "floor.GeoJSON").write_text(json.dumps(collection), encoding=encoding)
        found.append(uv.load(tmp_path / "floor.GeoJSON"))
    for polygon in found:
        assert polygon.to_shapely().equals(SHAPE) and polygon.ray(1, 2.5, 0) == 1
        assert [shapely.LinearRing(ring).is_ccw for ring in polygon.rings] == [True, False, False]


def test_rooms_that_touch_or_overlap_are_joined():
    rooms = shapely.GeometryCollection(
        [shapely.box(0, 0, 2, 2), shapely.box(2, 0, 4, 2), shapely.box(3, 1, 6, 3)]
    )
    assert uv.Polygon(rooms).ray(1, 1.5, 0) == 5 and uv.Polygon(rooms).volume() == pytest.approx((13, 13))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            ([[0, 0], [2, 2], [2, 0], [0, 2]],),
            r"cross or touch at \(1, 1\); .* make_valid".replace(" make", ".make"),
        ),
        ((SQUARE, [[[5, 5], [6, 5], [6, 6]]]), r"a hole lies outside the outline, at \(5, 5\); move"),
        ((SQUARE, [[[1, 1], [2, 2], [1, 1]]]), "hole 1 has 2 distinct vertices; give at least 3"),
        (([[0, 0], [1, math.nan], [2, 0]],), r"the outline, vertex 2: .* \[1, nan\]; correct"),
        (([[0, 0], [1, "a"], [2, 0]],), "the outline, vertex 2"),
        (([[0, 0], [1, 1], [2, 2]],), "not valid"),
        (([],), "has 0 distinct vertices"),
        ((3,), "expected a list of vertices"),
        (("floor.geojson",), "use uv.load"),
        ((shapely.Polygon(),), "there is no polygon"),
        (
            ({"type": "FeatureCollection", "features": [feature(SHAPE), feature(SHAPE.exterior)]},),
            "feature 2: a Line",
        ),
        (
            ({"type": "MultiPolygon", "coordinates": [[SQUARE], [SQUARE[:2]]]},),
            "polygon 2: the outline has 2",
        ),
        (({"type": "Feature", "geometry": {"type": "Polygon"}},), 'needs a list of "coordinates"'),
    ],
)
def test_an_invalid_polygon_is_explained(given, message):
    with pytest.raises(uv.InputError, match=message):
        uv.Polygon(*given)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("floor.geojson", "flor.geojson", "line 3, maps.floor.path: .*flor.geojson: No such file"),
        ("floor.geojson", "model.toml", r"model.toml, line 2: .* save the map again as GeoJSON"),
        ('["x", "y"]', '["x", "z"]', "maps.floor.always: there is no state 'z'"),
        ('["x", "y"]', '["x", "theta"]', "two states, which cannot be angles"),
        ('["x", "y"]', "false", "name the map's two states"),
        ("[4.5, 5.5]", "[13, 14]", "x and y start outside the map"),
        ("ray(floor", "ray(flor", "there is no map 'flor' .* did you mean 'floor'"),
        ("ray(floor, ", "floor.ray(", r"write a ray as ray\(MAP, x, y, angle\)"),
        ("theta + 1.5", "theta / 2", "not periodic in the angle 'theta'"),
        ("+ dw", "+ floor", "'floor' is a map"),
    ],
)
def test_a_wrong_model_file_is_explained(model, old, new, message):
    model.write_text(MODEL.replace(old, new))
    with pytest.raises(uv.InputError, match=message):
        uv.load(model)


def test_the_map_is_not_overwritten(model):
    with pytest.raises(uv.InputError, match=r"floor\.geojson"):
        uv.track(model, LOG, "box", output=model.parent / "floor.geojson")


@pytest.mark.parametrize("engine", ["sets", "box", "zonotope", "ellipsoid"])
def test_set_engines_find_a_lost_robot_and_export_its_sets(model, engine):
    run = uv.track(uv.load(model, set=LOST if engine == "sets" else {}), LOG, engine, keep=True)
    assert holds(run, POSES) and not run.conflicts and np.median(run.hi - run.lo, axis=0).max() < 0.2
    for pose, cells, lo, hi in zip(POSES, run.sets, run.lo, run.hi, strict=True):
        shape = cells.to_shapely([0, 1])
        assert cells.contains(pose) and shape.covers(shapely.Point(pose[:2]))
        assert shape.area <= 1.001 * np.prod((hi - lo)[:2])


def test_smoothing_narrows_it(model):
    plain, smooth = (uv.track(model, LOG, smooth=smooth) for smooth in (False, True))
    assert holds(smooth, POSES) and (smooth.hi - smooth.lo).sum() < (plain.hi - plain.lo).sum()


@pytest.mark.parametrize("engine", ["particle", "ekf", "ukf", "histogram"])
def test_probabilistic_engines_follow_the_robot(model, engine):
    starts = {f"state.{name}.mean": value for name, value in zip(("x", "y", "theta"), POSES[0], strict=True)}
    starts |= {f"state.{name}.sigma": 0.05 for name in ("x", "y", "theta")} | {"noise.e.sigma": 0.04}
    log = {name: column[:8] for name, column in LOG.items()}
    run = uv.track(uv.load(model, set=starts), log, engine, particles=500 if engine == "particle" else None)
    assert np.median(np.abs(run.estimate - POSES[:8])[:, :2]) < 0.03
    assert ("only to the map's bounding box" in uv.summary(run)) == engine.endswith("kf")


@pytest.mark.parametrize("engine", ["sets", "box", "zonotope", "ellipsoid", "particle", "histogram"])
def test_a_map_alone_bounds_a_walk(engine):
    """The corridor bends, so that reading x tells y."""
    corridor = shapely.LineString([(0, 0), (5, 0), (10, 5)]).buffer(0.5, cap_style="flat")
    system = uv.System(
        start=uv.Box([0, -9], [1, 9]),
        motion=lambda p: p + uv.Box([0.8, -1.5], [1.2, 1.5]),
        sensors={"east": lambda p: p[0] + uv.Box(-0.1, 0.1)},
        always=corridor,
    )
    east = np.arange(0.5, 9)
    run, north = uv.track(system, {"east": east}, engine), np.maximum(east - 5, 0)
    assert holds(run, np.column_stack([east, north])) and (run.hi - run.lo)[:, 1].max() < 2.2


def test_python_says_what_the_file_does_at_map_offsets(model):
    offset = 5400123.41
    far, noise = floor(1, offset), uv.Box(-0.02, 0.02)

    def motion(x, y, theta):
        speed = 0.2 + noise
        return x + speed * np.cos(theta), y + speed * np.sin(theta), theta + 0.14 + noise

    system = uv.System(
        start={
            "x": uv.Box(offset + 4.5, offset + 5.5),
            "y": uv.Box(offset + 0.5, offset + 1.5),
            "theta": uv.Box(-0.2, 0.2),
        },
        motion=motion,
        sensors={"d": lambda x, y, theta: far.ray(x, y, theta + np.array(TURNS)) + uv.Box(-0.05, 0.05)},
        always={("x", "y"): far},
        angles=["theta"],
    )
    run = uv.track(pickle.loads(pickle.dumps(system)), {"d": np.column_stack([*LOG.values()])})
    near = uv.track(model, LOG)
    assert holds(run, np.add(POSES, [offset, offset, 0]))
    assert np.median(run.hi - run.lo, axis=0) == pytest.approx(np.median(near.hi - near.lo, axis=0), rel=0.1)


@pytest.mark.parametrize("engine", ["sets", "particle"])
def test_a_saved_filter_resumes_only_in_the_same_map(model, engine):
    options = {"particles": 500} if engine == "particle" else {}
    model.write_text(MODEL.replace("shared = false", "sigma = 0.04, shared = false"))
    live, saved = uv.Filter(uv.load(model), engine, **options), model.parent / "filter.uvar"
    for k in range(4):
        if k == 2:
            uv.save(live, saved)
            live = uv.load(saved)
        live.add("scan", {name: column[k] for name, column in LOG.items()}, time=k)
    assert live.estimate == pytest.approx(POSES[3], abs=0.1)
    (model.parent / "floor.geojson").write_text(shapely.to_geojson(shapely.Polygon(OUTLINE, HOLES[:1])))
    with pytest.raises(uv.InputError, match="model"):
        uv.load(saved)


def test_a_plot_draws_the_map(model):
    run = uv.track(model, LOG, "box")
    (walls,) = (line for line in uv.plot(run).axes[0].lines if line.get_label() == "map")
    assert {*OUTLINE, *HOLES[1]} <= {*map(tuple, walls.get_xydata())}
    assert run.maps[0].axes == (0, 1) and len(run.maps[0].rings) == 3
    assert uv.plot(SHAPE).axes[0].get_xlim()[1] > 12


@pytest.mark.parametrize("engine", ["sets", "probable"])
def test_a_static_model_keeps_to_its_map(engine):
    system = uv.System(
        start={"x": {}, "y": {}},
        sensors={"d": {"d": "ray(room, x, y, 0) + e"}},
        noise={"e": {"within": [-0.5, 0.5]}},
        maps={"room": {"polygon": [[0, 0], [4, 0], [0, 4]], "always": ["x", "y"]}},
    )
    report = uv.infer(system, {"d": [3.0]}, engine).report()
    bounds, walls = report.bounds, uv.plot(report).axes[0].collections[-1].get_paths()[0]
    assert walls.vertices[:3].tolist() == [[0, 0], [4, 0], [0, 4]]
    assert np.array([*bounds.values()]) == pytest.approx(
        np.array([[0, 1.5]] * 2), abs=0.02 if engine == "sets" else 0.2
    )


def test_networks_of_a_system_keep_to_its_map():
    triangle = uv.Polygon([[0, 0], [4, 0], [0, 4]])
    system = uv.System(
        uv.Box([0, 0], [9, 9]),
        lambda p: p + uv.Box(0, 1),
        {"e": lambda p: p[0] + uv.Box(-0.5, 0.5)},
        always=triangle,
    )
    posterior = uv.infer(system.unroll(2), {"e_1": 3.0})
    assert posterior.set("p_1").bounds().hi == pytest.approx([3.5, 1.5], abs=0.02)
    best = uv.trajectory(system, {"e": [3.0, 3.5]}).estimate
    assert (best.sum(axis=1) <= 4 + 1e-6).all()


def test_a_shapely_geometry_is_accepted_as_a_set():
    box, net = uv.Box([10, 4], [20, 20]), uv.Network()
    net.add("p", SHAPE)
    net.add("q", lambda p: p + shapely.box(0, 0, 1, 1))
    given = uv.infer(net, {"p": shapely.box(10, 4, 20, 20)})
    for both in (box & SHAPE, SHAPE & box, given.set("p")):
        assert both.bounds().hi == pytest.approx([12, 5], abs=0.01)
    assert given.set("q").bounds().hi == pytest.approx([13, 6], abs=0.01)
    assert (SHAPE | box).contains([1, 1]) and uv.product(SHAPE, box).dimension == 4


def test_a_network_estimates_a_point_from_rays():
    room, net = floor(), uv.Network()
    net.add("p", room & uv.Box([4, 0], [7, 4]))
    net.add("d", lambda p: room.ray(*p, np.array([0, -1.2])) + uv.Box(-0.1, 0.1))
    assert uv.infer(net, {"d": room.ray(5, 1, [0, -1.2])}).point_estimate()["p"] == pytest.approx(
        [5, 1], abs=1e-3
    )


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("frame", FRAMES)
def test_every_set_exports_as_an_enclosure(name, frame):
    case, (s, o) = CASES[name], FRAMES[frame]
    found = json.loads(json.dumps(case.make(s, o).to_geojson()))
    shape = shapely.geometry.shape(found)
    assert found["properties"] == {"kind": "outer"} and shape.is_valid
    assert shapely.covers(shape, shapely.points(some(inside(case), 300) * s + o)).all()
    assert -1e-7 < shape.area / s**2 - case.area < (1.5 if name == "paving" else 0.05)
    assert shapely.get_num_geometries(shape) == case.pieces


def test_exports_of_shadows_and_of_flat_empty_and_endless_sets():
    cube = uv.Box([0, 1, 2], [1, 3, 2])
    assert cube.to_shapely([1, 0]).bounds == pytest.approx((1, 0, 3, 1), abs=1e-8)
    assert shapely.geometry.shape(cube.project([0, 2])).covers(shapely.LineString([(0, 2), (1, 2)]))
    assert uv.Box.empty(2).to_shapely().is_empty and not hasattr(cube, "__geo_interface__")
    assert (floor() | uv.Box([20, 0], [21, 1])).to_shapely().covers(SHAPE)
    for values, message in ((cube, "needs two of this set's 3 axes"), (uv.Polytope([1, 1], 0), "unbounded")):
        with pytest.raises(uv.InputError, match=message):
            values.to_shapely()


@pytest.mark.parametrize("spelling", ["network", "static"])
def test_a_region_whose_heading_crosses_pi_is_one_component(spelling):
    tunnel = uv.Polygon([(0, -4), (3, -4), (3, 0), (12, 0), (12, 7), (9, 7), (9, 3), (0, 3)])
    beams, model = np.radians([90, 0, -90]), uv.Network()

    def scan(x, y, heading):
        return tunnel.ray(x, y, heading + beams) + uv.Box(-0.3, 0.3)

    readings = tunnel.ray(1.6, 1.4, 0.05 + beams)
    if spelling == "static":
        start = {"x": {}, "y": {}, "heading": uv.angle()}
        posterior = uv.infer(uv.System(start, sensors={"d": scan}, always=tunnel), {"d": [readings]})
    else:
        model.add(["x", "y"], tunnel)
        model.add("heading", uv.angle())
        model.add("d", scan)
        posterior = uv.infer(model, {"d": readings})
    parts = posterior.set("x", "y", "heading", resolution=0.05).components()
    poses = [1.6, 1.4, 0.05], [10.4, 1.6, 0.05 - math.pi], [10.4, 1.6, 3.14]
    held = sorted([part.contains(pose) for pose in poses] for part in parts)
    assert held == [[False, True, True], [True, False, False]]
    assert len(posterior.set("heading", resolution=0.05).components()) == 2


def test_headings_that_a_finite_node_chooses_join_across_pi():
    net = uv.Network()
    net.add("side", uv.Finite([-1, 0, 1]))
    net.add("heading", lambda side: uv.angle(3 * side + uv.Box(-0.2, 0.2)))
    assert len(uv.infer(net, {}).set("heading").components()) == 2


@pytest.mark.parametrize("capped", [lambda d: np.minimum(d, 8), lambda d: np.where(d < 8, d, 8)])
def test_estimates_take_a_capped_ray_that_meets_no_wall(capped):
    crate, net = uv.Polygon([(5, -1), (6, -1), (6, 1), (5, 1)]), uv.Network()

    def scan(p):
        return capped(crate.ray(*p, np.array([0, 1.5]))) + uv.Box(-0.1, 0.1)

    net.add("p", start := uv.Box([-1, -0.5], [1, 0.5]))
    net.add("d", scan)
    assert uv.infer(net, {"d": [5, 8]}).point_estimate()["p"] == pytest.approx([0, 0], abs=1e-3)
    system = uv.System(start, lambda p: p + uv.Box([0.2, -0.1], [0.4, 0.1]), {"d": scan})
    assert uv.trajectory(system, {"d": [[5, 8], [4.7, 8]]}).estimate[:, 0] == pytest.approx(
        [0, 0.3], abs=1e-3
    )


def test_always_takes_geojson_and_start_says_that_it_does_not():
    given, start = feature(SHAPE), {"x": {}, "y": {}}
    for always in (given, {("x", "y"): given}):
        assert len(uv.System(start, always=always).confines[0].rings) == 3
    with pytest.raises(uv.InputError, match=r"start needs a Box.*always="):
        uv.System(floor())
