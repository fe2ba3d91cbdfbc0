import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SHARED, needs_shared

from fleetvet import intervals
from fleetvet.intervals import intersect, merge, subtract, total, union

interval_lists = st.lists(st.tuples(st.integers(-20, 40), st.integers(0, 9)).map(lambda p: [p[0], p[0] + p[1]]))
seeded = settings(derandomize=True, deadline=None, max_examples=200)


def points(rows):
    return {point for start, end in rows for point in range(start, end)}


@needs_shared
def test_paddles_cases_hold():
    cases = [json.loads(line) for line in (SHARED / "cases/ranges.jsonl").read_text().splitlines()]
    assert len(cases) == 26
    for case in cases:
        assert np.asarray(getattr(intervals, case["op"])(*case["args"])).tolist() == case["expected"], case


@seeded
@given(interval_lists, interval_lists)
def test_operations_agree_with_sets(first, second):
    for operation, expected in [(union, set.union), (intersect, set.intersection), (subtract, set.difference)]:
        result = operation(first, second)
        assert result.dtype == np.int64
        assert points(result) == expected(points(first), points(second))
        assert total(result) == len(points(result))
        assert (np.diff(result.ravel()) >= 0).all()


@seeded
@given(interval_lists)
def test_merge_leaves_gaps_between_all_and_its_input_alone(rows):
    array = np.array(rows, dtype=np.int64).reshape(-1, 2)
    merged = merge(array)
    assert array.tolist() == rows
    assert points(merged) == points(rows)
    assert (merged[1:, 0] > merged[:-1, 1]).all()
    assert total(rows) == sum(end - start for start, end in rows)


def test_touching_intervals_merge_and_share_nothing():
    assert merge([[3, 5], [1, 3]]).tolist() == [[1, 5]]
    assert intersect([[1, 3]], [[3, 5]]).tolist() == []


def test_an_isolated_empty_interval_survives():
    assert merge([[7, 7], [1, 3], [3, 3]]).tolist() == [[1, 3], [7, 7]]
    assert subtract([[7, 7], [1, 3]], [[0, 4]]).tolist() == [[7, 7]]


def test_the_whole_range_of_int64_is_exact():
    low, high = -(2**63), 2**63 - 1
    assert total([[low, high], [low, high]]) == 2 * (high - low)
    assert subtract([[low, high]], [[low, 0]]).tolist() == [[0, high]]
    assert subtract([[low, high]], [[0, high]]).tolist() == [[low, 0]]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [([[2, 1]], "ends before"), ([[0.5, 1]], "integers"), ([1, 2, 3], "shape"), ([[2**63, 2**63]], "int64")],
)
def test_what_is_no_interval_is_refused(rows, cause):
    with pytest.raises(ValueError, match=cause):
        merge(rows)
