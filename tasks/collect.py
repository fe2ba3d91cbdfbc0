from prefect import get_run_logger

from fleetvet.nodes.dispatch import Launched
from fleetvet.state import after_change as after
from fleetvet.state.change import Change
from fleetvet.store.stages import Run, store_collection
from fleetvet.tasks.stage import stage


@stage("collect")
def collect(run: Run, launched: Launched | None, change: Change | None = None) -> None:
    if change:
        after.store_collection(run, change, launched or Launched())
    else:
        get_run_logger().info("Collected %d nodes", store_collection(run, launched))
