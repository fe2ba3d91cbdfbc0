"""Times as users type them."""

from datetime import UTC, datetime

from fleetvet.support.errors import InputError


def read_time(given: str | datetime | None) -> datetime | None:
    """None for nothing. A time without a zone is UTC."""
    if not given:
        return None
    try:
        moment = datetime.fromisoformat(given.strip()) if isinstance(given, str) else given
        if not 1970 < moment.year < 9000:
            raise ValueError
    except ValueError as error:
        raise InputError(f"{given} is not a time such as 2027-01-31T14:00") from error
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)


def minute(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M}" if moment else ""


def age(moment: datetime, now: datetime) -> str:
    """Such as "3 h"."""
    hours = max(0, (now - moment).total_seconds()) / 3600
    return f"{hours:.0f} h" if hours < 48 else f"{hours / 24:.0f} d"
