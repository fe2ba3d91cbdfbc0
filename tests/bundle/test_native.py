import hashlib
import json
import math
import sys
import tomllib
import zipfile
from pathlib import Path
from random import Random

import pytest
import torch
from support import ROOT, fleetvet
from verify.sabotage import verdict_in

from fleetvet.bundle import Case, Tolerance, load_bundle, make_bundle, native, run_bundle, save_bundle
from fleetvet.bundle.bpte import run_bpte
from fleetvet.bundle.compare import Expected, judge_case
from fleetvet.support.errors import InputError

X = torch.arange(6.0).view(2, 3)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, 2)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        return {"logits": self.linear(x), "more": [x.argmax(1), (x > 2, None)]}

    def scale(self, pair, times, negate, *, offset):
        return (pair["a"] + pair["b"]) * (-times if negate else times) + offset, times + 1, not negate, offset / 2

    def count(self, x):
        self.calls += 1
        return x.add_(self.calls)

    def double_it(self, x):
        return x * 2

    def noisy(self, x):
        return x + torch.rand(2, 3)

    def branching(self, x):
        return x if x.sum() > 0 else -x


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    pair, wrong = {"a": X, "b": X}, X * 2
    wrong[1, 2] += 0.5
    methods = {
        "forward": [Case(X), Case((X + 1,)), Case([X[:1]], expected=None)],
        "scale": [
            Case((pair, 2, False), kwargs={"offset": 0.5}, expected=[X * 4 + 0.5, 3, True, 0.25]),
            Case((pair, 3, True), kwargs={"offset": 1.0}),
        ],
        "count": [Case(X, expected=X + 1), Case(X, expected=X + 1)],
        "double_it": [Case(X, expected=wrong, tolerance=Tolerance(0, 0.6)), Case(X, expected=wrong)],
    }
    path = tmp_path_factory.mktemp("bundle") / "model.fvb"
    save_bundle(make_bundle(Model(), methods), path)
    return path


def test_methods_leaves_nests_state_and_tolerances_survive_the_file(saved):
    results = run_bundle(load_bundle(saved))
    assert [result.status for result in results] == ["passed"] * 2 + ["not compared"] + ["passed"] * 5 + ["failed"]
    (mismatch,) = results[-1].mismatches
    assert (results[-1].method, results[-1].case) == ("double_it", 1)
    assert (mismatch.output, mismatch.index, mismatch.expected, mismatch.actual) == (0, (1, 2), 10.5, 10.0)
    assert X[0, 0] == 0


def test_a_wrong_bundle_fails_the_node(saved, tmp_path):
    pinned = f"{saved}@{hashlib.sha256(saved.read_bytes()).hexdigest()}"
    done = fleetvet("verify", "--device", "cpu", "--case", "plain-fp32", "--bundle", pinned, "--out", tmp_path)
    verdict, (finding,) = verdict_in(tmp_path)
    assert (done.returncode, verdict, finding["check"], finding["value"]) == (1, "fail", "bundle", 10.0)
    assert "method double_it, case 1: output 0 at index [1, 2]: expected 10.5" in finding["message"]
    assert "run but not compared, for want of an expected output: method forward, case 2" in done.stdout


def test_show_lists_the_digest_and_the_cases(saved):
    shown = fleetvet("bundle", "show", saved).stdout
    assert hashlib.sha256(saved.read_bytes()).hexdigest() in shown
    assert "output 1 (['more'][0]): int64[2], exactly" in shown
    assert "scale, case 0: (float32[2, 3], float32[2, 3], int, bool, float)" in shown


def test_a_made_bundle_runs(tmp_path):
    assert fleetvet("bundle", "make", "int32", "-o", tmp_path / "a.fvb").returncode == 0
    done = fleetvet("bundle", "run", tmp_path / "a.fvb", "--device", "cpu")
    assert (done.returncode, done.stdout.count(": passed")) == (0, 3)


def test_a_bundle_from_a_users_file(tmp_path, monkeypatch):
    from fleetvet.bundle.source import bundle_from

    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text(
        "import torch\nfrom fleetvet.bundle import Case, make_bundle\n"
        "def good(): return make_bundle(torch.nn.ReLU(), {'forward': [Case(torch.randn(3))]})\n"
        "def bad(): return 1 / 0"
    )
    assert [result.status for result in run_bundle(bundle_from(f"{tmp_path}/mine.py:good", 0))] == ["passed"]
    for function, complaint in (("bad", "ZeroDivisionError"), ("absent", "it defines no absent")):
        with pytest.raises(InputError, match=rf"mine\.py: {complaint}"):
            bundle_from(f"{tmp_path}/mine.py:{function}", 0)


