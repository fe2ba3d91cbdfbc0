"""The fleet's vote on the digests of the verifier's training run and dense products."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from fleetvet.model.digests import ATTRIBUTES, CHECKS, Digests, Dissent, find_dissent
from fleetvet.model.fleet import Fleet
from fleetvet.model.verify_result import VERIFIED
from fleetvet.records import Finding, name_device

_SAME_TIME_SECONDS = 0.001  # the store rounds times


class _Voter(NamedTuple):
    node: str
    device_kind: str | None
    device: int | None
    evidence: str


def digest_findings(fleet: Fleet, failing: Collection[str]) -> Iterator[Finding]:
    """`failing` are the nodes that had failed before this run."""
    voters = _voters(fleet)
    dissents = list(find_dissent(voters))
    if not dissents:
        return
    # As nodes are tested again, a night's voters dwindle. A bad one that is left must not tie with a good one.
    sound = {
        digests: kept for digests, own in voters.items() if (kept := [one for one in own if one.node not in failing])
    }
    in_doubt = {(dissent.voter, dissent.digests) for dissent in find_dissent(sound)}
    failed = {(one.node, one.device_kind, one.device, one.check) for one in fleet.findings if one.severity == "fail"}
    for dissent in dissents:
        is_told = (*dissent.voter[:3], CHECKS[dissent.digests.workload]) in failed  # by the node itself
        if not is_told and (dissent.majority or (dissent.voter, dissent.digests) in in_doubt):
            yield _finding(dissent)


def usual_seed(fleet: Fleet) -> int | None:
    """The seed that most devices were last verified with. A test with this seed can be compared with theirs."""
    seeds: Counter[int] = Counter()
    for digests, voters in _voters(fleet).items():
        seeds[digests.seed] += len(voters)
    return max(seeds, key=seeds.__getitem__, default=None)


def _voters(fleet: Fleet) -> dict[Digests, list[_Voter]]:
    """Healthy devices share one text, which is parsed once. Digests count for as long as their result does."""
    by_text, names = defaultdict(list), set(ATTRIBUTES.values())
    for fact in fleet.attributes:
        for item in fleet.evidence_by_node[fact.node] if fact.name in names else ():
            if item.reader == VERIFIED and abs(item.measured_at - (fact.measured_at or 0)) < _SAME_TIME_SECONDS:
                by_text[fact.value].append(_Voter(fact.node, fact.device_kind, fact.device, item.path))
                break
    voters: dict[Digests, list[_Voter]] = defaultdict(list)
    for text, own in by_text.items():
        voters[Digests.from_text(text)] += own
    return voters


def _finding(dissent: Dissent[_Voter]) -> Finding:
    voter, seed = dissent.voter, dissent.digests.seed
    message = f"{name_device(voter.device_kind, voter.device)}: {dissent.describe('like devices of the fleet')}"
    is_alone = dissent.majority and dissent.alike == 1
    if is_alone:
        action = f"Drain the node. To repeat, check the results of `fleetvet verify --seed {seed}` on it and its peers."
    elif dissent.majority:  # two faults hardly give the same bits; a library or setting that is not recorded does
        message += f"; {dissent.alike:,} devices have the same bits as this one"
        action = "Look for a library or setting in which these nodes differ from the rest, and verify them again."
    else:
        action = f"Run `fleetvet verify --seed {seed}` on more nodes of this kind, so that there is a majority."
    return Finding(
        node=voter.node,
        check=CHECKS[dissent.digests.workload],
        severity="fail" if is_alone else "unknown",
        message=message,
        action=action,
        device=voter.device,
        device_kind=voter.device_kind,
        metric=dissent.metric,
        evidence=voter.evidence,
    )
