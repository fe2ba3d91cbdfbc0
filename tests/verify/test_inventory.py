"""What is on the node, from synthetic sysfs trees and stand-ins for CUDA and NVML."""

import os
from types import SimpleNamespace

import pynvml
import pytest
import torch

from fleetvet.model.verify_result import Result
from fleetvet.records import verdict_of
from fleetvet.verify import hardware, host, nvml
from fleetvet.verify.events import HOST, Device, Survey, Unusable
from fleetvet.verify.request import Request
from fleetvet.verify.roster import choose_devices
from fleetvet.verify.survey import survey_machine

GPUS = tuple(Device(f"cuda:{number}", number, "H100", 132, f"0000:0{number}:00.0") for number in range(2))
ON_BUS = {gpu.pci_address: "nvidia" for gpu in GPUS}
BOTH, ONE = Survey(GPUS, True), Survey(GPUS[:1], True)
TOO_OLD = Survey((), True, "The NVIDIA driver on your system is too old (found version 12020).")
HIDDEN, UNDER_SLURM = {"CUDA_VISIBLE_DEVICES": "0"}, {"CUDA_VISIBLE_DEVICES": "0,1"}
LOST, NO_ACCESS = {"0000:01:00.0": "it has fallen off the bus"}, {"0000:01:00.0": "/dev/nvidia1"}
NO_RENDER = Survey((), True, "No HIP GPUs are available", driver="amdgpu", forbidden=dict.fromkeys(ON_BUS, "/dev/kfd"))


@pytest.mark.parametrize(
    ("asked", "survey", "on_bus", "environment", "checked", "verdict", "words"),
    [
        ({}, Survey(), {}, {}, "cpu", "pass", ""),
        ({}, BOTH, ON_BUS, {}, "cuda:0 cuda:1", "pass", ""),
        ({}, TOO_OLD, ON_BUS, {}, "cpu", "unknown", "too old"),
        ({"expected_devices": 2}, TOO_OLD, ON_BUS, {}, "cpu", "unknown", "too old"),
        ({"expected_devices": 3}, TOO_OLD, ON_BUS, {}, "cpu", "fail", "of the 3 expected"),
        ({"devices": ("cuda:1",)}, TOO_OLD, ON_BUS, {}, "", "unknown", "too old"),
        ({}, TOO_OLD._replace(broken=LOST), ON_BUS, {}, "cpu", "fail", "fallen off"),
        ({}, Survey((), True, "No CUDA GPUs are available"), ON_BUS, {}, "cpu", "fail", "No CUDA GPUs"),
        ({}, Survey((), True, "Found no NVIDIA driver"), dict.fromkeys(ON_BUS, ""), {}, "cpu", "unknown", "no compute"),
        ({}, ONE, {**ON_BUS, "0000:01:00.0": "vfio-pci"}, {}, "cuda:0", "unknown", "no compute driver"),
        ({}, NO_RENDER, dict.fromkeys(ON_BUS, "amdgpu"), {}, "cpu", "unknown", "may not open /dev/kfd,"),
        ({}, ONE._replace(forbidden=NO_ACCESS), ON_BUS, {}, "cuda:0", "unknown", "may not open /dev/nvidia1"),
        ({}, ONE._replace(forbidden=NO_ACCESS, broken=LOST), ON_BUS, HIDDEN, "cuda:0", "fail", "fallen off"),
        ({}, ONE, ON_BUS, UNDER_SLURM, "cuda:0", "fail", "offers no more"),
        ({}, BOTH, ON_BUS, UNDER_SLURM, "cuda:0 cuda:1", "pass", ""),
        ({}, BOTH, ON_BUS, {"SLURM_GPUS_ON_NODE": "2"}, "cuda:0 cuda:1", "pass", ""),
        ({}, BOTH, ON_BUS, {"SLURM_GPUS_ON_NODE": "3"}, "cuda:0 cuda:1", "fail", "Slurm gave this step 3 GPUs"),
        ({}, BOTH._replace(mig=True), ON_BUS, {"SLURM_GPUS_ON_NODE": "14"}, "cuda:0 cuda:1", "unknown", "MIG"),
        ({}, Survey(), ON_BUS, {}, "cpu", "unknown", "neither CUDA nor ROCm"),
        ({}, Survey((), True, "Found no NVIDIA driver on your system."), ON_BUS, {}, "cpu", "unknown", "Found no"),
        ({}, ONE, ON_BUS, {}, "cuda:0", "fail", "not 0000:01:00.0"),
        ({}, ONE, {**ON_BUS, "0000:01:00.0": ""}, HIDDEN, "cuda:0", "fail", "no compute driver"),
        ({}, ONE, ON_BUS, HIDDEN, "cuda:0", "unknown", "CUDA_VISIBLE_DEVICES=0"),
        ({}, ONE._replace(mig=True), ON_BUS, {}, "cuda:0", "unknown", "MIG"),
        ({}, BOTH._replace(mig=True), ON_BUS, {}, "cuda:0 cuda:1", "unknown", "MIG"),
        ({"expected_devices": 2}, BOTH._replace(mig=True), ON_BUS, {}, "cuda:0 cuda:1", "pass", "MIG"),
        ({"expected_devices": 1}, ONE, ON_BUS, HIDDEN, "cuda:0", "pass", "only 1 of"),
        ({"expected_devices": 1}, ONE, ON_BUS, {}, "cuda:0", "fail", "PCI bus has 2"),
        ({"expected_devices": 3}, BOTH, ON_BUS, {}, "cuda:0 cuda:1", "fail", "of the 3 expected"),
        ({"devices": ("cuda",)}, Survey(), {}, {}, "", "fail", "cuda was asked for"),
        ({"devices": ("cuda:1",)}, BOTH, ON_BUS, {}, "cuda:1", "pass", "only 1 of"),
        ({"devices": ("cpu",)}, TOO_OLD, ON_BUS, {}, "cpu", "pass", "only 0 of"),
    ],
)
def test_which_devices_are_checked(asked, survey, on_bus, environment, checked, verdict, words):
    roster = choose_devices(Request(**asked), survey, on_bus, environment)
    assert [device.name for device in roster.devices] == checked.split()
    assert verdict_of(roster.findings) == verdict
    assert words in " ".join(finding.message for finding in roster.findings)
    assert (roster.whole_node and verdict == "pass") == (words == "")


