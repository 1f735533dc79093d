//! Where rank 0 listens.

use crate::launch::variables::Variables;
use crate::launch::{LaunchError, secret};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::Range;

pub const VARIABLE: &str = "RANKWISE_RENDEZVOUS";

/// Below the ports that systems give to outgoing connections, and those of PyTorch and Kubernetes.
const DERIVED_PORTS: Range<u16> = 20000..29000;
const CANDIDATES: usize = 4;

#[derive(Debug, PartialEq)]
pub struct Address {
    host: String,
    /// Rank 0 takes the first that is free, and the others try them all.
    ports: Vec<u16>,
    /// The one address to listen on, if only this host is meant to connect.
    loopback: Option<IpAddr>,
}

pub fn host(text: &str) -> Option<String> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let is_name = bare.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    (!bare.is_empty() && is_name || bare.parse::<Ipv6Addr>().is_ok()).then(|| bare.to_lowercase())
}

pub fn port(text: &str) -> Option<u16> {
    text.parse().ok().filter(|&port| port != 0)
}

impl Address {
    fn new(host: String, ports: Vec<u16>) -> Self {
        // What a name resolves to says nothing: Debian gives a host's own name 127.0.1.1.
        let literal = match host.as_str() {
            "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
            other => other.parse().ok(),
        };
        Self { host, ports, loopback: literal.filter(IpAddr::is_loopback) }
    }

    /// The one that the user gave, if any.
    pub(in crate::launch) fn chosen(variables: &Variables) -> Result<Option<Self>, LaunchError> {
        variables.optional(VARIABLE, "HOST:PORT, with rank 0's host and a free port", |text| {
            let text = text.to_lowercase();
            let (name, number) = text.strip_prefix("tcp://").unwrap_or(&text).rsplit_once(':')?;
            Some(Self::new(host(name.trim())?, vec![port(number.trim())?]))
        })
    }

    /// Ports that follow from the job's name, so that jobs on one host seldom want the same.
    pub fn derived(host: String, job: &str) -> Self {
        let digest = secret::digest(job);
        let port = |two: &[u8]| {
            DERIVED_PORTS.start + u16::from_le_bytes([two[0], two[1]]) % DERIVED_PORTS.len() as u16
        };
        Self::new(host, digest.chunks(2).take(CANDIDATES).map(port).collect())
    }

    /// A name for the job that meets here. Hosts may know rank 0's by different names, so that is no
    /// part of it; but a further loopback address is there to keep jobs apart.
    pub fn job(&self) -> String {
        match self.loopback {
            Some(IpAddr::V4(own)) if own != Ipv4Addr::LOCALHOST => {
                format!("{own}:{}", self.ports[0])
            }
            _ => self.ports[0].to_string(),
        }
    }

    pub fn open_to_other_hosts(&mut self) {
        self.loopback = None;
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn ports(&self) -> &[u16] {
        &self.ports
    }

    pub fn loopback(&self) -> Option<IpAddr> {
        self.loopback
    }

    pub fn is_loopback(&self) -> bool {
        self.loopback.is_some()
    }
}
