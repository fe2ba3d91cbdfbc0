from functools import partial

from prefect import get_run_logger
from prefect.client.orchestration import get_client
from prefect.runtime import flow_run

from fleetvet.model.config.operation import Verify
from fleetvet.nodes.campaign import verify_nodes
from fleetvet.nodes.dispatch import Launched
from fleetvet.nodes.jobs import request_for
from fleetvet.state.after_change import jobs_after
from fleetvet.state.change import Change
from fleetvet.store.stages import Run, nightly_jobs
from fleetvet.support import progress
from fleetvet.tasks.on_worker import launch_on_worker
from fleetvet.tasks.registry import is_registered
from fleetvet.tasks.stage import stage
from fleetvet.verify.run import verify_machine


# Never retried: a second, clean try must not hide a wrong result.
@stage("verify", retries=0)
def verify(run: Run, change: Change | None = None) -> Launched:
    settings = run.config.verify or Verify()
    jobs = jobs_after(run, change) if change else nightly_jobs(run)
    if not change and not settings.nodes:
        progress.begin("Verifying this machine")
        return Launched([str(verify_machine(request_for(jobs[0], settings), run.results_folder))])
    is_deployed = settings.launcher == "prefect" and is_registered(settings)
    with get_client(sync_client=True) as client:
        on_worker = partial(launch_on_worker, client, is_deployed, str(flow_run.name))
        launched = verify_nodes(run.config, jobs, on_worker, run.results_folder)
    get_run_logger().info("Left out %d of %d nodes", len(launched.left_out), len(jobs))
    return launched
