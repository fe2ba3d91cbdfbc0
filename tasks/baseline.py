from fleetvet.store.stages import Run, store_proposal
from fleetvet.tasks.stage import stage


@stage("baseline")
def baseline(run: Run) -> None:
    store_proposal(run)
