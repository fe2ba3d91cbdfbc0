"""A node's side: the meeting, the rails, and real traffic through gloo on loopback."""

import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import psutil
import pytest
from services import wait_for
from support import free_port

from fleetvet.model.config.operation import Verify
from fleetvet.model.fabric_request import FabricTest, Meeting
from fleetvet.nodes.group_answers import rails_of, run_of
from fleetvet.nodes.group_job import GroupJob, run_groups
from fleetvet.nodes.jobs import REMOTE, ask
from fleetvet.support.errors import InputError
from fleetvet.verify.events import Device
from fleetvet.verify.fabric.meeting import meet
from fleetvet.verify.fabric.rails import fallback_in, nearest_gpu, pinned_to, rails_that_are_up

# For the rail's process of one node: `fault` runs on each message that it is about to send.
SITECUSTOMIZE = """
import sys
if "-c" in sys.orig_argv:
    import os, signal, psutil, torch.distributed as dist
    real = dist.batch_isend_irecv
    def exchange(steps):
        for sent in (step.tensor for step in steps if step.op is dist.isend):
            {fault}
        return real(steps)
    dist.batch_isend_irecv = exchange
"""


def pair_with(folder, fault, patience=120):
    (folder / "sitecustomize.py").write_text(SITECUSTOMIZE.format(fault=fault))
    settings = Verify(fabric={"port": free_port() - 64, "seconds": 0.1, "patience": patience})

    def launcher(node, *variables):
        return partial(ask, ["env", f"FLEETVET_NODE={node}", *variables, sys.executable, *REMOTE], settings)

    launchers = {"a": launcher("a", f"PYTHONPATH={folder}"), "b": launcher("b")}
    run_groups([group := GroupJob(("a", "b"))], launchers, lambda _: "127.0.0.1", 400)
    return group, run_of(group, rails_of([group], []))


def test_a_pair_is_measured_each_way_and_listens_on_one_address(tmp_path):
    listening = "[one.laddr.ip for one in psutil.Process().net_connections() if one.status == 'LISTEN']"
    group, run = pair_with(tmp_path, f"print(*{listening}, file=open('{tmp_path}/addresses', 'w'))")
    assert (run.troubles, run.speeds[0] > 0) == ({}, True)
    assert {f"default/{name}" for name in ("bw", "bw_in", "bw_out", "lat")} <= group.results["b"].measurements.keys()
    assert set((tmp_path / "addresses").read_text().split()) == {"127.0.0.1"}


def test_one_wrong_bit_is_found(tmp_path):
    [trouble] = pair_with(tmp_path, "sent[-1] ^= 1")[1].troubles.values()
    assert (trouble.kind, trouble.text.startswith("at b, in "), "1 of" in trouble.text) == ("wrong", True, True)


def test_a_hang_ends_at_the_deadline_and_is_laid_to_neither_node(tmp_path):
    [trouble] = pair_with(tmp_path, "signal.pause()", patience=15)[1].troubles.values()
    assert (trouble.kind, trouble.node) == ("hung", None)


def test_a_meeting_lets_in_only_its_members_and_then_stops_listening():
    port = free_port()

    def attend(rank, token="secret", patience=60):
        with ExitStack() as cleanup:
            group = meet(FabricTest(Meeting(rank, 2, "127.0.0.2", "127.0.0.3", token), (), port, 1, patience), cleanup)
            return group.agree_on(["both", f"only {rank}"]), listeners()

    def listeners():
        return [one.laddr.ip for one in psutil.Process().net_connections() if one.laddr.port == port and not one.raddr]

    with ThreadPoolExecutor() as pool:
        host = pool.submit(attend, 0)
        assert wait_for(listeners) == ["127.0.0.2"]
        with socket.create_connection(("127.0.0.2", port)) as confused:
            confused.sendall(b"GET / HTTP/1.0\n")
        with pytest.raises(TimeoutError, match="did not let it in"):
            attend(1, "of an earlier round", patience=0.3)
        assert attend(1) == host.result() == (["both"], [])


def test_an_address_cannot_be_an_option_of_the_site_s_command():
    with pytest.raises(InputError, match="is not a host's name or address"):
        Meeting(0, 2, "-x", "b", "token")


@pytest.fixture
def root(tmp_path):
    """A synthetic /sys: two PCI switches, each with a GPU and an adapter. mlx5_10 is down."""
    for switch, adapter, state in ((1, "mlx5_1", "4: ACTIVE"), (2, "mlx5_10", "1: DOWN")):
        (ports := tmp_path / "sys/class/infiniband" / adapter / "ports/1").mkdir(parents=True)
        (ports / "state").write_text(state)
        for link, name in ((ports.parents[1] / "device", "nic"), (tmp_path / f"sys/bus/pci/devices/{switch}", "gpu")):
            (device := tmp_path / f"sys/devices/switch{switch}" / name).mkdir(parents=True)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(device)
    return tmp_path


def test_a_rail_is_pinned_by_its_exact_name_and_takes_the_nearest_gpu(root):
    gpus = [Device(f"cuda:{number}", number, pci_address=str(2 - number)) for number in (0, 1)]
    assert rails_that_are_up([], True, root) == rails_that_are_up(["mlx5_1", "eth9"], True, root) == ["mlx5_1"]
    assert [nearest_gpu(rail, gpus, [], root).number for rail in ("mlx5_1", "mlx5_10")] == [1, 0]
    assert pinned_to("mlx5_1", "127.0.0.1", root)["NCCL_IB_HCA"] == "=mlx5_1"


@pytest.mark.parametrize(
    ("line", "instead"),
    [
        ("Using network IB", ""),
        ("Channel 00/0 : 0[0] -> 1[0] [send] via NET/IBext_v8/0/GDRDMA", ""),
        ("Using network Socket", "TCP sockets, not RDMA"),
        ("Channel 00/0 : 0[0] -> 1[0] via P2P/MNNVL", "P2P, not the network"),
    ],
)
def test_nccl_s_log_shows_a_fall_back(line, instead):
    assert fallback_in(f"a:1:2 [0] NCCL INFO {line}\n", wants_rdma=True) == instead
