from prefect import get_run_logger

from fleetvet.store import retention
from fleetvet.store.stages import Run
from fleetvet.tasks.stage import stage


@stage("prune")
def prune(run: Run) -> None:
    pruned = retention.prune(run.folder().store, run.config, run.as_of)
    get_run_logger().info("Deleted the measurements of %d runs", len(pruned))
