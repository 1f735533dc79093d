"""A real Slurm, with its controller on the head node and a node on each host."""

import os
import subprocess
import time
from pathlib import Path

from network import HEAD, HOSTS, Network

CONFIGURATION = """
ClusterName=rankwise
SlurmctldHost={head}
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/%n.pid
SlurmdSpoolDir={home}/%n.spool
TmpFS={home}/%n
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={nodes} CPUs=16
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, network: Network, home: Path) -> None:
        self._home = home
        self._daemons: list[subprocess.Popen[bytes]] = []
        self.variables = {"SLURM_CONF": str(home / "slurm.conf")}
        text = CONFIGURATION.format(head=HEAD, home=home, nodes=",".join(HOSTS))
        (home / "slurm.conf").write_text(text)
        (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(os.urandom(128))

        files = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self._start("munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files)
        self._await("test", "-S", f"{home}/munge.socket")
        self._start("slurmctld", "-D")
        for host in HOSTS:
            self._start(*network.on(host), "slurmd", "-D", "-N", host)
        self._await("sh", "-c", f"sinfo --noheader --format='%D %t' | grep -x '{len(HOSTS)} idle'")

    def _start(self, *words: str) -> None:
        with (self._home / "log").open("a") as log:
            variables = os.environ | self.variables
            self._daemons.append(subprocess.Popen(words, env=variables, stdout=log, stderr=log))

    def _await(self, *words: str) -> None:
        deadline, variables = time.monotonic() + 60, os.environ | self.variables
        while subprocess.run(words, env=variables, capture_output=True, check=False).returncode:
            is_alive = all(daemon.poll() is None for daemon in self._daemons)
            if not is_alive or time.monotonic() > deadline:
                raise RuntimeError(f"Slurm does not start:\n{(self._home / 'log').read_text()}")
            time.sleep(0.1)

    def close(self) -> None:
        for daemon in self._daemons:
            daemon.kill()
            daemon.wait()
