"""All stages at once, with no Prefect and no store."""

from datetime import UTC, datetime

from fleetvet.collect.arrivals import read_arrivals
from fleetvet.diagnose.diagnosis import diagnose
from fleetvet.diagnose.inputs import Inputs
from fleetvet.diagnose.past import Past
from fleetvet.diagnose.proposal import propose_baseline
from fleetvet.diagnose.summaries import summarize
from fleetvet.model.config import Config
from fleetvet.publish.results import Results
from fleetvet.support.cluster import on_cluster


def check(config: Config) -> Results:
    inputs, past, as_of = Inputs.read(config), Past(), datetime.now(UTC)
    fleet = read_arrivals(config)
    with on_cluster(config.dask):
        summaries = summarize(fleet, inputs.rules.summary)
        diagnosis = diagnose(fleet, inputs, past, as_of)
        proposal = propose_baseline(fleet, diagnosis.verdicts, inputs, with_normals=False)
    return Results(fleet, summaries, diagnosis, proposal, past, as_of)
