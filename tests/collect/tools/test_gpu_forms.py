"""All forms of the GPU tools give the same readings and findings, on synthetic output."""

import random

import gpu_forms as forms
import pytest
import tool_output as made
from checked import checked_nodes

from fleetvet.collect.tools.formats import parse
from fleetvet.model import catalogue
from fleetvet.records import verdict_of

FULL = [forms.xml, forms.query, forms.csv, forms.exporter]
AMD_FULL = [forms.amd_json, forms.amd_text]
AMD_COUNTS = [*AMD_FULL, forms.amd_csv, forms.amd_monitor, forms.amd_sysfs]
ALL = [*FULL, forms.table, forms.listing, *AMD_COUNTS, forms.amd_table]
# What is wrong with GPU 1, the forms that can show it, the verdict and some words.
FAULTS = [
    ({"uncorrected": 3}, [*FULL, forms.table, *AMD_COUNTS, forms.amd_table], "fail", "uncorrectable ECC"),
    ({"corrected": 4_800_000}, FULL + AMD_COUNTS, "warn", "4,800,000"),
    ({"ecc": False}, [*FULL, forms.table], "warn", "ECC switched off"),
    ({"remap_failed": True}, FULL, "fail", "could not remap"),
    ({"remap_pending": True}, FULL, "warn", "not yet remapped"),
    ({"unrepairable": True}, [forms.xml, forms.query, forms.exporter], "fail", "cannot be repaired"),
    ({"action": 1}, FULL, "fail", "asks for a reset"),
    ({"action": 2}, FULL, "fail", "asks for a reboot"),
    ({"action": 3}, FULL, "unknown", "recovery action"),
    ({"action": 4}, FULL, "fail", "asks for a reset"),
    ({"fabric": 1}, FULL, "unknown", "NVLink fabric"),
    ({"fabric": 2}, FULL, "unknown", "NVLink fabric"),
    ({"brake": True}, FULL, "warn", "power brake"),
    ({"width": 8}, FULL + AMD_FULL, "warn", "x8 of x16"),
    ({"generation": 3}, FULL, "warn", "generation 3 of generation 5"),
    ({"memory": 65000}, [*FULL, forms.table, *AMD_FULL, forms.amd_table], "warn", "65,000 MiB of 81,559"),
]
LOST = "Unable to determine the device handle for GPU0000:2A:00.0: Unknown Error\n"


def findings_in(text):
    return [finding for run in parse(text) for finding in run.findings]


def figures_in(text):
    return {
        key.partition("/")[2]: value for run in parse(text) for key, value in zip(run.keys, run.values, strict=True)
    }


@pytest.mark.parametrize("form", ALL)
def test_a_healthy_node_has_no_finding_in_any_form(tmp_path, form):
    assert findings_in(form(corrected=12, lifetime=2, replays=67, fabric=0, memory=81251)) == []
    files = {"output": form(), "burn": made.gpu_burn(gpus=4)}
    assert checked_nodes(tmp_path, {"n1": files, "n2": files}).not_passing == {}


@pytest.mark.parametrize(("odd", "shown_by", "verdict", "words"), FAULTS, ids=[str(fault[0]) for fault in FAULTS])
def test_each_form_gives_the_same_finding(odd, shown_by, verdict, words):
    found = [
        [(one.severity, one.device, one.message, one.action) for one in findings_in(form(**odd))] for form in shown_by
    ]
    [(severity, device, message, _)] = found[0]
    assert (severity, device, words in message) == (verdict, 1, True)
    assert found == [found[0]] * len(found)


