"""An error in the kernel log opens an incident of its part, which a reboot and a test of that part close."""

import pytest
from engine import not_passing, state_of
from plain_nights import changed, night, results
from system_logs import BAD_CPU, BAD_DIMM, BAD_DRIVE, BOOT, DEAD_ADAPTER, FATAL_PCIE, log
from tool_output import dcgm, dcgm_table, fio, perftest

PARTS = {
    "memory": (BAD_DIMM, "node,cpu-stream/triad_bw\nn1,200\n"),
    "cpu": (BAD_CPU, "node,cpu-hpl/flops\nn1,2000\n"),
    "nic": (DEAD_ADAPTER, perftest()),
    "disk": (BAD_DRIVE, fio()),
}


def fails(judged):
    return judged.verdicts.nodes_with("fail") == ["n1"]


@pytest.mark.parametrize("part", PARTS)
def test_it_takes_a_reboot_and_a_test_of_that_part(tmp_path, part):
    error, test = PARTS[part]
    assert fails(night(tmp_path, 0, results(0), {"n1": {"dmesg": log(BOOT, error)}}))
    assert [(incident.kind, incident.part) for incident in state_of(tmp_path).incidents] == [("error", part)]
    assert fails(night(tmp_path, 1, results(1), {"n1": {"dmesg": log("eth0: renamed"), "test.csv": test}}))
    assert fails(night(tmp_path, 2, results(2), {"n1": {"dmesg": log(BOOT)}}))  # only the GPUs were tested
    assert not fails(night(tmp_path, 3, results(3), {"n1": {"test.csv": test}}))


@pytest.mark.parametrize("part", PARTS)
def test_a_new_part_counts_as_the_reboot_and_a_new_gpu_does_not(tmp_path, part):
    error, test = PARTS[part]
    night(tmp_path, 0, results(0), {"n1": {"dmesg": log(BOOT, error)}})
    assert fails(changed(tmp_path, 1, "gpu", results(1, nodes=["n1"]), {"n1": {"test.csv": test}}))
    assert not fails(changed(tmp_path, 2, part, results(2, nodes=["n1"]), {"n1": {"test.csv": test}}))


def test_any_test_will_do_where_the_log_names_no_device(tmp_path):
    night(tmp_path, 0, results(0), {"n1": {"dmesg": log(BOOT, FATAL_PCIE)}})
    assert fails(night(tmp_path, 1, results(1)))
    assert not_passing(night(tmp_path, 2, results(2), {"n1": {"dmesg": log(BOOT)}})) == {}


def test_a_link_that_dcgm_found_down_stays_until_that_gpu_passes(tmp_path):
    def with_n1(text):
        return {node: {"dcgm": text if node == "n1" else dcgm()} for node in ("n1", "n2", "n3")}

    skipped = dcgm_table(("PCIe", "Pass - GPUs: 0, 1"), ("", "Skip - GPU: 2"))
    assert fails(night(tmp_path, 0, logs=with_n1(dcgm("pcie", "GPU 2's NvLink link 0 is currently down"))))
    assert fails(night(tmp_path, 1, logs=with_n1(skipped)))
    assert not fails(night(tmp_path, 2, logs=with_n1(dcgm())))
