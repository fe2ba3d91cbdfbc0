from prefect import get_run_logger

from fleetvet.state import after_change as after
from fleetvet.state.change import Change
from fleetvet.store.stages import Run, store_diagnosis
from fleetvet.tasks.stage import stage


@stage("diagnose")
def diagnose(run: Run, change: Change | None = None) -> None:
    get_run_logger().info(after.store_diagnosis(run, change) if change else store_diagnosis(run))
