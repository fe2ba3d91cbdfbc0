"""Real servers on loopback, for the tests and the benchmarks. Each is stopped when its block ends."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from glob import glob
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from support import FLEETVET, free_port

PATIENCE = 400  # seconds; only a test that is failing waits that long


def need(program):
    found = shutil.which(program, path=":".join([os.environ["PATH"], "/usr/sbin", *glob("/usr/lib/postgresql/*/bin")]))
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} is not installed")
    return found


def wait_for(condition, *processes):
    give_up = time.monotonic() + PATIENCE
    while not (found := condition()):
        for process in processes:
            assert process.poll() is None, process.log.read_text()[-4000:]
        assert time.monotonic() < give_up, [process.log.read_text()[-4000:] for process in processes]
        time.sleep(0.2)
    return found


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, log, **options):
    with open(log, "w") as sink:
        process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.DEVNULL, stdout=sink, stderr=sink, process_group=0, **options
        )
    process.log = Path(log)
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class _Patient(httpx.HTTPTransport):
    """Prefect answers 503 while SQLite is locked, and its own clients ask again."""

    def handle_request(self, request):
        give_up = time.monotonic() + PATIENCE
        while (response := super().handle_request(request)).status_code == 503 and time.monotonic() < give_up:
            response.close()
            time.sleep(0.2)
        return response


def prefect_api(url, password=None):
    auth = password and tuple(password.split(":", 1))
    return httpx.Client(base_url=url, timeout=120, transport=_Patient(), auth=auth)


@contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    quiet = ["gpu", "quic", "sync", "background-networking", "component-update"]
    arguments = ["--no-first-run", *(f"--disable-{feature}" for feature in quiet)]
    with sync_playwright() as driver, driver.chromium.launch(executable_path=need("chromium"), args=arguments) as it:
        yield it


class PostgreSQL:
    """As a context manager. It refuses to run as root, so root's is run as nobody, in a folder that nobody reaches."""

    def __enter__(self):
        self._stack, self._port, self._server = ExitStack(), free_port(), ExitStack()
        self._folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="postgresql-")))
        self._stack.callback(self.stop)
        self._options = {"cwd": self._folder} | ({"user": "nobody"} if os.geteuid() == 0 else {})
        (self._folder / "password").write_text(password := os.urandom(8).hex())
        for path in (self._folder, self._folder / "password") if os.geteuid() == 0 else ():
            shutil.chown(path, "nobody")
        command = [need("initdb"), "-D", "data", "-U", "prefect", "--pwfile=password", "-A", "password", "-E", "UTF8"]
        subprocess.run([*command, "--no-locale", "--no-sync"], check=True, capture_output=True, **self._options)
        self.url = f"postgresql+asyncpg://prefect:{password}@127.0.0.1:{self._port}/postgres"
        self.start()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start(self):
        command = [need("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", self._port, "-k", ""]
        process = self._server.enter_context(running(command, self._folder / "log", **self._options))
        self._server.callback(process.send_signal, signal.SIGINT)  # SIGTERM would wait for the clients
        wait_for(lambda: "ready to accept connections" in process.log.read_text(), process)

    def stop(self):
        self._server.close()


@contextmanager
def serving(folder, env):
    """`fleetvet serve` for folder/fleet.yaml, with the password that it makes."""
    port, home = free_port(), folder / "home"
    env, url = env | {"PREFECT_HOME": str(home)}, f"http://127.0.0.1:{port}"
    command = [FLEETVET, "serve", "--config=fleet.yaml", f"--port={port}"]
    with running(command, folder / "serve.log", env=env, cwd=folder) as process:
        wait_for(lambda: "fleetvet is serving" in process.log.read_text(), process)
        password = (home / "fleetvet-password").read_text().strip()
        with prefect_api(f"{url}/api", password) as api:
            yield SimpleNamespace(
                folder=folder, process=process, api=api, url=url, port=port, env=env, password=password
            )


class PrefectServer:
    def __init__(self, home):
        self._port, self._home, self._stack = free_port(), home, ExitStack()
        self.env = os.environ | {"PREFECT_HOME": str(home), "PREFECT_API_URL": f"http://127.0.0.1:{self._port}/api"}

    def start(self):
        command = [sys.executable, "-m", "prefect", "server", "start", "--host=127.0.0.1", f"--port={self._port}"]
        self._process = self._stack.enter_context(running(command, self._home / "server.log", env=self.env))
        wait_for(lambda: listens(self._port), self._process)  # it listens only once it is ready

    def kill(self):
        os.killpg(self._process.pid, signal.SIGKILL)
        self.stop()

    def stop(self):
        self._stack.close()


def ssh_keys(folder):
    """Makes a host's and a user's key. Returns the lines with which a server and a client use them, and no others."""
    folder.mkdir(exist_ok=True)
    for key in ("host", "user"):
        subprocess.run([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # sshd insists on it
    (folder / "known_hosts").write_text(f"known {(folder / 'host.pub').read_text()}")
    return (
        f"HostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nPidFile none\nStrictModes no\n"
        "PasswordAuthentication no\nKbdInteractiveAuthentication no\n",
        f" HostKeyAlias known\n IdentityFile {folder}/user\n IdentitiesOnly yes\n IdentityAgent none\n"
        f" UserKnownHostsFile {folder}/known_hosts\n GlobalKnownHostsFile /dev/null\n",
    )


@contextmanager
def ssh_server(folder, most_starting=200):
    """Yields a client's configuration, in which every name leads to this server and logs in as the node of that name.

    But nothing listens for `down`, the host key of `stranger` is not known, and `alias` is really node `other`.
    Without `most_starting`, it drops connections as a stock sshd does.
    """
    sshd, port, (server, client) = need("sshd"), free_port(), ssh_keys(folder)
    (folder / "sshd_config").write_text(
        f"{server}ListenAddress 127.0.0.1:{port}\n"
        + f"MaxStartups {most_starting}\n" * bool(most_starting)
        + f"AcceptEnv FLEETVET_NODE\nSetEnv HOME={folder} OMP_NUM_THREADS=1\nSubsystem sftp internal-sftp\n"
    )
    names = {f"n{number}": f"n{number}" for number in range(1, 201)} | {"alias": "other"}
    (folder / "ssh_config").write_text(
        "".join(f"Host {name}\n SetEnv FLEETVET_NODE={node}\n" for name, node in names.items())
        + f"Host down\n Port {free_port()}\nHost stranger\n HostKeyAlias stranger\n StrictHostKeyChecking no\n"
        f"Host *\n HostName 127.0.0.1\n Port {port}\n{client}"
    )
    with running([sshd, "-D", "-e", "-f", folder / "sshd_config"], folder / "sshd.log") as server:
        wait_for(lambda: listens(port), server)
        yield str(folder / "ssh_config")


@contextmanager
def slurm_cluster(folder, nodes, settings=""):
    """Yields the variables that lead Slurm's commands to it. `folder` must be short: it holds sockets.

    It binds steps to CPUs, and each node has two device files that stand in for GPUs.
    """
    programs, user = {name: need(name) for name in ("munged", "slurmctld", "slurmd", "srun")}, getpass.getuser()
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "gres.conf").write_text("Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n")
    (folder / "slurm.conf").write_text(
        f"ClusterName=test\nSlurmctldHost={socket.gethostname().partition('.')[0]}(127.0.0.1)\n"
        f"SlurmctldPort={free_port()}\nSlurmUser={user}\nSlurmdUser={user}\nAuthInfo=socket={folder}/munge\n"
        f"StateSaveLocation={folder}/state\nSlurmdSpoolDir={folder}/%n\nSlurmctldPidFile={folder}/ctld.pid\n"
        f"SlurmdPidFile={folder}/%n.pid\nProctrackType=proctrack/linuxproc\nTaskPlugin=task/affinity\n"
        "CommunicationParameters=NoInAddrAny,NoCtldInAddrAny\nSelectType=select/cons_tres\nMessageTimeout=60\n"
        "MpiDefault=none\nGresTypes=gpu\nSlurmdParameters=config_overrides\nMailProg=/bin/true\n"
        + "".join(f"NodeName={node} NodeAddr=127.0.0.1 Port={free_port()} CPUs=2 Gres=gpu:2\n" for node in nodes)
        + "PartitionName=all Nodes=ALL Default=YES State=UP\n"
        + settings
    )
    variables = {"SLURM_CONF": str(folder / "slurm.conf")}
    env = os.environ | variables

    def ask(*command):
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False).stdout.split()

    with ExitStack() as stack:

        def start(name, *command):
            return stack.enter_context(running(command, folder / f"{name}.log", env=env))

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed", "log")]
        munge = start("munged", programs["munged"], "--foreground", "--force", f"--socket={folder}/munge", *files)
        wait_for((folder / "munge").exists, munge)
        daemons = [start("slurmctld", programs["slurmctld"], "-D")]
        daemons += [start(node, programs["slurmd"], "-D", "-N", node) for node in nodes]
        wait_for(lambda: ask("sinfo", "-h", "-N", "-o", "%T") == ["idle"] * len(nodes), *daemons)
        try:
            yield variables
        finally:
            ask("scancel", f"--user={user}")
            wait_for(lambda: not ask("squeue", "-h"), *daemons)
