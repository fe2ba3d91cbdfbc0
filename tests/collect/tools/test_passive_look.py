"""The passive look gathers the error counters, from stand-ins for the tools and a synthetic sysfs."""

import shutil

import gpu_forms as forms
import pytest
from checked import checked

from fleetvet.verify import host
from fleetvet.verify.request import Request
from fleetvet.verify.run import verify_machine

CAT = shutil.which("cat")


@pytest.fixture
def node(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(host, "ROOT", tmp_path)
    return tmp_path


def install(node, tool, text_by_arguments):
    cases = []
    for number, (arguments, text) in enumerate(text_by_arguments.items()):
        (path := node / f"{tool}.{number}").write_text(text)
        cases.append(f"'{arguments}') {CAT} '{path}';;")
    (node / "bin" / tool).write_text(f'#!/bin/sh\ncase "$*" in {" ".join(cases)} *) exit 2;; esac\n')
    (node / "bin" / tool).chmod(0o755)


def write(folder, text_by_name):
    for name, text in text_by_name.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")


def look(node):
    return checked(verify_machine(Request(node="n1", passive=True), node / "out"))


def test_nvidias_links_counters_and_inforom(node):
    answers = {"-q -x": forms.xml(gpus=2, replays=41), "nvlink --status": forms.nvlink(gpus=2)}
    answers["nvlink --errorcounters"] = forms.nvlink_errors(replay=7, recovery=2, crc=30)
    answers[""] = forms.table(gpus=2) + "WARNING: infoROM is corrupted at gpu 0000:2A:00.0\n"
    install(node, "nvidia-smi", answers)
    result = look(node)
    counts = {"pcie_replays": 41, "nvlink_replays": 7, "nvlink_recoveries": 2, "nvlink_crc_errors": 30}
    assert {name: result.figures("n1")[f"inventory/{name}:1"] for name in counts} == counts
    assert result.figures("n1")["nvlink/nvlinks_active:1"] == 6
    assert [one.device for one in result.verdicts.findings["n1"] if one.severity == "fail"] == [1]
    assert "python" not in (node / "out/verify-result.json").read_text()  # a user's process in the table


def test_ports_and_their_counters_without_ibstat(node):
    states = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "400 Gb/sec (4X NDR)"}
    counts = {"counters/symbol_error": 12, "counters/link_downed": 3}
    write(node / "sys/class/infiniband/mlx5_2/ports/1", states | counts)
    assert look(node).figures("n1") == {
        "ibstat/mlx5_2_port1_rate": 400,
        "inventory/mlx5_2_port1_symbol_error": 12,
        "inventory/mlx5_2_port1_link_downed": 3,
    }


def test_amds_counts_from_sysfs(node):
    for number, errors in enumerate((0, 2)):
        files = {"class": "0x120000", "vendor": host.AMD, "pcie_replay_count": 5 * errors}
        files |= {"ras/umc_err_count": f"ue: {errors}\nce: 9", "ras/gfx_err_count": "ue: 0\nce: 1"}
        write(device := node / f"sys/bus/pci/devices/0000:{number}5:00.0", files)
        (device / "driver").symlink_to(node / "amdgpu")
    result = look(node)
    counts = {"pcie_replays": 10, "gpu_uncorrected_ecc": 2, "gpu_corrected_ecc": 10}
    assert {name: result.figures("n1")[f"inventory/{name}:1"] for name in counts} == counts
    assert [one.device for one in result.verdicts.findings["n1"] if one.severity == "fail"] == [1]


def test_amds_counts_from_amd_smi(node):
    static, metric = forms.amd_json(corrected=6).split("\n{", 1)
    install(node, "amd-smi", {"static --json": static, "metric --json": "{" + metric})
    assert look(node).figures("n1")["inventory/gpu_corrected_ecc:1"] == 6