def test_a_torch_without_gpu_support_is_what_to_put_right():
    (finding,) = choose_devices(Request(expected_devices=2), Survey(), ON_BUS, {}).findings
    assert finding.action.startswith("Install a torch")


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


def test_only_accelerators_on_the_bus_are_counted(tmp_path):
    kinds = {"a100": "10de 030200", "nvswitch": "10de 068000", "bmc": "1a03 030000", "mi300": "1002 120000"}
    kinds |= {"mi250": "1002 038000 740c", "integrated": "1002 038000 164e"}
    devices = tmp_path / "sys/bus/pci/devices"
    for name, kind in {**kinds, "virtual": kinds["a100"]}.items():
        write_tree(
            devices / name, dict(zip(("vendor", "class", "device"), map("0x{}".format, kind.split()), strict=False))
        )
    (devices / "virtual/physfn").symlink_to("../a100")
    (devices / "a100/driver").symlink_to("../../drivers/nvidia")
    assert host.pci_accelerators(tmp_path) == {"a100": "nvidia", "mi250": "", "mi300": ""}


def test_a_gpu_that_has_left_the_bus_or_may_not_be_opened(tmp_path):
    devices = tmp_path / "sys/bus/pci/devices"
    write_tree(devices, {"a/vendor": "0x10de", "b/vendor": "0x10de", "c/vendor": "0x1002", "c/drm/renderD129/dev": ""})
    (devices / "a/config").write_bytes(b"\xde\x10" + bytes(62))
    (devices / "b/config").write_bytes(b"\xff" * 64)
    assert [host.is_off_the_bus(address, tmp_path) for address in "abc"] == [False, True, False]
    write_tree(tmp_path / "proc/driver/nvidia/gpus", {"a/information": "Model: H100\nDevice Minor: \t 3"})
    write_tree(tmp_path, {"dev/kfd": ""})
    assert [host.forbidden_file(address, tmp_path) for address in "abc"] == ["/dev/nvidia3", "", "/dev/dri/renderD129"]
    write_tree(tmp_path, {"dev/nvidia3": "", "dev/dri/renderD129": ""})
    assert not any(host.forbidden_file(address, tmp_path) for address in "abc")


def test_a_gpu_that_a_container_was_not_given_is_hidden_and_not_lost(tmp_path):
    for address in "ab":
        write_tree(device := tmp_path / "sys/bus/pci/devices" / address, {"vendor": "0x10de", "class": "0x030200"})
        (device / "driver").symlink_to("../../drivers/nvidia")
    write_tree(tmp_path, {"proc/driver/nvidia/gpus/a/information": "Device Minor: 3", "dev/nvidia3": ""})
    assert [host.forbidden_file(address, tmp_path) for address in "ab"] == ["", "/proc/driver/nvidia/gpus/b"]


