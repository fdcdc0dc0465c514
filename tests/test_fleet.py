"""Many logs: local processes, other executors and a Dask cluster, each against `track` on one log."""

import dataclasses
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import filelock
import numpy as np
import pytest
from click.testing import CliRunner
from test_cli import LOG, MODEL, WILD

import uvar as uv
from uvar.api.fleet import verb
from uvar.api.fleet.job import Outcome
from uvar.cli.fleet import _table
from uvar.cli.main import app

TABLED = MODEL.replace('"north + e"', '"north + interp(0, bias.x, bias.y) + e"') + "[tables]\nbias = {}\n"
LONG = "time,y\n" + "".join(f"{k},5400123.{k % 7}\n" for k in range(100_000))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write({"m.toml": MODEL, "a/gnss.csv": LOG, "b/gnss.csv": WILD})


@pytest.fixture
def command(monkeypatch):
    """On threads, as each process takes a second to start."""

    class Threads(ThreadPoolExecutor):
        def kill(self):
            pass

    monkeypatch.setattr(verb, "Processes", Threads)
    return lambda text: CliRunner().invoke(app, ["track", *text.split()], catch_exceptions=False)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def fleet(logs="ab", system="m.toml", folder="out", **options):
    with ThreadPoolExecutor(2) as threads:
        return uv.track_many(system, [*logs], folder, threads, **options)


def statuses(*arguments, **options):
    return [own.status for own in fleet(*arguments, **options)]


def assert_as_serial(outcomes, **options):
    for own in outcomes:
        uv.track("m.toml", own.log, output="serial.csv", **options)
        assert own.files[0].read_bytes() == Path("serial.csv").read_bytes()
    kept = {path.name for own in outcomes for path in own.files}
    records = {f"{own.files[0].stem}.json" for own in outcomes}
    assert {path.name for path in Path("out").rglob("*")} - {"lock", ".uvar"} == kept | records


class Fatal(int):
    """A seed that kills each worker that it reaches, while there are files in a folder to use up."""

    def __getstate__(self):
        for fuse in Path(self.fuses).iterdir() if os.getpid() != self.home else ():
            fuse.unlink()
            os._exit(9)
        return vars(self)


def fatal(times):
    write({f"fuses/{k}": "" for k in range(times)})
    seed = Fatal()
    seed.fuses, seed.home = os.path.abspath("fuses"), os.getpid()
    return seed


def test_a_bad_log_does_not_stop_the_rest(command):
    write({"c/gnss.csv": LOG + "soon,1,2\n"})
    result = command("m.toml a absent b c -o out")
    rows = [line.split() for line in result.stderr.splitlines()]
    assert result.exit_code == 2 and result.stdout == ""
    assert rows[1:5] == [
        ["a", "tracked", "10", "0", "out/a.csv"],
        ["absent", "refused"],
        ["b", "tracked", "10", "1", "out/b.csv"],
        ["c", "refused"],
    ]
    assert "gnss.csv, line 12: the row has 3 cells" in result.stderr
    assert sorted(os.listdir("out")) == [".uvar", "a.csv", "b.csv"]


def test_one_log_is_a_fleet_if_the_output_is_written_as_a_folder(command):
    assert command("m.toml a -o out/").exit_code == 0 and Path("out/a.csv").is_file()


def test_a_name_that_does_not_print_keeps_to_its_row():
    lines = _table([Outcome("new\nline", "tracked", files=[Path("new\nline.csv")])]).splitlines()
    assert lines[1].split() == [r"'new\nline'", "tracked", "0", "0", r"'new\nline.csv'"]


