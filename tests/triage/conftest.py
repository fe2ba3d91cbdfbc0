import pytest

from fleetvet.triage.answer import read_job
from fleetvet.triage.telling import as_json


@pytest.fixture
def triaged(tmp_path):
    """The answer for one log, or for several by name, as JSON."""

    def answer(logs, nodes=(), per_node=None, job=None):
        folder = tmp_path / "logs"
        for name, text in ({"job.out": logs} if isinstance(logs, str) else logs).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        found = as_json(read_job([str(folder)], job, nodes, per_node))
        return found | {"who": (found["cause"], found["node"], found["gpu"], found["rank"])}

    return answer
