"""The soak, the copies, the memory test and the built-in models, with faults injected."""

import itertools
import time
from collections import defaultdict
from random import Random

import pytest
import torch
from verify import faults

from fleetvet.model.verify_result import Measurement, Outcome
from fleetvet.records import Finding
from fleetvet.verify import copies, hardware, measure, memory, nvml, soak
from fleetvet.verify.events import HOST
from fleetvet.verify.matmul.suites import Case
from fleetvet.verify.models import check_builtin_models

aten = torch.ops.aten
LARGE = (256, 256)


def findings(events, severity):
    return [event for event in events if isinstance(event, Finding) and event.severity == severity]


@pytest.fixture(autouse=True)
def small_memory(monkeypatch):
    monkeypatch.setattr(hardware, "HOST_BYTES", 4 << 20)
    monkeypatch.setattr(soak, "soak_case", lambda place: Case(m=256, n=256, k=32))
    monkeypatch.setitem(memory.BLOCK_BYTES, "cpu", 1 << 18)
    monkeypatch.setitem(measure._MEMORY_BYTES, "cpu", 1 << 20)


def soaked(seconds=1e-9):
    return list(soak.soak_device(HOST, seconds, 0, "fleetvet verify"))


def test_a_sound_soak_changes_its_inputs_and_takes_in_every_dtype():
    inputs = defaultdict(set)

    def watch(operator, bias, a, b):
        inputs[a.dtype].add(a[0].double().numpy().tobytes())
        return operator(a, b)

    with faults.Injected(watch):
        events = soaked()
    assert not findings(events, "fail")
    assert sum(isinstance(event, Measurement) for event in events) == soak.WINDOWS + 1
    assert set(inputs) == {torch.float16, torch.bfloat16, torch.float32, torch.float64}
    assert all(len(seen) >= soak.WINDOWS for seen in inputs.values())


@pytest.mark.parametrize("call", [2, 3 * soak.WINDOWS])  # checked on the next lap, and only at the end
def test_the_soak_catches_one_flipped_bit(call, monkeypatch):
    monkeypatch.setattr(soak._Soak, "pulse", lambda *_: None)  # how often it multiplies depends on the clock
    with faults.Once(aten.mm, call, lambda result: result.shape == LARGE, position=257):
        (finding,) = findings(soaked(), "fail")
    assert finding.value == 1
    assert "the fp32 product: element [1, 1]" in finding.message


@pytest.mark.parametrize(
    ("operator", "words"),
    [
        (aten._scaled_mm, "the fp8 product"),
        (aten.exp, "the special functions"),
        (aten._log_softmax, "the reductions"),
        (aten.scatter_add, "the integer and atomic operations"),
        (aten.sort, "the sort"),
    ],
)
@pytest.mark.parametrize("call", [0, 5])  # in a reference, and in a repeat
def test_the_soak_catches_a_fault_in_any_unit(operator, words, call):
    with faults.Once(
        operator, call, lambda result: result.shape == (128, 128), bit=13 + 9 * (operator != aten._scaled_mm)
    ):
        (finding,) = findings(soaked(), "fail")
    assert words in finding.message


def test_the_soak_does_not_trust_its_first_product():
    with faults.Injected(faults.swapped_rows):
        (finding,) = findings(soaked(), "fail")
    assert "rows are wrong" in finding.message


def test_link_errors_are_read_before_and_after_the_soak(monkeypatch):
    counts = iter([3.0, 100_003.0])
    monkeypatch.setattr(nvml, "link_errors", lambda device: {"nvlink_replays": next(counts)})
    events = soaked()
    assert Measurement("inventory/before_soak_nvlink_replays_count:0", 3.0) in events
    assert [event for event in events if isinstance(event, Finding) and "by 100,000 during the soak" in event.message]


def test_pulses_of_load_and_rest_follow_the_wall_clock(monkeypatch):
    clock, busy = [1000.13], []

    def advance(_):
        busy.append(clock[0])
        clock[0] += 0.01

    monkeypatch.setattr(soak._Soak, "advance", advance)
    monkeypatch.setattr(time, "time", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.append(clock.pop() + seconds + 1e-6))
    while clock[0] < 1002:
        soak._Soak().pulse(0.25)
    assert {int(4 * moment) - 4000 for moment in busy} == {0, 2, 4, 6}


@pytest.mark.parametrize(
    ("rates", "warnings"), [([100] * 6 + [70] * 6, 1), ([100] * 6 + [90] * 6, 0), ([100] * 10 + [20] * 2, 0)]
)
def test_only_a_lasting_slowdown_stands_out(rates, warnings):
    assert len(findings(soak.judge_throughput(HOST, "fp32", rates), "warn")) == warnings


def test_any_one_corrupted_copy_among_many_is_a_finding():
    assert not findings(measure._memory_bandwidth(HOST, 1), "fail")
    for call in range(4 * copies.ROUNDS):
        with faults.Once(aten.copy_, call, position=9, bit=63):
            (finding,) = findings(measure._memory_bandwidth(HOST, 1), "fail")
        assert "wrong data 1 of 24 times" in finding.message
        assert "bit 63 differs" in finding.message


def test_a_copy_that_never_happens_cannot_pass_as_the_one_before():
    sent, calls = copies.random_words(800, 1, torch.device("cpu")), itertools.count()
    assert len(sent.unique()) == 100
    events = copies.checked_copies(
        HOST,
        "memory",
        "a copy",
        expected=sent,
        copy=lambda target: next(calls) == 3 or target.copy_(sent),
        calls=1,
        measurement=lambda rate, sample: Measurement("rate", rate),
    )
    assert "100 of 100 elements differ" in findings(events, "fail")[0].message


def test_sound_memory_passes_and_says_how_much_was_tested(monkeypatch):
    monkeypatch.setattr(hardware, "HOST_BYTES", 32 << 20)
    assert list(memory.check_memory(HOST, 2**63 - 1))[-1] == Outcome("cpu", "memory", "patterns in 0.03 GiB", "passed")


@pytest.mark.parametrize("seed", range(16))
def test_a_stuck_bit_is_found_wherever_it_is(seed):
    random = Random(seed)
    block, word, bit = random.randrange(16), random.randrange(1 << 15), random.randrange(64)
    with faults.stuck_bit(block, word, bit, value=seed % 2):
        (finding,) = findings(memory.check_memory(HOST, seed), "fail")
    assert f"in block {block} of 16, element [{word}]" in finding.message
    assert f"bit {bit} differs" in finding.message


@pytest.mark.parametrize("line", range(19))
def test_each_address_line_that_is_stuck_is_found(line):
    with faults.aliased_address(word=0, other=1 << line):
        (finding,) = findings(memory.check_memory(HOST, line), "fail")
    assert "pattern address" in finding.message


def test_built_in_models_pass_on_any_seed_and_fail_on_a_wrong_product():
    for seed in Random(0).sample(range(2**31), 10):
        outcomes = [event for event in check_builtin_models(HOST, seed, "") if isinstance(event, Outcome)]
        assert [outcome.status for outcome in outcomes] == ["passed"] * 9

    def in_fp32_only(operator, bias, a, b):
        return faults.dropped_bias(operator, bias, a, b) if a.dtype == torch.float32 else operator(*bias, a, b)

    with faults.Injected(in_fp32_only):
        failed = {finding.metric for finding in findings(check_builtin_models(HOST, 0, ""), "fail")}
    assert failed == {"built-in transformer/forward", "built-in convnet/forward"}
