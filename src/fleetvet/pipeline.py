"""The stages of a run, in order. `check`, `run`, the nightly deployment and `after-change` differ in arguments alone.

verify ─► collect ─► fabric ─► summarize ─► diagnose ─► retest ─► advance ─► baseline ─► commit ─► publish ─► apply
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from fleetvet.collect.arrivals import read_arrivals
from fleetvet.collect.collection import collect as read_files
from fleetvet.diagnose.before_after import Figure, diagnose_change
from fleetvet.diagnose.diagnosis import Diagnosis
from fleetvet.diagnose.diagnosis import diagnose as diagnose_fleet
from fleetvet.diagnose.digests import usual_seed
from fleetvet.diagnose.inputs import Inputs
from fleetvet.diagnose.past import Past
from fleetvet.diagnose.proposal import propose_baseline
from fleetvet.diagnose.retests import dispelled, with_speeds, worth_retesting
from fleetvet.diagnose.summaries import Summaries
from fleetvet.diagnose.summaries import summarize as summarize_fleet
from fleetvet.fabric.levels import Limits
from fleetvet.model import catalogue
from fleetvet.model.config import Config
from fleetvet.model.config.operation import Verify
from fleetvet.model.fleet import Fleet
from fleetvet.model.incidents import NEVER, Doubt, Event, State
from fleetvet.model.selection import dated_by, only_evidence, only_nodes
from fleetvet.model.verdicts import Verdicts
from fleetvet.nodes import applying
from fleetvet.nodes.campaign import jobs_for, verify_nodes
from fleetvet.nodes.dispatch import Launched
from fleetvet.nodes.fabric_stage import run_fabric_test
from fleetvet.nodes.jobs import Job, Launcher
from fleetvet.nodes.pools import already_drained, scheduler_names
from fleetvet.publish.answer import Answer
from fleetvet.publish.digest import Digest, digest_of
from fleetvet.publish.files import publish_whole
from fleetvet.publish.results import Results
from fleetvet.records import Finding
from fleetvet.state.carry import Attendance, carry_over, still_expected
from fleetvet.state.judging import judge
from fleetvet.state.observation import Observation
from fleetvet.state.stored_run import StoredRun
from fleetvet.store.running import prune_measurements, running
from fleetvet.store.store import AFTER_CHANGE
from fleetvet.support.advice import located
from fleetvet.support.cluster import on_cluster
from fleetvet.support.errors import InputError, describe

MOST_TESTS = 3  # of one node in one run


@dataclass(eq=False, repr=False)
class Run:
    """What is asked, and what the stages have made of it so far."""

    inputs: Inputs
    keep: bool = True  # in the store; else the state is empty, and nothing is remembered
    past_time: datetime | None = None  # judge as of this time, and not as of now
    change: Event | None = None  # only its nodes are tested and judged, more deeply
    carry_over: bool = False  # each node is judged on its latest evidence, and old files do not pass for tonight's
    on_worker: Launcher | None = None  # sends a test to a Prefect worker; without it, no node is tested
    home: Path | None = None  # a folder of this machine's own that lasts from run to run
    out: str | None = ""  # the folder for the files: "" for the usual one, and None for no files
    fabric_nodes: list[str] = field(default_factory=list)  # only their network is tested, and no baseline proposed
    started: datetime = field(default_factory=partial(datetime.now, UTC))

    stored: StoredRun | None = None
    jobs: list[Job] = field(default_factory=list)
    launched: Launched | None = None
    retested: dict[str, list[Doubt]] = field(default_factory=dict)  # by node, the doubts of its test before the last
    attendance: Attendance | None = None
    past: Past = field(default_factory=Past)
    figures: list[Figure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what went wrong without stopping the run
    applied: list[str] = field(default_factory=list)  # what an automatic `apply` did
    fleet: Fleet = field(init=False)
    summaries: Summaries = field(init=False)
    diagnosis: Diagnosis = field(init=False)
    results: Results = field(init=False)
    digest: Digest | None = None

    @property
    def config(self) -> Config:
        return self.inputs.config

    @property
    def as_of(self) -> datetime:
        return self.past_time or self.started


Stage = Callable[[Run], None]


def execute(run: Run, call: Callable[[Stage, Run], None] = lambda stage, run: stage(run)) -> Results:
    """A flow gives a `call` that runs each stage as a task."""
    # A fleet without the verifier is tested after a change only if its own benchmarks have had no time to run.
    tests_nodes = run.on_worker and (run.config.verify or (run.change and run.change.at >= run.as_of))
    verifies = bool(tests_nodes and not run.fabric_nodes)
    stages = [*[verify] * verifies, collect, *[fabric] * _tests_fabric(run), summarize, diagnose, *[retest] * verifies]
    stages += [advance, *[baseline] * (not run.change and not run.fabric_nodes)]
    with ExitStack() as stack:
        stack.enter_context(catalogue.extended(run.config.faults))
        if run.keep:
            if run.config.keep_measurements_days and not run.change:
                call(prune, run)  # first, so that it can free a full disk
            folder = stack.enter_context(running(run.config, run.as_of, run.home))
            run.stored = StoredRun(folder, run.inputs, run.as_of, run.past_time, run.change)
        for stage in [*stages, *[commit] * run.keep, *[publish] * (run.out is not None)]:
            call(stage, run)
    if run.keep and run.config.apply.automatic and not run.past_time:  # loading an old night must drain nothing
        call(apply, run)
    return run.results


def prune(run: Run) -> None:
    try:
        prune_measurements(run.config, run.as_of)
    except InputError as error:  # which must not cost the night its verdicts
        run.notes.append(f"Old measurements were not deleted: {error}.")


def verify(run: Run) -> None:
    assert run.stored
    # A changed node gets its peers' last seed, so that their digests can outvote it.
    seed = usual_seed(run.stored.evidence.peers_of(run.change.nodes)) if run.change else None
    run.jobs = jobs_for(run.config, run.stored.state, run.change, seed, run.as_of)
    run.launched = _test(run, run.jobs)


def _test(run: Run, jobs: list[Job], subfolder: str = "") -> Launched:
    """A second test, which has a subfolder, gets what is left of the deadline."""
    stored, config = run.stored, run.config
    assert stored
    assert run.on_worker

    def record(path: str) -> None:
        stored.record_failures(dated_by(read_files([path]), run.past_time))

    if subfolder:
        settings, spent = config.verify or Verify(), (datetime.now(UTC) - run.started).total_seconds()
        shorter = settings.model_copy(update={"deadline": settings.deadline - spent})
        config = config.model_copy(update={"verify": shorter})
    out = Path(config.out, "verify", stored.folder.run, subfolder)
    return verify_nodes(config, jobs, run.on_worker, out, catalogue.carried(record))


def collect(run: Run) -> None:
    config, stored, launched = run.config, run.stored, run.launched or Launched()
    if stored and run.change:
        sources = config.sources if run.past_time or run.change.at < run.as_of else []  # none is newer than now
        named = config.model_copy(update={"nodes": run.change.nodes, "verify": None, "sources": sources})
        fleet = only_nodes(read_arrivals(named, launched.files, past_time=run.past_time), run.change.nodes)
        fleet = only_evidence(fleet, lambda item: item.node is not None and stored.cutoff.counts(item))
        busy = [_not_tested(node, why) for node, why in launched.left_out.items()]
        fleet = replace(fleet, findings=[*(finding for finding in fleet.findings if finding.node), *busy])
    elif stored and (run.carry_over or config.verified_nodes):
        expected = [*still_expected(stored.state, config), *run.fabric_nodes]
        tonight = read_arrivals(config, launched.files, expected, run.past_time)
        if run.fabric_nodes and all(node.verified_at == NEVER for node in stored.state.nodes.values()):
            config = config.model_copy(update={"verify": None})  # no verification is overdue before the first
        fleet, run.attendance = carry_over(
            tonight, stored.evidence.latest(), config, stored.cutoff, launched.left_out, any_age=not run.carry_over
        )
    else:
        fleet = read_arrivals(config, launched.files, past_time=run.past_time)
    run.fleet = fleet
    if stored:
        stored.record_failures(fleet)
        stored.folder.write_fleet(fleet)


def _not_tested(node: str, why: str) -> Finding:
    action = "Drain the node, wait for its jobs to end, and run this again."
    return Finding(node=node, check="busy", severity="unknown", message=f"not tested, since {why}", action=action)


def _tests_fabric(run: Run) -> bool:
    settings = run.config.verify and run.config.verify.fabric
    is_due = settings and (run.change.part == "nic" if run.change else settings.nightly)
    return bool(run.on_worker and (run.fabric_nodes or is_due))


def fabric(run: Run) -> None:
    """Follows `collect`, since the sources may tell the topology, and repeats it with the test's result."""
    config, stored, launched = run.config, run.stored, run.launched or Launched()
    assert stored
    assert run.on_worker
    nodes = run.change.nodes if run.change else run.fabric_nodes or config.fabric_nodes
    known, out = [stored.evidence.latest(), run.fleet], Path(config.out, "fabric", stored.folder.run)
    path = run_fabric_test(config, stored.state, known, run.on_worker, out, nodes, are_changed=bool(run.change))
    run.launched = replace(launched, files=[*launched.files, path])
    stored.folder.remove_measurements()
    collect(run)


