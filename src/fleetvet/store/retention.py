"""Pruning old measurements. Every other table is small, and stays."""

from datetime import datetime, timedelta

from fleetvet.model.config import Config
from fleetvet.store.store import Store


def prune(store: Store, config: Config, as_of: datetime) -> list[str]:
    """Returns the runs that lost their measurements. What may still be carried over is kept."""
    if config.keep_measurements_days is None:
        return []
    old = store.runs(before=as_of - max(timedelta(days=config.keep_measurements_days), config.max_age))
    return list(filter(store.remove_measurements, old))
