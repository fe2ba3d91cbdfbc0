from datetime import datetime

from prefect import get_run_logger

from fleetvet.model.config import Config
from fleetvet.store import retention
from fleetvet.store.store import NoStore, Store
from fleetvet.support.errors import InputError
from fleetvet.tasks.stage import stage


@stage("prune", retries=0)
def prune(config: Config, as_of: datetime) -> list[str]:
    """Returns what went wrong, which must not cost the night its verdicts."""
    try:
        pruned = retention.prune(Store(config.store), config, as_of)
    except NoStore:
        return []
    except InputError as error:
        get_run_logger().error(problem := f"Old measurements were not deleted: {error}.")
        return [problem]
    get_run_logger().info("Deleted the measurements of %d runs", len(pruned))
    return []
