"""Pruning old measurements. Every other table is small, and stays."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from fleetvet.model.config import Config
from fleetvet.store.store import NoStore, Store


def prune(config: Config, as_of: datetime) -> None:
    """What may still be carried over is kept."""
    with suppress(NoStore):
        store, kept = Store(config.store), max(timedelta(days=config.keep_measurements_days or 0), config.max_age)
        for run in store.runs(until=min(as_of, datetime.now(UTC)) - kept) if config.keep_measurements_days else ():
            store.remove_measurements(run)
