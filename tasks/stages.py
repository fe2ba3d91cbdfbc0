"""Each stage of the pipeline as a task."""

from typing import Any

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from fleetvet import pipeline
from fleetvet.support.errors import InputError

# A second, clean test must not hide a wrong result, and a run can be committed only once.
_RETRIED = (pipeline.collect, pipeline.summarize, pipeline.diagnose, pipeline.advance, pipeline.baseline)


def run_as_task(stage: pipeline.Stage, run: pipeline.Run) -> None:
    """Never cached, since the same paths hold new results every night. Prefect is given none of the run's data."""

    @task(
        name=stage.__name__,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=2 * (stage in _RETRIED),
        retry_delay_seconds=5,
        retry_condition_fn=_may_pass,
    )
    def call() -> None:
        stage(run)
        if stage is pipeline.advance:
            get_run_logger().info(run.results.verdicts.headline)

    call()


def _may_pass(task: Any, task_run: Any, state: State[Any]) -> bool:
    """A broken connection may mend; bad input will not."""
    error = state.result(raise_on_failure=False)
    cause = error.__cause__ if isinstance(error, InputError) else error
    return isinstance(cause, ConnectionError | TimeoutError)