@pytest.mark.parametrize(
    ("method", "case", "complaint"),
    [
        ("forwards", Case(X), "did you mean forward"),
        ("forward", Case(X.T), r"case 0: the model refuses the inputs float32\[3, 2\]"),
        ("forward", Case(X, expected=[X]), "1 outputs are expected, and the model gives 3"),
        ("forward", Case(X, expected={"a": X, "b": X, "c": X}), r"the model gives \['logits'\]"),
        ("double_it", Case(X, expected=X[0]), r"expected as float32\[3\], and the model gives float32\[2, 3\]"),
        ("double_it", Case(X, expected=X.double()), "expected as float64"),
        ("double_it", Case("text"), "input 0 is a str"),
        ("noisy", Case(X), "is it random"),
        ("branching", Case(X), "torch.export cannot export it"),
    ],
)
def test_mistakes_are_refused_when_bundling(method, case, complaint):
    with pytest.raises(InputError, match=complaint):
        make_bundle(Model(), {method: [case]})


@pytest.mark.parametrize(
    ("expected", "actual", "status"),
    [
        (1.0, math.nan, "failed"),
        (math.nan, 1.0, "failed"),
        (-math.inf, math.nan, "failed"),
        (math.inf, -math.inf, "failed"),
        (math.inf, 1e308, "failed"),
        (math.nan, math.nan, "passed"),
        (1.0, 1.05, "passed"),
        (2**60, 2**60 + 1, "failed"),
        (1, True, "failed"),
        (torch.ones(2), torch.ones(1), "failed"),
        (torch.tensor(1j), torch.tensor(2j), "failed"),
        (torch.ones(0), torch.ones(0), "passed"),
    ],
)
def test_what_matches(expected, actual, status):
    assert judge_case("m", 0, [Expected("", expected, Tolerance(0.1, 0))], [actual]).status == status


def test_zeros_do_not_match_small_outputs():
    logits = torch.linspace(0, 1, 50_000)
    bundle = make_bundle(torch.nn.Softmax(0), {"forward": [Case(logits)]})
    ((leaf,),) = (case.expected for case in bundle.manifest.cases)
    expected = [Expected("", logits.softmax(0), leaf.tolerance)]
    assert judge_case("m", 0, expected, [torch.zeros(50_000)]).status == "failed"
    assert judge_case("m", 0, expected, [logits.double().softmax(0).float()]).status == "passed"


def test_a_wrong_bool_is_told_as_a_number():
    (mismatch,) = judge_case("m", 0, [Expected("", True, Tolerance(0, 0))], [False]).mismatches
    assert json.dumps([mismatch.expected, mismatch.actual]) == "[1.0, 0.0]"


def test_cudnn_takes_no_shortcut_while_a_bundle_runs(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    monkeypatch.setattr(native, "run_cases", lambda *_: [torch.backends.cudnn.allow_tf32])
    assert (run_bundle(None), torch.backends.cudnn.allow_tf32) == ([False], True)


def test_without_executorch_the_message_names_the_requirement_of_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "executorch.devtools.bundled_program.serialize", None)
    (requirement,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["bpte"]
    with pytest.raises(InputError, match=rf"a\.bpte: .*pip install {requirement}$"):
        run_bpte(b"", Path("a.bpte"))


def test_show_prints_no_control_code_of_a_bundle(saved, tmp_path):
    with zipfile.ZipFile(saved) as good, zipfile.ZipFile(tmp_path / "odd.fvb", "w") as odd:
        for name in good.namelist():
            odd.writestr(name, good.read(name).replace(b'"scale"', rb'"\u001b[2J"'))
    assert r"\x1b[2J, case 0" in fleetvet("bundle", "show", tmp_path / "odd.fvb").stdout


def test_a_missing_output_does_not_pass():
    assert judge_case("m", 0, [Expected("", 1, Tolerance(0, 0))], []).status == "failed"


def test_another_digest_is_refused(saved):
    with pytest.raises(InputError, match="not the pinned"):
        load_bundle(saved, "0" * 64)


def test_cut_or_altered_bytes_are_refused(saved, tmp_path):
    content, random = saved.read_bytes(), Random(0)
    for _ in range(20):
        cut = random.randrange(len(content) - 1000)
        for damaged in (content[:cut], content[:cut] + random.randbytes(300) + content[cut + 300 :]):
            (tmp_path / "bad.fvb").write_bytes(damaged)
            with pytest.raises(InputError, match=r"bad\.fvb: "):
                load_bundle(tmp_path / "bad.fvb")


@pytest.mark.parametrize(
    ("member", "content", "complaint"),
    [
        ("manifest.json", json.dumps({"format": 2}), "format 2"),
        ("manifest.json", json.dumps({"format": 1, "cases": []}), "no cases"),
        ("cases.safetensors", "junk", "damaged"),
        ("programs/0.pt2", "junk", "damaged"),
    ],
)
def test_a_bad_member_is_refused(saved, tmp_path, member, content, complaint):
    with zipfile.ZipFile(saved) as good, zipfile.ZipFile(tmp_path / "bad.fvb", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, content if name == member else good.read(name))
    with pytest.raises(InputError, match=complaint):
        load_bundle(tmp_path / "bad.fvb")
