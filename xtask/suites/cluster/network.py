"""The hosts that `cargo xtask on-hosts` has made, with the names and quirks of a real cluster."""

import os
import shlex
import subprocess
from pathlib import Path

HEAD = "head"
HOSTS = ["h0", "h1", "h2"]
INTERFACE = "eth0"


def shell(script: str, prefix: list[str] | None = None) -> str:
    command = [*(prefix or []), "sh", "-ec", script]
    return subprocess.run(command, check=True, timeout=60, stdout=subprocess.PIPE, text=True).stdout


class Network:
    """The suite runs on the head node, which has the switch."""

    def __init__(self) -> None:
        if not (Path(os.environ.get("HOSTS", "/nowhere")) / HOSTS[0] / "enter").exists():
            raise RuntimeError("this suite changes the network: run `cargo xtask test cluster`")
        self.scratch = Path(os.environ["HOSTS"])
        self.remote_shell = self.scratch / "ssh"
        addresses = {
            host: shell("hostname -I", self.on(host)).split()[0] for host in [HEAD, *HOSTS]
        }
        for host in addresses:
            self._give_names(host, addresses)
        # As on hosts that run Docker, all have one more address, and it is the same.
        for host in HOSTS:
            shell(
                "ip link add docker0 type bridge; ip address add 172.17.0.1/16 dev docker0\n"
                "ip link set docker0 up",
                self.on(host),
            )

    def _give_names(self, host: str, addresses: dict[str, str]) -> None:
        # h0 has a second name, which it knows by a loopback address, as Debian sets a host up.
        names = [f"{address} {name}" for name, address in addresses.items()]
        names.append(f"{'127.0.1.1' if host == 'h0' else addresses['h0']} debian")
        hosts = self.scratch / f"{host}.hosts"
        hosts.write_text("\n".join(["127.0.0.1 localhost", *names, ""]))
        shell(f"mount --bind {shlex.quote(str(hosts))} /etc/hosts", self.on(host))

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
