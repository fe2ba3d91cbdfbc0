"""Synthetic output in the shapes that operators save and paste: partial, indented, and mixed with errors."""

import random
import re
import textwrap

import gpu_forms as forms
import pytest
import tool_output as made
from checked import checked_nodes

from fleetvet.collect.tools.formats import parse

COUNTING = [forms.xml, forms.query, forms.csv, forms.table, forms.listing, forms.exporter, forms.nvlink]
COUNTING += [forms.amd_json, forms.amd_text, forms.amd_table]
INACTIVE = "NVML: Unable to retrieve NVLink information as all links are inActive\n"


def said(text):
    return [(one.severity, one.device) for run in parse(text) for one in run.findings]


def figures(text):
    return {key: value for run in parse(text) for key, value in zip(run.keys, run.values, strict=True)}


def fleet(tmp_path, usual, odd=None):
    files = {f"n{n}": {"state": usual if n else odd or usual, "burn": made.gpu_burn(gpus=2)} for n in range(4)}
    # Without its list of GPUs, the burn only gives the nodes a passed test.
    return checked_nodes(tmp_path, {n: own | {"burn": own["burn"].split("\n", 2)[2]} for n, own in files.items()})


@pytest.mark.parametrize("form", COUNTING)
def test_seven_gpus_of_a_board_fail_without_any_peer(form):
    assert said(form(gpus=7)) == [("fail", None)]


def test_seven_cards_only_warn():
    assert said(forms.table(gpus=7, name="NVIDIA H100 PCIe")) == [("warn", None)]


@pytest.mark.parametrize("form", [*COUNTING, forms.dcgm_nvlink, forms.amd_monitor])
def test_a_gpu_fewer_than_the_peers_fails_in_any_form(tmp_path, form):
    result = fleet(tmp_path, form(gpus=4), form(gpus=3))
    assert result.not_passing == {"n0": "fail"}
    assert "it lists 3 GPUs, where its peers have 4" in result.said_of("n0")


@pytest.mark.parametrize("text", [forms.listing(gpus=7), forms.query(width=8), forms.query(ecc=False)], ids=range(3))
def test_a_flaw_of_the_whole_delivery_warns_and_drains_nobody(tmp_path, text):
    assert list(fleet(tmp_path, text).not_passing.values()) == ["warn"] * 4


def test_a_gap_in_the_gpus_numbers_warns():
    [run] = parse(re.sub(r'.*gpu="1".*\n', "", forms.exporter()))
    assert [(one.severity, "no GPU 1" in one.message) for one in run.findings] == [("warn", True)]


def test_no_mix_of_forms_and_counts_gives_a_count_that_is_no_number(tmp_path):
    chance = random.Random(2)
    for trial in range(8):
        files = {
            f"n{n}": {form.__name__: form(gpus=chance.choice([8, 8, 7, 1])) for form in chance.sample(COUNTING, 2)}
            for n in range(6)
        }
        result = checked_nodes(tmp_path / str(trial), files)
        assert not re.search(r"\bnan\b", "".join(map(result.said_of, files)))


@pytest.mark.parametrize(
    ("line", "severity"),
    [
        ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", "unknown"),
        ("Failed to initialize NVML: Driver/library version mismatch", "unknown"),
        ("No devices were found", "unknown"),
        ("Unable to detect the device handle for GPU0000:2A:00.0: Unknown Error", "fail"),
        ("Unable to determine the device handle for gpu 0000:2A:00.0: an issue with GPU interrupts", "fail"),
    ],
)
def test_a_failure_of_nvidia_smi_counts_amid_a_scripts_other_output(line, severity):
    assert said(f"{made.ibstat()}{line}\n{made.fio()}") == [(severity, None)]


@pytest.mark.parametrize("form", [*COUNTING, forms.dcgm_nvlink, forms.amd_monitor, made.ibstat])
def test_text_that_was_pasted_from_a_ticket_reads_the_same(form):
    assert parse(textwrap.indent(form(), "    ")) == parse(form().replace("  ", "\xa0 ")) == parse(form()) != []


@pytest.mark.parametrize("form", [forms.csv, forms.amd_csv])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(",", ";"),
        lambda text: text.replace("\n", "\n  \n"),
        lambda text: text.replace("\n1,", "\n,,,\n1.0,"),
        lambda text: re.sub(r"[^, \n][^,\n]*", r'"\g<0>"', text),
        lambda text: f"```\n{text}```\n",
        lambda text: f"{text}root@gpu01:~# ",
    ],
    ids=["semicolons", "blank lines", "an empty row", "quotes", "a fence", "a prompt"],
)
def test_a_csv_as_it_is_saved_or_pasted(form, saved):
    assert parse(saved(form(uncorrected=2))) == parse(form(uncorrected=2))


def test_a_csv_that_was_cut_keeps_the_faults_in_its_whole_rows():
    assert said(forms.csv(uncorrected=2)[:-40]) == [("fail", 1), ("unknown", None)]


def test_a_csv_that_lacks_a_row_by_its_own_count_drains_nobody():
    assert said("".join(forms.csv(gpus=8).splitlines(keepends=True)[:-1])) == [("unknown", None)]


