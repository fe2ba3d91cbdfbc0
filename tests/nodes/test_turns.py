from datetime import timedelta

from engine import at, configure, state_of
from fault_trace import Campaign, first_tenth, incident, share_caught
from hypothesis import given, settings
from hypothesis import strategies as st
from nights import NODES, night
from support import SHARED, needs_shared

from fleetvet.model.incidents import Doubt, Node, State
from fleetvet.nodes.campaign import jobs_for
from fleetvet.nodes.turns import suspicion


def test_a_node_that_failed_lately_goes_before_one_that_has_waited_longer(tmp_path):
    night(tmp_path, 0, NODES, {"n6": {"speed": 0.7}})
    night(tmp_path, 1, NODES[4:])
    config = configure(tmp_path, verify={"nodes": "n[1-8]", "most_per_night": 2})
    assert [job.node for job in jobs_for(config, state_of(tmp_path), None, now=at(2))][:3] == ["n6", "n1", "n2"]
    assert [job.node for job in jobs_for(config, state_of(tmp_path), None, now=at(6))][:3] == ["n1", "n2", "n6"]


def test_incidents_and_doubts_fade():
    doubt = Doubt("b", "compute", "gpu", 0, [], (1, 0.1), at(100).timestamp(), 1, 2)
    incidents = [incident("a", at(93)), incident("a", at(86)), incident("old", at(0))]
    assert suspicion(State(nodes={"b": Node(doubts=[doubt, doubt])}, incidents=incidents), at(100)) == {
        "a": 0.75,
        "b": 1,
    }


@settings(max_examples=60)
@given(
    st.integers(1, 30),
    st.integers(1, 8),
    st.integers(1, 9),
    st.lists(st.tuples(st.integers(0, 29), st.integers(0, 40))),
)
def test_suspects_never_keep_a_node_from_its_test(size, places, max_age, faults):
    names, campaign = [f"n{number}" for number in range(size)], Campaign(places, timedelta(days=max_age))
    for day in range(2 * size + 3 * max_age):
        known = [incident(f"n{node}", at(when)) for node, when in faults if when < day]
        assert len(campaign(names, State(incidents=known), at(day))) == min(places, size)
    assert len(campaign.nodes) == size
    # Where the budget cannot cover the fleet in time, the suspects take at most half of it.
    assert campaign.longest.days <= (max_age if size <= places * max_age else 2 * -(-size // max(places - 1, 1)) + 1)


@needs_shared
def test_the_first_tenth_holds_three_tenths_of_the_next_days_faults():
    assert share_caught(SHARED / "data" / "infinitehbd" / "fault_trace.json", first_tenth) >= 0.3
