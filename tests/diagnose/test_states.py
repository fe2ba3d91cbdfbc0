"""A fleet of tools' output: states beside the peers', and evidence that is lacking."""

import random

import pytest
import tool_output as made
from checked import checked_nodes


def fleet(nodes=8, **changes_of_n0):
    chance = random.Random(0)
    files = {f"n{number}": made.one_of_each(lambda: chance.gauss(1, 0.003)) for number in range(nodes)}
    for own in files.values():
        own["ibstat.txt"] = made.ibstat((200, 200, 0))  # no node has a cable in the third
        del own["rocm-smi.json"]
    files["n0"] = {name: text for name, text in (files["n0"] | changes_of_n0).items() if text is not None}
    return files


def test_a_healthy_fleet_passes_with_its_unused_ports(tmp_path):
    assert checked_nodes(tmp_path, fleet()).not_passing == {}


@pytest.mark.parametrize(
    ("name", "text", "verdict", "words"),
    [
        ("ibstat.txt", made.ibstat((200, 0, 0)), "fail", "port 1 of mlx5_1 is down"),
        ("ibstat.txt", made.ibstat((100, 100, 0)), "fail", "runs at 100 Gb/s, where its peers have 200"),
        ("ibstat.txt", made.ibstat((200,)), "unknown", "mlx5_1 is absent"),
        ("ibstat.txt", None, "unknown", "no ibstat output"),
        ("dmesg.log", None, "unknown", "no kernel-log output"),
        ("dmesg.log", made.dmesg(made.xid(48)), "fail", "GPU 1: Xid 48"),
        ("dcgm.json", None, "unknown", "dcgm:memory"),
        ("nvidia-smi.xml", made.nvidia_smi(width=8), "fail", "x8, where its peers have x16"),
        ("nvidia-smi.xml", made.nvidia_smi(gpus=7), "fail", "7 GPUs, where its peers have 8"),
        ("nvidia-smi.xml", made.nvidia_smi(gpus=4), "unknown", "4 GPUs"),
        ("nvidia-smi.xml", made.nvidia_smi(driver="535.1"), "warn", "its driver is 535.1"),
        ("nccl.log", made.nccl(speed=0.8), "fail", "interconnect"),
        ("gpu-burn.log", made.gpu_burn(speed=0.8), "fail", "compute"),
        ("nvbandwidth.log", made.nvbandwidth(speed=0.8), "fail", "host transfers"),
        ("perftest.log", made.perftest(speed=0.8), "fail", "NIC 3"),
        ("fio.json", made.fio(speed=0.8), "fail", "disk 2"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_node_that_differs_from_its_peers(tmp_path, name, text, verdict, words):
    result = checked_nodes(tmp_path, fleet(**{name: text}))
    assert result.not_passing == {"n0": verdict}
    assert words in result.said_of("n0")


def test_two_reports_of_one_state_are_no_conflict(tmp_path):
    assert checked_nodes(tmp_path, fleet(**{"query.csv": made.nvidia_smi_csv()})).not_passing == {}


def test_ports_are_compared_where_no_test_ran(tmp_path):
    files = {f"n{number}": {"ibstat": made.ibstat((200, 200 * bool(number)))} for number in range(4)}
    assert checked_nodes(tmp_path, files).verdicts.verdict == {"n0": "fail", "n1": "warn", "n2": "warn", "n3": "warn"}


def test_a_fleet_with_no_active_port_still_warns(tmp_path):
    files = {f"n{number}": {"ibstat": made.ibstat((0,)), "burn": made.gpu_burn()} for number in range(4)}
    assert set(checked_nodes(tmp_path, files).verdicts.verdict.values()) == {"warn"}


def test_a_state_is_no_test_where_the_peers_were_tested(tmp_path):
    files = fleet() | {"busy": {"dmesg": made.dmesg(), "smi": made.nvidia_smi(), "ib": made.ibstat((200, 200, 0))}}
    assert checked_nodes(tmp_path, files).not_passing == {"busy": "unknown"}


def test_the_logs_tell_the_models_apart(tmp_path):
    files = {f"new{number}": {"burn": made.gpu_burn(3).replace("A100", "H100")} for number in range(9)}
    files |= {f"old{number}": {"burn": made.gpu_burn()} for number in range(5)}
    assert checked_nodes(tmp_path, files).not_passing == {}


def test_the_configuration_names_required_evidence(tmp_path):
    files = {node: {"burn": made.gpu_burn()} for node in ("a", "b", "c")}
    files["a"]["dcgm"] = made.dcgm()
    result = checked_nodes(tmp_path, files, require=["gpu-burn", "dcgm:memory"])
    assert result.not_passing == {"b": "unknown", "c": "unknown"}
    assert "did you mean gpu-burn?" in checked_nodes(tmp_path, {}, require="gpuburn").said_of("a")
