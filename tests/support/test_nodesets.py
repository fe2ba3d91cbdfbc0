from ClusterShell.NodeSet import NodeSet
from hypothesis import given
from hypothesis import strategies as st

from fleetvet.support.nodesets import expand, fold


def test_folding():
    assert fold(["gpu003", "head", "gpu001", "gpu002", "r1n9", "r1n10", "r2n1"]) == "gpu[001-003],head,r1n[9-10],r2n1"


@given(st.sets(st.from_regex(r"[ab]([0-2]-n)?[0-2]{0,3}x?", fullmatch=True), min_size=1))
def test_a_folded_set_holds_exactly_its_nodes(nodes):
    assert sorted(expand(fold(nodes))) == sorted(nodes)


@given(
    st.lists(st.tuples(st.sampled_from(",!&^"), st.sampled_from(["a2", "a[1-3]", "a[02,2-4]", "r1n2", "r[1-2]n[2-3]"])))
)
def test_operators_mean_what_they_do_in_clustershell(terms):
    text = "a[1-2]" + "".join(sign + term for sign, term in terms)
    assert sorted(expand(text)) == sorted(NodeSet(text))
