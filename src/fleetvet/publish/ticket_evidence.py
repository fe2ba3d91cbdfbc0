"""The raw files behind a finding, fetched again from where a run read them. The store keeps only their paths."""

import re
from collections.abc import Collection
from tempfile import TemporaryDirectory
from typing import NamedTuple

from fleetvet.collect.compression import SUFFIXES
from fleetvet.collect.files import File, without_compression
from fleetvet.collect.packed import ARCHIVE, extract
from fleetvet.model.config.operation import Ssh
from fleetvet.model.verify_result import Result
from fleetvet.support.commands import Deadline, NoAnswer, output_of, ssh_command
from fleetvet.support.errors import InputError, cause_of
from fleetvet.support.urls import is_url, open_filesystem

_NAME = re.compile(rb"[\w-]+(?:\.[\w-]+)*")
_GUID = re.compile(r"CA:? '([^'\n]+)'(?:(?!CA:? ').)*?Node GUID: *(0x[0-9a-fA-F]+)", re.DOTALL)
_OF_MANY_NODES = (".jsonl", ".csv", ".tsv", ".log", ".txt", "syslog", "messages", ".prom")


class Raw(NamedTuple):
    name: str
    content: bytes | None  # None where it cannot be had
    note: str = ""
    command: str = ""  # that printed it, if the verifier ran one
    modified_at: float = 0  # seconds since the epoch, where known

    @property
    def guids(self) -> dict[str, str]:
        """By adapter, if this is ibstat's output."""
        is_ibstat = self.content and b"Node GUID" in self.content
        return dict(_GUID.findall(self.content.decode(errors="replace"))) if self.content and is_ibstat else {}


def fetch(path: str, ssh: Ssh) -> Raw:
    """`path` is a finding's evidence: a file, a URL or a member of an archive, or RESULT#TOOL."""
    whole, mark, tool = path.rpartition("#")
    if not (mark and without_compression(whole).endswith(".json")):
        whole, tool = path, ""
    name = without_compression(whole).rpartition("/")[2]
    try:
        content, modified_at = _read(whole, ssh)
        if not tool:
            return Raw(name, content, modified_at=modified_at)
        if not (output := next((one for one in Result.from_json(content).outputs if one.name == tool), None)):
            raise ValueError(f"it has no output of {tool}")
        return Raw(f"{tool}.txt", output.text.encode(errors="replace"), "", output.command, modified_at)
    except (OSError, ValueError, EOFError, InputError, NoAnswer) as error:
        return Raw(name, None, f"not packed, since it can no longer be read: {cause_of(error)}")


def _read(path: str, ssh: Ssh) -> tuple[bytes, float]:
    if path.startswith("ssh://"):
        host, _, rest = path.removeprefix("ssh://").partition("/")
        command = ssh_command(ssh.options, f"ssh://{host}", ["cat", f"/{rest}"])
        return output_of(command, Deadline.after(ssh.deadline)).encode(), 0
    steps = path.split("/")
    depth = next((number for number, step in enumerate(steps[:-1], 1) if ARCHIVE.search(step)), len(steps))
    outer = "/".join(steps[:depth])
    fs, inner = open_filesystem(outer) if is_url(outer) else (None, outer)
    file, is_packed = File(inner, "", "", fs), path.endswith(SUFFIXES)
    if depth == len(steps):
        return file._replace(compressed=is_packed).read(), file.modified_at()
    with TemporaryDirectory() as folder:
        extract(file, f"{folder}/all")
        return File("/".join([folder, "all", *steps[depth:]]), "", "", compressed=is_packed).read(), file.modified_at()


def without_other_nodes(raw: Raw, node: str, fleet: Collection[str]) -> Raw:
    """A table or log of many nodes is cut down to this one, since the rest is not the vendor's business."""
    own, others = node.encode(), {name.encode() for name in fleet if name != node}
    if not raw.content or not raw.name.endswith(_OF_MANY_NODES) or own not in raw.content:
        return raw
    lines = raw.content.splitlines(keepends=True)
    kept = [line for line in lines if own in (names := set(_NAME.findall(line))) or others.isdisjoint(names)]
    if len(kept) == len(lines):
        return raw
    return raw._replace(content=b"".join(kept), note="the lines of other nodes are left out")