def test_an_old_torch_that_trips_over_mig_leaves_the_node_unknown(monkeypatch):
    def init():
        raise torch.cuda.DeferredCudaCallError("device=1, num_gpus=1\n\nCUDA call was originally invoked at:\n\nx.py")

    monkeypatch.setattr(torch.cuda, "init", init)
    *_, survey = survey_machine(HOST)
    (finding,) = choose_devices(Request(), survey._replace(built_for_gpus=True, mig=True), ON_BUS, {}).findings
    assert (finding.severity, "num_gpus=1 (MIG is on" in finding.message) == ("unknown", True)


def test_a_gpus_process_keeps_to_the_allowed_cpus_of_its_socket(tmp_path, monkeypatch):
    write_tree(tmp_path / "sys/bus/pci/devices", {"0000:4b:00.0/local_cpus": "00000003,0000000c"})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 3, 33, 34})
    assert host.cpus_near("0000:4b:00.0", tmp_path) == {3, 33}
    assert host.cpus_near("0000:00:00.0", tmp_path) == set()


@pytest.mark.parametrize(
    ("files", "room"),
    [
        ({"job/memory.max": "max"}, 1024000),
        ({"job/memory.max": "5000", "job/memory.stat": "anon 1000\nfile 3000"}, 4000),
        ({"memory/job/memory.limit_in_bytes": "700", "memory/job/memory.stat": "rss 1\ntotal_rss 200"}, 500),
    ],
)
def test_free_memory_heeds_the_limit_of_a_job(tmp_path, files, room):
    write_tree(tmp_path / "proc", {"meminfo": "MemAvailable:  1000 kB", "self/cgroup": "4:memory:/job\n0::/job/step"})
    write_tree(tmp_path / "sys/fs/cgroup", files)
    assert host.available_memory(tmp_path) == room


@pytest.fixture
def answers(monkeypatch):
    """NVML's answers for any GPU. Only functions that nvidia-ml-py really has can be given one."""
    known = {"HandleByPciBusId": lambda address: address}

    def stand_in(question):
        def ask(*arguments):
            if question not in known:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
            if isinstance(known[question], Exception):
                raise known[question]
            return known[question](*arguments) if callable(known[question]) else known[question]

        return ask

    for name in [name for name in dir(pynvml) if name.startswith("nvmlDeviceGet")]:
        monkeypatch.setattr(pynvml, name, stand_in(name.removeprefix("nvmlDeviceGet")))
    monkeypatch.setattr(nvml, "absence", lambda: "")
    return known


def result_of(events):
    result = Result("node", 0, 0)
    for event in events:
        result.add(event)
    return result


def test_the_survey_uses_nvml_numbers_and_a_busy_gpu_is_left_alone(answers, monkeypatch):
    def properties(index):
        ids = {"pci_domain_id": 0, "pci_bus_id": 0x4A + index, "pci_device_id": 0}
        return SimpleNamespace(name="H100", uuid="u", multi_processor_count=132, **ids)

    for name, stand_in in {
        "init": lambda: None,
        "device_count": lambda: 2,
        "get_device_properties": properties,
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    answers.update(Index={"0000:4a:00.0": 2, "0000:4b:00.0": 3}.get, Serial="1654", MigMode=[0, 1])
    answers["ComputeRunningProcesses"] = lambda address: ["job"] * (address == "0000:4b:00.0")
    *events, survey = survey_machine(HOST)
    facts = {(fact.name, fact.device): fact.value for fact in result_of(events).attributes}
    assert facts["sku", None].startswith("2x H100, ")
    assert (facts["pci_address", 3], facts["serial", 2], facts["uuid", 2]) == ("0000:4b:00.0", "1654", "u")
    roster = choose_devices(Request(), survey, {}, {})
    assert [(device.name, device.number) for device in roster.devices] == [("cuda:0", 2)]
    assert not roster.whole_node
    assert [(finding.check, finding.severity, finding.device) for finding in roster.findings] == [
        ("busy", "unknown", 3)
    ]
    answers["TotalEccErrors"] = pynvml.NVMLError(pynvml.NVML_ERROR_RESET_REQUIRED)
    *_, survey = survey_machine(HOST)
    roster = choose_devices(Request(), survey, {}, {})
    assert (roster.devices, {(one.check, one.severity) for one in roster.findings}) == ([], {("devices", "fail")})


@pytest.mark.parametrize(("free", "verdict"), [(79, "pass"), (30, "unknown")])
def test_without_nvml_taken_memory_shows_another_job(monkeypatch, free, verdict):
    monkeypatch.setattr(hardware, "use_full_precision", dict)
    monkeypatch.setattr(host, "cpus_near", lambda address: set())
    monkeypatch.setattr(torch.cuda, "set_device", lambda name: None)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (free << 30, 80 << 30))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda: SimpleNamespace(is_integrated=0))
    assert verdict_of(findings_of_opening()) == verdict


