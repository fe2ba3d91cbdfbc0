"""Logs, node lists and a site's signs in forms that could hide the culprit, or name a sound node."""

import gzip
import json

import pytest
from job_logs import ECC
from support import fleetvet

from fleetvet.support.nodesets import expand
from fleetvet.triage.ranks import in_written_order

LOG = f"[rank1]: {ECC}\n"


def named(*arguments, **options):
    found = json.loads(fleetvet("triage", "--json", *arguments, **options).stdout)
    return found["cause"], found["node"], found["rank"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_log_in_utf16(tmp_path, encoding):
    (tmp_path / "job.out").write_text("\ufeff" + "step 1 loss 2.5\r\n" * 70_000 + LOG, encoding)
    assert named("job.out", cwd=tmp_path) == ("hardware", None, 1)


def test_compressed_standard_input_is_refused(tmp_path):
    (packed := tmp_path / "job.gz").write_bytes(gzip.compress(LOG.encode()))
    with packed.open("rb") as stream:
        done = fleetvet("triage", "-", stdin=stream, cwd=tmp_path)
    assert (done.returncode, "compressed" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("printed", "options"), [("", ["--nodes", "gpu[09-10,01-02]"]), ("SLURM_JOB_NODELIST=gpu[09-10,01-02]\n", [])]
)
def test_nodes_keep_the_order_in_which_they_are_written(tmp_path, printed, options):
    found = named("-", "--ranks-per-node=1", *options, input=printed + LOG, cwd=tmp_path)
    assert found == ("hardware", "gpu10", 1)


@pytest.mark.parametrize(
    "text", ["r[2,1]n[2,1]", "a[3,1,2]!a1", "a[3,1]&a[1,2]", "a[2,1].lab,b[3,1],c!b1", "a[1-9/2,4]"]
)
def test_the_written_order_names_the_same_nodes(text):
    assert sorted(expand(in_written_order(text))) == sorted(expand(text))


@pytest.mark.parametrize("codes", [(12, 79), (79, 12)])
def test_a_sites_sign_may_hold_a_number(tmp_path, codes):
    fault = {"name": "dead", "sign": "device error 79", "means": "a dead card", "part": "gpu", "severity": "fail"}
    (tmp_path / "fleet.yaml").write_text(json.dumps({"faults": {"job": [fault | {"remedy": "reset"}]}}))
    log = "".join(f"[rank{rank}]: RuntimeError: device error {code}\n" for rank, code in enumerate(codes))
    assert named("-", "--config=fleet.yaml", input=log, cwd=tmp_path) == ("hardware", None, codes.index(79))
