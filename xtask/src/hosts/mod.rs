//! Hosts on one machine: namespaces, each with a link to a switch in one more, the head node.
//!
//! The benchmarks use them directly, and the cluster suite through `cargo xtask on-hosts`.

mod delay;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::fd::AsFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tempfile::TempDir;

use self::delay::{Cable, plug};
use crate::command::Run;

/// What each host calls its link.
pub const INTERFACE: &str = "eth0";
pub const HEAD_ADDRESS: &str = "10.77.0.254";

/// It has ssh's habits: options, then a host's name or address, then words for a shell.
const REMOTE_SHELL: &str = r#"while [ "${1#-}" != "$1" ]; do shift; done
host=$1; shift
exec "${0%/*}/$host/enter" sh -c "$*""#;

/// Runs `command` on the head node of `count` new hosts. `HOSTS` names a folder that has the stand-in
/// for `ssh`, and a home for each host, whose `enter` runs its arguments there.
pub fn run(count: usize, command: &[OsString]) -> Result<()> {
    let hosts = Hosts::new(count)?;
    let mut head = hosts.on_head("env".as_ref());
    head.arg("--chdir").arg(std::env::current_dir()?).args(command);
    head.env("HOSTS", hosts.scratch.path()).run()
}

fn write_script(path: &Path, text: &str) -> Result<()> {
    fs::write(path, format!("#!/bin/sh\n{text}\n"))?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o700))?)
}

pub fn address(host: usize) -> String {
    format!("10.77.0.{}", host + 1)
}

/// A process that keeps namespaces alive until its input ends, so they never outlast this program.
struct Holder(Child);

impl Holder {
    fn new(name: &str) -> Result<Self> {
        // libfabric reads the interfaces from /sys, and MPI keeps files named for the job in /dev/shm.
        let script = format!(
            "hostname {name}; ip link set lo up; mount -t sysfs sysfs /sys
             mount -t tmpfs tmpfs /dev/shm; echo up; exec cat"
        );
        let mut unshare = Command::new("unshare");
        unshare.args(["--net", "--uts", "--ipc", "--mount", "sh", "-ec", &script]);
        let child = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut holder = Self(child.context("cannot run unshare; is it installed?")?);
        let output = BufReader::new(holder.0.stdout.take().expect("stdout is piped"));
        ensure!(output.lines().next().is_some(), "cannot make a host: namespaces need root");
        Ok(holder)
    }

    /// The arguments with which `nsenter` runs a command here.
    fn entrance(&self) -> String {
        format!("--target {} --net --uts --ipc --mount", self.0.id())
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new("nsenter");
        command.args(self.entrance().split(' ')).arg(program);
        command
    }

    fn shell(&self, script: &str) -> Result<()> {
        self.command("sh".as_ref()).args(["-ec", script]).run()
    }

    /// Runs `work` on a thread whose sockets and devices belong here.
    fn within<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let network = File::open(format!("/proc/{}/ns/net", self.0.id()))?;
        let visit = || {
            move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?;
            work()
        };
        std::thread::scope(|scope| scope.spawn(visit).join().expect("the work does not panic"))
    }

    fn connect(&self, address: &str) -> Result<()> {
        self.shell(&format!("ip addr add {address}/24 dev {INTERFACE}; ip link set {INTERFACE} up"))
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.0.wait();
    }
}

pub struct Hosts {
    head: Holder,
    hosts: Vec<Holder>,
    scratch: TempDir,
    _cables: Vec<Cable>,
}

impl Hosts {
    pub fn new(count: usize) -> Result<Self> {
        Self::delayed(count, Duration::ZERO)
    }

    /// Hosts that hold back all that they send for so long.
    pub fn delayed(count: usize, delay: Duration) -> Result<Self> {
        let (head, scratch) = (Holder::new("head")?, tempfile::tempdir()?);
        head.shell(&format!("ip link add {INTERFACE} type bridge"))?;
        head.connect(HEAD_ADDRESS)?;
        let (mut hosts, mut cables) = (Vec::new(), Vec::new());
        for index in 0..count {
            let (name, address) = (format!("h{index}"), address(index));
            let host = Holder::new(&name)?;
            if delay.is_zero() {
                let peer = format!("name {INTERFACE} netns {}", host.0.id());
                head.shell(&format!("ip link add {name} type veth peer {peer}"))?;
            } else {
                let ends = (host.within(|| plug(INTERFACE))?, head.within(|| plug(&name))?);
                cables.push(Cable::new(ends.0, ends.1, delay)?);
            }
            head.shell(&format!("ip link set {name} master {INTERFACE} up"))?;
            host.connect(&address)?;
            let home = scratch.path().join(name);
            fs::create_dir(&home)?;
            symlink(&home, scratch.path().join(address))?;
            let (entrance, at) = (host.entrance(), home.display());
            let enter = format!(r#"exec nsenter {entrance} env --chdir '{at}' TMPDIR='{at}' "$@""#);
            write_script(&home.join("enter"), &enter)?;
            hosts.push(host);
        }
        let hosts = Self { head, hosts, scratch, _cables: cables };
        write_script(&hosts.remote_shell(), REMOTE_SHELL)?;
        Ok(hosts)
    }

    pub fn count(&self) -> usize {
        self.hosts.len()
    }

    /// Limits every link to `bits` a second, each way. `bucket` is `tbf`'s burst and queue.
    pub fn shape(&self, bits: f64, bucket: &str) -> Result<()> {
        let limit =
            |device: &str| format!("tc qdisc add dev {device} root tbf rate {bits}bit {bucket}");
        self.hosts.iter().enumerate().try_for_each(|(index, host)| {
            host.shell(&limit(INTERFACE))?;
            self.head.shell(&limit(&format!("h{index}")))
        })
    }

    /// The program that takes ssh's place for a launcher.
    pub fn remote_shell(&self) -> PathBuf {
        self.scratch.path().join("ssh")
    }

    /// A command for `program` on the head node.
    pub fn on_head(&self, program: &Path) -> Command {
        self.head.command(program)
    }

    /// Words for a shell, which run the words after them on `host`.
    pub fn entrance(&self, host: usize) -> String {
        format!("nsenter {}", self.hosts[host].entrance())
    }

    /// Runs `work` on a thread whose sockets belong to `host`.
    pub fn within<T: Send>(
        &self,
        host: usize,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        self.hosts[host].within(work)
    }
}
