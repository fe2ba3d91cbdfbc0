"""The wall time of a whole verification, beside its floor: starting Python and importing torch."""

import argparse
import subprocess
import sys
import tempfile
import time


def seconds_of(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["quick"])
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as out:
        verify = ["-m", "fleetvet.verify", "--device", options.device, "--out", out, "--suite"]
        commands = {"import torch": ["-c", "import torch"], **{suite: [*verify, suite] for suite in options.suites}}
        print(f"{options.device:16}{'seconds, best of 3':>20}")
        for name, command in commands.items():
            print(f"{name:16}{min(seconds_of(*command) for _ in range(3)):20.2f}")


if __name__ == "__main__":
    main()
