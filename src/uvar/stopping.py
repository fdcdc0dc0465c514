"""Stop a command at once, and leave nothing half done.

Python acts on a signal only between two of its own instructions, and a kernel, a solver or the compiler can
take seconds to return. A `KeyboardInterrupt` can also be lost in their callbacks. So a command does not
unwind: it undoes what is listed here, from another thread if need be, and exits.
"""

import contextlib
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator

_pending: dict[object, Callable[[], object]] = {}


@contextlib.contextmanager
def tidying(undo: Callable[[], object]) -> Iterator[None]:
    """Call `undo` when the block ends, or the command is stopped. It must bear being called twice."""
    _pending[key := object()] = undo
    try:
        yield
    finally:
        undo()
        del _pending[key]


def stop_on_signals() -> None:
    """For the command only, as this takes over the whole process's signals."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())
    for number in signal.Signals:
        if number.name in ("SIGINT", "SIGTERM", "SIGHUP") and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)

    def watch() -> None:
        while signal.getsignal(number := reader.recv(1)[0]) is not _stop:
            pass
        time.sleep(0.1)  # the main thread goes first if it can, as it then starts nothing new
        _stop(number, None)

    threading.Thread(target=watch, daemon=True).start()


def _stop(number: int, _: object) -> None:
    for undo in reversed([*_pending.values()]):
        with contextlib.suppress(Exception):
            undo()
    with contextlib.suppress(OSError):
        if os.isatty(2):
            os.write(2, b"\r\x1b[K\x1b[?25h")  # wipe the progress bar, and show the cursor again
    os._exit(128 + number)
