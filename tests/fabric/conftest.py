import json
import threading
from collections import Counter, defaultdict

import pytest
from engine import configure

from fleetvet.diagnose.inputs import Inputs
from fleetvet.model import fabric_request as words
from fleetvet.model.verify_result import Result
from fleetvet.pipeline import Run, execute
from fleetvet.records import Attribute, Finding
from fleetvet.support.commands import NoAnswer

RAILS = ("mlx5_0", "mlx5_4")


class Scripted:
    """A launcher whose nodes answer as they are told to, with synthetic figures. 12 nodes hang on 3 leaves."""

    def __init__(self, folder):
        self.folder, self.jobs = folder, Counter()
        self.slow = {}  # by node and rail, the share of its speed
        self.down = set()  # nodes and rails
        self.findings = {}  # by node, the check and rail of a finding that it makes in each run
        self.raising = {}  # by node, what its launcher raises
        self.collective = 1.0
        self._groups, self._arrival = defaultdict(dict), threading.Condition()

    def __call__(self, job, deadline):
        if not (meeting := job.meeting):
            return Result(job.node, 0, job.seed, True, measurements={"verify-matmul/flops:0": 100}).to_json()
        self.jobs[job.node] += 1
        if job.node in self.raising:
            raise self.raising[job.node]
        with self._arrival:
            (group := self._groups[meeting.token])[meeting.rank] = job.node
            self._arrival.notify_all()
            while not self._arrival.wait_for(lambda: len(group) == meeting.size, 0.01):
                if not deadline.left:
                    raise NoAnswer("no answer by the deadline")
        up = [rail for rail in RAILS if (job.node, rail) not in self.down]
        result = Result(job.node, 0, job.seed, attributes=[Attribute(job.node, words.RAILS, " ".join(up))])
        for rail in up:
            share = min(self.slow.get((node, rail), 1) for node in group.values())
            share *= self.collective if meeting.is_collective else 1
            result.measurements |= {f"{rail}/bw": 48 * share, f"{rail}/lat": 5}
        if check_and_rail := self.findings.get(job.node):
            check, rail = check_and_rail
            result.add(Finding(node=None, check=check, severity="unknown", message="as told", benchmark=rail))
        return result.to_json()

    def run(self, fabric=None, more=None, **arguments):
        """By default as `fleetvet fabric`."""
        leaves = {f"n[{4 * leaf + 1}-{4 * leaf + 4}]": {"leaf": f"leaf{leaf}"} for leaf in range(3)}
        verify = {"nodes": "n[1-12]", "fabric": fabric}
        config = configure(self.folder, sources=[], verify=verify, **{"attributes": leaves, **(more or {})})
        self.jobs.clear()
        arguments = arguments or {"carry_over": True, "fabric_nodes": config.fabric_nodes}
        return execute(Run(Inputs.read(config), on_worker=self, **arguments))

    def pairs(self, results):
        return json.loads((self.folder / "out/fabric" / results.run / "fabric-result.json").read_text())["pairs"]


@pytest.fixture
def fleet(tmp_path):
    return Scripted(tmp_path)
