"""`fleetvet triage` beside `grep -c error`, as whole processes, on synthetic logs of a job on 256 nodes.

    python benchmarks/triage_speed.py [--megabytes 1000] [--repeats 3]

The target is at most 3 times grep's time or 3 s, whichever is more, in under 200 MB. One log at a time lies in the
temporary folder.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from itertools import count
from pathlib import Path

from timing import FLEETVET, measure, report

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "helpers"))
from job_logs import ECC, Job

JOB, CULPRIT = Job(256, debug=True, label=True), 1301
Filler = Callable[[int], list[str]]  # from a number, the next lines


def progress(number: int) -> list[str]:
    return JOB.progress(2048, 2048 * number)


def collectives(number: int) -> list[str]:
    call = (
        f"NCCL INFO AllReduce: opCount {number:x} sendbuff 0x7f{number * 4096:010x} count 4096 datatype 9 op 0 root 0"
    )
    return [line for rank in JOB.ranks for line in JOB.nccl(rank, f"{call} comm 0x55{rank:06x} [nranks=2048]")]


def handled_errors(number: int) -> list[str]:
    errors = (JOB.raises(rank, f"OSError: cannot read image {number * 2048 + rank}.jpg") for rank in JOB.ranks)
    return [*(line for lines in errors for line in lines), *JOB.progress(10, 10 * number)]


def warnings(number: int) -> list[str]:
    """Harmless lines that are full of the words of errors."""
    texts = (
        "FutureWarning: this call is deprecated, and will be an error in the next version; see line {}",
        "INFO checkpoint: process {} wrote to host memory, with no Errors or Exceptions; the kernel launch was timed",
        "NCCL INFO Channel 00/0 : 3[3] -> 4[4] via P2P/CUMEM, connection {} to the peer device",
    )
    return [line for rank in JOB.ranks for line in JOB.of_node(rank, texts[rank % 3].format(number + rank))]


def write(path: Path, filler: Filler, size: int) -> None:
    """The culprit's error lies among the 2,040 time-outs at the end."""
    first, *others = JOB.dies_of(CULPRIT, ECC)
    with path.open("w") as log:
        log.write(JOB.log())
        for number in count():
            log.write("\n".join(filler(number)) + "\n")
            if log.tell() > size:
                break
        for lines in (*others[:100], first, *others[100:]):
            log.write("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for filler in (progress, collectives, warnings, handled_errors):
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, "job.out"), filler, options.megabytes * 10**6)
            commands = {"grep -c error": ["grep", "-c", "error", path], "fleetvet triage": [FLEETVET, "triage", path]}
            found = json.loads(measure([FLEETVET, "triage", "--json", path], folder)[2])
            assert (found["node"], found["rank"]) == (JOB.host(CULPRIT), CULPRIT), found["headline"]
            report(f"{path.stat().st_size / 1e6:,.0f} MB of {filler.__name__}", commands, options.repeats, folder)


if __name__ == "__main__":
    main()
