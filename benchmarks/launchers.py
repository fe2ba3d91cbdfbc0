"""SSH collection against a loop of scp, and what each launcher adds to one node's verification.

The nodes are simulated: every name leads to one sshd on loopback, which shares this machine's cores with its clients.
Needs the test suite's programs. `--nodes N` changes the size of the collection.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "helpers"))

from engine import configure
from services import serving, slurm_cluster, ssh_server, wait_for

from fleetvet.collect.over_ssh import copy_from_nodes
from fleetvet.model.config.operation import Slurm, Ssh
from fleetvet.nodes.jobs import Job, launch_here, launch_over_ssh
from fleetvet.nodes.slurm_job import launch_as_job
from fleetvet.support.commands import Deadline

BENCHMARKS, RANKS = 5, 8


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def collection(folder, ssh, count):
    latest, nodes = folder / "latest", [f"n{number}" for number in range(1, count + 1)]
    for number in range(BENCHMARKS * RANKS):  # laid out as SuperBench leaves a node's results
        path = latest / "benchmarks" / f"b{number // RANKS}" / f"rank{number % RANKS}" / "results.json"
        path.parent.mkdir(parents=True)
        path.write_text(os.urandom(2048).hex())
    (folder / "scp").mkdir()

    def loop():
        for node in nodes:
            subprocess.run(["scp", *ssh.options, "-qrp", f"{node}:{latest}", folder / "scp" / node], check=True)

    ours = timed(partial(copy_from_nodes, f"ssh://{{node}}{latest}", nodes, ssh, folder / "ours"))
    theirs = timed(loop)
    copied = [len(list((folder / name).rglob("results.json"))) for name in ("ours", "scp")]
    assert copied == [count * BENCHMARKS * RANKS] * 2, copied
    print(f"Collecting {BENCHMARKS * RANKS} files of 4 KB from each of {count} nodes")
    print(f"  {'a loop of scp':16}{theirs:7.2f} s\n  {'fleetvet':16}{ours:7.2f} s  {theirs / ours:.1f} times as fast")


def launchers(folder, ssh, stack):
    """With a passive request, which does almost nothing on the node."""
    settings = configure(folder, verify={"python": [sys.executable]}).verify
    os.environ["FLEETVET_NODE"] = "n1"
    os.environ |= stack.enter_context(slurm_cluster(folder, ["n1"]))
    served = stack.enter_context(serving(folder, os.environ.copy()))
    os.environ |= served.env | {"PREFECT_API_URL": f"{served.url}/api", "PREFECT_API_AUTH_STRING": served.password}
    from fleetvet.tasks.on_worker import OnWorkers  # noqa: I001  It turns Prefect's analytics off.
    from fleetvet.tasks.registry import has_worker, queue_of
    from prefect.client.orchestration import get_client

    client = stack.enter_context(get_client(sync_client=True))
    wait_for(lambda: has_worker(client, queue_of("n1")), served.process)
    ways = {
        "no launcher": partial(launch_here, settings),
        "ssh": partial(launch_over_ssh, ssh, settings),
        "slurm": partial(launch_as_job, Slurm(), settings),
        "prefect": OnWorkers(client, True),
    }
    print("One node's round trip, the median of 5")
    time.sleep(5)  # a worker has been up for a while when a night begins
    for name, launch in ways.items():
        times = sorted(timed(partial(launch, Job("n1", passive=True), Deadline.after(300))) for _ in range(5))
        print(f"  {name:16}{times[2]:7.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100)
    count = parser.parse_args().nodes
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ssh = Ssh(options=["-F", stack.enter_context(ssh_server(folder / "ssh"))])
        collection(folder, ssh, count)
        launchers(folder, ssh, stack)


if __name__ == "__main__":
    main()
