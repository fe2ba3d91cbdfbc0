from prefect import get_run_logger

from fleetvet.store.stages import Run, store_diagnosis
from fleetvet.tasks.stage import stage


@stage("diagnose")
def diagnose(run: Run) -> None:
    get_run_logger().info(store_diagnosis(run))
