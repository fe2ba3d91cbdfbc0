"""sftp:// URLs. fsspec's own file system accepts any host key, and would send an impostor the URL's password."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import paramiko
from fsspec.implementations.sftp import SFTPFileSystem
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

_KNOWN_HOSTS = ("/etc/ssh/ssh_known_hosts", "~/.ssh/known_hosts")


class KnownHostsOnly(SFTPFileSystem):  # type: ignore[misc]
    def _connect(self) -> None:
        self.client = paramiko.SSHClient()  # by default it refuses a key that it does not know
        entries = list(_known_hosts())
        revoked = [entry.key for marker, entry in entries if marker == "@revoked"]
        port, known = self.ssh_kwargs.get("port", 22), self.client.get_host_keys()
        name = self.host if port == 22 else f"[{self.host}]:{port}"
        for marker, entry in reversed(entries):  # of two keys of one type the first counts
            if not marker and entry.key not in revoked and any(_is_named(name, one) for one in entry.hostnames):
                known.add(name, entry.key.get_name(), entry.key)
        self.client.connect(self.host, **self.ssh_kwargs)
        self.ftp = self.client.open_sftp()


def _is_named(name: str, written: str) -> bool:
    with suppress(ValueError, AssertionError):
        return written == (paramiko.HostKeys.hash_host(name, written) if written.startswith("|1|") else name)
    return False


def _known_hosts() -> Iterator[tuple[str, HostKeyEntry]]:
    """Line by line, since paramiko refuses a whole file for one line with a marker such as @cert-authority."""
    for path in filter(Path.is_file, (Path(name).expanduser() for name in _KNOWN_HOSTS)):
        for words in map(str.split, path.read_text(errors="replace").splitlines()):
            marker = words.pop(0) if words and words[0].startswith("@") else ""
            with suppress(InvalidHostKey, paramiko.SSHException, ValueError):
                if words and not words[0].startswith("#") and (entry := HostKeyEntry.from_line(" ".join(words))):
                    yield marker, entry
