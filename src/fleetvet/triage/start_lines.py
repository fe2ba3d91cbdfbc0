"""The lines in which a job that starts says where its ranks run."""

import re
from contextlib import suppress

from fleetvet.support.errors import InputError
from fleetvet.support.nodesets import expand
from fleetvet.triage.events import Cursor, Found, Rule
from fleetvet.triage.origins import HOST, NUMBER
from fleetvet.triage.ranks import in_written_order
from fleetvet.triage.sightings import Place

_ADDRESS = re.compile(r"[\w./-]+:([0-9a-f.:]{7,45})(?:%\w+)?<[0-9]+>")


def _nccl_start(cursor: Cursor, found: Found) -> None:
    """busId is the PCI address as one hexadecimal number. nvmlDev counts GPUs as nvidia-smi does."""
    rank, size, cuda_device, nvml_device, bus = found.groups()
    address = f"{int(bus, 16) >> 20:04x}:{int(bus, 16) >> 12 & 0xFF:02x}:{int(bus, 16) >> 4 & 0xFF:02x}"
    place = Place(cursor.origin.host, int(rank), None, int(nvml_device or cuda_device), address)
    cursor.announce(int(size), place, cursor.origin.pid)


def _nccl_tests_start(cursor: Cursor, found: Found) -> None:
    cursor.announce(0, Place(found[3], int(found[1]), None, int(found[4])), int(found[2]))


def _gloo_start(cursor: Cursor, found: Found) -> None:
    """In torch 2.9, nothing else tells that a hung last rank exists."""
    cursor.announce(int(found[1]) + 1, Place())


def _nccl_addresses(cursor: Cursor, _found: Found) -> None:
    if host := cursor.origin.host:
        cursor.log.seen.host_of_address |= dict.fromkeys(_ADDRESS.findall(cursor.text), host)


def _slurm_nodes(cursor: Cursor, found: Found) -> None:
    with suppress(InputError, ValueError):
        cursor.log.seen.nodes = expand(in_written_order(found[1]))


def _deepspeed_nodes(cursor: Cursor, found: Found) -> None:
    cursor.log.seen.nodes = re.findall(rf"'({HOST})': ", found[1])


RULES = [
    Rule(phrase, re.compile(pattern), apply)
    for phrase, pattern, apply in [
        (
            " cudaDev ",
            rf"rank ({NUMBER}) nranks ({NUMBER}) cudaDev ({NUMBER}) "
            rf"(?:nvmlDev ({NUMBER}) )?busId ([0-9a-f]{{1,12}})",
            _nccl_start,
        ),
        ("#  Rank ", rf"Rank +({NUMBER}) .*Pid +({NUMBER}) on +({HOST}) device +({NUMBER})", _nccl_tests_start),
        ("[Gloo] Rank ", rf"is connected to ({NUMBER}) peer ranks", _gloo_start),
        ("INFO Bootstrap", "Using", _nccl_addresses),
        ("NET/IB : Using", "OOB", _nccl_addresses),
        ("NODELIST", r"SLURM_(?:JOB_)?NODELIST ?[=:] ?['\"]?([\w.,\[\]-]+)", _slurm_nodes),
        ("WORLD INFO DICT", r"DICT: (.*)", _deepspeed_nodes),
    ]
]
