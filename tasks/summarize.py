from fleetvet.store.stages import Run, store_summaries
from fleetvet.tasks.stage import stage


@stage("summarize")
def summarize(run: Run) -> None:
    store_summaries(run)
