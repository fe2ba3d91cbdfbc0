"""The soak, the measurements and the built-in models, with faults injected."""

import itertools
from random import Random

import pytest
import torch
from verify import faults

from fleetvet.model.verify_result import Measurement, Outcome
from fleetvet.records import Finding
from fleetvet.verify import measure, soak
from fleetvet.verify.events import HOST, Device
from fleetvet.verify.matmul.suites import Case
from fleetvet.verify.models import check_builtin_models
from fleetvet.verify.verification import find_dissent


def findings(events, severity):
    return [event for event in events if isinstance(event, Finding) and event.severity == severity]


@pytest.fixture
def small_ring(monkeypatch):
    monkeypatch.setattr(soak, "HOST_BYTES", 3 << 20)
    monkeypatch.setattr(soak, "soak_case", lambda place: Case(m=512, n=512, k=32))


@pytest.mark.usefixtures("small_ring")
@pytest.mark.parametrize("faulty_call", [3, 2 + 2 * soak.WINDOWS - 1])  # checked on the next lap, and only at the end
def test_the_soak_catches_one_flipped_bit(faulty_call):
    calls = itertools.count()

    def fault(operator, bias, a, b):
        return faults.flip(operator(a, b), 513, 0) if next(calls) == faulty_call else operator(a, b)

    with faults.Injected(fault):
        events = list(soak.soak_device(HOST, 1e-9, 0, "fleetvet verify"))
    (finding,) = findings(events, "fail")
    assert finding.value == 1
    assert "element [1, 1]" in finding.message
    assert sum(isinstance(event, Measurement) for event in events) == soak.WINDOWS + 1


@pytest.mark.usefixtures("small_ring")
def test_the_soak_does_not_trust_its_first_product():
    with faults.Injected(faults.swapped_rows):
        (finding,) = findings(soak.soak_device(HOST, 1e-9, 0, ""), "fail")
    assert "first product" in finding.message


@pytest.mark.parametrize(
    ("rates", "warnings"), [([100] * 6 + [70] * 6, 1), ([100] * 6 + [90] * 6, 0), ([100] * 10 + [20] * 2, 0)]
)
def test_only_a_lasting_slowdown_stands_out(rates, warnings):
    assert len(findings(soak.judge_throughput(HOST, "fp32", rates), "warn")) == warnings


def test_a_copy_that_changes_a_bit_is_a_finding():
    sent = measure.random_words(800, 1, torch.device("cpu"))
    assert len(sent.unique()) == 100
    (finding,) = findings(measure.check_copy(HOST, "memory", "a copy", sent, faults.flip(sent.clone(), 9, 63)), "fail")
    assert "bit 63 differs" in finding.message


def test_built_in_models_pass_on_any_seed_and_fail_on_a_wrong_product():
    for seed in Random(0).sample(range(2**31), 10):
        outcomes = [event for event in check_builtin_models(HOST, seed, "") if isinstance(event, Outcome)]
        assert [outcome.status for outcome in outcomes] == ["passed"] * 9

    def in_fp32_only(operator, bias, a, b):
        return faults.dropped_bias(operator, bias, a, b) if a.dtype == torch.float32 else operator(*bias, a, b)

    with faults.Injected(in_fp32_only):
        failed = {finding.metric for finding in findings(check_builtin_models(HOST, 0, ""), "fail")}
    assert failed == {"built-in transformer/forward", "built-in convnet/forward"}


@pytest.mark.parametrize(
    ("models", "digests", "severities"),
    [("AA", [1, 2], ["unknown"] * 2), ("AB", [1, 2], []), ("AAA", [1, None, 1], []), ("AAA", [2, 1, 1], ["fail"])],
)
def test_only_like_devices_must_agree(models, digests, severities):
    devices = [Device(f"cuda:{number}", number, model) for number, model in enumerate(models)]
    outcomes = [Outcome(device.name, "matmul", "x", "passed", digests[device.number]) for device in devices]
    assert [finding.severity for finding in find_dissent(devices, outcomes, "")] == severities