def test_a_rerun_skips_and_still_reports_conflicts(command):
    first, made = command("m.toml a b -o out"), os.stat("out/b.csv")
    again = command("m.toml a b -o out")
    assert first.exit_code == again.exit_code == 3 and os.stat("out/b.csv").st_ino == made.st_ino
    assert again.stderr == first.stderr.replace("tracked", "skipped") and "line 6" in again.stderr
    assert command("m.toml a -o out").exit_code == 0
    assert "1 tracked" in command("m.toml a -o out --set noise.e.within=[-1,1]").stderr


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        ({"m.toml": TABLED.replace("0.01", "0.02")}, "ab"),
        ({"bias.csv": "x,y\n0,0\n1,2\n"}, "ab"),
        ({"a/bias.csv": "x,y\n0,0.1\n1,1\n"}, "a"),  # it hides the one beside the model
        ({"a/gnss.csv": LOG.replace("3.4\n", "3.5\n")}, "a"),
        ({"b/truth.csv": "time,north\n0,1\n"}, "b"),
        ({"out/a.csv": "time,north"}, "a"),
        ({"out/.uvar/b.json": '{"key": "'}, "b"),
        ({"a/notes.txt": "windy"}, ""),
    ],
)
def test_a_rerun_tracks_just_what_has_changed(change, redone):
    truth = "time,north\n0,5400123.42\n"
    write({"m.toml": TABLED, "bias.csv": "x,y\n0,0\n1,1\n", "a/truth.csv": truth, "b/truth.csv": truth})
    assert [own.inside for own in fleet(truth="truth.csv")] == [1, 1]
    write(change)
    outcomes = fleet(truth="truth.csv")
    assert "".join(own.log for own in outcomes if own.status != "skipped") == redone
    assert_as_serial(outcomes)


def test_options_and_systems_count_as_changes():
    for options in [{}, {"every": 0.5}, {"engine": "box"}, {"set": {"noise.e.within": [-1, 1]}}]:
        assert statuses("a", **options) + statuses("a", **options) == ["tracked", "skipped"]
    for last in (9, 9 + 1e-12):  # which print alike
        assert statuses("a", ahead=np.array([2.0, last])) == ["tracked"]
    for width in (1, 2):
        systems = [uv.load("m.toml", set={"noise.w.within": [-width, width]}) for _ in range(2)]
        assert [statuses("a", system) for system in systems] == [["tracked"], ["skipped"]]


def test_each_log_has_its_own_truth_picture_and_report():
    write(
        {
            "x.csv": LOG,
            "y.csv": LOG,
            "x-true.csv": "time,north\n0,5400123.42\n",
            "y-true.csv": "time,north\n0,1\n",
        }
    )
    options = {"truth": "{log}-true.csv", "plot": "svg", "report": "html"}
    outcomes = fleet(["x.csv", "y.csv"], **options)
    assert [(own.inside, own.files[1]) for own in outcomes] == [
        (1, Path("out/x.svg")),
        (0, Path("out/y.svg")),
    ]
    os.remove("out/y.svg")
    assert statuses(["x.csv", "y.csv"], **options) == ["skipped", "tracked"]
    assert "<svg" in Path("out/y.svg").read_text() and "y.csv" in Path("out/y.html").read_text("utf-8")


def test_logs_of_one_name_never_share_a_file():
    logs = ["mon/run", "tue/RUN", "mon/run.csv", "mon-run", "wed/x.1", "wed/x.2"]
    for k, log in enumerate([*logs, "thu/x.1"]):
        write({log if log.endswith("csv") else f"{log}/gnss.csv": LOG + f"{k + 1},5400123.4\n"})
    first = fleet([*logs, "./mon/run/"])
    later = fleet(["thu/x.1", "tue/RUN"])
    assert [own.files[0].name for own in later] == ["thu-x.1.csv", "tue-RUN.csv"]
    assert len({str(own.files[0]).lower() for own in first + later}) == 7 and later[1].status == "skipped"
    assert_as_serial(first + later)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m.toml a b", "need -o FOLDER"),
        ("m.toml a b -o -", "need -o FOLDER"),
        ("m.toml a b -o out.csv", "give their folder"),
        ("m.toml a b -o m.toml", "cannot write in this folder"),
        ("m.toml a b -o a", "one of the logs"),
        ("m.toml a/gnss.csv b -o a", "one of the logs"),
        ("absent.toml a b -o out", "absent.toml: No such file"),
        ("m.toml a b -o out --engine boxx", "did you mean 'box'"),
        ("m.toml a b -o out --plot pictures/a.png", "only an ending such as png"),
        ("m.toml a b -o out --format parqet", "did you mean 'parquet'"),
        ("m.toml a b -o out --workers 2 --cluster x", "cannot go with"),
    ],
)
def test_what_is_wrong_for_all_is_said_once(command, text, message):
    result = command(text)
    assert result.exit_code == 2 and message in result.stderr and result.stderr.count("\n") == 1
    assert Path("a/gnss.csv").read_text() == LOG


@pytest.mark.parametrize("address", ["127.0.0.1", "tcp://127.0.0.1:99999", "bad://127.0.0.1:0"])
def test_a_malformed_address_is_refused(command, address):
    pytest.importorskip("distributed")
    result = command(f"m.toml a b -o out --cluster {address}")
    assert result.exit_code == 2 and "as tcp://HOST:PORT" in result.stderr


