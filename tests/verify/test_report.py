from fleetvet.model.verify_result import Result
from fleetvet.verify.report import describe


def test_times_are_shown_in_their_own_units():
    result = Result("a", 0.0, 1)
    result.measurements |= {"cpu-cache/0/chase_16kib_time": 1.25, "cpu-verify-launch/0/wall_time:0": 0.5}
    assert [line.split()[-2:] for line in describe(result) if "_time" in line] == [["1.25", "ns"], ["0.5", "ms"]]
