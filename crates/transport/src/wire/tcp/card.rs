//! What a process publishes so that others can reach it.

use super::interfaces::{self, Subnet};
use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

/// The most addresses on a card.
pub const ADDRESSES: usize = 12;
const FORMAT: u8 = 1;

#[derive(Debug, PartialEq)]
pub struct Card {
    /// Random. Proofs cover it, which keeps apart the jobs that share a secret.
    pub name: [u8; 16],
    /// Equal for processes that share a loopback interface.
    host: [u8; 8],
    port: u16,
    addresses: Vec<IpAddr>,
}

impl Card {
    pub fn new(port: u16, mut addresses: Vec<IpAddr>) -> io::Result<Self> {
        let mut name = [0; 16];
        getrandom::fill(&mut name)?;
        addresses.truncate(ADDRESSES);
        Ok(Self { name, host: interfaces::host(), port, addresses })
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [&[FORMAT][..], &self.name, &self.host, &self.port.to_le_bytes()].concat();
        for address in &self.addresses {
            bytes.extend(match address {
                IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
                IpAddr::V6(address) => address.octets(),
            });
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (&name, bytes) = bytes.strip_prefix(&[FORMAT])?.split_first_chunk()?;
        let (&host, bytes) = bytes.split_first_chunk()?;
        let (&port, bytes) = bytes.split_first_chunk()?;
        let (addresses, rest) = bytes.as_chunks::<16>();
        (rest.is_empty() && (1..=ADDRESSES).contains(&addresses.len())).then(|| Self {
            name,
            host,
            port: u16::from_le_bytes(port),
            addresses: addresses.iter().map(|&a| Ipv6Addr::from(a).to_canonical()).collect(),
        })
    }

    /// The addresses that `caller`, whose host is on `subnets`, should try, best first.
    pub fn routes(&self, caller: &Card, subnets: &[Subnet]) -> Result<Vec<SocketAddr>, String> {
        let leads_home = |address: &IpAddr| {
            address.is_loopback() || subnets.iter().any(|own| own.address == *address)
        };
        let mut usable = self.addresses.clone();
        usable.retain(|address| self.host == caller.host || !leads_home(address));
        if usable.is_empty() {
            return Err(format!(
                "it is on another host, but its addresses {:?} all lead back to this one; \
                 set RANKWISE_INTERFACE to a network that the hosts share",
                self.addresses
            ));
        }
        usable.sort_by_key(|&address| !subnets.iter().any(|own| own.contains(address)));
        Ok(usable.into_iter().map(|address| SocketAddr::new(address, self.port)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(host: u8, addresses: &[&str]) -> Card {
        let addresses = addresses.iter().map(|text| text.parse().unwrap()).collect();
        Card { name: [7; 16], host: [host; 8], port: 9, addresses }
    }

    #[test]
    fn the_largest_card_is_small_and_reads_back() {
        let card = card(1, &["10.0.0.1", "fd00::1"].repeat(ADDRESSES / 2));
        let bytes = card.encode();
        assert!(bytes.len() < 300);
        assert_eq!(Card::decode(&bytes), Some(card));
        assert_eq!(Card::decode(&bytes[..bytes.len() - 1]), None);
    }

    #[test]
    fn another_host_is_tried_on_a_shared_subnet_first_and_never_at_our_own_address() {
        let subnets = ["172.17.0.1/16", "10.1.0.1/24"].map(|text| Subnet::parse(text).unwrap());
        let caller = card(1, &["10.1.0.1"]);
        let routes = |card: Card| card.routes(&caller, &subnets).map(|all| format!("{all:?}"));
        let other = card(2, &["127.0.1.1", "172.17.0.1", "10.9.0.2", "10.1.0.2"]);
        assert_eq!(routes(other).unwrap(), "[10.1.0.2:9, 10.9.0.2:9]");
        assert_eq!(routes(card(1, &["127.0.0.1"])).unwrap(), "[127.0.0.1:9]");
        assert!(routes(card(2, &["172.17.0.1"])).unwrap_err().contains("172.17.0.1"));
    }
}
