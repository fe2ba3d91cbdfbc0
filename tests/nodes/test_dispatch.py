import sys
import threading
from pathlib import Path

import pytest
from engine import configure

from fleetvet.model.verify_result import Result
from fleetvet.nodes import dispatch as module
from fleetvet.nodes.campaign import verify_nodes
from fleetvet.nodes.dispatch import dispatch
from fleetvet.nodes.jobs import Busy, Job
from fleetvet.records import Finding
from fleetvet.support.commands import Deadline, NoAnswer, output_of
from fleetvet.verify import remote
from fleetvet.verify.request import BundleFile, Request, Tool

ARRIVED = []


def healthy(job, deadline):
    return Result(job.node, 1.0, job.seed, True, passive=job.passive).to_json()


def results_of(launched):
    return {it.node: it for it in (Result.from_json(Path(path).read_text()) for path in launched.files)}


def test_a_request_survives_the_journey():
    request = Request(bundles=(BundleFile("/b", "0" * 64),), tools=(Tool("t", ("a", "b c"), 3.0),), since=5.0)
    assert remote.decode(remote.encode(request, 9)) == (request, 9)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda job, _: Result("n2", 1.0, job.seed, True).to_json(), "came from n2"),
        (lambda job, _: Result("n1", 1.0, job.seed + 1, True).to_json(), "another request"),
        (lambda job, _: "[", "cannot be read"),
    ],
)
def test_a_result_counts_only_for_its_node_and_its_request(tmp_path, answer, cause):
    (result,) = results_of(dispatch([(Job("n1"), answer)], 1, Deadline.after(600), tmp_path, ARRIVED.append)).values()
    assert (result.node, result.proves_correct, result.findings[0].severity) == ("n1", False, "unknown")
    assert cause in result.findings[0].message


def test_a_node_that_proves_busy_is_left_out_but_what_it_got_wrong_stands(tmp_path):
    def answer(job, _):
        found = [Finding(node="n1", check=c, severity=s, message=c) for c, s in (("busy", "unknown"), ("soak", "fail"))]
        return Result("n1", 1.0, job.seed, findings=found, measurements={"verify-matmul/0/fp32_flops:0": 1}).to_json()

    launched = dispatch([(Job("n1"), answer)], 1, Deadline.after(600), tmp_path, ARRIVED.append)
    result = results_of(launched)["n1"]
    assert (list(launched.left_out), result.passive, result.measurements) == (["n1"], True, {})
    assert [finding.check for finding in result.findings] == ["soak"]


def test_so_many_run_at_once(tmp_path):
    together, threads = threading.Barrier(3, timeout=120), set()

    def answer(job, deadline):
        threads.add(threading.get_ident())
        together.wait()
        return healthy(job, deadline)

    assert (
        len(
            dispatch([(Job(f"n{n}"), answer) for n in range(9)], 3, Deadline.after(600), tmp_path, ARRIVED.append).files
        )
        == 9
    )
    assert len(threads) == 3
    assert sum(path.startswith(str(tmp_path)) for path in ARRIVED) == 9


def test_a_node_whose_turn_does_not_come_is_left_out_and_not_blamed(tmp_path):
    def hangs(job, deadline):
        deadline.expire()
        raise NoAnswer("no answer by the deadline")

    launched = dispatch([(Job("n1"), hangs), (Job("n2"), healthy)], 1, Deadline.after(600), tmp_path, ARRIVED.append)
    assert (results_of(launched)["n1"].findings[0].check, list(launched.left_out)) == (module.LAUNCH, ["n2"])


def test_past_the_nightly_limit_nodes_are_only_looked_at(tmp_path):
    config = configure(tmp_path, verify={"nodes": "n[1-3]", "most_per_night": 2})
    launched = verify_nodes(config, [Job(node) for node in ("n3", "n1", "n2")], healthy, tmp_path, ARRIVED.append)
    assert {node: it.passive for node, it in results_of(launched).items()} == {"n1": False, "n2": True, "n3": False}


def test_a_node_that_proves_busy_gives_its_place_to_the_next(tmp_path):
    def answer(job, deadline):
        if job.node == "n1":
            raise Busy
        return healthy(job, deadline)

    config = configure(tmp_path, verify={"nodes": "n[1-3]", "most_per_night": 1, "passive": False})
    launched = verify_nodes(config, list(map(Job, config.verified_nodes)), answer, tmp_path, ARRIVED.append)
    assert (list(results_of(launched)), list(launched.left_out)) == (["n2"], ["n1", "n3"])


def test_a_program_that_hangs_is_ended():
    with pytest.raises(NoAnswer, match="deadline"):
        output_of([sys.executable, "-c", "import signal; signal.pause()"], Deadline.after(0.3))
