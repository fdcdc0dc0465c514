"""An executor of local processes.

In Python's own, one dead process fails every task, a running task cannot be stopped, and each process runs
the caller's script again and starts a thread for every core.
"""

import contextlib
import gc
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


class Processes(ThreadPoolExecutor):
    """Each thread feeds a process of its own, and starts another if that dies."""

    def __init__(self, count: int | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        super().__init__(count or cores)
        self._children: dict[int, subprocess.Popen[bytes]] = {}
        self._is_killed = False

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._call, (fn, args, kwargs))

    def kill(self) -> None:
        self._is_killed = True
        children = [*self._children.values()]
        for child in children:
            child.kill()
        for child in children:
            child.wait(0.5)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait, cancel_futures=cancel_futures)
        for child in self._children.values():
            _close(child)

    def _call(self, task: object) -> Any:
        own = threading.get_ident()
        if own not in self._children and not self._is_killed:
            self._children[own] = python("from uvar.api.fleet.processes import serve; serve()")
        if self._is_killed:
            raise ChildProcessError("it was stopped")
        child: Any = self._children[own]
        try:
            pickle.dump(task, child.stdin)
            child.stdin.flush()
            result, error = pickle.load(child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            code = _close(self._children.pop(own))
            raise ChildProcessError(f"signal {-code}" if code < 0 else f"exit code {code}") from None
        if error:
            raise error
        return result


def python(code: str) -> subprocess.Popen[bytes]:
    """Run code in another Python, which finds the same packages and has one thread."""
    return subprocess.Popen(
        [sys.executable, "-Pc", code],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )


def _close(child: subprocess.Popen[bytes]) -> int:
    with contextlib.suppress(OSError), child:
        child.kill()
    return child.wait()


def serve() -> None:
    """Run the tasks on standard input. When that closes, the parent is gone, so stop even in mid-task."""
    answers, tasks = open(os.dup(1), "wb"), queue.SimpleQueue[Any]()
    os.dup2(2, 1)  # a library may print
    gc.set_threshold(50_000)  # as in the command

    def listen() -> None:
        try:
            while True:
                tasks.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        function, args, kwargs = tasks.get()
        try:
            answer = pickle.dumps((function(*args, **kwargs), None))
        except Exception as error:
            answer = pickle.dumps((None, error))
        answers.write(answer)
        answers.flush()