def summarize(run: Run) -> None:
    with on_cluster(run.config.dask):
        run.summaries = summarize_fleet(run.fleet, run.inputs.rules.summary)


def diagnose(run: Run) -> None:
    fleet, stored = run.fleet, run.stored
    if stored:
        past = stored.read_past(fleet)
        run.past = replace(past, doubts=past.doubts | run.retested)
    with on_cluster(run.config.dask):
        if stored and run.change:
            peers, before = stored.evidence.peers_of(fleet.nodes), stored.evidence.before_change(run.change)
            run.diagnosis, run.figures = diagnose_change(fleet, peers, before, run.inputs, run.past, run.as_of)
        else:
            run.diagnosis = diagnose_fleet(fleet, run.inputs, run.past, run.as_of)


def retest(run: Run) -> None:
    """Tests the nodes in doubt again, while the deadline allows, and judges the fleet anew with those results."""
    assert run.stored
    first: dict[str, list[Doubt]] = {}
    for number in range(2, MOST_TESTS + 1):
        assert run.launched
        doubts = worth_retesting(run.diagnosis, [job.node for job in run.jobs], run.started.timestamp())
        jobs = [job for job in run.jobs if job.node in doubts]
        results = with_speeds(_test(run, jobs, f"test-{number}").files) if jobs else {}
        if not results:  # a node that gives no second answer keeps its first
            break
        first = {node: doubts[node] for node in results} | first
        run.retested |= {node: run.diagnosis.doubts[node] for node in results}
        superseded = with_speeds(run.launched.files, results).values()
        files = [path for path in run.launched.files if path not in superseded]
        run.launched = replace(run.launched, files=[*files, *results.values()])
        run.stored.folder.remove_measurements()
        for stage in (collect, summarize, diagnose):
            stage(run)
    if settled := list(dispelled(first, run.diagnosis)):
        nodes, findings = run.diagnosis.verdicts.verdict, run.diagnosis.verdicts.all_findings()
        run.diagnosis = replace(run.diagnosis, verdicts=Verdicts.of(nodes, findings + settled))


