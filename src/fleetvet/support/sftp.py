"""sftp:// URLs. fsspec's own file system accepts any host key, and would send an impostor the URL's password."""

import os

import paramiko
from fsspec.implementations.sftp import SFTPFileSystem

_KNOWN_HOSTS = ("/etc/ssh/ssh_known_hosts", "~/.ssh/known_hosts")


class KnownHostsOnly(SFTPFileSystem):  # type: ignore[misc]
    def _connect(self) -> None:
        self.client = paramiko.SSHClient()  # by default it refuses a key that it does not know
        for path in filter(os.path.isfile, map(os.path.expanduser, _KNOWN_HOSTS)):
            self.client.load_system_host_keys(path)
        self.client.connect(self.host, **self.ssh_kwargs)
        self.ftp = self.client.open_sftp()
