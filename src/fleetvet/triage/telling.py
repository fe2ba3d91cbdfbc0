"""The answer in words, and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from fleetvet.records import counted
from fleetvet.support.nodesets import fold
from fleetvet.triage.answer import Answer, NodeNotes
from fleetvet.triage.blame import Cause
from fleetvet.triage.sightings import Place

MOST_NAMED = 8
_HEADINGS: dict[Cause, str] = {
    "hardware": "A fault of the hardware",
    "set-up": "A fault of the set-up",
    "program": "The fault looks like the program's",
    "unclear": "The cause is unclear",
    "stopped": "No fault",
    "none": "No fault",
}


def name_place(place: Place, by_rank: bool) -> str:
    """Such as "gpu017, GPU 3 (rank 131)", or "rank 131 (on gpu017)" where the node is not suspected."""
    if by_rank:
        return ("a process" if place.rank is None else f"rank {place.rank}") + f" (on {place.host})" * bool(place.host)
    gpu = "" if place.gpu is None else f"GPU {place.gpu}"
    details = [
        "" if place.rank is None else f"rank {place.rank}",
        f"local rank {place.local_rank}" * (place.local_rank is not None and place.gpu is None),
        f"PCI {place.pci_address}" * bool(place.pci_address),
    ]
    main, *rest = filter(None, [", ".join(filter(None, [place.host, gpu])), *details, "a process"])
    return main + f" ({', '.join(rest[:-1])})" * (len(rest) > 1)


def headline(answer: Answer) -> str:
    blame = answer.blame
    named = [name_place(place, by_rank=not blame.suspects) for place in blame.places[:MOST_NAMED]]
    if len(blame.places) > MOST_NAMED:
        named.append(f"one of {len(blame.places) - MOST_NAMED:,} more")
    subject = f"{' or '.join(named)} " * bool(named)
    return f"{_HEADINGS[blame.cause]}: {subject}{blame.what}."


def lines_of(answer: Answer) -> Iterator[str]:
    blame, document = answer.blame, as_json(answer)
    yield headline(answer)
    if error := document["first_error"]:
        yield f"  {error['file']}, line {error['line']:,}:"
        yield f"  {error['text']}"
    yield blame.action
    yield ""
    if waiting := document["waiting"]["ranks"]:
        hosts = document["waiting"]["nodes"]
        on = f" on {counted(len(hosts), 'node')}" * bool(hosts)
        yield f"{counted(len(waiting), 'rank')}{on} only timed out or lost a peer."
    if answer.job:
        yield f"Slurm: job {answer.job.id} is {answer.job.state}, on {fold(answer.job.nodes) or 'no node'}."
    for node, notes in list(answer.nodes.items())[: 4 * MOST_NAMED]:
        yield from (f"{node}: {line}" for line in _about_node(notes))
    yield from document["notes"]


def _about_node(notes: NodeNotes) -> Iterator[str]:
    if notes.slurm:
        yield f"Slurm has it as {notes.slurm}."
    if row := notes.stored:
        past = f", after {counted(notes.past_incidents, 'closed incident')}" * bool(notes.past_incidents)
        yield f"the store has it as {row['verdict']} since {row['since']:%Y-%m-%d}{past}."
        yield from (f"open incident {incident['id']}: {incident['message']}" for incident in row["incidents"])
    if notes.look == []:
        yield "a passive look shows nothing wrong."
    yield from (f"passive look, {finding.severity}: {finding.message}" for finding in (notes.look or ())[:MOST_NAMED])


def as_json(answer: Answer) -> dict[str, Any]:
    blame, waiting, notes = answer.blame, answer.ending.waiting, list(answer.notes)
    first, event = blame.place, blame.event
    if first.assumed:
        notes.append("The log does not state this node. It is inferred from the order of the job's nodes or lines.")
    elif first.rank is not None and not first.host:
        notes.append("The log does not state this rank's node. Give --job, or --nodes and --ranks-per-node.")
    return {
        "cause": blame.cause,
        "headline": headline(answer),
        "action": blame.action,
        **_place(first),
        "suspects": list(map(_place, blame.suspects)),
        "first_error": event
        and {
            "file": answer.files[event.at[0]],
            "line": event.at[1],
            "text": " ".join(event.text.split()),
            "fault": event.fault and event.fault.name,
        },
        "waiting": {
            "ranks": sorted({one.place.rank for one in waiting if one.place.rank is not None} - {first.rank}),
            "nodes": sorted({one.place.host for one in waiting if one.place.host}),
        },
        "job": answer.job and {"id": answer.job.id, "state": answer.job.state, "nodes": answer.job.nodes},
        "nodes": {node: asdict(own) for node, own in answer.nodes.items()},
        "notes": notes,
    }


def _place(place: Place) -> dict[str, Any]:
    return {
        "node": place.host,
        "gpu": place.gpu,
        "rank": place.rank,
        "local_rank": place.local_rank,
        "pci_address": place.pci_address,
    }
