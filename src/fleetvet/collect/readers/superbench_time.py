"""SuperBench's time stamps."""

from datetime import UTC, datetime


def seconds_of(stamp: object) -> float | None:
    """They are UTC without saying so: "2021-12-10 04:31:03"."""
    if not isinstance(stamp, str):
        return None
    try:
        moment = datetime.fromisoformat(stamp)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
