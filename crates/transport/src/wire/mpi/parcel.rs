//! One frame in MPI's hands: its body's length in 8 bytes, its head, and its body.
//!
//! It travels in fragments that stay under Open MPI's eager limit over TCP, so none waits for a
//! round trip. The first goes to a receive that is open to any source. The receiver then asks that
//! source for the rest, each into its place, so the body is whole without another copy.

use super::abi::{Api, Communicator, Outcome, Request};
use crate::wire::{Body, FRAME_BYTES, Head, Loss, length_of};
use std::ffi::c_int;
use std::ops::Range;

const FRAGMENT_BYTES: usize = (64 << 10) - 256;
const LENGTH_BYTES: usize = 8;
const PREFIX_BYTES: usize = LENGTH_BYTES + size_of::<Head>();
// In place of a length.
const CLOSED: u64 = u64::MAX;
const BROKEN: u64 = u64::MAX - 1;
// Tags.
const FIRST: c_int = 0;
const REST: c_int = 1;

/// A communicator, with the means to use it.
#[derive(Clone, Copy)]
pub struct Channel {
    pub api: &'static dyn Api,
    pub on: Communicator,
}

pub enum Content<'a, B> {
    Frame(&'a Head, B),
    Goodbye(Loss),
}

/// A buffer, and the requests on it. While there are any, the buffer is MPI's.
#[derive(Default)]
pub struct Parcel {
    buffer: Vec<u8>,
    requests: Vec<Request>,
}

impl Parcel {
    pub fn bytes(&self) -> usize {
        self.buffer.len()
    }

    pub fn pack(&mut self, content: Content<Body>) {
        assert!(self.requests.is_empty());
        let (length, head, body) = match content {
            Content::Frame(head, body) => (length_of(body) as u64, head, body),
            Content::Goodbye(Loss::Closed) => (CLOSED, &[0; _], Body::default()),
            Content::Goodbye(_) => (BROKEN, &[0; _], Body::default()),
        };
        self.buffer.clear();
        self.buffer.reserve_exact(PREFIX_BYTES + length_of(body));
        for part in [&length.to_le_bytes()[..], head, body[0], body[1]] {
            self.buffer.extend_from_slice(part);
        }
    }

    pub fn unpack(&self) -> Content<'_, &[u8]> {
        assert!(self.requests.is_empty());
        let (head, body) =
            self.buffer[LENGTH_BYTES..].split_first_chunk().expect("it has a prefix");
        match self.length() {
            length if length <= FRAME_BYTES as u64 => {
                Content::Frame(head, &body[..length as usize])
            }
            CLOSED => Content::Goodbye(Loss::Closed),
            _ => Content::Goodbye(Loss::Broken),
        }
    }

    fn length(&self) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|index| self.buffer[index]))
    }

    /// Makes no reference to the buffer, other parts of which MPI may be using.
    fn part(&mut self, range: Range<usize>) -> *mut [u8] {
        assert!(range.end <= self.buffer.len());
        std::ptr::slice_from_raw_parts_mut(
            self.buffer.as_mut_ptr().wrapping_add(range.start),
            range.len(),
        )
    }

    pub fn send(&mut self, Channel { api, on }: Channel, to: usize) -> Outcome {
        for range in fragments(self.buffer.len()) {
            let tag = if range.start == 0 { FIRST } else { REST };
            // SAFETY: the buffer is neither changed nor freed while there are requests.
            let request = unsafe { api.send(on, to, tag, self.part(range)) }?;
            self.requests.push(request);
        }
        Ok(())
    }

    /// A process whose next frame has begun to come. A receive from any source would save this
    /// step, but MPICH 5 over UCX can leave one waiting for a message that has arrived.
    pub fn next_source(Channel { api, on }: Channel) -> Outcome<Option<usize>> {
        api.probe(on, FIRST)
    }

    /// Awaits the first fragment of that frame.
    pub fn open(&mut self, channel: Channel, from: usize) -> Outcome {
        assert!(self.requests.is_empty());
        self.buffer.resize(PREFIX_BYTES + FRAME_BYTES, 0);
        self.receive(channel, from, FIRST, 0..FRAGMENT_BYTES)
    }

    /// Once the first fragment has come, gives its source and awaits the rest.
    pub fn follow(&mut self, channel: Channel) -> Outcome<Option<usize>> {
        let Some(from) = channel.api.test(&mut self.requests[0])? else { return Ok(None) };
        self.requests.clear();
        if let Content::Frame(_, body) = self.unpack() {
            for range in fragments(PREFIX_BYTES + body.len()).skip(1) {
                self.receive(channel, from, REST, range)?;
            }
        }
        Ok(Some(from))
    }

    fn receive(
        &mut self,
        channel: Channel,
        from: usize,
        tag: c_int,
        range: Range<usize>,
    ) -> Outcome {
        // SAFETY: the buffer is neither used nor freed while there are requests.
        let request = unsafe { channel.api.receive(channel.on, from, tag, self.part(range)) }?;
        self.requests.push(request);
        Ok(())
    }

    /// Says whether the buffer is ours again.
    pub fn test(&mut self, channel: Channel) -> Outcome<bool> {
        while let Some(request) = self.requests.last_mut()
            && channel.api.test(request)?.is_some()
        {
            self.requests.pop();
        }
        Ok(self.requests.is_empty())
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        // Only after an error, when there is no telling what MPI still touches.
        if !self.requests.is_empty() {
            std::mem::forget(std::mem::take(&mut self.buffer));
        }
    }
}

fn fragments(bytes: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    (0..bytes).step_by(FRAGMENT_BYTES).map(move |start| start..bytes.min(start + FRAGMENT_BYTES))
}

/// Whatever arrives in a receive's buffer, what is unpacked packs to the same bytes.
#[cfg(all(fuzzing, target_os = "linux"))]
pub(crate) fn fuzz(bytes: &[u8]) {
    let [mut received, mut sent] = [Parcel::default(), Parcel::default()];
    received.buffer = bytes.into();
    received.buffer.resize(PREFIX_BYTES + FRAME_BYTES, 0);
    if let Content::Frame(head, body) = received.unpack() {
        sent.pack(Content::Frame(head, [body, &[]]));
        assert!(received.buffer.starts_with(&sent.buffer));
        assert_eq!(fragments(sent.bytes()).map(|range| range.len()).sum::<usize>(), sent.bytes());
    }
}
