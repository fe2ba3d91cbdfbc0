"""What a log's file name says: its host, and its place in a rotation."""

import re

# kern.log.1, syslog.2, messages-20270102, dmesg.old
_ROTATED = re.compile(r"(.*(?:\.log|syslog|messages|dmesg|kern))(?:\.([0-9]{1,3})|[.-](20[0-9-]{6,20})|\.old)")
_NODE_LIKE = re.compile(r"[A-Za-z].*[0-9].*|[0-9]+(\.[0-9]+){3}")
_TOOL = r"(?:[nr]ccl|nvbandwidth|dcgmi?|(?:gpu.?)?burn|perftest|fio|(?:nvidia|rocm|amd).?smi|dmesg|syslog|ibstat)"
_WORD = (
    r"(?:tests?|all.?(?:reduce|gather|to.?all)|reduce.?scatter|broadcast|send.?recv|perf|diag|(?:r|level.?)[1-4]"
    r"|exporter|(?:gpu.?)?burn.?in|stress|soak|bench(?:mark)?|ib.(?:write|read|send|loopback)|bw|lat|ibstatus"
    r"|(?:nvidia|rocm|amd).?smi.[qLx]|smi|query|nvlink|status|health|check|nvidia.bug.report|ecc|(?:hw.)?errors?"
    r"|dmesg.T|kern(?:el)?|messages|journal(?:ctl)?|console|xid\d*|results?|report|metrics|(?:std)?(?:out|err)|output"
    r"|logs?|txt|mlx5_\d+|nvme\w+|(?:fp|tf|bf)(?:16|32|64)|\d+gpus?|(?:run|try|round)\d+|(?:slurm|job).?\d{4,}"
    r"|before|after|reboot|re(?:run|test)|copy|\(\d+\)"
    r"|20\d\d-?[01]\d-?[0-3]\d(?:[T_-]?\d\d(?:[:.-]?\d\d){1,2}Z?)?"
    rf"|{_TOOL})"
)
_LEADING = re.compile(rf"\A(?:{_WORD}(?:[-_. ]+|\Z))+", re.IGNORECASE)
# No host's name has an underscore or a tool's name after its number: what follows describes the file.
_TRAILING = re.compile(
    rf"[-_. ]+{_WORD}\Z|(?<=\d)(?:_[a-z]{{3,}}[a-z_-]*|_\d{{5,}}|[-_. ]{_TOOL}[-_. ].*)\Z", re.IGNORECASE
)


def is_node_like(name: str) -> bool:
    return bool(_NODE_LIKE.fullmatch(name))


def host_in(stem: str) -> str | None:
    """gpu01 for gpu01-dcgm or burn_gpu01_20270102. None if the name only says what the file holds."""
    rest = _LEADING.sub("", stem)
    while found := _TRAILING.search(rest):
        rest = rest[: found.start()]
    return rest if rest == stem or is_node_like(rest) else None


def rotation_of(name: str) -> tuple[str, int]:
    """The name of the log that is being written, and a number that grows with this file's age: 0 for that log."""
    if not (found := _ROTATED.fullmatch(name)):
        return name, 0
    if found[3]:
        return found[1], 10**22 - int(found[3].replace("-", "").ljust(21, "0")[:21])
    return found[1], int(found[2] or 0) + 1
