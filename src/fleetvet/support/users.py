"""Who is running this program, for the records of what was done."""

import getpass
import os


def user_name() -> str:
    """A container may run as a user that has only a number."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # OSError from Python 3.13 on
        return f"uid {os.getuid()}"
