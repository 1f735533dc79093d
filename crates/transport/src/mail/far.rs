//! Mail between hosts. A record travels as a frame, and is put in a queue where it arrives.

use super::ring::Ring;
use super::{BODY_BYTES, LABEL_BYTES, Record, open_queue};
use crate::link::Link;
use crate::network::{Frame, Kind};
use crate::region::Region;
use crate::wire::FRAME_BYTES;
use std::io;

/// A writer waits, if it has the patience, while this much has yet to leave its process.
const BACKLOG: usize = FRAME_BYTES;
const LINE: usize = 64;
/// The most that a record for another host carries, with what [follows](super::Outbox::send_with) it.
/// With its headers it then fills eight of a kernel's packets.
pub const FAR_BODY_BYTES: usize = FRAME_BYTES - (4 << 10);

/// A writer on another host hears of what has been received in steps of this many bytes. What it
/// has not heard of, from all its readers, is a small part of its limit.
pub(super) fn credit_step(size: usize) -> u64 {
    (super::HELD_BYTES / 16 / size.max(64)) as u64
}

/// A record on its way out: its label, and its body from the second cache line on.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct Parcel([u8; LINE + BODY_BYTES]);

impl Parcel {
    pub fn new() -> Box<Self> {
        bytemuck::zeroed_box()
    }

    pub fn reserve(
        &mut self,
        link: &Link,
        reader: usize,
        length: usize,
        spill: bool,
    ) -> Option<Record> {
        assert!(length <= BODY_BYTES);
        let (label, far) = (self.0.as_mut_ptr(), link.way_to(reader).expect("it is far"));
        (spill || !far.is_choked(reader, BACKLOG)).then(|| Record {
            label,
            body: label.wrapping_add(LINE),
            length,
            end: 0,
            tray: None,
        })
    }

    pub fn send(&self, link: &Link, reader: usize, record: Record, more: &[u8]) {
        let far = link.way_to(reader).expect("it is far");
        far.send_joined(reader, Frame::new(Kind::Mail), [&self.0[..LINE + record.length], more]);
    }
}

/// The writing end of a queue whose writer is on another host. It cannot wait for its reader, so
/// its rings are all large. `None` once a record has been lost.
pub(crate) struct Feed(Option<Ring>);

impl Feed {
    pub fn open(region: &Region, reader: usize, writer: usize) -> io::Result<Self> {
        open_queue(region, reader, writer, true).map(|ring| Self(Some(ring)))
    }

    pub fn push(&mut self, region: &Region, parcel: &[u8]) -> io::Result<()> {
        let Some(ring) = &mut self.0 else { return Ok(()) };
        let (label, mut rest) = parcel.split_at_checked(LINE).ok_or(io::ErrorKind::InvalidData)?;
        loop {
            let body = rest.split_off(..rest.len().min(BODY_BYTES)).expect("it has that many");
            let record = match ring.reserve(body.len()) {
                Some(record) => record,
                None => ring
                    .succeed(region.host(), true)
                    .map(|()| ring.reserve(body.len()).expect("it is empty"))?,
            };
            // SAFETY: the record has room for both.
            unsafe {
                record.body.copy_from_nonoverlapping(body.as_ptr(), body.len());
                record.label.copy_from_nonoverlapping(label.as_ptr(), LABEL_BYTES);
            }
            ring.publish(record);
            if rest.is_empty() {
                return Ok(());
            }
        }
    }

    /// Drops all later records, so that the reader never sees a queue with a gap.
    pub fn spoil(&mut self) {
        self.0 = None;
    }
}
