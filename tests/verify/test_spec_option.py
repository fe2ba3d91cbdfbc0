"""`fleetvet verify --spec`: the spec decides what is printed, the verdict and the exit status."""

import json
import time
from contextlib import ExitStack

import pytest
from support import fleetvet
from verify.sabotage import verdict_in

from fleetvet.cli.spec import held_to
from fleetvet.model.verify_result import Outcome, Result
from fleetvet.verify import nvml, verification
from fleetvet.verify.events import HOST, Device
from fleetvet.verify.request import Request


def verify(folder, spec, *options):
    (folder / "spec.yaml").write_text(spec)
    return fleetvet("verify", "--device", "cpu", "--case", "plain-fp32", "--spec", "spec.yaml", *options, cwd=folder)


def test_a_soak_that_is_long_enough_meets_the_burn(tmp_path):
    done = verify(tmp_path, "burn_seconds: 0.01", "--soak", "0.01", "--node", "GPU-1.lab", "--out", "run [1]")
    verdict, findings = verdict_in(tmp_path / "run [1]")
    assert (done.returncode, verdict in ("pass", "warn")) == (0, True), done.stdout + done.stderr
    assert not [finding for finding in findings if finding["check"] == "spec"]


def test_a_node_that_misses_the_spec_fails_and_its_result_file_stays_as_measured(tmp_path):
    done = verify(tmp_path, "burn_seconds: 600\nversions: {torch: '0.1'}", "--node", "GPU-1.lab", "--out", ".")
    verdict, findings = verdict_in(tmp_path)
    assert (done.returncode, verdict) == (1, "fail"), done.stdout + done.stderr
    assert [(finding["check"], finding["severity"]) for finding in findings] == [("spec", "fail"), ("spec", "unknown")]
    assert all(finding["message"] in done.stdout for finding in findings)
    assert "GPU-1.lab: fail" in done.stdout
    assert "spec" not in {one["check"] for one in json.loads((tmp_path / "verify-result.json").read_text())["findings"]}


def test_a_slip_in_the_spec_is_told_before_the_test(tmp_path):
    done = verify(tmp_path, "gpuz: 8")
    assert (done.returncode, "spec.yaml" in done.stderr, "gpuz" in done.stderr) == (2, True, True)
    assert not (tmp_path / "fleetvet-verify").exists()


@pytest.mark.parametrize(
    ("statuses", "covers_node", "burn"),
    [(["passed", "passed"], True, 60), (["passed", "failed"], True, None), (["passed"], False, None), ([], True, None)],
)
def test_a_burn_counts_only_if_every_device_of_the_node_passed_it(monkeypatch, statuses, covers_node, burn):
    outcomes = [Outcome(f"cuda:{number}", "soak", "", status) for number, status in enumerate(statuses)]
    monkeypatch.setattr(verification, "run_job", lambda workers, *_: zip(workers, outcomes, strict=True))
    run = verification.Verification(Request(soak_seconds=60), Result("node", 0, 0), ExitStack())
    run.soak([object() for _ in statuses], covers_node)
    assert run.result.measurements.get("inventory/burn_soak_seconds") == burn


@pytest.mark.parametrize(("spec", "severities"), [("ecc: false", []), ("ecc: true", ["fail"]), ("gpus: 1", ["warn"])])
def test_the_spec_decides_what_it_means_that_ecc_is_off(tmp_path, monkeypatch, spec, severities):
    monkeypatch.setattr(nvml, "_ask", lambda _, question, *__: [0, 0] if question == "EccMode" else None)
    result = Result("node", time.time(), 0)
    for event in nvml.read_counters(HOST, [Device("cuda:0")]):
        result.add(event)
    (tmp_path / "result.json").write_text(result.to_json())
    (tmp_path / "spec.yaml").write_text(spec)
    findings = held_to(tmp_path / "spec.yaml")(tmp_path / "result.json", result.findings)
    assert [finding.severity for finding in findings] == severities
