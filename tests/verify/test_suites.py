import csv
import math

import pytest
from support import SHARED, needs_shared
from verify.sabotage import write_suite

from fleetvet.support.errors import InputError
from fleetvet.verify.matmul.suites import PATTERNS, load_cases, load_suite


def test_the_shipped_suites_hold_what_they_promise():
    assert (len(load_suite("akg")), len(load_suite("akg-extra"))) == (56, 16)
    assert {"fp32", "fp16", "bf16"} <= {case.dtype for case in load_suite("quick") if case.patterns == PATTERNS}
    edges = load_suite("edges")
    assert max(case.matrices for case in edges) > 65535
    assert max(math.prod(case.shape) for case in edges) > 2**31
    assert {case.layout for case in edges} == {"contiguous", "strided", "channels_last"}


@needs_shared
@pytest.mark.parametrize(("suite", "active"), [("akg", "true"), ("akg-extra", "false")])
def test_akg_matches_its_table(suite, active):
    with (SHARED / "cases/matmul_shapes.csv").open() as file:
        rows = [list(row.values())[2:-1] for row in csv.DictReader(file) if row["active"] == active]
    ours = [
        [
            *("x".join(map(str, sizes)) for sizes in (case.batch, [case.m], [case.n], [case.k], case.bias or ())),
            case.dtype.replace("fp", "float"),
            *(str(transposed).lower() for transposed in (case.trans_a, case.trans_b)),
        ]
        for case in load_suite(suite)
    ]
    assert ours == rows


def test_a_suite_as_people_type_it(tmp_path):
    text = "\ufeffdefaults: {k: 1_000}\r\ncases:\r\n"
    text += "- {m: 2, n: '3', batch: 4x2, bias: 3, dtype: [Float16, bf16], trans_a: Yes}"
    first, second = load_suite(write_suite(tmp_path, text))
    assert (first.name, first.shape, first.k, first.bias, first.trans_a) == (
        "case1-fp16",
        (4, 2, 2, 3),
        1000,
        (3,),
        True,
    )
    assert second.dtype == "bf16"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "needs `cases:`"),
        ("cases: []", "needs `cases:`"),
        ("cases: [", "not valid YAML"),
        ("cases: [7]", "case 1: expected fields"),
        ("cases: [{m: 1, n: 1}]", "case 1: k is missing"),
        ("cases: [{m: 0, n: 1, k: 1}]", "m must be a whole number above 0"),
        ("cases: [{m: 1, n: 1, k: 1, transa: true}]", "did you mean trans_a"),
        ("cases: [{m: 1, n: 1, k: 1, trans_a: maybe}]", "true or false"),
        ("cases: [{m: 1, n: 1, k: 1, dtype: int8}]", "dtype must be among"),
        ("cases: [{m: 1, n: 1, k: 1, patterns: []}]", "patterns must be among"),
        ("cases: [{m: 2, n: 3, k: 1, bias: [2]}]", "does not broadcast"),
        ("cases: [{m: 2, n: 3, k: 1, dtype: fp8}]", "multiples of 16"),
        ("cases: [{m: 2, n: 3, k: 1, layout: channels_last}]", "two batch dimensions"),
        ("cases: [{m: 2, n: 3, k: 1, batch: 1x1x1x1x1x1x1x1x1}]", "at most 8 dimensions"),
        ("defaults: {name: a, m: 1, n: 1, k: 1}\ncases: [{}, {}]", "2 cases are named a"),
    ],
)
def test_a_bad_suite_names_its_file_and_fault(tmp_path, text, complaint):
    with pytest.raises(InputError, match=r"mine\.yaml: .*" + complaint):
        load_suite(write_suite(tmp_path, text))


def test_an_unknown_case_is_refused():
    with pytest.raises(InputError, match="did you mean plain-fp32"):
        load_cases(["quick"], ["plane-fp32"])
