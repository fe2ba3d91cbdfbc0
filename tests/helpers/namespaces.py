"""A real network in namespaces of its own: nodes with sshd, a bridge for each leaf and rail, and tbf for speeds."""

import os
import shlex
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from services import need, running, ssh_keys, wait_for

PORT_MBITS = 16
RAILS = ("rail0", "rail1")
LEAVES = {"leaf1": range(1, 5), "leaf2": range(5, 9)}


class Network:
    def __init__(self):
        self._prefix = f"fleetvet{os.getpid()}-"
        self.attributes = {
            f"n{number}": {"leaf": leaf, "address": f"10.0.0.{number}"}
            for leaf, own in LEAVES.items()
            for number in own
        }

    def inside(self, place):
        """`place` is a node, or "switch", which is the head too."""
        return [need("ip"), "netns", "exec", self._prefix + place]

    def run(self, place, command):
        program, *words = command.split()
        subprocess.run([*self.inside(place), need(program), *words], check=True, capture_output=True)

    def limit(self, place, interface, mbits):
        self.run(place, f"tc qdisc replace dev {interface} root tbf rate {mbits}mbit burst 8kb latency 30ms")

    def build(self, stack):
        for place in ("switch", *self.attributes):
            subprocess.run([need("ip"), "netns", "add", self._prefix + place], check=True, capture_output=True)
            stack.callback(subprocess.run, [need("ip"), "netns", "delete", self._prefix + place], check=True)
            self.run(place, "ip link set lo up")
        for bridge in ("mgmt", *(leaf + rail for leaf in LEAVES for rail in RAILS)):
            self.run("switch", f"ip link add {bridge} up type bridge")
        self.run("switch", "ip address add 10.0.0.100/24 dev mgmt")
        for rail in RAILS:
            self.run("switch", f"ip link add up-leaf1{rail} type veth peer name up-leaf2{rail}")
            for leaf in LEAVES:
                self.run("switch", f"ip link set up-{leaf}{rail} master {leaf}{rail} up")
        for node, own in self.attributes.items():
            for subnet, name in enumerate(("mgmt", *RAILS)):
                self.run("switch", f"ip link add {node}{name} type veth peer name {name} netns {self._prefix}{node}")
                self.run("switch", f"ip link set {node}{name} master {own['leaf'] * bool(subnet)}{name} up")
                self.run(node, f"ip address add 10.{subnet}.0.{node[1:]}/24 dev {name}")
                self.run(node, f"ip link set {name} up")
                if subnet:
                    self.limit(node, name, PORT_MBITS)


@contextmanager
def network_with_ssh(folder):
    """Yields the network. `folder`/bin/ssh is OpenSSH's client inside it, with keys for its nodes."""
    network = Network()
    with ExitStack() as stack:
        try:
            network.build(stack)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"network namespaces cannot be made here: {error.stderr.decode().strip()}")
        server, client = ssh_keys(folder)
        for node, own in network.attributes.items():
            (config := folder / f"{node}.config").write_text(
                f"{server}ListenAddress {own['address']}\nSetEnv HOME={folder} OMP_NUM_THREADS=1 FLEETVET_NODE={node}\n"
            )
            command = [*network.inside(node), need("sshd"), "-D", "-e", "-f", config]
            sshd = stack.enter_context(running(command, folder / f"{node}.log"))
            wait_for(lambda sshd=sshd: "listening" in sshd.log.read_text(), sshd)
        hosts = "".join(f"Host {node}\n HostName {own['address']}\n" for node, own in network.attributes.items())
        (folder / "ssh_config").write_text(f"{hosts}Host *\n{client}")
        (folder / "bin").mkdir()
        ssh = shlex.join([*network.inside("switch"), need("ssh"), "-F", str(folder / "ssh_config")])
        (folder / "bin" / "ssh").write_text(f'#!/bin/sh\nexec {ssh} "$@"\n')
        (folder / "bin" / "ssh").chmod(0o755)
        yield network
