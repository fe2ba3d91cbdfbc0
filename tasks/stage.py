"""What all tasks have in common."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from fleetvet.support.errors import InputError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def stage(name: str, retries: int = 2) -> Callable[[Callable[Parameters, Result]], Task[Parameters, Result]]:
    """Never cached, since the same paths hold new results every night."""

    def decorate(function: Callable[Parameters, Result]) -> Task[Parameters, Result]:
        return task(
            name=name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=retries,
            retry_delay_seconds=5,
            retry_condition_fn=_may_pass,
        )(function)

    return decorate


def _may_pass(task: Any, task_run: Any, state: State[Any]) -> bool:
    """A broken connection may mend; bad input will not."""
    error = state.result(raise_on_failure=False)
    cause = error.__cause__ if isinstance(error, InputError) else error
    return isinstance(cause, ConnectionError | TimeoutError)
