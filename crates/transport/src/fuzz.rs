//! Entry points for `cargo xtask test fuzz`. Each takes any bytes, and panics only on a fault.

use bytemuck::Pod;

/// A name, and what to run.
pub type Target = (&'static str, fn(&[u8]));

/// One for each of this crate's parsers.
pub const TARGETS: &[Target] = &[
    ("network-frames", crate::network::fuzz::frames),
    ("tcp-stream", crate::wire::tcp::fuzz::stream),
    ("tcp-handshake", crate::wire::tcp::fuzz::handshake),
    ("tcp-card", crate::wire::tcp::fuzz::card),
    ("mpi-parcel", crate::wire::mpi::fuzz_parcel),
    ("rendezvous", crate::launch::fuzz::rendezvous),
    ("store", crate::launch::fuzz::store),
    ("pmi", crate::launch::fuzz::pmi),
    ("launcher-variables", crate::launch::fuzz::variables),
    ("node-list", crate::launch::fuzz::node_list),
    ("journal", crate::journal::fuzz::records),
];

/// Takes a number, or an array of them, off the front of `bytes`.
pub fn take<T: Pod>(bytes: &mut &[u8]) -> Option<T> {
    bytes.split_off(..size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

/// Takes a length of one byte, and then as many bytes as it says or as are left.
pub fn take_run<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::from(take::<u8>(bytes)?);
    bytes.split_off(..length.min(bytes.len()))
}
