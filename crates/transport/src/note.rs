//! A short text in shared memory.

use crate::platform::{AtomicU8, AtomicU32};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const CAPACITY: usize = 4092;

/// Starts empty. A text that is too long is cut.
#[repr(C)]
pub(crate) struct Note {
    length: AtomicU32,
    bytes: [AtomicU8; CAPACITY],
}

impl Note {
    pub fn write(&self, text: &str) {
        self.write_bytes(&text.as_bytes()[..text.floor_char_boundary(CAPACITY)]);
    }

    pub fn write_bytes(&self, bytes: &[u8]) {
        for (cell, &byte) in self.bytes.iter().zip(bytes) {
            cell.store(byte, Relaxed);
        }
        self.length.store(bytes.len() as u32, Release);
    }

    pub fn read(&self) -> Option<String> {
        self.read_bytes().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn read_bytes(&self) -> Option<Vec<u8>> {
        let length = self.length.load(Acquire) as usize;
        (length > 0)
            .then(|| self.bytes.iter().take(length).map(|cell| cell.load(Relaxed)).collect())
    }
}
