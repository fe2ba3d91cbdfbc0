"""What opens and closes each kind of incident. All figures are synthetic."""

import shutil
from itertools import combinations

import pytest
from engine import at, not_passing, open_on, state_of
from nights import cleared
from plain_nights import NODES, break_at_commit, changed, night, planned, results
from tool_output import dcgm, dmesg, gpu_burn, ibstat, nccl, nvidia_smi, xid

from fleetvet import pipeline
from fleetvet.model.incidents import Event
from fleetvet.publish.drain import drain_of
from fleetvet.state.events import release
from fleetvet.state.status import status_of
from fleetvet.store.store import Store

SLOW_GPU = {"n1": ("gemm :1", 0.7)}
FAILS = {"n1": "fail"}


def everywhere(name, text, **own):
    return {node: {name: own.get(node, text)} for node in NODES}


def drained(results):
    return sorted(drain_of(results).nodes)


@pytest.mark.parametrize(
    "later",
    [
        {"suite": ["mem-bw", "nccl-bw"]},
        {"suite": ["matmul"]},  # the same part, but no change explains why it would be well now
        {"nodes": NODES[1:]},
    ],
    ids=["a shorter suite", "another benchmark", "silence"],
)
def test_only_the_failed_benchmark_closes_a_slow_one(tmp_path, later):
    assert not_passing(night(tmp_path, 0, results(0, SLOW_GPU))) == FAILS
    for day in (1, 40):
        judged = night(tmp_path, day, results(day, **later))
        assert drained(judged) == ["n1"]
        assert judged.causes["n1"][0].startswith("still open: GPU 1: compute 30% slow")
    assert not_passing(night(tmp_path, 41, results(41))) == {}
    (incident,) = state_of(tmp_path).incidents
    assert (incident.closed_by, incident.closed_at.date()) == ("a passed test", at(41).date())


def test_the_failed_metric_must_run_on_the_failed_device(tmp_path):
    night(tmp_path, 0, results(0, {"n1": ("gemm 16_flops:1", 0.7)}))
    for day, left_out in ((1, "16_flops"), (2, ":1")):
        lines = [{key: value for key, value in line.items() if left_out not in key} for line in results(day)]
        assert night(tmp_path, day, lines).verdicts.verdict["n1"] == "fail"


def test_a_node_does_not_pass_by_losing_its_peers(tmp_path):
    keys = {"baseline": {"other/bw": 1}}
    night(tmp_path, 0, results(0, {"n1": ("gemm", 0.7)}), **keys)
    assert not_passing(night(tmp_path, 1, results(1, {"n1": ("gemm", 0.7)}, ["n1"]), **keys)) == FAILS
    assert night(tmp_path, 2, results(2, nodes=["n1"]), **keys).verdicts.verdict["n1"] == "warn"


def test_older_evidence_neither_closes_nor_opens(tmp_path):
    night(tmp_path, 0, results(0))
    night(tmp_path, 1, results(1, SLOW_GPU))
    assert not_passing(night(tmp_path, 2, measured=0)) == FAILS
    night(tmp_path, 3, results(3))
    assert (not_passing(night(tmp_path, 4, measured=1)), open_on(tmp_path)) == ({"n1": "unknown"}, [])


def test_a_rule_stays_broken_on_a_night_without_rules(tmp_path):
    rules = {"floor": {"function": "value", "criteria": "lambda x: x < 98", "categories": "C", "metrics": "mem-bw/.*"}}
    slightly = {"n1": ("h2d_bw:0", 0.97)}
    assert not_passing(night(tmp_path, 0, results(0, slightly), rules=rules)) == FAILS
    assert not_passing(night(tmp_path, 1, results(1, slightly))) == FAILS
    others = {"floor": rules["floor"] | {"metrics": "gemm-flops/.*"}}
    assert not_passing(night(tmp_path, 1.5, results(1.5, slightly), rules=others)) == FAILS
    assert not_passing(night(tmp_path, 2, results(2), rules=rules)) == {}


