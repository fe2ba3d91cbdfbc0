from prefect import get_run_logger

from fleetvet.store.stages import Run, store_collection
from fleetvet.tasks.stage import stage


@stage("collect")
def collect(run: Run, more_sources: list[str]) -> None:
    get_run_logger().info("Collected %d nodes", store_collection(run, more_sources))
