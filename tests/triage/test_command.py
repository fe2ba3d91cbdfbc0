"""`fleetvet triage` on real jobs of torchrun and Slurm, with a store, and with nodes behind a real sshd."""

import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from engine import configure
from job_logs import BROKE_OFF, ECC, Job
from plain_nights import night, results
from services import PATIENCE, running, slurm_cluster, wait_for
from support import fleetvet, free_port
from tool_output import dmesg, xid

JOB = Job()


def triage(*arguments, **options):
    done = fleetvet("triage", "--json", *arguments, **options)
    assert done.returncode < 2, done.stderr
    found = json.loads(done.stdout)
    return found | {"who": (found["cause"], found["node"], found["rank"]), "status": done.returncode}


def torchrun(folder, how, nodes, *options):
    """The launchers' output. Each stands for a node with two ranks."""
    command = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={nodes}", "--nproc-per-node=2", *options]
    command += ["--master-addr=127.0.0.1", f"--master-port={free_port()}", "--local-addr=127.0.0.1"]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    program = Path(__file__).with_name("failing_job.py")
    with ExitStack() as stack:
        launchers = [
            stack.enter_context(
                running([*command, f"--node-rank={node}", program, how], folder / f"{node}.log", env=env)
            )
            for node in range(nodes)
        ]
        assert all(launcher.wait(PATIENCE) for launcher in launchers)
    return [launcher.log.read_text() for launcher in launchers]


@pytest.mark.parametrize(("how", "cause"), [("killed", "unclear"), ("hangs", "unclear"), ("raises", "program")])
def test_real_torchrun_with_gloo(tmp_path, triaged, how, cause):
    """torchrun's own "root cause" on the first node is a rank that only waited."""
    first, second = torchrun(tmp_path, how, 2)
    for found in (triage("1.log", "0.log", cwd=tmp_path), triaged(first + second), triaged(second + first)):
        assert (found["cause"], found["rank"], found["local_rank"], found["gpu"]) == (cause, 3, 1, None), first + second
        assert found["waiting"]["ranks"] == [0, 1, 2]


def test_real_torchrun_that_repeats_tracebacks_and_keeps_a_log_for_each_rank(tmp_path, triaged):
    (output,) = torchrun(tmp_path, "recorded", 1, "--tee=3", f"--log-dir={tmp_path}/ranks")
    by_rank = triage(tmp_path / "ranks")
    for found in (by_rank, triaged(output), triaged(output[output.index("ChildFailedError:") :])):
        assert (found["cause"], found["rank"], "raised ValueError" in found["headline"]) == ("program", 1, True), output
    assert by_rank["status"] == 0


def test_the_whole_output(tmp_path):
    log = JOB.log(*JOB.dies_of(19, f"{ECC} \x07"))
    (tmp_path / "job.out.gz").write_bytes(gzip.compress(log.encode()))
    done = fleetvet("triage", "job.out.gz", cwd=tmp_path)
    assert (done.returncode, done.stdout.splitlines()) == (
        1,
        [
            "A fault of the hardware: gpu003, GPU 3 (rank 19) had an uncorrectable ECC error.",
            f"  {tmp_path}/job.out.gz, line 24:",
            f"  [rank19]: {ECC} \\x07",
            "Drain the node and reset the GPU; replace it if the error returns.",
            "",
            "24 ranks on 3 nodes only timed out or lost a peer.",
        ],
    )
    assert triage("-", input=log, cwd=tmp_path)["who"] == ("hardware", "gpu003", 19)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give the job's log"),
        (["absent.log"], "absent.log: no such file"),
        (["empty"], "empty: it is empty"),
        (["cut.gz"], "cut.gz: "),
        (["--job", "7;x"], "not a Slurm job id"),
        (["noise", "--store", "absent"], "absent"),
    ],
)
def test_bad_input(tmp_path, arguments, cause):
    (tmp_path / "noise").write_bytes(noise := random.Random(1).randbytes(100_000))
    (tmp_path / "empty").touch()
    (tmp_path / "cut.gz").write_bytes(gzip.compress(noise)[:-99])
    done = fleetvet("triage", *arguments, cwd=tmp_path)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def all_wait(folder):
    """A log of n1 to n4 that names no culprit."""
    (folder / "job.out").write_text(JOB.log(*JOB.others_time_out()).replace("gpu00", "n"))
    return folder / "job.out"


def test_the_store_names_a_node_where_the_log_does_not(tmp_path):
    night(tmp_path, 0, results(0, {"n3": ("flops:1", 0.5), "n9": ("flops:1", 0.5)}))
    found = triage(all_wait(tmp_path), "--config", tmp_path / "fleet.yaml")
    assert (found["who"], list(found["nodes"])) == (("unclear", "n3", None), ["n3"])
    assert "n3: open incident" in fleetvet("triage", all_wait(tmp_path), "--store", tmp_path / "store").stdout


