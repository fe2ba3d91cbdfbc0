"""A bell for each work queue, on the server of `serve`.

A worker's poll costs Prefect's server 30 ms, so hundreds of workers can poll only rarely. Waiting at a bell costs
nearly nothing, and a worker polls as soon as its bell rings.
"""

import asyncio
from collections import Counter, defaultdict
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

_HOLD_SECONDS = 25  # less than a client or a proxy waits for an answer


class Bells:
    def __init__(self, poll_seconds: float) -> None:
        """A worker must poll every `poll_seconds` all the same, or its queue counts as not ready."""
        self._poll_seconds = poll_seconds
        self._rings = Counter[str]()
        self._next = defaultdict[str, asyncio.Event](asyncio.Event)

    async def answer(self, request: Request) -> Response:
        """POST rings. GET waits for a ring, unless there has been one since those that the worker has `heard`."""
        queue = request.path_params["queue"]
        if request.method == "POST":
            self._rings[queue] += 1
            self._next[queue].set()
            del self._next[queue]
        elif request.query_params.get("heard") == str(self._rings[queue]):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._next[queue].wait(), min(_HOLD_SECONDS, self._poll_seconds))
        return JSONResponse({"rings": self._rings[queue], "poll_seconds": self._poll_seconds})
