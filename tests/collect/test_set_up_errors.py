"""What is bad hardware and what is only a test that could not run: DCGM, nccl-tests, SuperBench and jobs' logs."""

import gzip
import json

import pytest
import tool_output as made
from checked import checked, checked_nodes

from fleetvet.collect.tools.broken import crash_at_end
from fleetvet.collect.tools.formats import parse
from fleetvet.records import verdict_of

LINK_DOWN = "GPU 2's NvLink link 0 is currently down Run a field diagnostic on the GPU."


def note(name, words):
    cells = [words[start : start + 45] for start in range(0, len(words), 45)]
    return [(name * (not number), cell) for number, cell in enumerate(cells)]


def in_each_form(words, code):
    report = json.loads(made.dcgm("memory", words, gpus=3))
    report["DCGM Diagnostic"]["test_categories"][1]["tests"][0]["results"][2]["warnings"][0]["error_id"] = code
    old = [("GPU Memory", "Pass - GPUs: 0, 1"), ("", "Fail - GPU: 2"), *note("Warning", f"GPU 2 {words}")]
    new = [
        ("memory", "Fail"),
        ("", "GPU1: Pass"),
        ("", "GPU2: Fail"),
        *note("Warning: GPU2", words),
        ("", "GPU3: Pass"),
    ]
    return [json.dumps(report), made.dcgm_table(*old), made.dcgm_table(*new)]


@pytest.mark.parametrize(
    ("words", "code", "verdict"),
    [
        ("Found 1 faulty memory elements on GPU 2", 52, "fail"),
        ("Detected 3 ecc_dbe_volatile_total for GPU 2", 103, "fail"),
        ("Error using CUDA API cuCtxSynchronize: 'uncorrectable ECC error encountered'", 51, "fail"),
        ("Error using CUDA API cuCtxCreate: 'CUDA-capable device(s) is/are busy or unavailable'", 51, "unknown"),
        ("Detected XID 79 for GPU 2", 101, "fail"),
        ("Detected XID 31 for GPU 2", 101, "unknown"),
        ("Detected 43 xid_errors for GPU 2", 33, "unknown"),
        ("Thermal violations totaling 0.0 seconds started at 42.0 seconds into the test for GPU 2", 41, "warn"),
        ("Clocks event for GPU 2 because of clocks event starting 8.2 seconds into the test.", 43, "warn"),
        ("Detected 4 nvlink_flit_crc_error_count_total for GPU 2", 33, "fail"),
        ("The memory copy utilitization for the GPU: 2 is greater than 10%.", 38, "unknown"),
        ("GPU 2 memory copy utilization (31%) did not reach idle threshold (<= 10%) within timeout.", 38, "unknown"),
        ("Something that no version has said yet", 4711, "unknown"),
    ],
)
def test_each_form_of_a_dcgm_error_has_one_verdict(words, code, verdict):
    for text in in_each_form(words, code):
        (finding,) = parse(text)[0].findings
        assert (finding.severity, finding.device) == (verdict, 2)


def test_a_test_named_like_the_tables_header_is_read():
    rows = [
        ("GPU Memory", "Pass - All"),
        ("Diagnostic", "Pass - GPU: 0"),
        ("", "Fail - GPU: 1"),
        ("Pulse Test", "Pass - All"),
    ]
    first, second = parse(made.dcgm_table(*rows) + made.dcgm_table(("Diagnostic", "Pass - All")))
    assert [(finding.severity, finding.device) for finding in first.findings] == [("fail", 1)]
    assert dict(zip(first.keys, first.values, strict=True))["dcgm:diagnostic/test_pass"] == 0
    assert (second.findings, second.proves_correct) == ([], True)


def test_an_error_below_a_pass_is_not_lost():
    words = "Couldn't allocate at least 75.0% of GPU memory on GPU 1"
    text = made.dcgm_table(("memory", "Pass"), ("", "GPU0: Pass"), ("", "GPU1: Pass"), *note("Warning: GPU1", words))
    assert [(finding.severity, finding.device) for finding in parse(text)[0].findings] == [("unknown", 1)]


@pytest.mark.parametrize("name", ["Warning", "Warning: GPU0"])
def test_one_set_up_error_that_fails_every_gpu_drains_nothing(name):
    rows = [("pcie", "Fail"), *note(name, "Cannot open library libcublas.so"), ("", "GPU0: Fail"), ("", "GPU1: Fail")]
    assert verdict_of(parse(made.dcgm_table(*rows))[0].findings) == "unknown"


def test_a_gpu_that_alone_was_skipped_is_untested():
    (one,) = parse(made.dcgm_table(("GPU Memory", "Pass - GPUs: 0, 1"), ("", "Skip - GPU: 2")))
    assert [(finding.severity, finding.device) for finding in one.findings] == [("unknown", 2)]
    (every,) = parse(made.dcgm_table(("GPU Memory", "Pass - All"), ("Pulse Test", "Skip - All")))
    assert verdict_of(every.findings) == "pass"