def advance(run: Run) -> None:
    stored, findings, now = run.stored, run.diagnosis.verdicts.all_findings(), run.past_time or datetime.now(UTC)
    drained, schedulers_down = already_drained(run.config) if stored else ({}, [])
    findings += [] if run.change else schedulers_down  # a changed node that was not tested says so itself
    seen = Observation(run.fleet, findings, run.config, run.inputs.meanings, run.as_of, now, run.diagnosis.scores)
    seen = replace(seen, ruled=run.diagnosis.ruled, coverage=run.diagnosis.coverage, doubts=run.diagnosis.doubts)
    judged = stored.advance(seen, carried_over=bool(run.attendance)) if stored else judge(State(), [], seen)
    verdicts = judged.verdicts.with_actions(partial(located, options=run.inputs.options)) if stored else judged.verdicts
    run.results = Results(
        run.fleet,
        run.summaries,
        replace(run.diagnosis, verdicts=verdicts),
        {},
        run.past,
        run.as_of,
        run=stored.folder.run if stored else None,
        already_drained={node: reason for node, reason in drained.items() if node in verdicts.verdict},
        attendance=run.attendance and run.attendance.of(verdicts.verdict),
        answer=Answer(run.change, verdicts, run.figures) if run.change else None,
        state_before=stored.state if stored else State(),
        state=judged.state,
        withheld=judged.withheld,
        options=run.inputs.options,
        schedulers=scheduler_names(run.config, verdicts.nodes_with("fail"), may_ask=bool(stored)),
        limits=Limits.of(run.config),
    )


def baseline(run: Run) -> None:
    with on_cluster(run.config.dask):
        proposal = propose_baseline(run.fleet, run.results.diagnosis, run.inputs, with_normals=run.keep)
    run.results = replace(run.results, proposal=proposal)


def commit(run: Run) -> None:
    assert run.stored
    results, folder = run.results, run.stored.folder
    folder.write_summaries(results.summaries)
    folder.write_diagnosis(results.diagnosis, run.as_of, run.fleet.tested_at)
    folder.write_checks(results.diagnosis)
    folder.write_proposal(results.proposal)
    if run.change:
        folder.write_figures(run.figures)
    number = run.stored.commit(results.verdicts.headline, results.attendance, results.already_drained)
    run.results = replace(results, proposal_number=number)


def publish(run: Run) -> None:
    """After a change the files go below `out`, and leave the fleet's verdicts and drain list as they are."""
    results = run.results
    out = run.out or str(Path(run.config.out, *[AFTER_CHANGE, results.run or ""] * bool(run.change)))
    try:
        files = publish_whole(results, Path(out), {out, *run.config.not_evidence})
    except OSError as error:
        kept = f"; run {results.run} is in the store, but its files were not written" * run.keep
        raise InputError(describe(error) + kept) from error
    run.digest = digest_of(results, out, files, run.notes)


def apply(run: Run) -> None:
    try:
        applied = applying.apply(run.config, for_real=True)
        run.applied, problems = applied.done, applied.not_done
    except InputError as error:  # the verdicts stand
        problems = [f"Nothing was applied: {error}."]
    run.notes += [located(problem, run.inputs.options) for problem in problems]
    if run.digest:
        run.digest = replace(run.digest, notes=list(dict.fromkeys([*run.digest.notes, *run.applied, *run.notes])))
