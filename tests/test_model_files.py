"""Model files: each table and key, the formulas, and the messages for mistakes."""

import math
import pickle
import random
import re
from fractions import Fraction

import numpy as np
import pytest

import uvar as uv

RAIL = """\
[constants]
scale = 2

[state]
x = { within = [-5, 5] }

[noise]
dv = { within = [-0.25, 0.25] }
e = { within = [-0.5, 0.5] }

[motion.wheels]
x = "x + dt * (v + dv)"

[sensors.laser]
range = "scale * x + e"
"""
RAIL_LOG = {"wheels": {"time": [0, 1], "v": [1, 1]}, "laser": {"time": [0], "range": [2]}}


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "m.toml").write_text(text, encoding="utf-8")
        return uv.load(tmp_path / "m.toml", **options)

    return load


def last_bounds(system, log):
    run = uv.track(system, log, "box")
    return np.stack([run.lo[-1], run.hi[-1]], axis=1)


def close(expected):
    return pytest.approx(np.array(expected, dtype=float), abs=1e-9)


def value_of(formula, **known):
    """The bounds of a formula, as the next value of a state."""
    system = uv.System({"out": {}}, {"out": formula})
    log = {"time": [0, 1], **{name: [value] * 2 for name, value in known.items()}}
    return last_bounds(system, log)[0]