def test_a_fault_is_told_from_bad_input(command, monkeypatch):
    monkeypatch.setattr("uvar.views.summary.summary", lambda run: "" if run.conflicts else 1 / 0)
    result = command("m.toml a b absent -o out")
    assert result.exit_code == 1 and "a: ZeroDivisionError" in result.stderr
    assert sorted(os.listdir("out")) == [".uvar", "b.csv"]


def test_a_table_is_never_written_over():
    write({"m.toml": TABLED, "bias.csv": "x,y\n0,0\n1,1\n", "bias/gnss.csv": LOG})
    assert "this run reads that file" in fleet(["bias"], folder=".")[0].error
    assert Path("bias.csv").read_text() == "x,y\n0,0\n1,1\n"


def test_one_fleet_at_a_time_writes_in_a_folder():
    write({"out/.uvar/drafts-old/a.csv": "time"})
    with filelock.FileLock("out/.uvar/lock"), pytest.raises(uv.InputError, match="another fleet"):
        fleet()
    assert_as_serial(fleet())


@pytest.mark.parametrize(
    ("change", "message"),
    [({"build": "older"}, "another version of uvar"), ({"drafts": Path("elsewhere")}, "workers must share")],
)
def test_a_worker_needs_the_same_version_and_files(change, message):
    class Remote(ThreadPoolExecutor):
        def submit(self, function, job):
            return super().submit(
                function, job if isinstance(job, str) else dataclasses.replace(job, **change)
            )

    with Remote() as remote, pytest.raises(uv.InputError, match=message):
        uv.track_many("m.toml", ["a"], "out", remote)


def test_a_dead_local_process_costs_no_log():
    outcomes = uv.track_many("m.toml", ["a", "b"], "out", workers=1, seed=fatal(1))
    assert os.listdir("fuses") == []
    assert_as_serial(outcomes)


def test_a_log_that_always_kills_its_worker_fails_alone(monkeypatch):
    seed, job = fatal(5), verb.Job

    def poisoned(log, model, settings, options, *rest):
        return job(log, model, settings, options | {"seed": seed} if log.name == "b" else options, *rest)

    monkeypatch.setattr(verb, "Job", poisoned)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        bad, good = uv.track_many("m.toml", ["b", "a"], "out", pool)
    assert (bad.status, bad.error) == ("failed", "its worker was lost twice: exit code 9")
    assert_as_serial([good])


def is_drafted(pattern, has_ended):
    """Wait for a command to be in the middle of a file."""
    while not (found := any(Path().glob(pattern))) and not has_ended():
        time.sleep(0.01)
    return found


def has_draft(pid):
    import psutil  # which comes with Dask

    return any(".c.csv." in file.path for file in psutil.Process(pid).open_files())


def start(text):
    command = [sys.executable, "-m", "uvar", "track", *text.split()]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def test_a_dask_worker_is_killed_midway(command):
    distributed = pytest.importorskip("distributed")
    write({"c/gnss.csv": LONG})
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        ThreadPoolExecutor(1) as thread,
    ):
        running = thread.submit(command, f"m.toml b c -o out --cluster {cluster.scheduler_address}")
        assert is_drafted("out/.uvar/drafts-*/*/.c.csv.*", running.done), running.result().stderr
        (busy,) = (own for own in cluster.scheduler.workers.values() if has_draft(own.pid))
        os.kill(busy.pid, signal.SIGKILL)
        assert "2 tracked." in running.result().stderr and running.result().exit_code == 3
        assert busy.address not in cluster.scheduler.workers
    assert_as_serial(fleet("bc"))


@pytest.mark.parametrize(
    ("text", "number"), [("c -o out/c.csv", signal.SIGINT), ("c d -o out --workers 1", signal.SIGTERM)]
)
def test_a_signal_leaves_the_old_file_and_no_draft(text, number):
    write({"c/gnss.csv": LONG, "out/c.csv": "old"})
    shutil.copytree("c", "d")
    with start(f"m.toml {text} --smooth") as command:
        assert is_drafted("out/**/.c.csv.*", lambda: command.poll() is not None), command.stderr.read()
        command.send_signal(number)
        assert command.wait() == 128 + number and "Traceback" not in command.stderr.read()
    assert {path.name for path in Path("out").rglob("*")} - {"lock", ".uvar"} == {"c.csv"}
    assert Path("out/c.csv").read_text() == "old"
