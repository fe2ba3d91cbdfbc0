"""The members of a group find each other. Rank 0 listens on one address, and only until the last has come."""

import ipaddress
import json
import resource
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from fleetvet.model.fabric_request import FabricTest
from fleetvet.support.commands import Deadline

_GREETING_SECONDS = 5
_LONGEST_LINE = 1 << 16
_RETRY_SECONDS = 0.2


@dataclass
class Group:
    rank: int
    links: list[socket.socket]  # rank 0 has one to each other member
    own_address: str = ""
    host_address: str = ""

    def agree_on(self, names: list[str]) -> list[str]:
        """Waits for all members, and returns the names that each of them gave. Raises OSError."""
        if self.rank:
            _send(self.links[0], names)
            return _receive(self.links[0])
        others = [_receive(link) for link in self.links]
        common = [name for name in names if all(name in own for own in others)]
        for link in self.links:
            _send(link, common)
        return common


def meet(test: FabricTest, cleanup: ExitStack) -> Group:
    """Raises OSError."""
    deadline, rank = Deadline.after(test.patience), test.meeting.rank
    links = [cleanup.enter_context(_call(test, deadline))] if rank else _await_all(test, deadline, cleanup)
    for link in links:
        link.settimeout(2 * test.patience)
    own = links[0].getsockname()[0]
    return Group(rank, links, own, links[0].getpeername()[0] if rank else own)


def listener(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.create_server((address, port), family=family, backlog=socket.SOMAXCONN)


def allow_many_files() -> None:
    """A collective needs a socket for each member, and the head some files for each job."""
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


def _await_all(test: FabricTest, deadline: Deadline, cleanup: ExitStack) -> list[socket.socket]:
    links: list[socket.socket] = []
    with listener(_own_address(test), test.port) as door:
        while len(links) < test.meeting.size - 1:
            if not (left := deadline.left):
                raise TimeoutError(f"{test.meeting.size - 1 - len(links)} of its partners did not come in time")
            door.settimeout(left)
            with suppress(OSError), ExitStack() as stranger:
                link = stranger.enter_context(door.accept()[0])
                link.settimeout(_GREETING_SECONDS)
                if _receive(link) == [test.meeting.token]:
                    _send(link, [])
                    cleanup.enter_context(stranger.pop_all())
                    links.append(link)
    return links


def _call(test: FabricTest, deadline: Deadline) -> socket.socket:
    host, cause = test.meeting.host, "no time was left"
    while left := deadline.left:
        try:
            with ExitStack() as attempt:
                link = attempt.enter_context(socket.create_connection((host, test.port), left))
                _send(link, [test.meeting.token])
                _receive(link)
                attempt.pop_all()
                return link
        except OSError as error:
            cause = error.strerror or str(error)
            time.sleep(_RETRY_SECONDS)
    raise TimeoutError(f"port {test.port} of {host} did not let it in: {cause}")


def _own_address(test: FabricTest) -> str:
    """Many systems give their own name a loopback address. Then the address on the way to the partner is meant."""
    own = str(socket.getaddrinfo(test.meeting.host, test.port, type=socket.SOCK_STREAM)[0][4][0])
    if not ipaddress.ip_address(own).is_loopback:
        return own
    family, *_, partner = socket.getaddrinfo(test.meeting.partner, test.port, type=socket.SOCK_DGRAM)[0]
    if ipaddress.ip_address(partner[0]).is_loopback:
        return own
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(partner)  # this sends nothing
        return str(probe.getsockname()[0])


def _send(link: socket.socket, names: list[str]) -> None:
    link.sendall(json.dumps(names).encode() + b"\n")


def _receive(link: socket.socket) -> list[str]:
    with link.makefile("rb", buffering=0) as stream:
        line = stream.readline(_LONGEST_LINE)
    try:
        return list(map(str, json.loads(line)))
    except (ValueError, TypeError, RecursionError):
        raise ConnectionError("the other end left the meeting") from None
