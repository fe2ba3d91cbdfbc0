"""What is entered for `after-change`. The fleet is synthetic."""

import pytest
from engine import at, configure, stored
from hypothesis import given
from hypothesis import strategies as st
from support import fleetvet

from fleetvet.diagnose.inputs import Inputs
from fleetvet.flows.form import Refused, change_from
from fleetvet.pipeline import Run
from fleetvet.publish.form_advice import in_form_words
from fleetvet.support.advice import command, located

ENTRIES = {"nodes": "n07", "reason": "new riser", "part": "gpu", "depth": "quick", "changed_at": ""}
SPACES = st.text(" \t\n\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}", max_size=2)


def lines(*names):
    return [{"node": name, "link/a_bw": 100} for name in names]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return Run(Inputs.read(configure(tmp_path_factory.mktemp("form"), nodes="n[01-24]")), past_time=at(1))


@given(st.lists(SPACES, min_size=12, max_size=12))
def test_stray_spaces_make_no_difference(run, spaces):
    nodes = "{}n{}[{}01{}-{}03{},{}07{}]{},{}n12{}".format(*spaces)
    others = (f"{spaces[-1]}{text}{spaces[0]}" for text in ("new riser", "GPU", "quick", "2026-03-01 14:00"))
    assert change_from(run, nodes, *others) == change_from(
        run, "n[01-03,07],n12", "new riser", "gpu", "quick", "2026-03-01T14:00"
    )


def test_lists_and_empty_choices_are_understood(run):
    change = change_from(run, ["n01", "n02 n03"], 4711, None, "", None)
    assert (change.nodes, change.reason, change.part, change.depth) == (
        ["n01", "n02", "n03"],
        "4711",
        "other",
        "standard",
    )


@pytest.mark.parametrize(
    ("field", "entry", "words"),
    [
        *(("nodes", blank, "name the node") for blank in ("", " ", None, [])),
        *(("reason", blank, "say what was done") for blank in ("", " ", None)),
        ("nodes", "n7", "n7 is not in the fleet; did you mean n07?"),
        ("nodes", "N07", "did you mean n07?"),
        ("nodes", "n[23-26]", "n[25-26] are not in the fleet"),
        ("nodes", "xyz", "a new node must be listed under nodes"),
        ("nodes", "n[3-", "not a node set"),
        ("part", "gpus", "did you mean gpu?"),
        ("depth", "x", "choose one of quick, standard, deep"),
        ("changed_at", "yesterday", "not a time such as"),
        ("changed_at", "2030-01-01", "in the future"),
    ],
)
def test_a_slip_gets_one_sentence_that_names_its_field(run, field, entry, words):
    with pytest.raises(Refused) as refusal:
        change_from(run, **ENTRIES | {field: entry})
    assert (str(refusal.value).startswith(f"{field}: "), words in str(refusal.value)) == (True, True), refusal.value


def test_without_a_list_the_fleet_is_what_has_had_results(tmp_path):
    def accepts(node):
        try:
            return bool(change_from(Run(Inputs.load(tmp_path / "fleet.yaml")), **ENTRIES | {"nodes": node}))
        except Refused:
            return False

    configure(tmp_path)
    assert accepts("anything")
    stored(tmp_path, lines("n01", "n02"))
    configure(tmp_path, lines("n03"))
    assert list(map(accepts, ["n01", "n03", "n1"])) == [True, True, False]


def test_the_command_names_its_option_and_records_nothing(tmp_path):
    configure(tmp_path, nodes="n[01-24]")
    done = fleetvet("after-change", "--config", tmp_path / "fleet.yaml", "--nodes= n7", "--reason=riser")
    assert (done.returncode, done.stderr) == (2, "fleetvet: --nodes: n7 is not in the fleet; did you mean n07?\n")
    assert not (tmp_path / "store").exists()


def test_advice_speaks_of_the_forms_fields():
    test = command("after-change", "--nodes", "n07", "--part", "gpu", "--reason", "it's new")
    advice = located(f"Repair it, then run {test}.", ["--config", "/a b/fleet.yaml"])
    told = 'Repair it, then run the after-change form with nodes "n07", part "gpu", reason "it\'s new".'
    assert in_form_words(advice) == told
