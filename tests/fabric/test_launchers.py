"""Jobs of several nodes through each real launcher, on loopback. A node's address is one of 127.0.0.0/8."""

import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from engine import configure
from kubernetes_cluster import IMAGE, kubernetes_cluster
from services import prefect_api, running, slurm_cluster, wait_for
from support import FLEETVET, fleetvet, free_port, verdicts_in
from tool_output import nccl, perftest

from fleetvet.diagnose.inputs import Inputs
from fleetvet.pipeline import Run, execute

ADDRESSES = {f"n{number}": {"address": f"127.0.0.{number}"} for number in range(1, 7)}


def fleet_with(folder, launcher, nodes="n[1-2]", fabric=None, **more):
    """By default the site's command prints a synthetic log of nccl-tests."""
    (folder / "nccl.log").write_text(nccl(("a", "b")))
    fabric = {"port": free_port() - 64, "command": ["cat", str(folder / "nccl.log")], **(fabric or {})}
    verify = {"nodes": nodes, "launcher": launcher, "python": [sys.executable], "fabric": fabric}
    return configure(folder, sources=[], verify=verify, **{"attributes": ADDRESSES, **more})


def run_fabric(config):
    return execute(Run(Inputs.read(config), carry_over=True, fabric_nodes=config.fabric_nodes, on_worker=print))


def test_a_site_s_client_and_server_over_ssh_from_the_command_line(tmp_path, ssh, prefect_env):
    for name, speed in {"good": 1, "slow": 0.5}.items():
        (tmp_path / name).write_text(perftest(speed))
    client = f'case "$FLEETVET_NODE $0" in n3*|*127.0.0.3) cat {tmp_path}/slow;; *) cat {tmp_path}/good;; esac'
    fabric = {"command": ["sh", "-c", client, "{partner}"], "server": ["touch", f"{tmp_path}/served-{{rail}}"]}
    fleet_with(tmp_path, "ssh", "n[1-6]", fabric, ssh=ssh)
    done = fleetvet("fabric", "--config", tmp_path / "fleet.yaml", "--nodes", "n[1-5]", env=prefect_env)
    assert (done.returncode, "50% slow" in done.stdout) == (1, True), done.stdout + done.stderr
    verdicts = {node: own["verdict"] for node, own in verdicts_in(tmp_path / "out")["nodes"].items()}
    assert verdicts == {"n1": "pass", "n2": "pass", "n3": "fail", "n4": "pass", "n5": "pass", "n6": "unknown"}
    assert (tmp_path / "served-default").exists()


@pytest.mark.parametrize(
    ("text", "told"),
    [("a: NCCL INFO Using network Socket\n" + nccl(("a", "b")), "fell back to TCP"), ("hello", "no bandwidth")],
    ids=["a fall-back", "no figure"],
)
def test_a_command_that_gives_no_true_figure_passes_nobody(tmp_path, ssh, text, told):
    config = fleet_with(tmp_path, "ssh", ssh=ssh)
    (tmp_path / "nccl.log").write_text(text)
    verdicts = run_fabric(config).verdicts
    assert (set(verdicts.verdict.values()), told in verdicts.findings["n1"][0].message) == ({"unknown"}, True)


def test_slurm_runs_the_pairs_on_its_idle_nodes_and_keeps_no_job(tmp_path, monkeypatch):
    with tempfile.TemporaryDirectory() as folder, slurm_cluster(Path(folder), ["n1", "n2", "n3"]) as variables:
        monkeypatch.setenv("SLURM_CONF", variables["SLURM_CONF"])
        subprocess.run(["scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason=repair"], check=True)
        verdicts = run_fabric(fleet_with(tmp_path, "slurm", "n[1-3]")).verdicts
    assert verdicts.verdict == {"n1": "warn", "n2": "warn", "n3": "unknown"}
    assert "no other pair to compare" in verdicts.findings["n1"][0].message
    assert "left out n3: Slurm has it as drained" in verdicts.fleet_findings[-1].message


def test_kubernetes_runs_the_pairs_on_the_nodes_own_network(tmp_path):
    (tmp_path / "cluster").mkdir()
    with kubernetes_cluster(tmp_path / "cluster") as cluster:
        for node in ("n1", "n2"):
            cluster.add_node(node, {"fabric.topograph.run/tier-0": "leaf7"})
        section = {"kubeconfig": cluster.config, "image": IMAGE}
        results = run_fabric(fleet_with(tmp_path, "kubernetes", kubernetes=section, attributes={}))
        assert {pod["spec"]["hostNetwork"] for pod in cluster.kubelet.pods} == {True}
    assert results.verdicts.verdict == {"n1": "warn", "n2": "warn"}  # a lone pair has no reference
    assert results.fleet.attribute("fabric_position") == {"n1": "leaf7", "n2": "leaf7"}


def test_the_deployed_flow_runs_the_pairs_on_prefect_s_workers(tmp_path, prefect_env):
    fleet_with(tmp_path, "prefect")
    assert fleetvet("deploy", "--config", tmp_path / "fleet.yaml", env=prefect_env).returncode == 0
    with prefect_api(prefect_env["PREFECT_API_URL"]) as api, ExitStack() as stack:
        env = prefect_env | {"PREFECT_WORKER_QUERY_SECONDS": "1"}
        queues = {"node-n1": ["--node", "n1"], "node-n2": ["--node", "n2"]}
        workers = [
            stack.enter_context(running([FLEETVET, "worker", *options], tmp_path / f"{queue}.log", env=env))
            for queue, options in queues.items()
        ]
        urls = [f"/work_pools/fleetvet/queues/{queue}" for queue in queues]
        wait_for(lambda: all(api.get(url).json().get("status") == "READY" for url in urls), *workers)
        flow = "from fleetvet.flows.deployed import fabric; print(fabric('n1,n2', return_state=True))"
        done = subprocess.run([sys.executable, "-c", flow], env=env, capture_output=True, text=True, check=True)
    assert re.search("Healthy.*2 warn", done.stdout), done.stdout + done.stderr
