import json
import os
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from engine import configure
from nights import SPEEDS_ONLY_WARN, tiny_suite
from services import slurm_cluster, wait_for
from support import fleetvet, verdicts_in

from fleetvet.diagnose.inputs import Inputs
from fleetvet.model.config.operation import Slurm, Verify
from fleetvet.model.verify_result import Result
from fleetvet.nodes.doctor import examine_fleet
from fleetvet.nodes.jobs import Busy, Job
from fleetvet.nodes.slurm_job import launch_as_job, whole_node
from fleetvet.pipeline import Run, execute
from fleetvet.records import Finding
from fleetvet.support.commands import Deadline, NoAnswer
from fleetvet.verify.remote import MARK


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


@pytest.fixture(scope="module")
def slurm():
    """n1 is idle, n2 runs a user's job on one of its two cores, and n3 is drained."""
    with (
        tempfile.TemporaryDirectory() as folder,
        slurm_cluster(Path(folder), ["n1", "n2", "n3"]) as variables,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("SLURM_CONF", variables["SLURM_CONF"])
        ask("scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason=new CPU | ticket 7")
        ask("sbatch", "--nodelist=n2", "--job-name=training", "--output=/dev/null", "--wrap=sleep 3600")
        wait_for(lambda: jobs() == ["training,RUNNING"])
        yield variables | {"OMP_NUM_THREADS": "1"}


def jobs():
    return ask("squeue", "-h", "-o", "%j,%T")


def test_an_idle_a_busy_and_a_drained_node(tmp_path, slurm, ssh, prefect_env):
    verify = {"nodes": "n[1-3]", "launcher": "slurm", "python": [sys.executable], "suites": tiny_suite(tmp_path)}
    verify["depths"] = {"quick": {"soak": 0.5}}
    configure(tmp_path, verify=verify, ssh=ssh, metrics=SPEEDS_ONLY_WARN, attributes={"n2": {"sku": "its own"}})
    warm = [Finding(node="n2", check="health", severity="warn", message="it ran warm")]
    then = datetime.now(UTC) - timedelta(days=3)
    (tmp_path / "n2.json").write_text(Result("n2", then.timestamp(), 0, True, findings=warm).to_json())
    earlier = execute(Run(Inputs.load(tmp_path / "fleet.yaml", sources=[str(tmp_path / "n2.json")]), past_time=then))
    options, env = ("--config", tmp_path / "fleet.yaml"), prefect_env | slurm

    done = fleetvet("run", *options, env=env)
    assert "1 tested, 1 carried over, 1 overdue." in done.stdout, done.stdout + done.stderr
    found = verdicts_in(tmp_path / "out")
    assert found["nodes"]["n1"]["verdict"] in ("pass", "warn"), found["nodes"]["n1"]
    assert found["nodes"]["n2"]["measured_at"][:16] == earlier.as_of.isoformat()[:16]
    assert (found["nodes"]["n2"]["verdict"], "it ran warm" in str(found["nodes"]["n2"])) == ("warn", True)
    assert found["nodes"]["n3"]["verdict"] == "unknown"
    assert found["already_drained"] == {"n3": "new CPU | ticket 7"}
    (look,) = (tmp_path / "out").glob("verify/*/n2/passive/verify-result.json")
    assert "launch" not in [finding.check for finding in Result.from_json(look.read_text()).findings]
    (ours,) = (job for job in " ".join(ask("scontrol", "show", "jobs")).split("JobId=") if "fleetvet-n1" in job)
    assert {"Nice=10000", "OverSubscribe=NO", "NumCPUs=2", "TimeLimit=01:00:00"} <= set(ours.split())

    done = fleetvet("after-change", "--nodes=n[2-3]", "--reason=7", "--part=cpu", "--depth=quick", *options, env=env)
    assert "Keep out: n2.\nReturn to service: n3." in done.stdout, done.stdout + done.stderr
    assert verdicts_in(tmp_path / "out") == found
    assert jobs() == ["training,RUNNING"]


@pytest.mark.parametrize(
    ("options", "cpus", "gpus"),
    [([], 2, "0,1"), (["--gpus-per-node=2"], 2, "0,1"), (["--gres", "gpu:1", "-c", "1"], 1, "0")],
)
def test_a_step_holds_the_whole_node_and_none_of_the_heads_libraries(slurm, monkeypatch, options, cpus, gpus):
    for name in ("LD_LIBRARY_PATH", "PYTHONPATH"):
        monkeypatch.setenv(name, "/head/only")
    tell = f"import json, os; print('\\n{MARK}' + json.dumps([len(os.sched_getaffinity(0)), dict(os.environ)]))"
    settings = Verify(python=[sys.executable, "-c", tell])
    bound_to, variables = json.loads(launch_as_job(Slurm(options=options), settings, Job("n1"), Deadline.after(600)))
    assert (int(variables["SLURM_CPUS_ON_NODE"]), variables["CUDA_VISIBLE_DEVICES"]) == (cpus, gpus)
    assert bound_to >= min(cpus, len(os.sched_getaffinity(0)))
    assert "/head/only" not in variables.values()


@pytest.mark.parametrize(
    ("description", "options"),
    [
        ("CPUEfctv=92 CPUTot=96\n Gres=gpu:h100:8(S:0-1)\n Reason=was Gres=gpu:7", "--cpus-per-task=92 --gres=gpu:8"),
        ("CPUTot=64\n Gres=nvme:2,gpu:a100:4(S:0,1),gpu:1g.5gb:7,shard:a100:32", "--cpus-per-task=64 --gres=gpu:11"),
        ("CPUTot=4\n Gres=(null)", "--cpus-per-task=4"),
    ],
)
def test_what_a_node_has_to_give(description, options):
    assert list(whole_node(description, ["--partition=gpu", "--gres-flags=disable-binding"])) == options.split()


def test_a_node_that_a_job_took_meanwhile_is_busy(slurm, monkeypatch):
    monkeypatch.setattr("fleetvet.nodes.slurm_job._START_SECONDS", 2)
    with pytest.raises(Busy):
        launch_as_job(Slurm(), Verify(), Job("n2"), Deadline.after(600))
    wait_for(lambda: jobs() == ["training,RUNNING"])


def test_options_that_no_node_can_meet_are_not_taken_for_a_busy_node(slurm, monkeypatch):
    monkeypatch.setattr("fleetvet.nodes.slurm_job._START_SECONDS", 2)
    with pytest.raises(NoAnswer, match="configuration"):
        launch_as_job(Slurm(options=["--cpus-per-task=64"]), Verify(), Job("n1"), Deadline.after(600))


def test_doctor_names_the_nodes_that_slurm_and_ssh_do_not_reach(tmp_path, slurm, ssh):
    verify = {"nodes": "n1,down", "launcher": "slurm", "python": [sys.executable]}
    config = configure(tmp_path, verify=verify, ssh=ssh, sources=f"ssh://{{node}}{tmp_path}")
    problems = {check.name: check.message for check in examine_fleet(config) if not check.ok}
    assert list(problems) == ["sources", "slurm", "ssh"]
    assert all(" down;" in message for message in problems.values()), problems


def test_a_job_that_hangs_is_cancelled_and_was_given_no_secret(tmp_path, slurm, monkeypatch):
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", "admin:secret")
    hangs = Verify(python=["/bin/sh", "-c", f"env > {tmp_path}/part; mv {tmp_path}/part {tmp_path}/env; sleep 3600"])

    class OnceStarted(Deadline):
        left = property(lambda _: 0 if (tmp_path / "env").exists() else 600)

    with pytest.raises(NoAnswer, match="deadline"):
        launch_as_job(Slurm(), hangs, Job("n1"), OnceStarted(0))
    wait_for(lambda: jobs() == ["training,RUNNING"])
    assert "admin:secret" not in (tmp_path / "env").read_text()
