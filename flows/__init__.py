"""Prefect flows: the order of the stages, and nothing else."""

import fleetvet.tasks  # noqa: F401  It turns Prefect's analytics off, which must come before Prefect's import.
