"""Error counters over several stored runs."""

import gpu_forms as forms
import pytest
import tool_output as made
from engine import at
from plain_nights import NODES, night, planned, results

from fleetvet.model.verify_result import Output, Result
from fleetvet.pipeline import execute


def look(folder, day, text, others=None, **keys):
    """`text` is n1's. Returns what is said of its health."""
    logs = {node: {"state": others or text} for node in NODES[:4]} | {"n1": {"state": text}}
    verdicts = night(folder, day, results(day, nodes=NODES[:4]), logs, **keys).diagnosis.verdicts
    findings = [one for one in verdicts.findings["n1"] if one.check == "health"]
    return [(one.severity, one.device, one.message) for one in findings]


def gpus(**odd):
    return forms.xml(gpus=2, node="own", **odd)


def nights(folder, form, counts, days=None):
    others = form().replace("own", "other").replace("GPU-n", "GPU-other")
    return [look(folder, day, form(**own), others) for day, own in zip(days or range(9), counts, strict=False)]


@pytest.mark.parametrize(
    ("form", "name", "counts", "severity", "words"),
    [
        (gpus, "replays", (5000, 5100, 9000), "warn", "PCIe replays on GPU 1 grew from 5,100 to 9,000 in 24 hours"),
        (gpus, "corrected", (900, 950, 5000), "warn", "corrected ECC errors on GPU 1"),
        (gpus, "lifetime", (7, 7, 8), "fail", "uncorrectable ECC errors on GPU 1 grew from 7 to 8"),
        (forms.nvlink_errors, "recovery", (4, 4, 5), "fail", "NVLink recovery errors on GPU 1"),
        (forms.nvlink_errors, "replay", (900, 910, 3000), "warn", "NVLink replays on GPU 1"),
        (forms.port_counters, "symbol_error", (800, 802, 900), "warn", "symbol errors on port 1 of mlx5_1"),
        (forms.port_counters, "link_downed", (20, 22, 28), "fail", "losses of the link on port 1 of mlx5_1"),
        (forms.amd_sysfs, "corrected", (900, 950, 5000), "warn", "corrected ECC errors on GPU 1"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_only_growth_counts(tmp_path, form, name, counts, severity, words):
    first, second, [(found, device, message)] = nights(tmp_path, form, [{name: count} for count in counts])
    assert (first, second, found, device, words in message) == ([], [], severity, 1, True)


def test_slow_growth_over_a_long_gap_is_none(tmp_path):
    assert nights(tmp_path, gpus, [{"replays": 0}, {"replays": 900}], days=(0, 6)) == [[], []]


def test_after_a_reset_the_count_is_the_growth_and_only_warns(tmp_path):
    assert nights(tmp_path / "quiet", forms.port_counters, [{"link_downed": n} for n in (90, 1)]) == [[], []]
    _, [(severity, _, message)] = nights(tmp_path, forms.port_counters, [{"link_downed": n} for n in (90, 6)])
    assert (severity, message.endswith("from 0 to 6 since the counter was reset")) == ("warn", True)


def test_a_counter_that_saturates_is_never_quiet(tmp_path):
    _, grown, stuck = nights(tmp_path, forms.port_counters, [{"symbol_error": n} for n in (60000, 65535, 65535)])
    assert sorted("grew" in message for _, _, message in grown) == [False, True]
    assert [(severity, "highest value" in message) for severity, _, message in stuck] == [("warn", True)]


def test_a_replaced_gpu_starts_afresh(tmp_path):
    spare = {"uuid": "GPU-spare", "lifetime": 9, "replays": 4000}
    assert nights(tmp_path, gpus, [{}, spare, spare]) == [[], [], []]


def test_a_restart_of_the_switch_drains_nobody(tmp_path):
    look(tmp_path, 0, forms.port_counters())
    assert [severity for severity, _, _ in look(tmp_path, 1, forms.port_counters(link_downed=4))] == ["warn"]


def test_older_evidence_that_is_read_later_is_no_reset(tmp_path):
    look(tmp_path, 5, gpus(replays=9000), gpus().replace("own", "other"))
    assert look(tmp_path, 6, gpus(replays=8900), gpus().replace("own", "other"), measured=4) == []


def test_a_node_that_is_only_watched_is_compared_with_its_last_look(tmp_path):
    found = []
    for day, count in enumerate((0, 150, 300, 450, 2000)):
        result = Result("n1", at(day).timestamp() - 60, 0, passive=bool(day), proves_correct=not day)
        result.add(Output("nvidia-smi", "nvidia-smi -q -x", gpus(replays=count), 0))
        run = planned(tmp_path, day, logs={"n1": {"verify-result.json": result.to_json()}})
        run.carry_over = True
        found.append([one.message for one in execute(run).diagnosis.verdicts.findings["n1"] if one.check == "health"])
    assert found == [[], [], [], [], ["PCIe replays on GPU 1 grew from 450 to 2,000 in 24 hours"]]


def test_a_failure_stays_until_a_reset_and_a_test(tmp_path):
    counts = nights(tmp_path, forms.nvlink_errors, [{"recovery": count} for count in (0, 3, 3, 0)])
    assert [[severity for severity, _, _ in found] for found in counts] == [[], ["fail"], ["fail"], []]


def test_a_lone_node_that_lost_a_gpu_fails_until_it_is_back(tmp_path):
    def verdict(day, count):
        logs = {"n1": {"smi": forms.listing(gpus=count), "burn": made.gpu_burn(gpus=count)}}
        return night(tmp_path, day, logs=logs).diagnosis.verdicts.verdict["n1"] == "fail"

    assert [verdict(day, count) for day, count in enumerate((4, 3, 3, 4))] == [False, True, True, False]


def test_a_site_sets_its_own_limit(tmp_path):
    faults = {"growth": [{"name": "symbol_error", "times": 2, "severity": "fail"}]}
    look(tmp_path, 0, forms.port_counters(), faults=faults)
    found = look(tmp_path, 1, forms.port_counters(symbol_error=2), forms.port_counters(), faults=faults)
    assert [severity for severity, _, _ in found] == ["fail"]
