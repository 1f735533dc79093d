//! The memory of dropped groups, kept for new ones.
//!
//! Fresh memory costs a mapping, a fault for each page and a call to give it back: many times what
//! the rest of making a group does. So the rank that reserves a region keeps a hold on it, and hands
//! it out again once all its members have let go. It clears the region's head, and each new member
//! its own seat. A member that died never lets go, so its region is never used again.

use crate::host::Host;
use crate::region::Region;
use crate::segment::Ticket;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

/// The most regions that a rank keeps, and the most seats in them all.
const REGIONS: usize = 4;
const SEATS: usize = 128;

/// The regions that one rank keeps, with the one that it handed out last at the end.
#[derive(Default)]
pub(crate) struct Spares(Mutex<Vec<Region>>);

impl Spares {
    /// Memory for a group of `size`, all of them on this host.
    pub fn reserve(&self, host: &Arc<Host>, size: usize) -> io::Result<Ticket> {
        if size > SEATS {
            return Region::reserve(host, size);
        }
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let region = match kept.iter().position(|kept| kept.size() == size && kept.is_vacant()) {
            Some(index) => kept.remove(index),
            // SAFETY: the ticket is for this size, and this hold becomes the extra one below.
            None => unsafe { Region::attach(host, Region::reserve(host, size)?, size, size) }?,
        };
        while kept.len() >= REGIONS || kept.iter().map(Region::size).sum::<usize>() + size > SEATS {
            kept.remove(0);
        }
        // SAFETY: the region is new or vacant.
        let ticket = unsafe { region.keep() };
        kept.push(region);
        Ok(ticket)
    }
}
