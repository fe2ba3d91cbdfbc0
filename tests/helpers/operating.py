"""A fleet on a real scheduler, as its operator sees it."""

import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from days import command
from engine import configure

from fleetvet.diagnose.inputs import Inputs
from fleetvet.model.incidents import Event
from fleetvet.pipeline import Run, execute


def ask(*words):
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True).stdout.strip()


def no_worker(job, deadline):
    raise AssertionError("the test went to a Prefect worker")


class Operator:
    """`faults` is the folder that tells the synthetic verifier what is wrong with each node."""

    def __init__(self, folder, nodes, launcher, faults=None, **keys):
        self.folder, self.faults = folder, faults or folder
        python = [sys.executable, str(Path(__file__).with_name("synthetic_verifier.py")), str(self.faults)]
        self.keys = {"verify": {"nodes": nodes, "launcher": launcher, "python": python}, "sources": [], **keys}
        self.configure()

    def configure(self, **keys):
        self.keys |= keys
        self.config = configure(self.folder, **{key: value for key, value in self.keys.items() if value is not None})

    def night(self, change=None):
        inputs = Inputs.load(self.folder / "fleet.yaml")
        self.run = Run(inputs, change=change, carry_over=True, on_worker=no_worker, home=self.folder / "home")
        return execute(self.run).verdicts.verdict

    def repair(self, node):
        """Mends the node, and tests it as `fleetvet after-change` does."""
        (self.faults / f"{node}.wrong").unlink(missing_ok=True)
        return self.night(Event([node], "reseated", datetime.now(UTC), "operator", "change", part="baseboard"))[node]

    def says(self, *words):
        return command(*words, "--config", self.folder / "fleet.yaml")
