from dataclasses import replace

import numpy as np
import pytest
import synthetic
from engine import checked

from fleetvet.publish.report.data import report_data
from fleetvet.records import Finding


def points_of(data, finding):
    distribution = data["distributions"][finding["peers"]]
    return np.cumsum(distribution["steps"]) * distribution["unit"]


def test_a_distribution_is_of_the_same_metric_device_and_kind_of_node(tmp_path):
    speeds = synthetic.healthy(30, seed=5)
    speeds[3, synthetic.columns_of("hbm", 2)] *= 0.7
    speeds[4, synthetic.columns_of("pcie", 3)] *= 0.5
    speeds[5, synthetic.columns_of("link", 1)] *= 0.5
    lines = list(synthetic.records(speeds, mixed=True))
    data = report_data(checked(tmp_path, lines), 1000)
    memory, copy, link = (node["findings"][0] for node in data["nodes"][:3])

    small = [line for line in lines if line["sku"] == "4x Small"]
    medians = [np.median([line[f"hbm/{run}/read_gbps:2"] for run in range(5)]) for line in small]
    assert points_of(data, memory) == pytest.approx(sorted(medians), rel=2e-4)
    for finding in (copy, link):
        values = sorted(line[finding["metric"]] for line in lines if line not in small)
        assert points_of(data, finding) == pytest.approx(values, rel=2e-4)
        assert finding["value"] == values[0]


@pytest.mark.parametrize("values", [[0, 0, 0, 0, 0, 9], [1e-300] * 5 + [1e300], [-3, -2, 0, 0, 2, 9]])
def test_a_rule_has_a_distribution_whatever_the_scale(tmp_path, published, values):
    lines = [{"node": f"n{number}", "odd/count": value} for number, value in enumerate(values)]
    rule = {"function": "value", "criteria": "lambda x:x>5", "categories": "odd", "metrics": ["odd/count"]}
    results = checked(tmp_path, lines, rules={"high": rule})
    data = report_data(results, 1000)
    assert points_of(data, data["nodes"][0]["findings"][0])[:5] == pytest.approx(values[:5], rel=1e-3, abs=0)
    assert (published(results) / "report.html").exists()


def test_when_room_is_short_nodes_share_it_and_the_rest_is_counted(usual, fleets):
    finding = Finding(node=None, check="rules", severity="fail", message="slow")
    findings = [
        replace(finding, node=node) for node, count in (("n01", 90), ("n02", 9), ("n03", 1)) for _ in range(count)
    ]
    results = fleets.with_findings(usual, [*findings, replace(finding, node="n04", severity="info")])
    nodes = report_data(results, 11)["nodes"]
    shown = [(len(node.get("findings", ())), node.get("moreFindings", 0)) for node in nodes[:4]]
    assert shown == [(5, 85), (5, 4), (1, 0), (0, 1)]
    assert len(nodes) == 25