def test_forms_agree_on_each_reading_that_they_share():
    chance = random.Random(3)
    for _ in range(20):
        odd = {name: chance.randrange(1, 90) for name in ("uncorrected", "corrected", "lifetime", "replays")}
        odd |= {"temperature": chance.randrange(20, 99), "memory": chance.randrange(10**4, 10**5)}
        wanted = {"gpu_uncorrected_ecc:1": odd["uncorrected"], "gpu_corrected_ecc:1": odd["corrected"], "gpu_count": 4}
        wanted |= {"gpu_uncorrected_ecc_lifetime:1": odd["lifetime"], "pcie_replays:1": odd["replays"]}
        wanted |= {"gpu_temperature:1": odd["temperature"], "gpu_memory_mib:1": odd["memory"]}
        assert wanted.items() <= figures_in(forms.xml(**odd)).items()
        for form in ALL:
            figures = figures_in(form(**odd))
            assert figures.keys() & wanted.keys(), form
            assert {key: figures.get(key, value) for key, value in wanted.items()} == wanted, form


@pytest.mark.parametrize("form", [*FULL, forms.table, *AMD_FULL, forms.amd_table])
def test_forms_name_the_same_node(form):
    facts = {(fact.name, fact.device): fact.value for fact in parse(form())[0].attributes}
    is_amd = "amd" in form.__name__
    assert facts["gpus", None] == f"4x {forms.MI300 if is_amd else forms.H100}"
    assert (facts["driver", None], facts["pci_address", 1]) == ("6.14.14" if is_amd else "570.86.15", "0000:2a:00.0")


def test_a_fault_in_several_forms_of_one_file_is_told_once(tmp_path):
    odd = {"uncorrected": 2, "brake": True, "width": 4}
    text = "".join(f"== check ==\n{form(**odd)}\n" for form in (forms.listing, forms.table, forms.csv, *FULL))
    assert [run.status for run in parse(text)] == ["complete"] * 6  # a CSV's header that comes again continues it
    findings = checked_nodes(tmp_path, {"n1": {"health": text}}).verdicts.findings["n1"]
    assert sorted(one.severity for one in findings if one.check == "health") == ["fail", "warn", "warn"]


@pytest.mark.parametrize("form", [lambda: "", *FULL[:3], forms.table, forms.listing])
@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        (LOST, "fail"),
        ("Unable to determine the device handle for GPU1: 0000:2A:00.0: GPU is lost.  Reboot the system\n", "fail"),
        ("Unable to determine the device handle for gpu 0000:2A:00.0: Insufficient Permissions\n", "unknown"),
        ("WARNING: infoROM is corrupted at gpu 0000:2A:00.0\n", "fail"),
    ],
)
def test_a_complaint_counts_beside_any_form_or_alone(form, line, verdict):
    for text in (line + form(), form() + line):
        assert [(one.severity, one.pci_address) for one in findings_in(text)] == [(verdict, "0000:2a:00")]


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (forms.table(figures="ERR!  ERR! ERR!    ERR! / ERR! "), "fail"),
        (forms.table(figures="ERR!  ERR! ERR!             N/A  /  N/A  "), "fail"),
        (forms.table(figures="ERR!   38C    P5    49W / 450W "), "warn"),
        (forms.table(figures=" N/A   29C    P0   ERR! / 250W "), "warn"),
        (forms.table(uncorrected="ERR!"), "unknown"),
        (forms.csv(temperature="[GPU requires reset]"), "fail"),
        (forms.csv(temperature="[GPU is lost]"), "fail"),
        (forms.csv(temperature="[Unknown Error]"), "unknown"),
        (forms.xml(temperature=77).replace("77 C", "GPU is lost"), "fail"),
        (forms.query(temperature=77, uncorrected="Unknown Error").replace("77 C", "Unknown Error"), "fail"),
    ],
    ids=range(10),
)
def test_errors_in_place_of_values(text, verdict):
    assert [(one.severity, one.device) for one in findings_in(text)] == [(verdict, 1)]


