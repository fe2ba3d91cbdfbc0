import os

from fleetvet.support.users import user_name


def test_a_user_without_a_name_is_recorded_by_number(monkeypatch):
    for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "getuid", lambda: 1_000_660_123)
    assert user_name() == "uid 1000660123"
