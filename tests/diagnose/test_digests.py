"""The fleet's vote on digests: five real verifications with synthetic faults, then synthetic digests."""

import json

import pytest
from checked import checked
from engine import at, configure, not_passing
from nights import tiny_suite
from support import ROOT
from verify.sabotage import sabotaged

from fleetvet.diagnose.inputs import Inputs
from fleetvet.model.digests import ATTRIBUTES, Digests, shortened
from fleetvet.model.incidents import Event
from fleetvet.model.verify_result import Result
from fleetvet.nodes.jobs import Busy
from fleetvet.pipeline import Run, execute
from fleetvet.records import Attribute
from fleetvet.support.errors import InputError
from fleetvet.verify.request import Request
from fleetvet.verify.run import verify_machine

IN_BACKWARD = f"""
if calls == 1:
    sys.path.append({str(ROOT / "tests")!r})
    from verify.faults import RareInBackward
    RareInBackward().__enter__()
"""


def test_among_five_nodes_the_one_with_a_rare_fault_in_its_backward_pass_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for node in ("n1", "n2", "n3", "n4", "n5"):
        with monkeypatch.context() as patch:
            if node == "n4":
                patch.setenv("PYTHONPATH", sabotaged(tmp_path / "fault", IN_BACKWARD)["PYTHONPATH"])
            request = Request(node=node, seed=7, devices=("cpu",), suites=(tiny_suite(tmp_path),), measure=False)
            verify_machine(request, tmp_path / "results" / node)
    assert checked(tmp_path / "results" / "n4").verdicts.verdict["n4"] in ("pass", "warn")  # alone, it repeats itself
    fleet = checked(tmp_path / "results")
    assert {node for node, verdict in fleet.not_passing.items() if verdict != "warn"} == {"n4"}
    said = fleet.said_of("n4")
    assert "fail: CPU 0: its training run differs from the one that 4 like devices of the fleet agree on, first" in said
    assert "at step " in said
    assert "in the tensor 'gradient of block " in said


def result_of(node, seed, gpus, likeness="H100", workload="training"):
    """Each of `gpus` is the digests of three steps, with two tensors in each."""
    result = Result(node, at(0).timestamp(), seed, True)
    for number, values in enumerate(gpus):
        digests = Digests(workload, seed, likeness, ("quick/a (1)", "quick/b (2)"), shortened(map(ord, values)))
        result.add(Attribute(node, ATTRIBUTES[workload], digests.to_text(), number, "gpu"))
        result.measurements |= {f"verify-matmul/{sample}/bf16_flops:{number}": 1000.0 for sample in range(5)}
    return result


def judged(folder, *results):
    for result in results:
        (folder / f"{result.node}.json").write_text(result.to_json())
    return checked(folder)


def stopped(verdicts):
    return {node: verdict for node, verdict in verdicts.items() if verdict != "warn"}


GOOD, BAD, WORSE = "abcdef", "abcXYZ", "aPQRST"


@pytest.mark.parametrize(
    ("gpus", "verdicts"),
    [
        ([GOOD, GOOD, GOOD], {}),
        ([GOOD, BAD, GOOD], {"n1": "fail"}),
        ([GOOD, BAD, GOOD, WORSE, GOOD], {"n1": "fail", "n3": "fail"}),
        ([GOOD, BAD], {"n0": "unknown", "n1": "unknown"}),
        ([GOOD, BAD, GOOD, BAD, GOOD], {"n1": "unknown", "n3": "unknown"}),  # the same bits twice are no fault's
    ],
)
def test_the_vote(tmp_path, gpus, verdicts):
    fleet = judged(tmp_path, *(result_of(f"n{number}", 1, [own]) for number, own in enumerate(gpus)))
    assert stopped(fleet.not_passing) == verdicts


def test_the_finding_names_the_device_and_the_first_place(tmp_path):
    fleet = judged(tmp_path, result_of("n0", 1, [GOOD, GOOD]), result_of("n1", 1, [GOOD, BAD]))
    assert "GPU 1: its training run differs from the one that 3 like" in fleet.said_of("n1")
    assert "first at step 2, in the tensor 'quick/b (2)'" in fleet.said_of("n1")


def test_dense_products_are_compared_too(tmp_path):
    results = [result_of(f"n{number}", 1, [own], workload="products") for number, own in enumerate(["ab", "ab", "aX"])]
    (finding,) = (one for one in judged(tmp_path, *results).verdicts.findings["n2"] if one.severity == "fail")
    assert (finding.check, finding.metric, finding.device) == ("matmul", "quick/b", 0)


@pytest.mark.parametrize("other", [{"seed": 2}, {"seed": 1, "likeness": "H100 with a newer cuBLAS"}])
def test_other_software_or_another_seed_is_never_a_fault(tmp_path, other):
    results = [*(result_of(f"n{number}", 1, [GOOD]) for number in range(4)), result_of("n4", gpus=[BAD], **other)]
    assert stopped(judged(tmp_path, *results).not_passing) == {}


@pytest.mark.parametrize("text", ["", "[]", '{"seed": 1}', Digests("training", 1, "", (), "").to_text()])
def test_damaged_digests_make_their_file_unreadable(tmp_path, text):
    document = json.loads(result_of("n0", 1, [GOOD]).to_json())
    document["attributes"][0]["value"] = text
    (tmp_path / "n0").mkdir()
    (tmp_path / "n0" / "verify-result.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"verify-result\.json cannot be read: damaged digests"):
        checked(tmp_path)


def run_on(folder, day, gpus, change=None):
    """A deployed run on the nodes that `gpus` names; the others are busy."""

    def on_worker(job, _deadline):
        if job.node not in gpus:
            raise Busy
        return result_of(job.node, job.seed, [gpus[job.node]]).to_json()

    inputs = Inputs.read(configure(folder, verify={"nodes": "n[1-4]"}))
    run = Run(inputs, True, at(day), change, carry_over=True, on_worker=on_worker, home=folder / "home", out=None)
    return stopped(not_passing(execute(run)))


def test_a_good_node_that_is_carried_over_beside_the_bad_one_stays_good(tmp_path):
    assert run_on(tmp_path, 0, {"n1": BAD, "n2": GOOD, "n3": GOOD, "n4": GOOD}) == {"n1": "fail"}
    assert run_on(tmp_path, 1, {"n3": WORSE, "n4": WORSE}) == {"n1": "fail"}


def test_a_repair_is_held_against_the_peers_last_digests(tmp_path):
    run_on(tmp_path, 0, {"n1": BAD, "n2": GOOD, "n3": GOOD, "n4": GOOD})
    for day, digests, verdicts in ((1, BAD, {"n1": "fail"}), (2, GOOD, {})):
        change = Event(["n1"], "ticket 7", at(day), "operator", "change", part="gpu")
        assert run_on(tmp_path, day, {"n1": digests}, change) == verdicts
