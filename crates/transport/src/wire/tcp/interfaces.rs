//! This host's addresses, and which of them to listen on.

use if_addrs::{IfAddr, IfOperStatus};
use sha2::{Digest, Sha256};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const INTERFACE: &str = "RANKWISE_INTERFACE";

/// An address, and how many of its leading bits its neighbours share.
#[derive(Clone, Copy)]
pub struct Subnet {
    pub address: IpAddr,
    prefix_bits: u32,
}

impl Subnet {
    /// Reads `10.1.0.0/16`, or a lone address.
    pub fn parse(text: &str) -> Option<Self> {
        let (address, bits) = text.split_once('/').unwrap_or((text, "128"));
        Some(Self { address: address.parse().ok()?, prefix_bits: bits.parse().ok()? })
    }

    pub fn contains(&self, other: IpAddr) -> bool {
        let shared_bits = match (self.address, other) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            _ => return false,
        };
        shared_bits >= self.prefix_bits || self.address == other
    }
}

/// The interfaces' names and addresses: those that are up first, and then IPv4 first.
fn list() -> io::Result<Vec<(String, Subnet)>> {
    let mut all = if_addrs::get_if_addrs()?;
    // Such an address means nothing without a scope, which differs from host to host.
    all.retain(|one| !(one.ip().is_ipv6() && one.is_link_local()));
    all.sort_by_key(|one| (one.oper_status != IfOperStatus::Up, one.ip().is_ipv6()));
    let describe = |one: if_addrs::Interface| {
        let prefix_bits = match &one.addr {
            IfAddr::V4(address) => address.prefixlen.into(),
            IfAddr::V6(address) => address.prefixlen.into(),
        };
        let subnet = Subnet { address: one.ip(), prefix_bits };
        (one.name, subnet)
    };
    Ok(all.into_iter().map(describe).collect())
}

/// Empty where a sandbox hides them, which only makes the order of dialling less apt.
pub fn subnets() -> Vec<Subnet> {
    list().unwrap_or_default().into_iter().map(|(_, subnet)| subnet).collect()
}

/// The address to bind, and those to publish.
pub fn choose(route: Option<IpAddr>, local: bool) -> io::Result<(IpAddr, Vec<IpAddr>)> {
    let only = |address| Ok((address, vec![address]));
    if let Some(wanted) = std::env::var(INTERFACE).ok().filter(|text| !text.is_empty()) {
        return only(find(&wanted, &list()?)?);
    }
    if local {
        return only(Ipv4Addr::LOCALHOST.into());
    }
    // The rendezvous's own host may have reached it by loopback, which is no use to the others.
    if let Some(route) = route.map(|route| route.to_canonical()).filter(|r| !r.is_loopback()) {
        return only(route);
    }
    let mut all: Vec<_> = list()?.into_iter().map(|(_, subnet)| subnet.address).collect();
    all.retain(|address| !address.is_loopback());
    match all[..] {
        [] => only(Ipv4Addr::LOCALHOST.into()),
        [address] => only(address),
        _ if all.iter().any(IpAddr::is_ipv6) => Ok((Ipv6Addr::UNSPECIFIED.into(), all)),
        _ => Ok((Ipv4Addr::UNSPECIFIED.into(), all)),
    }
}

fn find(wanted: &str, all: &[(String, Subnet)]) -> io::Result<IpAddr> {
    let range = Subnet::parse(wanted);
    let found = all.iter().find(|(name, own)| {
        name == wanted || range.is_some_and(|range| range.contains(own.address))
    });
    found.map(|(_, own)| own.address).ok_or_else(|| {
        let all: Vec<_> = all.iter().map(|(name, own)| format!("{name} {}", own.address)).collect();
        let text = format!("{INTERFACE}={wanted} matches none of: {}", all.join(", "));
        io::Error::new(io::ErrorKind::AddrNotAvailable, text)
    })
}

/// Identifies the network stack: on Linux a namespace of one boot, elsewhere a set of addresses.
pub fn host() -> [u8; 8] {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
    let identity = match (boot, std::fs::read_link("/proc/thread-self/ns/net")) {
        (Ok(boot), Ok(namespace)) => format!("{boot}{}", namespace.display()),
        _ => subnets()
            .iter()
            .filter(|s| s.address.is_ipv4())
            .map(|s| format!("{} ", s.address))
            .collect(),
    };
    let digest = Sha256::digest(identity);
    std::array::from_fn(|index| digest[index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interface_is_found_by_name_address_or_subnet() {
        let all = [("eth0", "10.0.0.5/24"), ("ib0", "10.1.2.3/16"), ("ib0", "fd00::3/64")]
            .map(|(name, subnet)| (name.to_owned(), Subnet::parse(subnet).unwrap()));
        for wanted in ["ib0", "10.1.2.3", "10.1.0.0/16"] {
            assert_eq!(find(wanted, &all).unwrap().to_string(), "10.1.2.3");
        }
        assert_eq!(find("fd00::/8", &all).unwrap().to_string(), "fd00::3");
        assert!(find("10.1.2.4", &all).unwrap_err().to_string().contains("eth0 10.0.0.5"));
    }
}
