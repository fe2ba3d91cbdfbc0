"""Prefect flows: the pipeline under Prefect, and the server and workers that run it."""

import fleetvet.tasks  # noqa: F401  It turns Prefect's analytics off, which must come before Prefect's import.
