import math
from importlib.util import find_spec

import pytest
import torch
from support import SHARED, fleetvet, needs_shared

from fleetvet.bundle.bpte import run_bpte

pytestmark = [
    pytest.mark.skipif(not find_spec("executorch"), reason="the extra bpte is not installed"),
    pytest.mark.filterwarnings("ignore"),  # ExecuTorch's own deprecations
]


class Scale(torch.nn.Module):
    def forward(self, x, times):
        return x * times


@pytest.fixture(scope="module")
def own_file(tmp_path_factory):
    """Made by ExecuTorch: a sound case, one that expects NaN where -inf comes, and one that expects nothing."""
    from executorch.devtools import BundledProgram
    from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
    from executorch.devtools.bundled_program.serialize import serialize_from_bundled_program_to_flatbuffer
    from executorch.exir import to_edge

    x = torch.tensor([[1.0, 2.0], [3.0, -math.inf]])
    program = to_edge(torch.export.export(Scale(), (x, 2))).to_executorch()
    expectations = ([x * 2], [(x * 2).nan_to_num(neginf=math.nan)], None)
    suite = MethodTestSuite("forward", [MethodTestCase([x, 2], expected) for expected in expectations])
    path = tmp_path_factory.mktemp("bpte") / "own.bpte"
    path.write_bytes(serialize_from_bundled_program_to_flatbuffer(BundledProgram(program, [suite])))
    return path


def test_nan_matches_no_number_and_the_report_says_what_was_tested(own_file):
    done = fleetvet("bundle", "run", own_file)
    assert done.returncode == 1
    assert [line.rpartition(": ")[2] for line in done.stdout.splitlines()[:3]] == ["passed", "failed", "not compared"]
    assert "index [1, 1]: expected nan" in done.stdout
    assert "tests the host's CPU" in done.stdout


def test_a_damaged_file_gives_a_message(own_file, tmp_path):
    (tmp_path / "cut.bpte").write_bytes(own_file.read_bytes()[:400])
    done = fleetvet("verify", "--bundle", "cut.bpte", cwd=tmp_path)
    assert done.returncode == 2
    assert "cut.bpte: a damaged" in done.stderr


@needs_shared
@pytest.mark.parametrize(
    ("name", "not_passed"),
    [
        ("int32_multi", []),
        ("float_mlp", []),
        ("float_mlp_wrong", [("forward", 1, "failed", [(1, 2)])]),
        ("float_bmm_mixed", [("scale", 1, "not compared", [])]),
    ],
)
def test_the_reference_files(name, not_passed):
    path = SHARED / f"data/bpte/{name}.bpte"
    results = list(run_bpte(path.read_bytes(), path))
    assert len(results) >= 3
    assert not_passed == [
        (result.method, result.case, result.status, [mismatch.index for mismatch in result.mismatches])
        for result in results
        if result.status != "passed"
    ]
