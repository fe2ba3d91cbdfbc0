"""SuperBench's time stamps."""

from datetime import UTC, datetime


def seconds_of(stamp: object) -> float | None:
    """Seconds since the epoch. Stamps such as "2021-12-10 04:31:03" are in UTC but do not say so."""
    if not isinstance(stamp, str):
        return None
    try:
        moment = datetime.fromisoformat(stamp)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