@pytest.mark.parametrize("engine", ["box", "sets"])
def test_every_table_and_key(load, tmp_path, engine):
    files = {
        "raw-imu.csv": "stamp,Accel (m/s2)\n1000,2\n2000,2\n",
        "wheels.csv": "time,v\n1,1\n",
        "radio.csv": "time,post,range,accuracy\n1,b,7,0.5\n",
        "meter.csv": "time,volts\n2,3.5\n",
        "posts.csv": "post,x\na,-4\nb,10\n",
        "ocv.csv": "soc,volts\n1,4\n0,3\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    system = load("""
        [constants]
        half = 0.5
        [state]
        x = { within = [0, 9], mean = 3, sigma = 0 }
        soc = { always = [0, 0.55] }
        heading = { angle = true, within = [3, 3.25] }
        [noise]
        unit = { within = [-1, 1], mean = 0, sigma = 0.3, shared = false }
        slip = { within = [-0.125, 0.125], sigma = 0.1, over = "step" }
        [tables]
        posts = { key = "post" }
        ocv = {}
        [define]
        move = "dt * wheels.v + push"
        push = "half * a * dt**2"
        [outputs]
        double = "2 * x"
        back = { is = "heading + pi", angle = true }
        [motion]
        inputs = ["imu", "wheels"]
        x = "x + move + slip"
        [sensors.radio]
        range = "posts.x - x + accuracy * unit"
        [sensors.meter]
        volts = "interp(soc, ocv.soc, ocv.volts) + unit / 8"
        [files.imu]
        path = "raw-imu.csv"
        time = { column = "stamp", unit = "ms" }
        columns = { a = "Accel (m/s2)" }
        max_age = 1
        unknown = { a = [-3, 3] }
    """)
    run = uv.track(pickle.loads(pickle.dumps(system)), tmp_path, engine)
    assert run.names == ["x", "soc", "heading", "double", "back"]
    assert run.time.tolist() == [1, 2]
    lo, hi = np.array([[4.375, 0.375, 3, 8.75, 3 - math.pi], [5.625, 0.55, 3.25, 11.25, 3.25 - math.pi]])
    assert (run.lo[-1] <= lo + 1e-15).all() and (run.hi[-1] >= hi - 1e-15).all()
    assert np.allclose([run.lo[-1], run.hi[-1]], [lo, hi], atol=1e-9 if engine == "box" else 0.02)


def test_the_shared_models_load(shared):
    for name in ("woods", "plaza", "labyrinth", "milk", "mrclam", "misra1a"):
        assert uv.load(shared / "models" / f"{name}.toml").sensors


def test_a_quantity_with_no_within_is_unbounded(load):
    system = load(RAIL, set={"noise.dv": {"sigma": 1, "over": 1}})
    assert last_bounds(system, RAIL_LOG).tolist() == [[-math.inf, math.inf]]


def test_overrides(load):
    changed = {"constants.scale": 1, "motion.wheels.x": "x + jump", "constants.jump": 3}
    assert last_bounds(load(RAIL, set=changed), RAIL_LOG) == close([[4.5, 5.5]])
    with pytest.raises(uv.InputError, match=r"constants\.scal, which nothing uses; did you mean 'scale'"):
        load(RAIL, set={"constants.scal": 1})
    with pytest.raises(uv.InputError, match=r"state\.x\.within \(as overridden\): the bounds are reversed"):
        load(RAIL, set={"state.x.within": [1, 0]})


def test_decimals_are_widened(load):
    """0.1 + 0.2 is 0.3 in decimals, though not in doubles."""
    system = load("""
        [constants]
        c = 1.00000000000000000000001
        [state]
        x = { within = [0.1, 0.1] }
        [outputs]
        tiny = "c - 1"
        [sensors.y]
        y = "x + 0.2"
    """)
    run = uv.track(system, {"y": [0.3]}, "box")
    assert not run.conflicts
    assert Fraction(run.lo[0, 0]) <= Fraction("0.1") <= Fraction(run.hi[0, 0])
    assert run.lo[0, 1] <= 1e-23 <= run.hi[0, 1]


@pytest.mark.parametrize(("sharing", "conflicts"), [("true", 1), ("false", 0)])
def test_shared_noise(load, sharing, conflicts):
    """With one error for both columns, a and b must be equal."""
    system = load(f"""
        [state]
        x = {{ within = [0, 0] }}
        [noise]
        e = {{ within = [-1, 1], shared = {sharing} }}
        [sensors.s]
        a = "x + e"
        b = "x + e"
    """)
    assert len(uv.track(system, {"a": [0.5], "b": [-0.5]}, "box").conflicts) == conflicts


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[-5, 5]", "[5, -5]", "line 5, state.x.within: the bounds are reversed"),
        ("[-5, 5]", "[nan, 5]", "line 5, state.x.within: expected a number"),
        ("[-5, 5]", "[0.5]", "line 5, state.x.within: expected [lo, hi], but got [0.5]"),
        ("[-5, 5]", "[-5, 5], always = [6, 7]", "line 5, state.x: `within` and `always` have no value"),
        ("[-5, 5]", "[-5, 5], sigma = -1", "line 5, state.x.sigma: expected zero or more"),
        ("[-5, 5]", '[-5, 5], angle = "yes"', "line 5, state.x.angle: expected true or false"),
        ("[-5, 5]", "[-5, 5], angle = true", "line 15, sensors.laser.range: the formula is not periodic"),
        ("{ within = [-5, 5] }", "[-5, 5]", "line 5, state.x: expected a table, as in { within"),
        ("x = { within", "x = { witin", "line 5, state.x.witin: unknown key 'witin'; did you mean 'within'"),
        ("x = { within", "x_lo = {}\nx = { within", "line 6, state.x: the result cannot have a column"),
        ("[noise]", "[noises]", "line 7, noises: unknown key 'noises'; did you mean 'noise'"),
        ("[noise]", "[noise", "line 7"),
        ("0.25] }", "0.25], sigma = 1 }", "line 8, noise.dv: the motion uses dt, so this sigma must say"),
        ("0.25] }", "0.25], over = 0 }", "line 8, noise.dv.over: expected a number of seconds above zero"),
        (
            "x + e",
            "x + dv",
            "line 8, noise.dv: 'dv' is in the formulas of x and range, so it must say shared",
        ),
        ("scale = 2", "x = 2", "line 2, constants.x: 'x' is a state, so it cannot also be a constant"),
        ("scale = 2", "dt = 2", "line 2, constants.dt: 'dt' is the time step"),
        ("scale = 2", '"\N{MICRO SIGN}" = 2', "a formula reads '\\xb5' as '\\u03bc'"),
        ("scale = 2", "scale = 2\nv = 1", "line 13, motion.wheels.x: 'v' is a constant and also a column"),
        ("scale = 2", '[define]\na = "b"\nb = "a"', "the definitions form a circle"),
        ("scale = 2", "[tables]\nwheels = {}", "line 3, tables.wheels: 'wheels' is an input file"),
        ("scale = 2", '[outputs]\na = "x + e"', "line 3, outputs.a: an output may use only states and"),
        ("scale = 2", "[files.laser]\nmax_age = 1", "line 3, files.laser.max_age: max_age applies only"),
        ("scale = 2", "[files.lazer]", "line 2, files.lazer: 'lazer' is not among"),
        ("scale = 2", '[files.laser]\ntime = { unit = "m" }', "line 3, files.laser.time.unit: 'm' is not"),
        ("scale = 2", "[files.laser]\nwhere = { id = 1 }", "line 3, files.laser.where: where picks the"),
        ("scale = 2", "[outliers]\nlazer = { at_most = 1 }", "line 3, outliers.lazer: 'lazer' is not among"),
        ('x = "x', 'z = "x', "line 12, motion.wheels.z: there is no state 'z'"),
        ("[motion.wheels]", "[motion]", "line 12, motion.x: unknown name 'v'"),
        ("scale * x", "scal * x", "line 15, sensors.laser.range: unknown name 'scal'"),
        ("scale * x", "x ^ 2", "write a power as **"),
        ("scale * x", "np.sin(x)", "write sin(...) with no prefix"),
        ("scale * x", "sine(x)", "unknown function 'sine'; did you mean 'sin'"),
        ("scale * x", "atan2(x)", "atan2 takes 2 arguments, but got 1"),
        ("scale * x", "where(x > 0 & x < 1, 1, 2)", "& and | join comparisons in brackets"),
        ("scale * x", "posts.x", "unknown table or file 'posts'"),
    ],
)
def test_a_mistake_is_placed_and_explained(load, tmp_path, old, new, message):
    (tmp_path / "wheels.csv").write_text("time,v\n0,1\n")
    (tmp_path / "laser.csv").write_text("time,range\n0,1\n")
    assert old in RAIL
    with pytest.raises(uv.InputError, match=r"m\.toml.*" + re.escape(message)):
        uv.track(load(RAIL.replace(old, new)), tmp_path, "box")


@pytest.mark.parametrize(
    "formula",
    [
        *(f"{name}(a)" for name in ("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "tanh")),
        *(f"{name}(a)" for name in ("sinh", "cosh", "asin", "acos", "atan", "radians", "degrees")),
        *("atan2(a, b)", "hypot(a, b, 2)", "min(a, b, 1)", "max(a, b)", "abs(b)", "pow(a, b)", "-a ** 2"),
        *("b ** 2.0", "a - b / 3 * 1_0.5e-1", "b % (2 * pi)", "1 if b < a <= 1 else 2"),
        *("3 if a > 1 or not b > 0 else 4", "3 if (a > 0) & (b > 0) else 4"),
    ],
)
def test_a_formula_means_what_it_means_in_python(formula):
    lo, hi = value_of(formula, a=0.3, b=-1.7)
    expected = eval(formula, {**vars(math), "a": 0.3, "b": -1.7})
    assert lo <= expected <= hi < lo + 1e-12


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("clip(a, 0, 1)", 1),
        ("sign(-a)", -1),
        ("wrap(a)", 4 - 2 * math.pi),
        ("where(a > 3, 5, 6)", 5),
        ("interp(a, [-2, 6], [0, 1])", 0.75),
        ("interp(a, [0, 1], [0, 2])", 2),
    ],
)
def test_the_other_functions(formula, expected):
    assert value_of(formula, a=4) == close([expected, expected])


@pytest.mark.parametrize(
    ("formula", "is_angle", "periodic"),
    [
        ("sin(2 * a) + tan(a / 2)", False, True),
        ("wrap(a - 1) ** 2", False, True),
        ("1 - a", True, True),
        ("a", False, False),
        ("a / 2", True, False),
        ("sin(a / 2)", False, False),
        ("sin(a * k)", False, False),
        ("where(a > 0, 1, 0)", False, False),
    ],
)
def test_a_formula_must_be_periodic_in_an_angle(formula, is_angle, periodic):
    def build():
        return uv.System({"a": {"angle": True}, "k": {}}, sensors={"y": {"is": formula, "angle": is_angle}})

    if periodic:
        build()
    else:
        with pytest.raises(uv.InputError, match="not periodic in the angle 'a'"):
            build()


@pytest.mark.parametrize(
    "formula",
    [
        "open('ran', 'w')",
        "__import__('pathlib').Path('ran').touch()",
        "exit()",
        "x.__class__.__base__",
        "(lambda: 1)()",
        "[k for k in x]",
        "(k := 1)",
        "sin(*x)",
        "x[0]",
        "x; x",
    ],
)
def test_a_formula_never_runs_code(formula, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(uv.InputError):
        uv.System({"x": {}}, {"x": formula})
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 1_000_001, "over 1,000,000 bytes"),
        ("a." * 400_000 + "a = 1", "line 1: a key may have at most 20 parts"),
        ("a = " + "[" * 100_000, "nested too deeply"),
        ("[state]\n" + "".join(f"x{k} = {{}}\n" for k in range(201)), "at most 200 states"),
        (RAIL + "[define]\n" + "".join(f'd{k} = "d{k + 1}"\n' for k in range(1001)), "at most 1,000 keys"),
        (RAIL.replace("scale * x", "x + " * 6000 + "x"), "longer than 20,000 characters"),
        (RAIL.replace("scale * x", "-" * 10_000 + "x"), "more than 200 operations deep"),
        (RAIL.replace("scale * x", "x + " * 300 + "x"), "more than 200 operations deep"),
        (RAIL.replace("scale * x", "(" * 5000 + "x" + ")" * 5000), "too many nested parentheses"),
    ],
    ids=lambda text: text[:30],
)
def test_limits(load, text, message):
    with pytest.raises(uv.InputError, match=message):
        load(text)


def test_encodings(load, tmp_path):
    (tmp_path / "windows.toml").write_bytes(RAIL.replace("\n", "\r\n").encode("utf-8-sig"))
    assert last_bounds(uv.load(tmp_path / "windows.toml"), RAIL_LOG) == close([[1.5, 2.5]])
    (tmp_path / "wide.toml").write_text(RAIL, encoding="utf-16-le")
    with pytest.raises(uv.InputError, match="not UTF-8"):
        uv.load(tmp_path / "wide.toml")


def test_a_damaged_model_gives_a_result_or_a_message(load):
    rng, tokens = random.Random(0), re.findall(r"\w+|\s+|.", RAIL)
    spare = [
        *tokens,
        *"inf nan 1e999 1e-999 true {} [] [[1]] 1979-05-27 ** % < if is angle sin( interp(".split(),
    ]
    for _ in range(500):
        damaged = [*tokens]
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(damaged))
            damaged[at : at + rng.randint(0, 2)] = [rng.choice(spare)]
        try:
            uv.track(load("".join(damaged)), RAIL_LOG, "box")
        except uv.InputError as error:
            assert "\n" not in str(error)
