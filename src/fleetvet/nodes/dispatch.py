"""Many nodes under one deadline. Whatever happens to a node, it ends as a result file or as left out."""

import json
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from fleetvet.model.faults import LAUNCH
from fleetvet.model.keys import SENSORS, parse_key
from fleetvet.model.verify_result import FILE_NAME, Result
from fleetvet.nodes.jobs import Busy, Job, Launcher
from fleetvet.records import Finding
from fleetvet.support import progress
from fleetvet.support.atomic import write_text
from fleetvet.support.commands import Deadline, NoAnswer
from fleetvet.verify.events import BUSY

OnResult = Callable[[str], object]  # is given the path of each result file as it arrives
_MARGIN = 1.5  # a test starts only with this much of the time that tests have taken so far


@dataclass(frozen=True)
class Launched:
    files: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # by node, why it was not tested


def dispatch(
    work: Sequence[tuple[Job, Launcher]], at_once: int, deadline: Deadline, out: Path, on_result: OnResult
) -> Launched:
    """Starts the jobs in their order."""
    launched = Launched()
    durations: list[float] = []

    def run(job: Job, launcher: Launcher) -> None:
        usual = sorted(durations)[len(durations) // 2] if durations and not job.passive else 0.0
        if deadline.left <= _MARGIN * usual:  # cutting a test short would make a good node unknown
            launched.left_out.setdefault(job.node, "its turn did not come before the deadline")
            return
        started, passive = time.time(), job.passive
        try:
            text, busy = _accepted(job, launcher(job, deadline), started)
            if busy:
                passive, launched.left_out[job.node] = True, "a job is using its GPUs"
            elif not passive:
                durations.append(time.time() - started)
        except Busy as error:
            launched.left_out[job.node] = str(error) or "a job took it first"
            return
        except NoAnswer as error:
            text = _unanswered(job, str(error)).to_json()
        path = out / job.node / ("passive" if passive else "") / FILE_NAME
        write_text(path, text)
        launched.files.append(str(path))
        on_result(str(path))

    with ThreadPoolExecutor(at_once) as pool:
        try:
            for done, future in enumerate([pool.submit(run, *item) for item in work], 1):
                future.result()
                progress.advance(done, len(work))
        except BaseException:
            deadline.expire()  # an interrupted run cancels its jobs too
            raise
    launched.files.sort()
    return launched


def result_for(job: Job, text: str) -> Result:
    """Raises NoAnswer unless `text` answers this very job."""
    try:
        result = Result.from_json(text)
    except ValueError as error:
        raise NoAnswer(f"its result cannot be read: {error}") from error
    if result.node != job.node:
        raise NoAnswer(f"the result came from {result.node}")
    if result.seed != job.seed:
        raise NoAnswer("the result answers another request")
    return result


def _accepted(job: Job, text: str, started: float) -> tuple[str, bool]:
    """The result as it is kept, and whether the node turned out to be busy."""
    result, document = result_for(job, text), json.loads(text)
    document["measured_at"] = started  # by our clock: a node's is often wrong after a change of hardware
    if busy := any(finding.check == BUSY for finding in result.findings):
        # What it shows to be wrong stands. Speeds taken beside a job mean nothing.
        document["findings"] = [one for one in document["findings"] if one["severity"] in ("fail", "warn")]
        document["measurements"] = {
            key: value for key, value in result.measurements.items() if parse_key(key).benchmark in SENSORS
        }
        document |= {"proves_correct": False, "passive": True}
    return json.dumps(document, indent=1), busy


def _unanswered(job: Job, cause: str) -> Result:
    finding = Finding(
        node=job.node,
        check=LAUNCH,
        severity="info" if job.passive else "unknown",
        message=f"{'its health could not be read beside its job' if job.passive else 'it was not tested'}: {cause}",
        action="Check that the node is up; `fleetvet doctor` checks the way to it.",
    )
    return Result(job.node, time.time(), job.seed, findings=[finding], passive=job.passive)