def test_the_list_of_retired_pages_is_no_list_of_gpus():
    def pages(count):
        rows = [f"GPU-a, 0x{page:016x}, Double Bit ECC\n" for page in range(count)]
        return "gpu_uuid, retired_pages.address, retired_pages.cause\nGPU-b, [N/A], Single Bit ECC\n" + "".join(rows)

    assert (said(pages(0)), figures(pages(3))) == ([("info", None)], {})
    assert said(pages(63)) == [("fail", None), ("info", None)]


@pytest.mark.parametrize("spelling", ["{:.6f}", "{:e}"])
def test_the_exporters_numbers_in_any_spelling(spelling):
    text = forms.exporter(xid=79, uncorrected=2, brake=True)
    assert parse(re.sub(r"(?<=\} )\d+$", lambda n: spelling.format(int(n[0])), text, flags=re.MULTILINE)) == parse(text)


def test_partitions_are_no_gpus_with_little_memory():
    text = forms.amd_table(memory=40000, gpus=2).replace("2a:00.0", "1a:00.1")
    assert (said(text), figures(text)["amd-smi/gpu_count"]) == ([], 1)
    assert said(forms.amd_table(uncorrected=1, gpus=2).replace("2a:00.0", "1a:00.1")) == [("fail", 1)]


@pytest.mark.parametrize("line", ["", "NVML:Unable to retrieve Nvlink information as all links are inActive\n"])
def test_other_drivers_words_for_a_gpu_without_links(line):
    assert parse(forms.nvlink(range(6)).replace(INACTIVE, line)) == parse(forms.nvlink(range(6)))


def test_a_list_of_gpus_is_told_from_the_list_of_their_links():
    assert parse(f"{forms.listing()}== NVLink ==\n") == parse(forms.listing())
    assert parse(forms.table() + forms.nvlink()) == parse(forms.table()) + parse(forms.nvlink())


def test_other_questions_about_nvlinks_show_no_fault():
    assert said(forms.listing(gpus=1) + "\t Link 0, P2P is supported: true\n") == [("info", None)]


@pytest.mark.parametrize(("rate", "verdicts"), [("13.281", {"n0": "warn"}), ("25", {})])
def test_nvlinks_that_are_all_slower_than_the_peers(tmp_path, rate, verdicts):
    assert fleet(tmp_path, forms.nvlink(), forms.nvlink().replace("26.562", rate)).not_passing == verdicts


def test_a_port_that_is_down_on_a_good_link_has_no_bad_cable(tmp_path):
    result = fleet(tmp_path, made.ibstat(), made.ibstat().replace("Active", "Down", 1))
    assert result.not_passing == {"n0": "unknown"}
    assert "cable" not in result.said_of("n0")


@pytest.mark.parametrize(
    ("error", "severity"), [("system not yet initialized", "unknown"), ("uncorrectable ECC error encountered", "fail")]
)
def test_an_exception_that_ends_gpu_burn_is_rated(error, severity):
    text = f"Burning for 60 seconds.\nterminate called\n  what():  Error (gpu_burn-drv.cpp:113): {error}\n"
    assert said(text) == [(severity, None), ("unknown", None)]


@pytest.mark.parametrize(
    "text",
    [
        *(form() for form in (forms.nvlink, forms.dcgm_nvlink, forms.nvlink_errors, forms.port_counters)),
        forms.ibstatus(*[("4: ACTIVE", "5: LinkUp", 200)] * 2),
    ],
    ids=range(5),
)
def test_damage_to_links_never_raises_and_never_says_nothing(text):
    chance = random.Random(4)
    for _ in range(200):
        start = chance.randrange(len(text))
        junk = chance.choice(["", "\n", "nan", ".", ": ", "9" * 400, "-", "\0", "GPU 0: "])
        for run in parse(text[:start] + junk + text[start + chance.choice([0, 1, 5, 200]) :]):
            assert len(run.keys) == len(run.values)
            assert run.keys or run.findings


@pytest.mark.parametrize(
    "line",
    [
        "GPU {0}: A (UUID: GPU-{0})\n",
        "GPU {0}: A (UUID: GPU-{0})\n\t Link 0: 25 GB/s\n",
        'DCGM_FI_DEV_GPU_TEMP{{gpu="{0}"}} 30\n',
        "GPU: {0}\n    ECC:\n        TOTAL_CORRECTABLE_COUNT: 0\n",
        "/sys/class/infiniband/mlx5_{0}/ports/1/counters/link_downed:0\n",
        "/sys/class/drm/card{0}/device/pcie_replay_count:0\n",
    ],
)
def test_too_many_devices_are_refused(line):
    [run] = parse("".join(map(line.format, range(5000))))
    assert (run.status, "4,096" in run.findings[0].message) == ("unreadable", True)


@pytest.mark.parametrize(
    "text",
    [
        "GPU 0: A (UUID: GPU-0)\n\t Link 0: 25 GB/s" + "\n" * 500_000,
        "DCGM_FI_DEV_GPU_TEMP{" + "a" * 500_000 + "} 30\n",
        "| AMD-SMI 26\n| 0000:05:00.0 " + " " * 500_000 + "x\n",
    ],
    ids=range(3),
)
def test_a_long_run_of_one_character_is_read_in_one_pass(text):
    """A pattern that went back over the run would take hours."""
    [run] = parse(text)
    assert run.keys or run.status == "unreadable"
