"""The `fleetvet` command."""

import argparse
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from fleetvet.support.errors import exit_on_error


def main() -> None:
    """`health` runs before every job, and typer alone takes longer to start than all of its work."""
    if sys.argv[1:2] == ["health"] and (options := health_options(sys.argv[2:])) is not None:
        with exit_on_error():
            from fleetvet.nodes.health import report_health

            sys.exit(report_health(**options))
    from fleetvet import cli

    cli.main()


def health_options(words: list[str]) -> dict[str, Any] | None:
    """Those of cli/health.py. None for --help or a mistake, which are left to it."""
    parser = argparse.ArgumentParser(
        add_help=False, allow_abbrev=False, exit_on_error=False, argument_default=argparse.SUPPRESS
    )
    for flag in ("--drain", "--acknowledge"):
        parser.add_argument(flag, action="store_true")
    for name, kind in {"--deadline": float, "--node": str, "--spec": str, "--config": Path}.items():
        parser.add_argument(name, type=kind)
    with suppress(argparse.ArgumentError):
        options, others = parser.parse_known_args(words)
        return None if others else vars(options)
    return None


if __name__ == "__main__":
    main()
