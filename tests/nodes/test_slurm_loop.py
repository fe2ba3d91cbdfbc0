"""`apply` and `health` on a real Slurm, whose prolog and epilog are the shipped script."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
import tool_output
from kubernetes_cluster import IMAGE, kubernetes_cluster
from operating import Operator, ask
from services import slurm_cluster, wait_for
from stand_ins import XID_79, install, kernel_log
from support import FLEETVET, ROOT, fleetvet, free_port

from fleetvet.nodes.pools import leaves, node_states
from fleetvet.nodes.slurm import SlurmScheduler
from fleetvet.support.errors import InputError

NODES = ["n1", "n2", "n3"]


@pytest.fixture(scope="module")
def home():
    """The folder of the cluster. NODE.dmesg there is a node's kernel log."""
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        (folder := Path(name)).chmod(0o755)
        install(folder / "bin", "dmesg", "", f'exec cat "{folder}/$SLURMD_NODENAME.dmesg"')
        install(folder / "bin", "logger", "")
        script = (ROOT / "deployments" / "slurm-health.sh").read_text().replace("/opt/fleetvet/bin/fleetvet", FLEETVET)
        (hook := folder / "hook").write_text(
            script.replace("\nPATH=", f"\nexport XDG_CACHE_HOME={folder}\nPATH={folder}/bin:")
        )
        hook.chmod(0o755)
        (folder / "topology.conf").write_text(
            "SwitchName=left Nodes=n[1-2]\nSwitchName=right Nodes=n3\nSwitchName=spine Switches=left,right\n"
        )
        with slurm_cluster(folder, NODES, f"Prolog={hook}\nEpilog={hook}\nTopologyPlugin=topology/tree\n") as variables:
            patch.setenv("SLURM_CONF", variables["SLURM_CONF"])
            yield folder


def settle():
    wait_for(lambda: not ask("squeue", "-h"))


@pytest.fixture
def operator(home, tmp_path, ssh):
    for node in NODES:
        (home / f"{node}.dmesg").write_text(kernel_log())
        (home / f"{node}.wrong").unlink(missing_ok=True)
    yield Operator(tmp_path, "n[1-3]", "slurm", home, ssh=ssh)
    ask("scancel", "--partition=all")
    settle()
    for node in reasons():
        ask("scontrol", "update", f"NodeName={node}", "State=RESUME")
    wait_for(lambda: ask("sinfo", "-h", "-o", "%T") == "idle")


def reasons():
    return dict(line.split("|") for line in ask("sinfo", "-R", "-h", "-N", "-o", "%N|%E").splitlines())


def break_nodes(operator, *nodes):
    for node in nodes:
        (operator.faults / f"{node}.wrong").touch()
    verdicts = operator.night()
    assert [node for node in verdicts if verdicts[node] == "fail"] == list(nodes)
    settle()


def test_fault_drain_repair_test_and_resume(operator):
    break_nodes(operator, "n1", "n2")
    assert "kubectl" not in (operator.folder / "out" / "drain-commands.txt").read_text()
    ask("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=new cable")
    ask("sbatch", "--nodelist=n1", "--output=/dev/null", "--wrap=sleep 3600")
    wait_for(lambda: ask("squeue", "-h", "-o", "%T") == "RUNNING")
    assert ("1 to drain" in operator.says("apply").text, list(reasons())) == (True, ["n2"])

    said = operator.says("apply", "--yes")
    assert (said.status, "someone else took it out of service: new cable" in said.text) == (0, True)
    assert re.fullmatch(r"fleetvet: a wrong product \[GPU 1, serial S-n1-1, incident \w{8}\]", reasons()["n1"])
    assert ask("squeue", "-h", "-o", "%T") == "RUNNING"
    assert "0 drained, 0 resumed" in operator.says("apply", "--yes").text

    ask("scancel", "--partition=all")
    settle()
    assert (operator.repair("n1"), operator.repair("n2")) == ("pass", "pass")
    assert (operator.says("apply", "--yes").status, reasons()) == (0, {"n2": "new cable"})
    wait_for(lambda: node_states(operator.config)["n1"].idle)


