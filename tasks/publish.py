from pathlib import Path

from prefect.artifacts import create_markdown_artifact, create_table_artifact

from fleetvet.publish import stage as engine
from fleetvet.publish.digest import Digest, digest_of
from fleetvet.publish.markdown import summary_markdown
from fleetvet.publish.results import Results
from fleetvet.records import name_device
from fleetvet.store.stages import Run, commit
from fleetvet.tasks.stage import stage

MOST_ROWS = 1000  # worst first; the files hold all


# Never retried: the run can be committed only once.
@stage("publish", retries=0)
def publish(run: Run) -> Digest:
    results = commit(run)
    files = engine.publish(results, Path(run.config.out), run.config.not_evidence)
    _create_artifacts(results)
    return digest_of(results, run.config.out, files)


def _create_artifacts(results: Results) -> None:
    verdicts = [
        {"node": node, "verdict": verdict, "age": results.age_of(node), "why": ". ".join(results.causes.get(node, []))}
        for node, verdict in list(results.verdicts.verdict.items())[:MOST_ROWS]
    ]
    findings = [
        {"node": it.node or "(fleet)", "device": name_device(it.device_kind, it.device)}
        | {
            name: getattr(it, name)
            for name in ("severity", "check", "message", "action", "value", "reference", "waiver")
        }
        for it in results.verdicts.all_findings()[:MOST_ROWS]
    ]
    create_table_artifact(verdicts, "fleetvet-verdicts", results.verdicts.headline)
    create_table_artifact(findings, "fleetvet-findings", "Findings, worst first")
    create_markdown_artifact(summary_markdown(results), "fleetvet-summary", "Summary")
