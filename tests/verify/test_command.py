import json
import os
import shlex
import subprocess
import sys

import pytest
from support import fleetvet
from verify.sabotage import FLIP, sabotaged, verdict_in, write_suite

from fleetvet.collect.files import File
from fleetvet.collect.readers.verify_result import READER
from fleetvet.model.keys import STATES, parse_key

# In the parent torch is refused too, so this shows both what a bare container needs and that the parent is light.
BARE = """
import sys
for name in "msgspec typer pydantic rich pandas prefect dask safetensors pynvml executorch".split():
    sys.modules[name] = None
if "-P" not in sys.orig_argv:
    sys.modules["torch"] = None
"""


@pytest.fixture(scope="module")
def bare_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    (folder / "sitecustomize.py").write_text(BARE)
    command = [sys.executable, "-m", "fleetvet.verify", "--device", "cpu", "--node", "007", "--soak", "0.01"]
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    return done, folder / "fleetvet-verify"


def read(path):
    return READER.read(File(str(path), "elsewhere", str(path.parent)))


def test_the_quick_suite_passes_with_torch_numpy_and_yaml_alone(bare_run):
    done, out = bare_run
    assert (done.returncode, done.stderr) == (0, "")
    assert not [finding for finding in verdict_in(out)[1] if "slowed" not in finding["message"]]
    result = json.loads((out / "verify-result.json").read_text())
    passed = {outcome["check"] for outcome in result["outcomes"] if outcome["status"] == "passed"}
    assert passed == {"matmul", "bundle", "measure", "memory", "soak"}
    assert result["settings"]["float32_matmul_precision"] == "highest"
    assert f"seed {result['seed']}" in done.stdout


def test_collect_reads_the_result(bare_run):
    path = bare_run[1] / "verify-result.json"
    assert READER.recognises(path.read_bytes()[:100])
    assert not READER.recognises((bare_run[1] / "verdicts.json").read_bytes())
    reading, *of_state = read(path)
    assert {it.tool for it in of_state} <= set(STATES)  # whichever of those tools this machine has
    assert (reading.node, reading.proves_correct) == ("007", True)
    assert {"sku", "torch"} <= {attribute.name for attribute in reading.attributes}
    assert all(value > 0 for value in reading.values)
    keys = [parse_key(key) for key in reading.keys]
    of_node = [key for key in keys if key.benchmark == "cpu-cache" or key.metric == "burn_soak_seconds"]
    assert {key.device_kind for key in keys if key not in of_node} == {"cpu"}
    assert [key.sample for key in keys if key[:2] == ("cpu-verify-matmul", "fp32_flops")] == [0, 1, 2, 3, 4]
    assert {"copy_bw", "wall_time", "fp32_sustained_flops", "burn_soak_seconds"} <= {key.metric for key in keys}


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: text.replace('"format": 1', '"format": 2'),
        lambda text: text.replace('"findings"', '"other"'),
        lambda text: text.replace('"severity": "info"', '"severity": "fine"'),
        lambda text: text.replace('"proves_correct": true', '"proves_correct": "no"'),
        lambda text: text.replace('"message": "', '"message": 3, "part": "'),
        lambda text: text.replace('"measured_at": ', '"measured_at": 99999'),
        lambda text: text.replace('"measurements": {', '"measurements": {"a/b": 1e999,'),
        lambda text: text.replace('"name": "sku"', '"name": ["sku"]'),
        lambda text: "[]",
        lambda text: "[" * 100_000,
    ],
)
def test_a_damaged_result_is_unreadable(bare_run, tmp_path, damage):
    (tmp_path / "result.json").write_text(damage((bare_run[1] / "verify-result.json").read_text()))
    with pytest.raises(ValueError, match=r"verify result|line \d+"):
        read(tmp_path / "result.json")


def test_a_wrong_product_fails_the_node_and_its_command_repeats_it(tmp_path):
    environment = sabotaged(tmp_path / "fault", FLIP)
    done = fleetvet("verify", "--device", "cpu", "--suite", write_suite(tmp_path), "--out", tmp_path, env=environment)
    verdict, (finding, when_measuring) = verdict_in(tmp_path)
    assert (done.returncode, verdict, finding["check"], finding["device"]) == (1, "fail", "matmul", 0)
    assert when_measuring["metric"] == "measure/fp32"
    assert "mine/tiny" in finding["message"]
    assert "element [1, 4, 6]" in finding["message"]
    assert not read(tmp_path / "verify-result.json")[0].proves_correct

    command = finding["action"].partition("To repeat: ")[2]
    assert command in done.stdout
    command = command.strip("`")
    fleetvet(*shlex.split(command.partition("fleetvet ")[2]), "--out", tmp_path / "again", env=environment)
    assert verdict_in(tmp_path / "again") == ("fail", [finding])


def test_an_absent_device_fails_the_node_and_the_others_report(tmp_path):
    done = fleetvet("verify", "--device", "cuda:99", "--device", "cpu", "--case", "plain-fp32", "--out", tmp_path)
    verdict, (finding,) = verdict_in(tmp_path)
    assert (done.returncode, verdict, finding["device"]) == (1, "fail", 99)
    assert "1 passed" in done.stdout


def test_a_device_that_ran_nothing_is_unknown(tmp_path):
    done = fleetvet("verify", "--device", "cpu", "--case", "plain-tf32", "--out", tmp_path)
    assert (done.returncode, verdict_in(tmp_path)[0]) == (1, "unknown")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--device", "tpu"], "not a device"),
        (["--suite", "quik"], "quik: no such file"),
        (["--soak", "nan"], "soak"),
        (["--deadline", "0"], "deadline"),
        (["--seed", "-1"], "seed"),
        (["--node", "a\nb"], "not a node's name"),
        (["--passive", "--expect-devices", "8"], "takes no --device, --expect-devices"),
        (["--bundle", "absent.fvb"], "absent.fvb: No such file"),
    ],
)
def test_bad_options_exit_with_2(tmp_path, options, complaint):
    done = fleetvet("verify", *options, cwd=tmp_path)
    assert done.returncode == 2
    assert complaint in done.stderr


def test_a_run_that_breaks_off_leaves_no_earlier_pass(tmp_path):
    for name in ("verdicts.json", "verify-result.json"):
        (tmp_path / name).write_text("{}")
    fleetvet("verify", "--suite", "absent.yaml", "--out", tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_fleets_files_do_not_stay_beside_the_nodes_verdict(tmp_path):
    (out := tmp_path / "out").mkdir()
    for path in (out / "drain.txt", out / "notes.txt", tmp_path / "outside"):
        path.write_text("n1")
    (out / "verdicts.json").write_text(json.dumps({"files": ["drain.txt", "../outside"]}))
    fleetvet("verify", "--passive", "--out", out)
    assert {path.name for path in out.iterdir()} == {"notes.txt", "verdicts.json", "verify-result.json"}
    assert (tmp_path / "outside").exists()


def test_both_forms_take_the_same_options_but_for_the_spec():
    from fleetvet.verify.__main__ import build_parser

    def options(text):
        return {word.strip("[],.") for word in text.split() if word.strip("[").startswith("--")}

    assert options(fleetvet("verify", "--help").stdout) == options(build_parser().format_help()) | {"--spec"}
