import json
import os
import re

import numpy as np
import synthetic
from engine import FIRST_NIGHT, at, configure, not_passing, open_on, state_of, stored
from hypothesis import given
from hypothesis import strategies as st
from nights import NODES, WRONG, cleared, night

from fleetvet.model.fleet import Fleet
from fleetvet.model.layers import overlay
from fleetvet.model.matrix import Cells, matrix_of
from fleetvet.model.selection import only_evidence
from fleetvet.nodes.campaign import jobs_for
from fleetvet.publish.markdown import summary_markdown
from fleetvet.records import Evidence, Finding
from fleetvet.store.running import prune_measurements
from fleetvet.store.store import Store

SLOW = {"speed": 0.7}


def checks(results, node):
    return {finding.check for finding in results.verdicts.findings[node]}


def test_a_busy_node_keeps_its_verdict_until_it_is_overdue(tmp_path):
    night(tmp_path, 0, NODES, {"n2": SLOW})
    second = night(tmp_path, 3, NODES[3:])
    assert (not_passing(second), second.age_of("n1"), second.age_of("n8")) == ({"n2": "fail"}, "3 d", "0 h")
    assert second.notes[0] == "5 tested, 3 carried over, 0 overdue."
    assert "| n1 | pass | 3 d |" in summary_markdown(second)
    third = night(tmp_path, 8, ["n3"])
    assert not_passing(third) == {"n1": "unknown", "n2": "fail"}
    assert third.notes[0] == "1 tested, 5 carried over, 2 overdue."
    assert "2026-03-01, more than 7 days ago" in third.verdicts.findings["n1"][0].message


def test_the_one_idle_node_is_held_against_the_stored_peers(tmp_path):
    night(tmp_path, 0, NODES)
    results = night(tmp_path, 1, odd={"n4": SLOW})
    assert not_passing(results) == {"n4": "fail"}
    assert all(checks(results, node) <= {"peers"} for node in NODES)


def test_the_longest_untested_go_first(tmp_path):
    night(tmp_path, 0, NODES[:-1])
    night(tmp_path, 1, NODES[:3])
    night(tmp_path, 2, ["n1"])
    jobs = jobs_for(configure(tmp_path, verify={"nodes": "n[1-8]"}), state_of(tmp_path), None)
    assert [job.node for job in jobs] == [f"n{n}" for n in (8, 4, 5, 6, 7, 2, 3, 1)]


def test_a_passive_look_can_fail_a_node_but_is_never_its_test(tmp_path):
    xid = Finding(node=None, check="health", severity="fail", message="Xid 79")
    night(tmp_path, 0, NODES, {"n3": SLOW})
    looks = {"n1": {"passive": True}, "n2": {"passive": True, "findings": [xid]}, "n3": {"passive": True}}
    results = night(tmp_path, 5, NODES[3:], looks)
    assert (not_passing(results), results.age_of("n1")) == ({"n2": "fail", "n3": "fail"}, "5 d")
    assert night(tmp_path, 8, odd=looks).verdicts.verdict["n1"] == "unknown"


def test_a_node_that_gave_no_answer_does_not_get_its_old_pass_back(tmp_path):
    night(tmp_path, 0, NODES)
    night(tmp_path, 1, odd={"n1": {"findings": [Finding(node=None, check="launch", severity="unknown", message="x")]}})
    assert not_passing(night(tmp_path, 2)) == {"n1": "unknown"}


def test_carried_nights_do_not_hide_flapping(tmp_path):
    for day, speed in enumerate((1, 0.7, 1)):
        night(tmp_path, day, NODES, {"n1": {"speed": speed}})
    for hour in range(1, 10):
        assert "flapping" not in checks(night(tmp_path, 2 + hour / 24), "n1")
    assert "flapping" in checks(night(tmp_path, 4, odd={"n1": SLOW}), "n1")


def test_one_low_reading_that_is_carried_over_is_no_slide(tmp_path):
    for day in range(4):
        night(tmp_path, day, NODES)
    night(tmp_path, 4, NODES, {"n1": {"speed": 0.98}})
    for day in (5, 6):
        assert "sliding" not in checks(night(tmp_path, day, NODES[1:]), "n1")
    night(tmp_path, 7, NODES, {"n1": {"speed": 0.98}})
    assert "sliding" in checks(night(tmp_path, 8, NODES, {"n1": {"speed": 0.98}}), "n1")


def test_old_evidence_does_not_reopen_a_cleared_failure(tmp_path):
    night(tmp_path, 0, NODES, {"n1": {"findings": [WRONG]}})
    assert not_passing(night(tmp_path, 1)) == {"n1": "fail"}
    cleared(tmp_path, 1.5, "n1")
    assert not_passing(night(tmp_path, 2)) == {"n1": "unknown"}
    assert not_passing(night(tmp_path, 3, ["n1"])) == {}


def test_a_file_that_is_read_again_does_not_reopen_one_either(tmp_path):
    path = synthetic.write_lines(tmp_path / "data" / "r.jsonl", [{"node": "n1", "gpu-burn/gpu_0_pass": 0}])
    os.utime(path, (FIRST_NIGHT.timestamp() - 60,) * 2)
    stored(tmp_path)
    assert open_on(tmp_path) == ["n1"]
    cleared(tmp_path, 0.2, "n1")
    assert (not_passing(stored(tmp_path, night=1)), open_on(tmp_path)) == ({"n1": "unknown"}, [])


