"""Which process wrote a line and when, as far as its prefixes and the libraries' own formats tell."""

import re
from typing import NamedTuple

Stamp = tuple[int, ...]  # month, day, hour, minute and second, since PyTorch prints no year

HOST = r"[A-Za-z0-9][\w.-]{0,252}"
NUMBER = "[0-9]{1,7}"
_TIME = r"(?:\[?[0-9]{4}-[0-9-]{5}[T ][0-9:.,+-]+Z?\]? +)?"
_LABEL = re.compile(rf"{_TIME} *(?:([0-9]{{1,6}}): |\[(?:[^\]]*,)?([0-9]{{1,6}})\]<std)")
# A name counts as a host's if it has a digit, and is not one of the words that programs number.
_NAME = (
    r"(?!(?i:rank|python|step|epoch|iter|mlx|cuda|default|trainer|tp|pp|dp)[_-]?[0-9])(?![\w.-]*(?:Error|Exception))"
)
_NUMBERED = rf"{_NAME}(?=[A-Za-z][\w.-]*[0-9]|[0-9]+\.[0-9]+\.[0-9]+\.){HOST}"
_HOST_PREFIX = re.compile(
    rf"{_TIME}(?: *[0-9]{{1,6}}: )?(?:({_NUMBERED})(?:: | \[rank)|\[({_NUMBERED})(?::[0-9]+)?\](?!:)"  # pdsh, Open MPI
    rf"|{_NAME}([a-z][\w.-]*): \[(?:rank[0-9]|20[0-9]{{2}}-)"  # pdsh, with any name
    rf"|\[pod/({HOST})/|\([^()]*pid=[0-9]+, ip=({HOST})\)"  # kubectl logs --prefix, Ray
    rf"|(?:[A-Z][a-z]{{2}} [ 0-9:]{{11}} )?({HOST}) kernel: )"
)
_RANK = re.compile(r"\[rank:? ?([0-9]{1,6})\]")
# In any other group, PyTorch prints the rank within that group.
_RANK_IN_WORLD = re.compile(r"\[(?:PG (?:ID )?0 [^\]]{0,60}?)?Rank ([0-9]{1,6})\]")
_LOCAL_RANK = re.compile(r"\[(?:default|trainer|worker)([0-9]{1,2})\]:")
_NCCL = re.compile(rf"(?<![\w.-])({HOST}):([0-9]{{1,10}}):[0-9]+ \[([0-9]{{1,2}})\] ")
_NCCL_TESTS = re.compile(rf"(?<![\w.-])({HOST})(?:: Test (?:CUDA|NCCL) failure| pid [0-9]+: Test failure)")
_MEGATRON = re.compile(rf"Rank ([0-9]{{1,6}}), node ({HOST}), device ([0-9]{{1,2}})")
_GPU = re.compile(r"GPU ([0-9]{1,2})(?: has a total|;)|\b(?:on device |cuda:)([0-9]{1,2})\b")
_STAMP = re.compile(
    r"(?:\b[EWIF]([0-9]{1,2})([0-9]{2}) |\b20[0-9]{2}-([0-9]{2})-([0-9]{2})[T _])([0-9]{2}):([0-9]{2}):([0-9]{2})"
)


class Origin(NamedTuple):
    rank: int | None = None
    local_rank: int | None = None
    task: int | None = None  # the label of srun or mpirun: a rank, or a node with several ranks
    host: str | None = None
    pid: int | None = None
    gpu: int | None = None


def origin_of(text: str) -> Origin:
    if ", node " in text and (stated := _MEGATRON.search(text)):
        return Origin(int(stated[1]), host=stated[2], gpu=int(stated[3]))
    label, nccl = _LABEL.match(text), _NCCL.search(text) if "NCCL " in text and "] " in text else None
    ranks = _RANK.findall(text) or _RANK_IN_WORLD.findall(text)
    local, gpu = _LOCAL_RANK.search(text, 0, 80), _GPU.search(text) if "GPU " in text or "cuda:" in text else None
    prefix = _HOST_PREFIX.match(text)
    host = prefix[prefix.lastindex or 0] if prefix else None
    if "Test " in text and (tests := _NCCL_TESTS.search(text)):
        host = tests[1]
    return Origin(
        int(ranks[-1]) if ranks else None,  # the last, where one rank's line was written into another's
        int(local[1]) if local else None,
        int(label[1] or label[2]) if label else None,
        nccl[1] if nccl else host,
        int(nccl[2]) if nccl else None,
        int(nccl[3]) if nccl else int(gpu[1] or gpu[2]) if gpu else None,
    )


def stamp_of(text: str) -> Stamp | None:
    found = _STAMP.search(text, 0, 160)
    return tuple(int(part) for part in found.groups() if part) if found else None