@pytest.mark.parametrize(
    ("bad", "good"),
    [
        (dcgm(failing="memory"), dcgm()),
        (ibstat((200, 0, 200, 200)), ibstat()),
        (nvidia_smi(width=8), nvidia_smi()),
        ("# nThread 1 nGpus 8\n# Using devices\nTest CUDA failure common.cu:9 'uncorrectable ECC error'\n", nccl()),
        ("metric,value,status,test\nbw,5,fail,link\n", "metric,value,status,test\nbw,5,ok,link\n"),
    ],
    ids=["DCGM", "a port", "a PCIe link", "a crash", "a table"],
)
def test_a_tools_failure_stays_until_that_tool_is_content(tmp_path, bad, good):
    other = everywhere("tool.csv", "metric,value,status,test\nbw,5,ok,another\n")
    assert not_passing(night(tmp_path, 0, results(0), everywhere("tool.csv", good, n1=bad))) == FAILS
    assert night(tmp_path, 1, results(1), other).verdicts.nodes_with("fail") == ["n1"]
    assert not_passing(night(tmp_path, 2, results(2), everywhere("tool.csv", good))) == {}


def test_a_node_that_slowed_its_groups_returns_by_a_run_whose_log_another_node_holds(tmp_path):
    def pairs(slow):
        logs = {node: {} for node in NODES[:6]}
        for first, second in combinations(NODES[5::-1], 2):
            logs[first][f"{second}.log"] = nccl((first, second), 0.7 if second == slow else 1, gpus=1, sizes=4)
        return logs

    assert not_passing(night(tmp_path, 0, logs=pairs("n1"))) == FAILS
    assert night(tmp_path, 1, results(1, nodes=NODES[:6])).verdicts.nodes_with("fail") == ["n1"]
    assert not_passing(night(tmp_path, 2, logs=pairs(None))) == {}


@pytest.mark.parametrize(("suite", "answer"), [("matmul", "return to service"), ("mem-bw", "keep out")])
def test_after_a_change_any_compared_benchmark_of_the_part_will_do(tmp_path, suite, answer):
    night(tmp_path, 0, results(0, SLOW_GPU, suite=["gemm-flops", "matmul", "mem-bw"]))
    assert changed(tmp_path, 1, "gpu", results(1, nodes=["n1"], suite=[suite])).answer.of("n1") == answer


def test_a_slow_interconnect_is_not_returned_on_a_test_of_the_cpu(tmp_path):
    night(tmp_path, 0, results(0, {"n1": ("nccl", 0.7)}))
    assert changed(tmp_path, 1, "cpu", [{"node": "n1", "cpu-hpl/flops": 5.0}]).answer.of("n1") == "keep out"
    assert drained(night(tmp_path, 2, results(2, suite=["gemm-flops"]))) == ["n1"]


def test_a_wrong_result_needs_a_change_that_can_cure_it_and_a_check_of_results(tmp_path):
    def burn(text):
        return {"n1": {"burn.log": "".join(line for line in text.splitlines(True) if "UUID" not in line)}}

    night(tmp_path, 0, results(0), burn(gpu_burn(errors="3 ", verdict="FAULTY")))
    assert not_passing(night(tmp_path, 1, results(1), burn(gpu_burn()))) == FAILS
    assert not_passing(changed(tmp_path, 2, "other", results(2), burn(gpu_burn()))) == FAILS
    assert not_passing(changed(tmp_path, 3, "gpu", results(3))) == FAILS  # speeds alone
    assert not_passing(night(tmp_path, 4, results(4), burn(gpu_burn()))) == {}


@pytest.mark.parametrize(
    ("bad", "not_reset", "reset"),
    [
        (dmesg(xid(79)), "[99999.000000] pci 0000:07:00.0: enabled\n" * 3, dmesg()),
        (
            nvidia_smi(volatile=2, lifetime=2),
            nvidia_smi(lifetime=2).replace("volatile", "other"),
            nvidia_smi(lifetime=2),
        ),
    ],
    ids=["a log", "a counter"],
)
def test_an_error_needs_a_reset_and_a_test(tmp_path, bad, not_reset, reset):
    night(tmp_path, 0, results(0), {"n1": {"state.txt": bad}})
    assert not_passing(night(tmp_path, 1, results(1))) == FAILS
    assert not_passing(night(tmp_path, 2, results(2), {"n1": {"state.txt": not_reset}})) == FAILS
    assert not_passing(night(tmp_path, 3, results(3, nodes=NODES[1:]), {"n1": {"state.txt": reset}})) == FAILS
    assert not_passing(night(tmp_path, 4, results(4))) == {}


@pytest.mark.parametrize(("gap", "is_recurring"), [(2, True), (16, False)])
def test_the_third_incident_in_thirty_days_needs_a_change(tmp_path, gap, is_recurring):
    for day in (0, gap, 2 * gap):
        night(tmp_path, day, results(day, SLOW_GPU))
        judged = night(tmp_path, day + 1, results(day + 1))
    assert (judged.verdicts.verdict["n1"] == "fail") == is_recurring
    assert changed(tmp_path, 2 * gap + 2, "gpu", results(99, nodes=["n1"])).answer.of("n1") == "return to service"


