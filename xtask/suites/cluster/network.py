"""Hosts on one machine: each has its own network, name, /etc/hosts and /dev/shm."""

import os
import shlex
import socket
import subprocess
from pathlib import Path

HEAD = "head"
HOSTS = ["h0", "h1", "h2"]
INTERFACE = "eth0"
ADDRESSES = {HEAD: "10.77.0.254"} | {host: f"10.77.0.{i + 1}" for i, host in enumerate(HOSTS)}

# Takes ssh's place for the MPI launchers, with its habits: options, then a host, then shell words.
REMOTE_SHELL = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=$1; shift
exec {scratch}/$host/enter sh -c "$*"
"""


def shell(script: str, prefix: list[str] | None = None) -> None:
    subprocess.run([*(prefix or []), "sh", "-ec", script], check=True, timeout=60)


def write_program(path: Path, text: str) -> None:
    path.write_text(text)
    path.chmod(0o755)


class Network:
    """The suite's own namespace is the head node, and has the switch."""

    def __init__(self, scratch: Path) -> None:
        if os.getppid() != 1 or INTERFACE in dict(socket.if_nameindex()).values():
            raise RuntimeError("this suite changes the network: run `cargo xtask test cluster`")
        self.scratch = scratch
        self.remote_shell = scratch / "ssh"
        write_program(self.remote_shell, REMOTE_SHELL.format(scratch=scratch))
        shell(f"ip link add {INTERFACE} type bridge")
        self._furnish(HEAD)
        self._holders = [self._add(host) for host in HOSTS]

    def _add(self, host: str) -> "subprocess.Popen[bytes]":
        holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "--ipc", "--mount", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert holder.stdout is not None
        holder.stdout.readline()
        home = self.scratch / host
        home.mkdir()
        enter = f"nsenter --target {holder.pid} --net --uts --ipc --mount env --chdir {home}"
        write_program(home / "enter", f'#!/bin/sh\nexec {enter} TMPDIR={home} "$@"\n')
        shell(
            f"ip link add {host} type veth peer name {INTERFACE} netns {holder.pid}\n"
            f"ip link set {host} master {INTERFACE} up"
        )
        self._furnish(host)
        # As on hosts that run Docker, all have one more address, and it is the same.
        shell(
            "ip link add docker0 type bridge; ip address add 172.17.0.1/16 dev docker0\n"
            "ip link set docker0 up",
            self.on(host),
        )
        return holder

    def _furnish(self, host: str) -> None:
        # h0 has a second name, which it knows by a loopback address, as Debian sets a host up.
        names = [f"{address} {name}" for name, address in ADDRESSES.items()]
        names.append(f"{'127.0.1.1' if host == 'h0' else ADDRESSES['h0']} debian")
        hosts = self.scratch / f"{host}.hosts"
        hosts.write_text("\n".join(["127.0.0.1 localhost", *names, ""]))
        shell(
            f"hostname {host}; mount --bind {shlex.quote(str(hosts))} /etc/hosts\n"
            "mount -t tmpfs tmpfs /dev/shm; mount -t sysfs sysfs /sys; ip link set lo up\n"
            f"ip address add {ADDRESSES[host]}/24 dev {INTERFACE}; ip link set {INTERFACE} up",
            self.on(host),
        )

    def on(self, host: str) -> list[str]:
        """The words that run a command on `host`."""
        return [] if host == HEAD else [str(self.scratch / host / "enter")]

    def cut(self, host: str) -> None:
        """Drops all that `host` sends or is sent, while its own link seems to be up."""
        shell(f"ip link set {host} nomaster")

    def mend(self) -> None:
        for host in HOSTS:
            shell(f"ip link set {host} master {INTERFACE}")
            shell("ip neighbour flush all", self.on(host))

    def close(self) -> None:
        for holder in self._holders:
            holder.communicate()
