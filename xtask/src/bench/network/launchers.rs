//! How each MPI starts a job that talks over TCP, and its best settings there.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail};

use crate::bench::cores;
use crate::bench::peers::{Peer, confined};
use crate::hosts::{HEAD_ADDRESS, Hosts, INTERFACE, address};
use crate::tools;

/// Open MPI's `mpiexec` for `ranks` ranks on this host, short of the program.
pub fn on_loopback(prefix: &Path, ranks: usize) -> Result<Command> {
    let mut command = confined(&prefix.join("bin/mpiexec"));
    command.env("PATH", tools::path_with(prefix)?);
    open_mpi(&mut command, "self,tcp", "lo", ranks);
    command.args(["--bind-to", if ranks > cores() { "none" } else { "core" }]);
    Ok(command)
}

/// The peer's `mpiexec` for `each` ranks on every host, in blocks, short of the program.
pub fn on_hosts(peer: Peer, prefix: &Path, hosts: &Hosts, each: usize) -> Result<Command> {
    let ranks = hosts.count() * each;
    let list: Vec<_> = (0..hosts.count()).map(|host| format!("{}:{each}", address(host))).collect();
    let mut command = hosts.on_head(&prefix.join("bin/mpiexec"));
    command.env("PATH", tools::path_with(prefix)?);
    let rank_variable = match peer {
        Peer::OpenMpi => {
            open_mpi(&mut command, "self,sm,tcp", INTERFACE, ranks);
            command.args(["--prtemca", "prte_if_include", INTERFACE, "--host", &list.join(",")]);
            command.args(["--bind-to", "none", "--mca", "plm_ssh_agent"]).arg(hosts.remote_shell());
            "OMPI_COMM_WORLD_RANK"
        }
        Peer::Mpich => {
            // The hosts share a kernel, from which it would infer that they share memory.
            command.envs([("UCX_TLS", "tcp,self"), ("UCX_NET_DEVICES", INTERFACE)]);
            command.envs([("FI_PROVIDER", "tcp"), ("FI_TCP_IFACE", INTERFACE)]);
            command.args(["-launcher", "ssh", "-launcher-exec"]).arg(hosts.remote_shell());
            command.args(["-localhost", HEAD_ADDRESS, "-hosts", &list.join(",")]);
            command.args(["-n", &ranks.to_string()]);
            "PMI_RANK"
        }
        Peer::IntelMpi => bail!("{} does not race between hosts", peer.name()),
    };
    if ranks <= cores() {
        // A launcher would bind the first rank of every host to the same core.
        command.args(["sh", "-c", &format!(r#"exec taskset -c ${rank_variable} "$@""#), "sh"]);
    }
    Ok(command)
}

fn open_mpi(command: &mut Command, transports: &str, interface: &str, ranks: usize) {
    command.args(["--allow-run-as-root", "--oversubscribe", "-n", &ranks.to_string()]);
    command.args(["--mca", "pml", "ob1", "--mca", "btl", transports]);
    command.args(["--mca", "btl_tcp_if_include", interface]);
    // By default a message of 64 KiB waits for a round trip first.
    for limit in ["btl_tcp_eager_limit", "btl_tcp_max_send_size"] {
        command.args(["--mca", limit, "262144"]);
    }
    command.args(["--mca", "mpi_yield_when_idle", if ranks > cores() { "1" } else { "0" }]);
}
