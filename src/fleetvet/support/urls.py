"""Sources and stores are local paths or fsspec URLs."""

import os
import re
from pathlib import Path
from typing import Any

from fleetvet.support.errors import InputError


def is_url(location: str) -> bool:
    return "://" in location


def absolute(location: str, start: Path | None = None) -> str:
    if is_url(location):
        return location
    return os.path.abspath(os.path.join(start or "", os.path.expanduser(location)))


def redact(location: str) -> str:
    """Without the password and the query, which may hold a token."""
    return re.sub(r"(://[^/:@]*):[^/]*@", r"\1@", location).partition("?")[0] if is_url(location) else location


def open_filesystem(location: str) -> tuple[Any, str]:
    from fsspec import register_implementation, url_to_fs

    for protocol in ("sftp", "ssh"):
        register_implementation(
            protocol, "fleetvet.support.sftp.KnownHostsOnly", clobber=True, errtxt="SFTP needs paramiko"
        )
    for protocol in ("s3", "s3a"):
        register_implementation(protocol, "fleetvet.support.s3.PatientS3", clobber=True, errtxt="S3 needs s3fs")
    try:
        fs, path = url_to_fs(location)
    except ImportError as error:
        from fleetvet.support.extras import how_to_read

        raise InputError(f"{redact(location)}: {error}{how_to_read(location)}") from error
    except Exception as error:  # each back end has errors of its own
        raise InputError(f"{redact(location)}: {error}") from error
    return fs, path


def redact_all(value: Any) -> Any:
    """Every text in a JSON document."""
    if isinstance(value, dict):
        return {key: redact_all(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(redact_all, value))
    return redact(value) if isinstance(value, str) else value
