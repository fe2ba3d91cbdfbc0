from hypothesis import given
from hypothesis import strategies as st

from fleetvet.nodesets import expand, fold


def test_folding():
    assert fold(["gpu003", "head", "gpu001", "gpu002", "r1n9", "r1n10", "r2n1"]) == "gpu[001-003],head,r1n[9-10],r2n1"


@given(st.sets(st.from_regex(r"[ab]([0-2]-n)?[0-2]{0,3}x?", fullmatch=True), min_size=1))
def test_a_folded_set_holds_exactly_its_nodes(nodes):
    assert sorted(expand(fold(nodes))) == sorted(nodes)