@pytest.mark.parametrize(("down", "up", "verdict"), [(1, 4, "fail"), (2, 5, "fail"), (5, 0, "warn"), (1, 0, "unknown")])
def test_peers_tell_whether_a_link_is_down_by_design(tmp_path, down, up, verdict):
    files = {
        f"n{number}": {"dcgm": made.dcgm("pcie" if number < down else None, LINK_DOWN)} for number in range(down + up)
    }
    assert checked_nodes(tmp_path, files).not_passing == {f"n{number}": verdict for number in range(down)}


def test_nodes_of_another_model_are_no_peers_for_a_link(tmp_path):
    def table(model, *rows):
        return made.dcgm_table(*rows).replace(
            "DCGM Version              | 3.3.9", f"GPU Device IDs Detected   | {model} "
        )

    cards = {
        f"card{number}": {"dcgm": table("20b5", ("PCIe", "Fail - All"), *note("Warning", LINK_DOWN))}
        for number in (1, 2)
    }
    boards = {f"board{number}": {"dcgm": table("20b2", ("PCIe", "Pass - All"))} for number in range(6)}
    assert checked_nodes(tmp_path, cards | boards).verdicts.nodes_with("fail") == []


@pytest.mark.parametrize(
    ("warning", "error", "verdict", "words"),
    [
        (
            "Error: failed to extend /dev/shm/nccl-Qa81xT to 9637892 bytes",
            "unhandled system error",
            "unknown",
            "larger /dev/shm",
        ),
        ("Call to ibv_reg_mr failed with error Cannot allocate memory", "unhandled system error", "unknown", "ulimit"),
        ("NET/IB : Got completion with error 12, opcode 0, len 0", "remote process exited", "unknown", "other end"),
        ("Cuda failure 'system not yet initialized'", "unhandled cuda error", "unknown", "fabric manager"),
        (
            "Cuda failure 'uncorrectable NVLink error detected during the execution'",
            "unhandled cuda error",
            "fail",
            "NVLink",
        ),
        ("Cuda failure 'uncorrectable ECC error encountered'", None, "fail", "ECC"),
        ("something new", "words of a later version", "unknown", "later version"),
    ],
)
def test_nccl_tests_fail_only_on_a_sign_of_bad_hardware(tmp_path, warning, error, verdict, words):
    ending = f"n1: Test NCCL failure common.cu:1005 '{error}'\n" if error else ""
    result = checked_nodes(
        tmp_path, {"n1": {"log": f"{made.nccl()[:900]}\nn1:7:9 [1] x.cc:7 NCCL WARN {warning}\n{ending}"}}
    )
    assert result.verdicts.verdict == {"n1": verdict}
    assert words in result.said_of("n1")


def test_superbenchs_set_up_codes_drain_nothing(tmp_path):
    codes = {"fail": (3, 4, 32, 33, 53, 124), "unknown": (1, 2, 10, 13, 30, 31, 34, 35, 36, 52, 255, -1, 0.5)}
    expected = {f"n{code}": verdict for verdict, own in codes.items() for code in own}
    lines = [json.dumps({"node": node, "mem-bw/return_code": float(node[1:])}) for node in expected]
    (tmp_path / "results-summary.jsonl").write_text("\n".join(lines))
    assert checked(tmp_path).verdicts.verdict == expected


@pytest.mark.parametrize("filler", [600, 300_000])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_hardware_error_at_the_end_of_a_jobs_log_is_seen(tmp_path, filler, pack):
    errors = {"n1": "CUDA error: uncorrectable ECC error encountered", "n2": "CUDA out of memory"}
    made.write_nodes(tmp_path, {node: {"burn": made.gpu_burn()} for node in errors})
    for node, error in errors.items():
        (tmp_path / "nodes" / node / "train.log").write_bytes(pack(b"step 1 loss 2.0\n" * filler + error.encode()))
    result = checked(tmp_path)
    assert result.not_passing == {"n1": "unknown"}
    assert "uncorrectable ECC error" in result.said_of("n1")


@pytest.mark.parametrize(
    "ending",
    [
        "Killed",
        "./health.sh: line 7:  4711 Killed                  ./all_reduce_perf",
        "Bus error",
        "free(): invalid pointer",
        "srun: error: n1: task 0: Exited with exit code 1",
        "terminate called after throwing an instance of 'std::runtime_error'\n  what():  lost",
        f"{'-' * 74}\nmpirun noticed that process rank 0 exited on signal 9.\n{'-' * 74}",
        "Error: Unable to complete diagnostic for group 2.",
    ],
)
def test_a_crash_after_whole_output_is_seen(ending):
    for text in made.one_of_each().values():
        assert crash_at_end(f"\n{text}") is None
        assert crash_at_end(f"\n{text}\n{ending}\n")
