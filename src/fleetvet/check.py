"""All stages at once, with no Prefect and no store."""

from datetime import UTC, datetime

from fleetvet.baseline.stage import propose_baseline
from fleetvet.cluster import on_cluster
from fleetvet.config import Config
from fleetvet.diagnose.stage import diagnose
from fleetvet.gather.arrivals import read_arrivals
from fleetvet.inputs import Inputs
from fleetvet.memory.past import Past
from fleetvet.publish.results import Results
from fleetvet.summarize.stage import summarize


def check(config: Config) -> Results:
    inputs, past, as_of = Inputs.read(config), Past(), datetime.now(UTC)
    fleet = read_arrivals(config)
    with on_cluster(config.dask):
        summaries = summarize(fleet, inputs.rules.summary)
        diagnosis = diagnose(fleet, inputs, past, as_of)
        proposal = propose_baseline(fleet, diagnosis.verdicts, inputs, with_normals=False)
    return Results(fleet, summaries, diagnosis, proposal, past, as_of)
