"""The stages of a run after a change. It stores and judges the named nodes alone, and proposes no baseline."""

from dataclasses import replace
from getpass import getuser

import numpy as np

from fleetvet.collect.arrivals import read_arrivals
from fleetvet.diagnose.before_after import Figure, changed_identities, figures_of, slower_than_before
from fleetvet.diagnose.diagnosis import Diagnosis, diagnose
from fleetvet.diagnose.inputs import Inputs
from fleetvet.diagnose.waivers import apply_waivers
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import family_of
from fleetvet.model.selection import only_evidence, only_nodes
from fleetvet.model.verdicts import Verdicts
from fleetvet.nodes.dispatch import Launched
from fleetvet.nodes.jobs import Job
from fleetvet.publish.answer import RETURN, Answer
from fleetvet.publish.results import Results
from fleetvet.records import Finding
from fleetvet.state.carry import Limits
from fleetvet.state.change import Change, left_open, uncovered
from fleetvet.state.damage import STORE, doubting
from fleetvet.state.latest import evidence_before, last_findings, last_repairs, latest_evidence
from fleetvet.state.layers import overlay
from fleetvet.state.recall import clear, recall
from fleetvet.store import stages, tables
from fleetvet.store.stages import Run
from fleetvet.support.cluster import on_cluster


def record_change(run: Run, change: Change) -> None:
    """First of all, so that older evidence stops counting even if this run breaks."""
    facts = {"nodes": change.nodes, "reason": change.reason, "part": change.part, "depth": change.depth}
    run.folder().store.append("changes", facts | {"at": change.at.isoformat(), "by": getuser(), "run": run.id})


def jobs_after(run: Run, change: Change) -> list[Job]:
    """None for a fleet without the verifier whose own benchmarks have had time to run."""
    if run.config.verify is None and change.at < run.as_of:
        return []
    return [Job(node, change.part, change.depth, since=change.at.timestamp()) for node in change.nodes]


def store_collection(run: Run, change: Change, launched: Launched) -> None:
    config, folder = run.config, run.folder()
    sources = config.sources if change.at < run.as_of else []  # they can hold nothing newer than now
    named = config.model_copy(update={"nodes": list(change.nodes), "verify": None, "sources": sources})
    fleet = only_nodes(read_arrivals(named, launched.files), change.nodes)
    limits = _limits(run)
    fleet = only_evidence(fleet, lambda it: it.node is not None and limits.admit(it))
    action = "Drain the node, wait for its jobs to end, and run this again."
    findings = [
        Finding(node=node, check="busy", severity="unknown", message=f"not tested, since {why}", action=action)
        for node, why in launched.left_out.items()
    ]
    earlier = last_findings(folder.store, change.nodes, run.as_of - config.max_age)
    findings += [it for it in earlier if it.check == STORE and it.severity == "unknown"]
    findings += uncovered(change, fleet, earlier, config.verify, Inputs.read(config).meanings)
    folder.write_fleet(replace(fleet, findings=[*(it for it in fleet.findings if it.node), *findings]))
    stages.note_attendance(run, None, launched.drained)


def store_diagnosis(run: Run, change: Change) -> str:
    """Returns the headline."""
    folder, inputs = run.folder(), Inputs.read(run.config)
    fleet, past = folder.read_fleet(), recall(folder.store)
    oldest = run.as_of - run.config.max_age
    stored = only_evidence(latest_evidence(folder.store, oldest), _limits(run).admit)
    peers = only_nodes(stored, [node for node in stored.nodes if node not in fleet.row_of])
    past = replace(past, open_failures=left_open(change, past.open_failures, fleet))
    with on_cluster(run.config.dask):
        whole = diagnose(overlay(fleet, peers), inputs, past, run.as_of)

    before = evidence_before(folder.store, change.nodes, change.at, oldest)
    figures = figures_of(fleet, before, peers, whole.peer_group, inputs.meanings)
    own = [*slower_than_before(figures, run.config.peers), *changed_identities(fleet, before)]
    findings = [it for node in fleet.nodes for it in whole.verdicts.findings[node] if not _not_asked_for(it, fleet)]
    findings += apply_waivers(own, run.config.waivers, run.as_of.date())
    findings += [*past.findings, *doubting(fleet.nodes, past.findings), *before.findings]
    findings += [it for it in stored.findings if it.check == STORE and it.node is None]  # peers may be missing
    scores = whole.scores
    kept = np.flatnonzero(scores.node < len(fleet.nodes))  # the named nodes come first
    columns = {name: getattr(scores, name)[kept] for name in ("node", "subject", "score", "track")}
    diagnosis = Diagnosis(Verdicts.of(fleet.nodes, findings), replace(scores, **columns), whole.peer_group)
    stages.write_diagnosis(run, fleet, diagnosis, inputs)
    folder.write("before_after", tables.table_of(tables.BEFORE_AFTER, figures))
    folder.write_proposal({})
    return diagnosis.verdicts.headline


def commit(run: Run, change: Change) -> Results:
    """Closes the correctness failures of the nodes that may return."""
    folder = run.folder()
    figures = [Figure(*row) for row in tables.rows_of(tables.BEFORE_AFTER, folder.read("before_after"))]
    results = stages.commit(run)
    answer = Answer(change, results.verdicts, figures)
    failures = results.past.open_failures
    still_open = {it.finding.node for it in left_open(change, failures, results.fleet)}
    cured = {it.finding.node for it in failures} - still_open
    if cleared := [node for node in answer.nodes_to(RETURN) if node in cured]:
        clear(folder.store, cleared, change.reason, change.at, getuser())
    return replace(results, answer=answer)


def _limits(run: Run) -> Limits:
    return Limits((run.as_of - run.config.max_age).timestamp(), last_repairs(run.folder().store))


def _not_asked_for(finding: Finding, fleet: Fleet) -> bool:
    """The peers may have a benchmark suite that this test does not run. The changed part is held by `uncovered`."""
    family = family_of(finding.benchmark or "")
    if finding.evidence or not family or "verify-" in family or finding.check != "missing":
        return False
    row = fleet.row_of[finding.node or ""]
    return bool(fleet.has_results[row]) and not fleet.matrix.has_any(fleet.columns_of_family.get(family, []))[row]