def test_a_fault_that_shows_in_several_benchmarks_on_several_nights_is_one_incident(tmp_path):
    for day in range(4):
        night(tmp_path, day, results(day, {"n1": ("flops:1", 0.7)}, suite=["gemm-flops", "matmul"]))
    (incident,) = state_of(tmp_path).incidents
    assert [sign.finding.benchmark for sign in incident.signs] == ["gemm-flops", "matmul"]
    assert not_passing(night(tmp_path, 4, results(4, suite=["gemm-flops"])))["n1"] == "fail"


MANY = dict.fromkeys(NODES[:4], ("gemm :1", 0.7))


def test_the_drain_list_is_withheld_until_newer_evidence_confirms_it(tmp_path):
    assert night(tmp_path, 0, results(0, MANY)).drain_withheld
    assert night(tmp_path, 0.1, measured=0).drain_withheld
    shutil.copytree(tmp_path / "day0", tmp_path / "day0.2", copy_function=shutil.copyfile)
    assert night(tmp_path, 0.2).drain_withheld
    assert night(tmp_path, 1, results(1, suite=["mem-bw"])).drain_withheld
    assert drained(night(tmp_path, 2, results(2, MANY))) == NODES[:4]


def test_unconfirmed_nodes_stay_off_the_list_and_do_not_keep_others_off(tmp_path):
    night(tmp_path, 0, results(0, MANY))
    judged = night(tmp_path, 1, results(1, {"n9": ("mem-bw", 0.5)}, NODES[1:]))
    assert (judged.verdicts.nodes_with("fail"), drained(judged)) == (["n1", "n9"], ["n9"])
    assert "until newer evidence confirms them: n1." in " ".join(judged.notes)


def test_a_person_releases_the_list(tmp_path):
    night(tmp_path, 0, results(0, MANY))
    Store(str(tmp_path / "store")).add_event(release(state_of(tmp_path), "they are slow"))
    assert drained(night(tmp_path, 999, measured=0)) == NODES[:4]


def test_keep_out_lasts_until_the_changed_part_is_tested(tmp_path):
    night(tmp_path, 0, results(0))
    assert changed(tmp_path, 1, "nic", results(1, nodes=["n1"])).answer.of("n1") == "keep out"
    assert not_passing(night(tmp_path, 20, results(20))) == {"n1": "unknown"}
    assert not_passing(night(tmp_path, 21, [line | {"ib-loopback/bw:0": 20.5} for line in results(21)])) == {}


def test_clearing_a_node_gives_up_the_test_of_its_change(tmp_path):
    night(tmp_path, 0, results(0))
    changed(tmp_path, 1, "nic")
    cleared(tmp_path, 1.5, "n1")
    assert not_passing(night(tmp_path, 2, results(2))) == {}


def test_repeating_the_test_after_a_change_does_not_lower_the_bar(tmp_path):
    keys = {"baseline": {"other/bw": 1}}
    night(tmp_path, 0, results(0, nodes=["n1"]), **keys)
    for day in (1, 2, 3):
        judged = changed(tmp_path, day, "gpu", results(day, {"n1": ("gemm", 0.8)}, ["n1"]), **keys)
        before = [figure.before for figure in judged.answer.figures if figure.benchmark == "gemm-flops"]
        assert (judged.answer.of("n1"), before) == ("keep out", pytest.approx([100] * 6, rel=0.02))
    assert not_passing(night(tmp_path, 4, results(4, {"n1": ("gemm", 0.8)}, ["n1"]), **keys)) == FAILS
    assert changed(tmp_path, 5, "gpu", results(5, nodes=["n1"]), **keys).answer.of("n1") == "return to service"


def test_a_recorded_change_alone_closes_nothing(tmp_path):
    night(tmp_path, 0, results(0, SLOW_GPU))
    Store(str(tmp_path / "store")).add_event(Event(["n1"], "new GPU", at(0.5), "operator", "change", part="gpu"))
    assert open_on(tmp_path) == ["n1"]
    assert drained(night(tmp_path, 1, results(1, suite=["mem-bw"]))) == ["n1"]


