"""Reaching a node with OpenSSH's client, so that the user's keys, known hosts and jump hosts all hold."""

import shlex
from collections.abc import Sequence

from fleetvet.config.operation import Ssh, Verify
from fleetvet.launch.commands import Deadline
from fleetvet.launch.jobs import REMOTE, Job, ask

CONNECTION_FAILED = 255
# ssh takes the first value that it is given, so the user's options come after what is fixed and before the defaults.
_FIXED = ("-T", "-oBatchMode=yes", "-oStrictHostKeyChecking=yes", "-oForwardAgent=no", "-oClearAllForwardings=yes")
_DEFAULTS = ("-oConnectTimeout=20", "-oServerAliveInterval=30", "-oServerAliveCountMax=4")


def ssh_command(settings: Ssh, destination: str, words: Sequence[str]) -> list[str]:
    return ["ssh", *_FIXED, *settings.options, *_DEFAULTS, "--", destination, shlex.join(words)]


def launch_over_ssh(ssh: Ssh, settings: Verify, job: Job, deadline: Deadline) -> str:
    return ask(ssh_command(ssh, job.node, [*settings.python, *REMOTE]), settings, job, deadline)