def findings_of_opening():
    return [event.finding for event in hardware.open_device(GPUS[0]) if isinstance(event, Unusable)]


@pytest.mark.parametrize(
    ("known", "check", "severity"),
    [
        ({"TotalEccErrors": pynvml.NVMLError(pynvml.NVML_ERROR_RESET_REQUIRED), "ComputeMode": 3}, "devices", "fail"),
        ({"HandleByPciBusId": pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)}, "devices", "fail"),
        ({"ComputeMode": pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS}, "busy", "unknown"),
        ({"ComputeMode": pynvml.NVML_COMPUTEMODE_DEFAULT}, "devices", "unknown"),
    ],
)
def test_busy_or_unavailable_is_busy_only_with_a_sign_of_another_job(answers, monkeypatch, known, check, severity):
    def refuse(_):
        raise RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable")

    answers.update(known)
    monkeypatch.setattr(hardware, "use_full_precision", dict)
    monkeypatch.setattr(torch.cuda, "set_device", refuse)
    assert [(finding.check, finding.severity) for finding in findings_of_opening()] == [(check, severity)]


@pytest.mark.parametrize(
    ("volatile", "rows", "verdict"),
    [(0, (5, 1, 0, 0), "pass"), (2, (0, 0, 0, 0), "fail"), (0, (0, 1, 1, 0), "warn"), (0, (0, 1, 0, 1), "fail")],
)
def test_error_counters(answers, volatile, rows, verdict):
    uncorrected = {pynvml.NVML_VOLATILE_ECC: volatile, pynvml.NVML_AGGREGATE_ECC: 9}
    answers.update(EnforcedPowerLimit=700_000, RemappedRows=rows)
    answers["TotalEccErrors"] = lambda _, kind, counter: (
        uncorrected[counter] if kind == pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED else 4
    )
    result = result_of(nvml.read_counters(HOST, GPUS[1:]))
    assert verdict_of(result.findings) == verdict
    wanted = {"power_limit": 700, "corrected_ecc": 4, "uncorrected_ecc": volatile, "uncorrected_ecc_lifetime": 9}
    assert {name: result.measurements[f"monitor/gpu_{name}:1"] for name in wanted} == wanted


@pytest.mark.parametrize("question", ["HandleByPciBusId", "TotalEccErrors"])
@pytest.mark.parametrize(
    ("status", "verdict"),
    [
        *((status, "fail") for status in ("GPU_IS_LOST", "RESET_REQUIRED", "IRQ_ISSUE")),
        *((status, "unknown") for status in ("UNKNOWN", "TIMEOUT")),
        *((status, "pass") for status in ("NOT_SUPPORTED", "NO_PERMISSION")),
    ],
)
def test_a_gpu_that_stopped_answering_does_not_pass(answers, question, status, verdict):
    answers[question] = pynvml.NVMLError(getattr(pynvml, f"NVML_ERROR_{status}"))
    assert verdict_of(result_of(nvml.read_counters(HOST, GPUS[1:])).findings) == verdict


def test_a_page_that_waits_to_be_retired_warns(answers):
    answers["RetiredPagesPendingStatus"] = pynvml.NVML_FEATURE_ENABLED
    assert verdict_of(result_of(nvml.read_counters(HOST, GPUS[1:])).findings) == "warn"


def test_a_question_that_the_driver_or_the_library_lacks_is_left_out(answers, monkeypatch):
    answers.update(ComputeRunningProcesses=pynvml.NVMLLibraryMismatchError(), TemperatureV=61)
    monkeypatch.delattr(pynvml, "nvmlDeviceGetCurrentClocksThrottleReasons")
    assert nvml.identify(GPUS[0].pci_address).processes == 0
    assert result_of(nvml.read_under_load(GPUS[0], 0)).measurements == {"monitor/0/gpu_temperature:0": 61}


@pytest.mark.parametrize("question", ["CurrentClocksEventReasons", "CurrentClocksThrottleReasons"])
@pytest.mark.parametrize(
    ("reasons", "verdict"),
    [(pynvml.nvmlClocksEventReasonSwPowerCap, "pass"), (pynvml.nvmlClocksEventReasonHwThermalSlowdown, "warn")],
)
def test_a_power_cap_is_normal_and_a_thermal_slowdown_is_not(answers, question, reasons, verdict):
    answers.update({question: reasons}, ClockInfo=lambda _, kind: {pynvml.NVML_CLOCK_SM: 1980}[kind])
    result = result_of(nvml.read_under_load(GPUS[0], 0))
    assert (verdict_of(result.findings), result.measurements) == (verdict, {"monitor/0/gpu_sm_clock:0": 1980})