def test_a_failing_node_is_no_reference_for_its_peers_or_the_baseline(tmp_path):
    slow = {}
    for day, number in enumerate((2, 4, 6, 7)):  # in the end they are the most
        slow = dict.fromkeys(NODES[:number], ("gemm", 0.7))
        judged = night(tmp_path, day, results(day, slow), baseline={"other/bw": 1})
    assert judged.verdicts.nodes_with("fail") == sorted(slow)
    assert not any(finding.still_open for finding in judged.verdicts.all_findings())
    judged = night(tmp_path, 5, results(5, suite=["mem-bw"]))
    assert [baseline.nodes for baseline in judged.proposal.values()] == [5]


@pytest.mark.parametrize("stage", [pipeline.summarize, pipeline.commit], ids=lambda stage: stage.__name__)
def test_a_failure_outlives_a_run_that_breaks(tmp_path, stage):
    def breaking(next_stage, run):
        if next_stage is stage:
            raise ConnectionError
        next_stage(run)

    logs = {"n1": {"burn.log": gpu_burn(errors="3 ", verdict="FAULTY")}}
    with pytest.raises(ConnectionError):
        pipeline.execute(planned(tmp_path, 0, results(0), logs), breaking)
    assert open_on(tmp_path) == ["n1"]
    assert drained(night(tmp_path, 1, results(1))) == ["n1"]


@pytest.mark.parametrize("inner_day", [0.9, 1.1])
def test_runs_that_overlap_lose_none_of_each_others_incidents(tmp_path, inner_day):
    def overlapping(stage, run):
        if stage is pipeline.commit:
            night(tmp_path, inner_day, results(inner_day, {"n2": ("mem-bw", 0.5)}, suite=["mem-bw"]))
        stage(run)

    pipeline.execute(planned(tmp_path, 1, results(1, SLOW_GPU, suite=["gemm-flops"])), overlapping)
    assert set(open_on(tmp_path)) == {"n1", "n2"}
    assert drained(night(tmp_path, 2, results(2, suite=["nccl-bw"]))) == ["n1", "n2"]


def test_a_night_that_is_loaded_late_takes_its_place_in_time(tmp_path):
    night(tmp_path, 5, results(5, suite=["gemm-flops"]))
    late = night(tmp_path, 1, results(1, SLOW_GPU | {"n2": ("mem-bw :0", 0.5)}))
    assert (drained(late), open_on(tmp_path)) == (["n1", "n2"], ["n2"])


def test_a_node_that_drops_out_is_mentioned(tmp_path):
    night(tmp_path, 0, results(0))
    for day in (1, 30):
        (finding,) = night(tmp_path, day, results(day, nodes=NODES[2:])).verdicts.fleet_findings
        assert finding.message.endswith("got no verdict: n[1-2]")


def waived_loss(folder):
    keys = {"waivers": [{"nodes": "n1", "check": "peers", "reason": "fan", "expires": str(at(2).date())}]}
    night(folder, 0, results(0, {"n1": ("gemm :1", 0.9)}), **keys)
    return keys


def test_status_fails_a_node_once_its_waiver_has_expired_though_no_run_followed(tmp_path):
    waived_loss(tmp_path)
    rows = [status_of(state_of(tmp_path), [], at(day))["n1"] for day in (2, 3)]
    assert [(row["verdict"], bool(row["incidents"][0]["waiver"])) for row in rows] == [("pass", True), ("fail", False)]


@pytest.mark.parametrize(("left", "verdict"), [(0.9, "pass"), (0.5, "fail")])
def test_a_waiver_does_not_cover_a_greater_loss_that_a_broken_run_found(tmp_path, left, verdict):
    keys = waived_loss(tmp_path)
    break_at_commit(planned(tmp_path, 1, results(1, {"n1": ("gemm :1", left)}), **keys))
    assert status_of(state_of(tmp_path), [], at(1))["n1"]["verdict"] == verdict


def test_a_waiver_holds_an_incident_only_while_it_lasts_and_the_node_answers(tmp_path):
    keys = {"waivers": [{"nodes": "n1", "check": "peers", "reason": "fan", "expires": str(at(2).date())}]}
    assert not_passing(night(tmp_path, 0, results(0, {"n1": ("gemm :1", 0.9)}), **keys)) == {}
    assert not_passing(night(tmp_path, 1, results(1, nodes=NODES[1:]), **keys)) == {"n1": "unknown"}
    assert not_passing(night(tmp_path, 2, results(2, suite=["mem-bw"]), **keys)) == {}
    assert not_passing(night(tmp_path, 3, results(3, suite=["mem-bw"]), **keys)) == FAILS
