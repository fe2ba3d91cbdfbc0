"""`python -m fleetvet.verify`: `fleetvet verify` for a container that has only torch, numpy and PyYAML."""

import argparse
import shlex
import sys
from pathlib import Path

from fleetvet.support.errors import exit_on_error
from fleetvet.verify.report import verify_and_report
from fleetvet.verify.request import DEFAULT_DEADLINE, DEFAULT_OUT, HELP, request_from_options


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m fleetvet.verify", description="Verify this machine's devices.")
    for repeatable in ("device", "suite", "case", "bundle", "tool"):
        parser.add_argument(f"--{repeatable}", action="append", help=HELP[repeatable])
    parser.add_argument("--expect-devices", type=int, metavar="N", help=HELP["expect_devices"])
    parser.add_argument("--soak", type=float, default=0.0, metavar="SECONDS", help=HELP["soak"])
    parser.add_argument("--seed", type=int, help=HELP["seed"])
    parser.add_argument("--deadline", type=float, default=DEFAULT_DEADLINE, metavar="SECONDS", help=HELP["deadline"])
    parser.add_argument("--passive", action="store_true", help=HELP["passive"])
    parser.add_argument("--node", help=HELP["node"])
    parser.add_argument("--out", type=Path, default=Path(DEFAULT_OUT), metavar="DIR", help=HELP["out"])
    return parser


def main() -> int:
    options = vars(build_parser().parse_args())
    out, program = options.pop("out"), f"{shlex.quote(sys.executable)} -m fleetvet.verify"
    try:
        with exit_on_error():
            return verify_and_report(request_from_options(**options, program=program), out)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
