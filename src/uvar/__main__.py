"""The `uvar` command's entry point."""

from uvar.stopping import stop_on_signals


def main() -> None:
    stop_on_signals()
    from uvar.cli.main import app

    app(prog_name="uvar")


if __name__ == "__main__":
    main()
