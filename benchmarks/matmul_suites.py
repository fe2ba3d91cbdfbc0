"""The wall time of a whole verification, beside its floor: starting Python and importing torch."""

import argparse
import subprocess
import sys
import tempfile
import time

from fleetvet.records import Finding
from fleetvet.verify.events import Device
from fleetvet.verify.hardware import use_full_precision
from fleetvet.verify.matmul.check import check_cases
from fleetvet.verify.matmul.suites import load_suite


def seconds_of(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def seconds_of_cases(suite, device):
    """The suite alone, in a process that has started: without the models, the memory test and the measurements."""
    use_full_precision()
    start = time.perf_counter()
    events = list(check_cases(Device(device), load_suite(suite), 0, ""))
    assert not [event for event in events if isinstance(event, Finding) and event.severity != "info"]
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["quick"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as out:
        verify = ["-m", "fleetvet.verify", "--device", options.device, "--out", out, "--suite"]
        commands = {"import torch": ["-c", "import torch"], **{suite: [*verify, suite] for suite in options.suites}}
        print(f"{options.device:16}{f'seconds, best of {options.runs}':>20}")
        for name, command in commands.items():
            print(f"{name:16}{min(seconds_of(*command) for _ in range(options.runs)):20.2f}")
    for suite in options.suites:
        print(f"{f'{suite}, cases':16}{seconds_of_cases(suite, options.device):20.2f}")


if __name__ == "__main__":
    main()
