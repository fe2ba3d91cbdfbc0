"""Small file systems of the tests' own, in a mount namespace that ends with them."""

import os
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest


@cache
def _unshare():
    for command in (["unshare", "--mount"], ["unshare", "--mount", "--map-root-user"]):
        trial = " ".join([*command, "mount -t tmpfs trial /tmp"])
        if subprocess.run(trial, shell=True, capture_output=True, check=False).returncode == 0:
            return command
    return None


def own_mounts():
    """The start of a command that may mount what it likes, unseen by the rest of the machine."""
    return _unshare() or pytest.skip("this machine allows no mount namespace")


class Disk:
    def __init__(self, shell, mount_point):
        self._shell, self._mount_point = shell, mount_point
        self._do("mount -t tmpfs -o size=64m disk")
        self.path = Path(f"/proc/{shell.pid}/root{mount_point}")

    def remount(self, options):
        self._do(f"mount -o remount,{options}")

    def leave(self, room):
        """Fills it, but for so many bytes."""
        usage = os.statvfs(self.path)
        self.remount(f"size={max(4096, (usage.f_blocks - usage.f_bfree) * usage.f_frsize + room)}")

    def _do(self, command):
        print(f"{command} '{self._mount_point}'; echo $?", file=self._shell.stdin, flush=True)
        assert self._shell.stdout.readline() == "0\n"


@contextmanager
def small_disk(mount_point):
    mount_point.mkdir()
    with subprocess.Popen([*own_mounts(), "sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as shell:
        yield Disk(shell, mount_point)
