"""The cache of kernels wherever uvar is installed, and stopping a command."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import numpy as np
import pytest

from uvar import cache
from uvar.compiled import kernel, on_compiling

RACER = """
import sys, numpy as np
from uvar.compiled import _pack
print(flush=True), input()
for value in sys.argv[1:]:
    _pack(space := np.zeros(1, np.int64), eval(value))
    assert space.view(type(eval(value)))[0] == eval(value)
print(sum(_pack.stats.cache_misses.values()))
"""
BUSY = """
import hashlib, pathlib, threading
from uvar.stopping import stop_on_signals, tidying
stop_on_signals()
with tidying((draft := pathlib.Path("draft")).unlink):
    draft.touch()
    threading.Timer(0.05, print).start()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)  # like a kernel, it never looks for a signal
"""


def halve(x):
    return x / 2


def compiles(x=3.0):
    """Does a process that has just started compile it?"""
    compiled = []
    with on_compiling(lambda: compiled.append(True)):
        assert kernel(halve)(x) == x / 2
    return bool(compiled)


@pytest.fixture(autouse=True)
def places(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(cache, "_PACKAGE", tmp_path / "package")
    monkeypatch.setattr(cache, "user_cache_dir", lambda *_: tmp_path / "home")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    monkeypatch.chdir(tmp_path)


def saved(folder):
    return [path for path in Path(folder).rglob("*halve*") if path.suffix != ".lock"]


@pytest.mark.parametrize("blocked", range(4))
def test_the_cache_goes_to_the_first_place_that_can_be_written(blocked):
    names = ["package", "home", "temp"]
    for k, name in enumerate(names):
        Path(name).touch() if k < blocked else Path(name).mkdir()  # even root cannot write under a file
    assert [compiles(), compiles()] == [True, blocked == 3]
    assert [path.parts[0] for path in saved(".")] == names[blocked : blocked + 1]


def test_a_read_only_cache_is_still_read(monkeypatch):
    assert compiles()
    monkeypatch.setattr(cache, "_can_write", lambda folder: False)
    assert not compiles()


@pytest.mark.skipif(os.name == "nt", reason="it needs Unix's permissions")
def test_a_temporary_folder_that_others_can_write_is_not_used():
    Path("package").touch(), Path("home").touch()
    (shared := Path(f"temp/uvar-cache-{os.getuid()}")).mkdir(parents=True)
    shared.chmod(0o777)
    assert compiles() and saved(".") == []


def test_a_damaged_or_stale_file_is_compiled_again(monkeypatch):
    assert compiles(3.0)
    (path,), whole = saved("."), saved(".")[0].read_bytes()
    assert compiles(np.int64(3))
    (other,) = {*saved(".")} - {path}
    flipped = whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:]
    for damaged in (b"", whole[: len(whole) // 2], flipped, other.read_bytes()):
        path.write_bytes(damaged)
        assert [compiles(), compiles()] == [True, False]
    monkeypatch.setattr(cache, "_STAMP", b"other sources")
    assert compiles() and len(saved(".")) == 2


def test_two_first_runs_compile_each_signature_once(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": environment}
    orders = [["7", "0.5", "True"], ["7", "True", "0.5"]]
    racers = [subprocess.Popen([sys.executable, "-c", RACER, *order], **pipes) for order in orders]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    assert sum(int(racer.communicate()[0]) for racer in racers) == 3


@pytest.mark.skipif(os.name == "nt", reason="it needs Unix's signals")
def test_a_command_stops_even_inside_compiled_code():
    with subprocess.Popen([sys.executable, "-uc", BUSY], stdout=subprocess.PIPE) as command:
        command.stdout.readline()
        assert os.listdir() == ["draft"]
        command.send_signal(signal.SIGINT)
        assert command.wait(60) == 130 and os.listdir() == []
