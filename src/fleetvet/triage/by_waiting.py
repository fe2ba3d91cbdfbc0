"""Blame where no process shows an error of its own: the one that the others waited for."""

from collections import Counter, defaultdict

from fleetvet.records import counted
from fleetvet.triage.blame import DEBUG_PROGRAM, TEST_NODE, Blame
from fleetvet.triage.ending import MANY_HOSTS, Ending, Placed, earliest, hosts_of
from fleetvet.triage.origins import Origin
from fleetvet.triage.sightings import Place

_FEW = 0.25  # of the ranks
_MOST_SILENT = 20_000  # ranks; past that, a rank's number was misread
_PAIRWISE = ("SEND", "RECV", "COALESCED", "ALLTOALL")  # ranks differ in these by design


def named_as_stuck(ending: Ending) -> Blame | None:
    stuck = [one for one in ending.last("stuck") if one.process not in ending.waiters]
    if not stuck or len(hosts_of(stuck)) >= MANY_HOSTS:
        return None
    return Blame("unclear", "hung", TEST_NODE, list(dict.fromkeys(one.place for one in stuck)), stuck[0].event)


def common_peer(ending: Ending) -> Blame | None:
    """The host that others could not reach: the one in most failed transfers, or one that says nothing itself."""
    hosts, speaking = set(ending.ranks.hosts), {one.place.host for one in ending.waiting}
    pairs = [(one, ending.ranks.name_of(one.event.peer)) for one in ending.waiting if one.event.peer]
    mute = {peer: one for one, peer in reversed(pairs) if peer not in speaking and peer in hosts}
    transfers = [(one, peer) for one, peer in pairs if one.event.fault and one.event.fault.name == "transfer_failed"]
    if len(mute) == 1 and None not in speaking and not transfers:
        ((peer, one),) = mute.items()
        silent = silent_ranks(ending)
        places = silent.places if silent and silent.place.host == peer else [Place(peer)]
        return Blame("unclear", "closed its connections, and printed no error", TEST_NODE, places, one.event)
    links = {frozenset({one.place.host, peer}) for one, peer in transfers}
    ends = Counter(host for link in links for host in link if host)
    most = max(ends.values(), default=0)
    common = sorted(host for host, times in ends.items() if times == most > len(links) / 2)
    if len(speaking) > len(hosts) / 2:  # so it means something that one end is silent
        common = [host for host in common if host in mute] or common
    if not 0 < len(common) < MANY_HOSTS:
        return None
    what = f"is at one end of the failed transfers over {counted(most, 'connection')} between nodes"
    action = "Check that the node is up, and its network ports, cables and switch."
    return Blame("unclear", what, action, [Place(host) for host in common], transfers[0][0].event)


def odd_collective(ending: Ending) -> Blame | None:
    """All ranks timed out: in one collective that they called differently, or with one node a collective behind."""
    groups: dict[tuple[int, str, str], list[Placed]] = defaultdict(list)
    for one in ending.waiting:
        if collective := one.event.collective:
            groups[collective].append(one)
    if len(groups) != 2 or len(ending.waiters) < ending.ranks.size:
        return None
    (odd, few), (usual, _) = sorted(groups.items(), key=lambda group: len(group[1]))
    places = list(dict.fromkeys(one.place for one in few))
    if odd[0] == usual[0] and not any(operation.startswith(_PAIRWISE) for _, operation, _ in groups):
        what = f"was in {odd[1]} of {odd[2] or 'some'} elements, and the others in {usual[1]} of {usual[2] or 'some'}"
        return Blame("program", what, DEBUG_PROGRAM, places[:1], few[0].event)
    if odd[0] + 1 == usual[0] and len(hosts_of(few)) <= 1 and len(places) <= _FEW * ending.ranks.size:
        what = f"had not finished collective {odd[0]}, while the others waited in the next"
        return Blame("unclear", what, TEST_NODE, places, few[0].event)
    return None


def silent_ranks(ending: Ending) -> Blame | None:
    """A launcher may end waiting ranks before they time out, so silence counts only if it is on one or two nodes."""
    if not ending.waiting or ending.ranks.size - len(ending.waiters) > _MOST_SILENT:
        return None
    ranks, first = ending.ranks, earliest(ending.waiting).event
    waited, speaking = {one.place.rank for one in ending.waiting}, {one.place.host for one in ending.waiting}
    silent: dict[str | None, list[Place]] = defaultdict(list)
    if waited != {None}:
        for place in (ranks.place_of(Origin(rank), first.at) for rank in range(ranks.size) if rank not in waited):
            silent[place.host].append(place)
    elif None not in speaking and len(speaking) > 1:
        silent |= {host: [Place(host)] for host in ranks.hosts if host not in speaking}
    mute = [host for host in silent if host and host not in speaking]
    # A node that died leaves no word at all, not even from its launcher.
    dead = list(set(mute) - hosts_of(ending.last("exit", "aftermath")))
    hosts = dead if len(dead) == 1 else mute if len(mute) == 1 and len(silent) >= MANY_HOSTS else list(silent)
    if not 0 < len(hosts) < MANY_HOSTS or (None in hosts and len(silent[None]) > max(2, _FEW * ranks.size)):
        return None
    places: list[Place] = []
    for host in hosts:
        is_whole = host in mute and len(silent[host]) > 1
        places += [Place(host, assumed=silent[host][0].assumed)] if is_whole else silent[host]
    return Blame("unclear", "was silent while the others waited for it: it hung or ended", TEST_NODE, places, first)


def all_waited(ending: Ending) -> Blame | None:
    if not ending.waiting:
        return None
    action = (
        "Give the logs of all nodes, and the job's nodes with --nodes. With NCCL_DEBUG=INFO and "
        "TORCH_NCCL_DUMP_ON_TIMEOUT=1, the next log will tell more."
    )
    what = "ranks waited for one another, and the log does not show for which"
    return Blame("unclear", what, action, event=earliest(ending.waiting).event)