def test_the_age_limit_on_files_is_the_deployed_flows_alone(tmp_path):
    path = synthetic.write_lines(tmp_path / "data" / "r.jsonl", synthetic.records(synthetic.healthy(8, 1)))
    os.utime(path, (FIRST_NIGHT.timestamp() - 30 * 86400,) * 2)
    assert set(stored(tmp_path).verdicts.verdict.values()) == {"pass"}
    assert set(night(tmp_path, 1, verify=None).verdicts.verdict.values()) == {"unknown"}


def suite_night(folder, day, odd=(), without="never"):
    """A deployed run on SuperBench results. The nodes in `odd` have a slow GPU in the benchmark `dense`."""
    lines = list(synthetic.records(synthetic.healthy(8, 1, day)))
    for line in lines:
        line |= {key: 200 for key in line if line["node"] in odd and re.fullmatch(r"dense/.*flops:1", key)}
    lines = [
        {key: value for key, value in line.items() if not re.match(without, f"{line['node']} {key}")} for line in lines
    ]
    os.utime(synthetic.write_lines(folder / "data" / "r.jsonl", lines), (at(day).timestamp() - 60,) * 2)
    return night(folder, day, verify=None)


def test_a_shorter_suite_does_not_clear_a_node(tmp_path):
    assert not_passing(suite_night(tmp_path, 0, odd=["n0002"]))["n0002"] == "fail"
    for day in (1, 2):
        results = suite_night(tmp_path, day, without=".* dense/")
        assert results.verdicts.nodes_with("fail") == ["n0002"]
    assert suite_night(tmp_path, 3).verdicts.nodes_with("fail") == []


def test_nor_does_it_where_nothing_is_left_to_hold_the_old_figures_against(tmp_path):
    keys = {"baseline": {"other/bw": 1}}
    lines = [{"node": f"n{n}", "a/bw": 90.5 + n / 9, "b/0/bw": 50.5, "b/1/bw": 50.5} for n in range(8)]
    for day, changes in enumerate([{"b/0/bw": 20, "b/1/bw": 20}, None, None, {}]):
        tonight = [{"node": it["node"], "a/bw": it["a/bw"]} for it in lines] if changes is None else list(lines)
        tonight[0] = tonight[0] | (changes or {})
        os.utime(synthetic.write_lines(tmp_path / "data" / "r.jsonl", tonight), (at(day).timestamp() - 60,) * 2)
        assert not_passing(night(tmp_path, day, verify=None, **keys)).get("n0") == ["fail", "fail", "fail", None][day]


def test_a_gap_in_tonights_results_is_not_filled_with_older_ones(tmp_path):
    suite_night(tmp_path, 0)
    assert suite_night(tmp_path, 1, without="n0002 dense/").verdicts.verdict["n0002"] == "unknown"


def test_retention_takes_old_measurements_and_nothing_else(tmp_path):
    runs = [night(tmp_path, day, NODES).run for day in (0, 15)]
    before = set((tmp_path / "store").rglob("*.*"))
    prune_measurements(configure(tmp_path), at(20))
    assert before == set((tmp_path / "store").rglob("*.*"))
    prune_measurements(configure(tmp_path, keep_measurements_days=1), at(20))
    gone = before - set((tmp_path / "store").rglob("*.*"))
    assert {path.parent for path in gone} == {tmp_path / "store" / "runs" / runs[0] / "measurements"}
    assert not_passing(night(tmp_path, 20)) == {}


def test_the_manifest_holds_no_password(tmp_path):
    run = night(tmp_path, 0, verify={"nodes": "n1", "tools": [{"name": "t", "command": "get https://me:s3cret@h/x"}]})
    assert "s3cret" not in json.dumps(Store(str(tmp_path / "store")).manifest(run.run))


CELLS = st.dictionaries(st.tuples(st.sampled_from("abcdefghi"), st.sampled_from("xyz")), st.integers(1, 99))


def fleet_of(cells, age):
    """A file for each node and benchmark, whose path tells its value."""
    nodes, keys = sorted({node for node, _ in cells}), sorted({f"{name}/bw" for _, name in cells})
    found, evidence = [], []
    for (node, name), value in sorted(cells.items()):
        found.append((nodes.index(node), keys.index(f"{name}/bw"), value, sum(item.node == node for item in evidence)))
        evidence.append(Evidence(node, f"{name}={value}", f"{age}-{name}", 0))
    rows, columns, values, origins = np.array(found, dtype=int).reshape(-1, 4).T
    chunk = Cells(rows, columns, values.astype(float), origins.astype(np.uint16))
    matrix = matrix_of(len(nodes), np.bincount(columns, minlength=len(keys)), [chunk])
    return Fleet(nodes, keys, matrix, evidence, [], [])


@given(CELLS, CELLS, st.sampled_from("xyz"))
def test_layers_keep_each_value_with_its_evidence(new, old, dropped):
    fleet = only_evidence(overlay(fleet_of(new, "new"), fleet_of(old, "old")), lambda it: it.path[0] != dropped)
    found = {}
    for row, column in fleet.matrix.cells(range(len(fleet.keys))).positions():
        item, name = fleet.evidence_of(row, column), fleet.keys[column][0]
        assert (item.node, item.path) == (fleet.nodes[row], f"{name}={fleet.value(row, column):g}")
        found[item.node, name] = fleet.value(row, column)
    assert found == {cell: value for cell, value in (old | new).items() if cell[1] != dropped}
    assert len(fleet.evidence) == len(found)
