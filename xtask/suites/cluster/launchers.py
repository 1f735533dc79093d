"""How each launcher is told to put a program's ranks on given hosts."""

import itertools
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from network import HEAD, INTERFACE, Network
from running import Command, Job
from slurm import Slurm

# Each rank's host.
ONE_HOST = ["h0"] * 5
UNEVEN = ["h0", "h0", "h0", "h1", "h2"]
ROUND_ROBIN = ["h0", "h1", "h2", "h0", "h1"]

MPIEXEC = ["openmpi", "mpich", "impi"]
SRUN = ["srun-none", "srun-pmi2", "srun-pmix"]
SECRET = {"RANKWISE_SECRET": "correct-horse-battery-staple"}

# For all the MPIs. The hosts share a kernel, from which some would infer that they share memory,
# and they share two cores, on which a rank must not spin.
MPI_SETTINGS = {
    "UCX_TLS": "tcp,self",
    "UCX_NET_DEVICES": INTERFACE,
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": INTERFACE,
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,sm,tcp",
    "OMPI_MCA_btl_tcp_if_include": INTERFACE,
    "OMPI_MCA_mpi_yield_when_idle": 1,
    "I_MPI_PIN": "off",
    "I_MPI_THREAD_YIELD": 2,
    "I_MPI_SPIN_COUNT": 1,
}

CONFORMANCE = os.environ["CONFORMANCE"]


def prefix(name: str) -> Path:
    return Path(os.environ[name.upper()])


def ranks_by_host(placement: Sequence[str]) -> list[list[int]]:
    hosts = dict.fromkeys(placement)
    return [[rank for rank, its in enumerate(placement) if its == host] for host in hosts]


class Cluster:
    def __init__(self, network: Network, slurm: Slurm) -> None:
        self.network, self.slurm = network, slurm
        self._numbers = itertools.count(7000)

    def start(
        self,
        launcher: str,
        placement: Sequence[str],
        program: Sequence[object],
        variables: Mapping[str, object] | None = None,
        options: Sequence[str] = (),
    ) -> Job:
        """`options` are for the launcher itself."""
        name, _, plugin = launcher.partition("-")
        options = [f"--mpi={plugin}", *options] if plugin else options
        commands: list[Command] = getattr(self, f"_{name}")(placement, options)
        common = {"RANKWISE_JOIN_TIMEOUT": 60, **MPI_SETTINGS, **(variables or {})}
        return Job(Command([*words, *program], {**own, **common}) for words, own in commands)

    def _file(self, lines: Sequence[str]) -> Path:
        path = self.network.scratch / f"hosts-{next(self._numbers)}"
        path.write_text("".join(f"{line}\n" for line in lines))
        return path

    def _variables(self, placement: Sequence[str], _: Sequence[str]) -> list[Command]:
        """As an indexed job of Kubernetes. `debian` is h0, which takes it to be 127.0.1.1."""
        host = "debian" if len(set(placement)) > 1 else "localhost"
        common = {
            "RANKWISE_SIZE": len(placement),
            "RANKWISE_RENDEZVOUS": f"{host}:{next(self._numbers)}",
        }
        return [
            Command(self.network.on(host), {**common, "JOB_COMPLETION_INDEX": rank})
            for rank, host in enumerate(placement)
        ]

    def _srun(self, placement: Sequence[str], options: Sequence[str]) -> list[Command]:
        words = ["srun", *options, "--ntasks", len(placement), "--distribution=arbitrary"]
        return [Command(words, {**self.slurm.variables, "SLURM_HOSTFILE": self._file(placement)})]

    def _torchrun(self, placement: Sequence[str], options: Sequence[str]) -> list[Command]:
        hosts, port = list(dict.fromkeys(placement)), next(self._numbers)
        words = [prefix("torch") / "bin/torchrun", *options, "--no-python"]
        words += [f"--nnodes={len(hosts)}", "--master-addr=h0", f"--master-port={port}"]
        return [
            Command(
                [
                    *self.network.on(host),
                    *words,
                    f"--node-rank={node}",
                    f"--nproc-per-node={count}",
                ],
                {"OMP_NUM_THREADS": 1},
            )
            for node, host in enumerate(hosts)
            for count in [placement.count(host)]
        ]

    def _mpiexec(self, name: str, words: Sequence[object], **variables: object) -> list[Command]:
        path = f"{prefix(name) / 'bin'}:{os.environ['PATH']}"
        return [Command([prefix(name) / "bin/mpiexec", *words], {"PATH": path, **variables})]

    def _openmpi(self, placement: Sequence[str], options: Sequence[str]) -> list[Command]:
        words = [*options, "--allow-run-as-root", "--bind-to", "none", "-n", len(placement)]
        words += ["--map-by", "seq:oversubscribe", "--hostfile", self._file(placement)]
        words += ["--mca", "plm_ssh_agent", self.network.remote_shell]
        words += ["--prtemca", "prte_if_include", INTERFACE]
        return self._mpiexec("openmpi", words)

    def _hydra(self, placement: Sequence[str], option: str) -> list[object]:
        runs = [f"{host}:{len(list(run))}" for host, run in itertools.groupby(placement)]
        words: list[object] = ["-launcher", "ssh", "-launcher-exec", self.network.remote_shell]
        return [*words, "-localhost", HEAD, option, self._file(runs), "-n", len(placement)]

    def _mpich(self, placement: Sequence[str], options: Sequence[str]) -> list[Command]:
        words = [*options, *self._hydra(placement, "-f")]
        return self._mpiexec("mpich", words)

    def _impi(self, placement: Sequence[str], options: Sequence[str]) -> list[Command]:
        words = [*options, *self._hydra(placement, "-machinefile")]
        # What `module load` would set.
        root, lib = prefix("impi"), prefix("impi") / "lib"
        return self._mpiexec(
            "impi", words, I_MPI_ROOT=root, LD_LIBRARY_PATH=lib, FI_PROVIDER_PATH=lib
        )

    def build_own_mpi(self, name: str) -> Path:
        """The library through which the conformance program uses the MPI `name` itself."""
        library, root = self.network.scratch / f"own-{name}.so", prefix(name)
        source = "crates/rankwise/examples/conformance/own_mpi.c"
        words = [f"-I{root}/include", f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-lmpi"]
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, *words], check=True)
        return library
