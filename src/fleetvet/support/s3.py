"""s3:// URLs. s3fs tells an outage from a bad file poorly, and takes some failures for success."""

import asyncio
import errno
import random
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from botocore import exceptions
from s3fs import S3FileSystem
from s3fs.core import S3_RETRYABLE_ERRORS

PATIENCE_SECONDS = 120  # for one request
_LONGEST_PAUSE = 10


class PatientS3(S3FileSystem):  # type: ignore[misc]
    """An outage is waited out. One that lasts is a ConnectionError, and never says anything of a file."""

    async def _call_s3(self, method: str, *arguments: Any, **options: Any) -> Any:
        request = partial(super()._call_s3, method, *arguments, **options)
        try:
            answer = await _outlast(request)
        except OSError as error:
            # s3fs knows only AWS's wording of this.
            if "IfNoneMatch" in options and _status_of(error) == 412:
                raise FileExistsError(errno.EEXIST, "it exists already") from error
            raise
        if method == "delete_objects" and (refusals := answer.get("Errors")):
            raise PermissionError(errno.EACCES, f"{refusals[0].get('Key')}: {refusals[0].get('Message')}")
        return answer

    async def _cat_file(self, *arguments: Any, **options: Any) -> Any:
        """A connection may also break in the middle of a body."""
        return await _outlast(partial(super()._cat_file, *arguments, **options))

    async def _lsdir(self, *arguments: Any, **options: Any) -> Any:
        """Listing pages through the client itself."""
        return await _outlast(partial(super()._lsdir, *arguments, **options))


class _Outage(ConnectionError):
    """It has been waited for already."""


async def _outlast(request: Callable[[], Awaitable[Any]]) -> Any:
    give_up, pause = time.monotonic() + PATIENCE_SECONDS, 0.5
    while True:
        try:
            return await request()
        except Exception as error:
            if not _may_pass(error):
                raise
            if time.monotonic() >= give_up:
                cause = f"status {status}" if (status := _status_of(error)) else type(error).__name__
                raise _Outage(errno.EHOSTDOWN, f"S3 does not answer ({cause})") from error
        await asyncio.sleep(pause * random.uniform(0.5, 1))
        pause = min(2 * pause, _LONGEST_PAUSE)


def _may_pass(error: Exception) -> bool:
    if isinstance(error, _Outage | exceptions.SSLError):
        return False
    if status := _status_of(error):
        is_race = status == 409 and "ConditionalRequestConflict" in str(error.__cause__)
        return status in (408, 429, 500, 502, 503, 504) or is_race
    return isinstance(error, (ConnectionError, exceptions.ConnectionError, *S3_RETRYABLE_ERRORS))


def _status_of(error: Exception) -> int | None:
    cause = error if isinstance(error, exceptions.ClientError) else error.__cause__
    status = getattr(cause, "response", None) if isinstance(cause, exceptions.ClientError) else None
    return status and status.get("ResponseMetadata", {}).get("HTTPStatusCode")
