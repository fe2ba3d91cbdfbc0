"""Which traces are one job, and which of its ranks the others wait for."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from statistics import median, median_low

from fleetvet.trace.breakdown import Breakdown

LEAST_EXCESS = 0.08  # of the typical rank's compute time
LEAST_SHARE_OF_SPAN = 0.01  # a smaller excess delays no other rank
LEAST_WAIT = 0.25  # the share of the excess that the other ranks must spend waiting in collectives
MOST_SPAN_RATIO = 1.25  # past this, the ranks did not record the same steps
CLOCK_SLACK_NS = 600 * 10**9


@dataclass(frozen=True)
class Straggler:
    breakdown: Breakdown
    typical_compute_ns: int
    others_wait_ns: int  # how much more exposed communication the typical rank has

    @property
    def excess(self) -> float:
        return self.breakdown.compute_ns / self.typical_compute_ns - 1

    def describe(self) -> str:
        return (
            f"rank {self.breakdown.rank} computes for {_in_ms(self.breakdown.compute_ns)}, {self.excess:.0%} longer "
            f"than the typical rank ({_in_ms(self.typical_compute_ns)}), while the others wait "
            f"{_in_ms(self.others_wait_ns)} longer in collectives"
        )


@dataclass(frozen=True)
class Job:
    ranks: tuple[Breakdown, ...]  # in order of rank
    stragglers: tuple[Straggler, ...] = ()  # the longest first; one slow node makes several
    undecided: str = ""  # why the ranks cannot be compared

    def describe(self) -> str:
        """Such as "2 of 128 ranks"."""
        count, size = len({member.rank for member in self.ranks}), self.ranks[0].world_size
        return f"{count} of {size} ranks" if size and size > count else f"{count} rank{'s' * (count != 1)}"


def find_jobs(breakdowns: Iterable[Breakdown]) -> list[Job]:
    """Traces do not name their job, so ranks count as one job when their world size and recording time agree."""
    ranked = [member for member in _main_devices(breakdowns) if member.rank is not None]
    groups = [job for group in _grouped(ranked, lambda member: member.world_size) for job in _by_time(group)]
    # A rank that comes twice shows several recordings of one job, or several jobs at one time.
    for split in (_by_overlap, _by_folder):
        groups = [part for group in groups for part in (split(group) if _repeats_a_rank(group) else [group])]
    return [_judge(tuple(sorted(group, key=lambda member: member.rank or 0))) for group in groups]


def _judge(ranks: tuple[Breakdown, ...]) -> Job:
    if len(ranks) < 2:
        return Job(ranks, undecided="it takes the traces of two ranks or more")
    if _repeats_a_rank(ranks):
        return Job(ranks, undecided="a rank comes twice, so these are several jobs; give each its own folder")
    if not any(member.comm_ns for member in ranks):
        return Job(ranks, undecided="the traces have no collective kernels")
    if not (typical := median_low(member.compute_ns for member in ranks)):
        return Job(ranks, undecided="half of the ranks or more have no compute kernels")
    waiting = round(median(member.exposed_comm_ns for member in ranks if member.compute_ns <= typical))
    stragglers = tuple(
        Straggler(member, typical, waiting - member.exposed_comm_ns)
        for member in sorted(ranks, key=lambda member: -member.compute_ns)
        if (excess := member.compute_ns - typical) >= max(LEAST_EXCESS * typical, LEAST_SHARE_OF_SPAN * member.span_ns)
        and waiting - member.exposed_comm_ns >= LEAST_WAIT * excess
    )
    spans = [member.span_ns for member in ranks]
    if not stragglers and max(spans) > MOST_SPAN_RATIO * min(spans):
        reason = f"the spans run from {_in_ms(min(spans))} to {_in_ms(max(spans))}, so they are not the same steps"
        return Job(ranks, undecided=reason)
    return Job(ranks, stragglers)


def _main_devices(breakdowns: Iterable[Breakdown]) -> list[Breakdown]:
    """The busiest device of each trace, since a rank often touches GPU 0 besides its own; copies count once."""
    traces = _grouped(breakdowns, lambda member: (member.node, member.file))
    busiest = [max(devices, key=lambda member: member.busy_ns) for devices in traces]
    copies = _grouped(busiest, lambda member: (member.rank, member.start_ns, *member.figures().values()))
    return [same[0] for same in copies]


def _by_time(members: Sequence[Breakdown], slack_ns: int = CLOCK_SLACK_NS) -> list[list[Breakdown]]:
    groups: list[list[Breakdown]] = []
    end = 0
    for member in sorted(members, key=lambda member: member.start_ns):
        if not groups or member.start_ns >= end + slack_ns:
            groups.append([])
            end = member.start_ns
        groups[-1].append(member)
        end = max(end, member.start_ns + member.span_ns)
    return groups


def _by_overlap(members: Sequence[Breakdown]) -> list[list[Breakdown]]:
    return _by_time(members, slack_ns=0)


def _by_folder(members: Sequence[Breakdown]) -> list[list[Breakdown]]:
    # By name, not path: one job's folder may lie under each of its nodes.
    return _grouped(members, lambda member: PurePath(member.file).parent.name)


def _grouped(members: Iterable[Breakdown], key: Callable[[Breakdown], Hashable]) -> list[list[Breakdown]]:
    groups = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    return list(groups.values())


def _repeats_a_rank(members: Sequence[Breakdown]) -> bool:
    return len({member.rank for member in members}) < len(members)


def _in_ms(nanoseconds: int) -> str:
    return f"{nanoseconds / 1e6:,.3f} ms"