@pytest.mark.parametrize(
    ("old", "new", "verdict", "words"),
    [
        (": G520.0200.00.05", ": Unknown Error", "fail", "InfoROM"),
        (": Success", ": Insufficient Resources", "unknown", "fabric"),
        (": Success", ": Success\n        Health\n            Summary : Unhealthy", "unknown", "fabric"),
        (": Success", ": Success\n        Health\n            Bandwidth : Degraded", "warn", "full bandwidth"),
        ("    Temperature", "    Retired Pages\n        Double Bit ECC : 64\n    Temperature", "fail", "retired pages"),
        ("    Remapped Rows", "        Channel Repair Pending : Yes\n    Remapped Rows", "warn", "repair"),
    ],
)
def test_states_that_only_the_full_query_shows(old, new, verdict, words):
    [finding] = findings_in(forms.query().replace(old, new, 1))
    assert (finding.severity, finding.device, words in finding.message) == (verdict, 0, True)


def test_a_name_that_the_table_cut_is_no_model():
    assert {fact.name for fact in parse(forms.table(name="NVIDIA A100-SXM..."))[0].attributes} == {
        "pci_address",
        "driver",
    }


def test_a_query_of_some_gpus_is_no_loss_of_the_others(tmp_path):
    one = forms.xml(gpus=1).replace("<attached_gpus>1", "<attached_gpus>8")
    files = {"a": {"smi": one}} | {node: {"smi": forms.xml(gpus=8)} for node in "bcd"}
    assert "fail" not in checked_nodes(tmp_path, files).verdicts.verdict.values()
    assert verdict_of(findings_in(forms.xml(gpus=7).replace("<attached_gpus>7", "<attached_gpus>8"))) == "fail"


@pytest.mark.parametrize(("xid", "verdict"), [(79, "fail"), (13, "pass"), (999, "unknown")])
def test_the_exporters_last_xid(xid, verdict):
    assert verdict_of(findings := findings_in(forms.exporter(xid=xid))) == verdict
    assert [(one.device, f"Xid {xid}" in one.message) for one in findings] == [(1, True)]


def test_the_exporters_health_check():
    line = 'DCGM_EXP_GPU_HEALTH_STATUS{{gpu="2",Hostname="n",health_error_code="{}",health_watch="MEM"}} {}\n'
    assert findings_in(forms.exporter() + line.format("DCGM_FR_OK", 0)) == []
    assert [one.device for one in findings_in(forms.exporter() + line.format("DCGM_FR_NEW", 20))] == [2]


def test_samples_of_several_hosts_go_to_their_nodes(tmp_path):
    (tmp_path / "federated.prom").write_text(
        forms.exporter(node="gpu1") + forms.exporter(node="gpu2", remap_failed=True)
    )
    assert checked_nodes(tmp_path, {}).verdicts.verdict == {"gpu1": "warn", "gpu2": "fail"}


def test_a_site_overrules_a_state_and_its_threshold():
    with catalogue.extended({"state": [{"name": "gpu_corrected_ecc", "times": 5, "severity": "fail"}]}):
        assert verdict_of(findings_in(forms.query(corrected=5))) == "fail"
        assert findings_in(forms.query(corrected=4)) == []


@pytest.mark.parametrize("form", ALL)
def test_damage_never_raises_and_never_says_nothing(form):
    chance, text = random.Random(1), form(gpus=2)
    for _ in range(150):
        start = chance.randrange(len(text))
        junk = chance.choice(["", "\n", "nan", '"', "|", "{}", ": ", "9" * 400, "-", "\0", "0x"])
        for run in parse(text[:start] + junk + text[start + chance.choice([0, 1, 5, 200]) :]):
            assert len(run.keys) == len(run.values)
            assert run.keys or run.findings


@pytest.mark.parametrize("prefix", ["[2027-01-02 03:04:05] ", " 0: ", "gpu-07: "])
@pytest.mark.parametrize("form", [*ALL, forms.nvlink, forms.dcgm_nvlink, forms.nvlink_errors, forms.port_counters])
def test_prefixes_and_line_ends_change_nothing(form, prefix):
    dressed = "".join(f"{prefix}{line}\r\n" for line in form().rstrip("\n").split("\n"))
    assert parse(dressed) == parse(form()) == parse(form().rstrip("\n")) != []