def test_a_refusal_an_outage_a_conflict_and_a_changed_reason(operator, home, tmp_path, monkeypatch):
    break_nodes(operator, "n1")
    if os.geteuid() == 0:  # only root can ask as someone who is not Slurm's admin
        as_user = f'exec setpriv --reuid=65534 --regid=65534 --clear-groups {shutil.which("scontrol")} "$@"'
        with monkeypatch.context() as patch:
            patch.setenv("PATH", f"{install(tmp_path / 'bin', 'scontrol', '', as_user)}:{os.environ['PATH']}")
            said = operator.says("apply", "--yes")
        assert (said.status, reasons(), "Slurm does not drain it: " in said.text) == (1, {}, True), said.text

    away = re.sub(r"SlurmctldPort=\d+", f"SlurmctldPort={free_port()}", (home / "slurm.conf").read_text())
    (home / "away.conf").write_text(away.replace("MessageTimeout=60", "MessageTimeout=1"))
    with monkeypatch.context() as patch:
        patch.setenv("SLURM_CONF", str(home / "away.conf"))
        said = operator.says("apply", "--yes")
    assert (said.status, reasons(), "Unable to contact slurm controller" in said.text) == (2, {}, True)

    read = SlurmScheduler.state_of

    def be_overtaken(scheduler, node):
        ask("scontrol", "update", f"NodeName={node}", "State=DRAIN", "Reason=mine")
        return read(scheduler, node)

    with monkeypatch.context() as patch:
        patch.setattr(SlurmScheduler, "state_of", be_overtaken)
        said = operator.says("apply", "--yes")
    assert (said.status, reasons(), "someone changed it meanwhile" in said.text) == (1, {"n1": "mine"}, True)

    ask("scontrol", "update", "NodeName=n1", "State=UNDRAIN")
    assert "1 drained" in operator.says("apply", "--yes").text
    ask("scontrol", "update", "NodeName=n1", "State=DRAIN", "Reason=fleetvet: and the fan")
    assert operator.repair("n1") == "pass"
    assert "its reason was changed" in operator.says("apply", "--yes").text
    assert reasons() == {"n1": "fleetvet: and the fan"}


def test_a_prolog_drains_its_node_and_the_end_of_the_incident_resumes_it(operator, home):
    (home / "n3.dmesg").write_text(kernel_log(XID_79))
    ask("sbatch", "--nodelist=n3", "--no-requeue", "--output=/dev/null", f"--wrap=touch {home}/ran")
    settle()
    assert reasons()["n3"].startswith("fleetvet health: Xid 79 at PCI 0000:08:00, the GPU has fallen off")
    assert "fleetvet health: Xid" in ask("sinfo", "-R")
    assert not (home / "ran").exists()

    operator.configure(apply={"automatic": True})
    assert operator.night()["n3"] == "fail"
    assert ("Drained: n3." in operator.run.digest.notes, "serial S-n3-1" in reasons()["n3"]) == (True, True)
    (home / "n3.dmesg").write_text(kernel_log())
    assert (operator.repair("n3"), reasons()) == ("pass", {})


def test_a_wrong_spec_does_not_drain_the_cluster(operator, home, tmp_path):
    (tmp_path / "spec.yaml").write_text("gpus: 9")
    operator.configure(spec="spec.yaml", apply={"most_out": "40%"})
    tools = install(tmp_path / "bin", "nvidia-smi", tool_output.nvidia_smi())
    env = os.environ | {"PATH": f"{tools}:{os.environ['PATH']}", "XDG_CACHE_HOME": str(tmp_path)}
    words = "health", "--drain", "--config", tmp_path / "fleet.yaml"
    ask("scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason=mine")
    assert [fleetvet(*words, env=env | {"SLURMD_NODENAME": node}).returncode for node in NODES] == [1, 2, 1]
    assert reasons() == {"n1": "fleetvet health: it has 8 GPUs, and the spec asks for 9", "n3": "mine"}


def test_topology(operator):
    assert leaves(operator.config) == {"n1": "left", "n2": "left", "n3": "right"}


def test_a_pool_on_each_scheduler(operator, tmp_path):
    (tmp_path / "kubernetes").mkdir()
    with kubernetes_cluster(tmp_path / "kubernetes") as cluster:
        for node in ("k1", "n1"):  # Slurm itself may run in pods
            cluster.add_node(node)
        section = {"kubeconfig": cluster.config, "image": IMAGE}
        operator.configure(kubernetes=section, verify=operator.keys["verify"] | {"nodes": "k1,n[1-3]"})
        with pytest.raises(InputError, match="both schedulers have n1"):
            node_states(operator.config)
        operator.configure(slurm={"nodes": "n[1-3]"})
        break_nodes(operator, "k1", "n1")
        lines = (tmp_path / "out" / "drain-commands.txt").read_text().splitlines()
        assert [line.split()[2] for line in lines if line[:1].isalpha()] == ["NodeName=n1", "k1"]
        assert operator.says("apply", "--yes").status == 0
        assert (list(reasons()), cluster.cordoned(), len(cluster.kubelet.pods)) == (["n1"], ["k1"], 1)
        assert "labels" not in cluster.node("n1")["metadata"]
    operator.configure(kubernetes=None)
    assert operator.repair("n1") == "pass"
    operator.configure(kubernetes=section)
    said = operator.says("apply", "--yes")
    assert (said.status, reasons(), "Kubernetes does not list" in said.text) == (2, {}, True)