def test_a_passive_look_finds_what_the_log_does_not_show(tmp_path, ssh):
    (tmp_path / "n3.txt").write_text(dmesg(xid(79)))
    (tmp_path / "other.txt").write_text(dmesg())
    (tmp_path / "dmesg").write_text(
        f"#!/bin/sh\necho $FLEETVET_NODE >>{tmp_path}/asked\n"
        f"cat {tmp_path}/$FLEETVET_NODE.txt 2>/dev/null || cat {tmp_path}/other.txt\n"
    )
    (tmp_path / "dmesg").chmod(0o755)
    python = ["env", f"PATH={tmp_path}:/usr/bin:/bin", sys.executable]
    configure(tmp_path, verify={"nodes": "n[2-3,9]", "launcher": "ssh", "python": python}, ssh=ssh)
    arguments = all_wait(tmp_path), "--config", tmp_path / "fleet.yaml"
    assert (triage(*arguments, "--no-look")["node"], (tmp_path / "asked").exists()) == (None, False)
    found = triage(*arguments)
    assert (found["who"], "Xid 79" in str(found["nodes"]["n3"]["look"])) == (("hardware", "n3", None), True), found
    assert set((tmp_path / "asked").read_text().split()) == {"n2", "n3"}  # in the job, and in the configuration
    for error, cause in [("KeyError: 'labels'", "program"), (BROKE_OFF, "hardware")]:
        arguments[0].write_text(JOB.log(*JOB.dies_of(19, error)).replace("gpu00", "n"))
        found = triage(*arguments)
        assert (found["cause"], found["node"], "Xid 79" in str(found["nodes"])) == (cause, "n3", True)


@pytest.fixture(scope="module")
def slurm():
    with tempfile.TemporaryDirectory() as folder, slurm_cluster(Path(folder), ["n1", "n2"]) as variables:
        yield os.environ | variables


def submit(env, folder, script, *options):
    """Returns a function that asks Slurm, and the id of a job of two tasks on each of the two nodes."""

    def ask(*command):
        return subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True, check=True).stdout.strip()

    (folder / "task.sh").write_text(script)
    return ask, ask("sbatch", "--parsable", "--nodes=2", "--ntasks=4", *options, "--wrap=srun --label sh task.sh")


@pytest.mark.parametrize(
    ("ending", "who", "options"),
    [
        (f"echo '{ECC}' >&2; exit 1", ("hardware", "n2", 3), ["--output=my job %x-%j.out", "--error=%j.err"]),
        ("kill -SEGV $$", ("unclear", "n2", 3), []),
    ],
)
def test_a_real_slurm_job(tmp_path, slurm, ending, who, options):
    waits = "echo 'RuntimeError: Connection closed by peer' >&2; exit 1"
    ask, job = submit(slurm, tmp_path, f"if [ $SLURM_PROCID = 3 ]; then {ending}; fi; sleep 1; {waits}", *options)
    wait_for(lambda: not ask("squeue", "--noheader"))
    found = triage(job, env=slurm)
    assert (found["who"], found["job"]) == (who, {"id": job, "state": "FAILED", "nodes": ["n1", "n2"]}), found
    assert found["waiting"] == {"ranks": [0, 1, 2], "nodes": ["n1", "n2"]}


def test_a_job_that_slurm_has_forgotten(tmp_path, slurm):
    """This Slurm keeps no accounts, so a script gives sacct's answer."""
    done = fleetvet("triage", "999", env=slurm, cwd=tmp_path)
    assert (done.returncode, "Slurm does not know job 999" in done.stderr) == (2, True)
    (tmp_path / "slurm-999.out").write_text(f"[rank3]: {ECC}\n")
    row = f"n[1-2]|FAILED|2026-03-01T02:00:00|999|user|cpu=4,gres/gpu=4|{tmp_path}"
    (tmp_path / "sacct").write_text(f"#!/bin/sh\ncase $* in *StdOut*) exit 1;; esac\necho '{row}'\n")
    (tmp_path / "sacct").chmod(0o755)
    found = triage("999", env=slurm | {"PATH": f"{tmp_path}:{slurm['PATH']}"})
    assert found["who"] == ("hardware", "n2", 3)


def test_a_node_that_goes_down_under_a_real_job(tmp_path, slurm):
    ask, job = submit(slurm, tmp_path, "touch started; sleep 600", "--no-requeue")
    wait_for((tmp_path / "started").exists)
    ask("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=Not responding")
    wait_for(lambda: not ask("squeue", "--noheader"))
    found = triage(job, env=slurm)
    assert (found["who"], found["nodes"]["n2"]["slurm"]) == (("hardware", "n2", None), "down (Not responding)"), found
    (tmp_path / "peer.out").write_text("n1: [rank0]: MyError: the step failed\n")
    assert triage("--job", job, tmp_path / "peer.out", env=slurm)["who"] == ("hardware", "n2", None)
