"""`python -m fleetvet.verify.remote`: a request comes in on standard input, and its result goes to standard output.

Every launcher ends here, so no launcher needs a shared disk.
"""

import fcntl
import json
import math
import os
import select
import signal
import socket
import sys
import tempfile
import threading
from pathlib import Path

from fleetvet.support.errors import InputError, describe
from fleetvet.support.typed_json import as_document, builder
from fleetvet.verify.fabric.member import take_part
from fleetvet.verify.request import NODE_VARIABLE as NODE_VARIABLE
from fleetvet.verify.request import Request
from fleetvet.verify.request import this_node as this_node
from fleetvet.verify.resets import pass_on_reset
from fleetvet.verify.run import verify

# Login scripts and containers print banners of their own, so the result's line is marked.
MARK = "fleetvet-result: "


def encode(request: Request, seconds: float) -> bytes:
    """The node gives up after `seconds`, even if the launcher is gone."""
    return json.dumps({"request": as_document(request), "seconds": seconds}).encode()


def decode(content: bytes) -> tuple[Request, float]:
    try:
        document = json.loads(content)
        return builder(Request)(document["request"]), float(document["seconds"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"the request cannot be read ({error!r}); install the same fleetvet everywhere") from error


def answer(request: Request) -> str:
    if request.node not in (this_node(), socket.gethostname()):
        raise InputError(f"the request for {request.node} reached {this_node()}")
    pass_on_reset(request.node, request.since)
    lock_path = Path(tempfile.gettempdir(), f"fleetvet-{os.getuid()}-{request.node}.lock")
    with os.fdopen(os.open(lock_path, os.O_CREAT | os.O_RDONLY | os.O_NOFOLLOW, 0o600)) as lock:
        if not request.passive:  # two tests at once would slow each other, and both fail
            fcntl.flock(lock, fcntl.LOCK_EX)
        result = take_part(request, request.fabric) if request.fabric else verify(request)
        return result.to_json(indent=None).rstrip()


def _stop_when_output_closes() -> None:
    """sshd sends no signal when its client goes, but it closes our output."""
    poller = select.poll()
    poller.register(sys.stdout, select.POLLERR | select.POLLHUP)
    poller.poll()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGHUP)


def main() -> int:
    for number in (signal.SIGALRM, signal.SIGTERM, signal.SIGHUP):  # an ordinary exit stops the children
        signal.signal(number, lambda *_: sys.exit("fleetvet: stopped before the test was over"))
    threading.Thread(target=_stop_when_output_closes, daemon=True).start()
    try:
        request, seconds = decode(sys.stdin.buffer.read())
        signal.alarm(max(1, math.ceil(seconds)))
        print(f"\n{MARK}{answer(request)}")
    except (InputError, OSError) as error:
        print(f"fleetvet: {describe(error)}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
