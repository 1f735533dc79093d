//! A short text in shared memory.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32};

const CAPACITY: usize = 4092;

/// Starts empty. A text that is too long is cut.
#[repr(C)]
pub(crate) struct Note {
    length: AtomicU32,
    bytes: [AtomicU8; CAPACITY],
}

impl Note {
    pub fn write(&self, text: &str) {
        let text = &text[..text.floor_char_boundary(CAPACITY)];
        for (cell, byte) in self.bytes.iter().zip(text.bytes()) {
            cell.store(byte, Relaxed);
        }
        self.length.store(text.len() as u32, Release);
    }

    pub fn read(&self) -> Option<String> {
        let length = self.length.load(Acquire) as usize;
        let bytes: Vec<u8> =
            self.bytes.iter().take(length).map(|cell| cell.load(Relaxed)).collect();
        (length > 0).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }
}
