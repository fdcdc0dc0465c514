"""The `uvar` command's entry point."""

import gc

from uvar.stopping import stop_on_signals


def main() -> None:
    stop_on_signals()
    gc.set_threshold(50_000)  # the imports make many objects, and little garbage
    from uvar.cli.main import app

    try:
        app(prog_name="uvar")
    finally:
        gc.freeze()  # or Python spends a quarter of a second on Numba's objects as it exits


if __name__ == "__main__":
    main()
