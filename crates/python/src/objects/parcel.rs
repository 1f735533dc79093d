//! Objects as bytes: pickles of protocol 5, each followed by its out-of-band buffers.
//!
//! ```text
//! head | pickle, padding | head | buffer, padding | head | buffer, padding | ..
//! ```
//!
//! A head is its part's length, doubled, plus one if another part of the same object follows. So
//! objects can be joined and told apart again. A sender copies a buffer once, into its parcel, and
//! a receiver's large arrays stay where they arrive.

use super::express;
use crate::array::Place;
use crate::errors::{Checked, Fault, fault};
use crate::output::reserve;
use numpy::PyUntypedArray;
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyByteArray, PyBytes, PyList, PyMemoryView};
use pyo3::{ffi, intern};
use std::ops::Range;

const HEAD: usize = size_of::<u64>();
/// Of every object's start, and of every buffer.
const ALIGNMENT: usize = 16;
/// A shorter buffer is copied out, so that it does not keep its whole parcel alive.
const LARGE: usize = 64 << 10;

/// Adds an object to `parcel`, and gives how many bytes it takes.
#[inline]
pub fn pack(object: &Bound<PyAny>, parcel: &mut Vec<u8>) -> Checked<usize> {
    let start = parcel.len();
    parcel.reserve(128);
    parcel.extend([0; HEAD]);
    if express::write(object, parcel) {
        let head = head(parcel.len() - start - HEAD, false);
        parcel[start..][..HEAD].copy_from_slice(&head);
    } else {
        parcel.truncate(start);
        pack_by_pickle(object, parcel)?;
    }
    parcel.resize(parcel.len().next_multiple_of(ALIGNMENT), 0);
    Ok(parcel.len() - start)
}

fn head(length: usize, more: bool) -> [u8; HEAD] {
    (2 * length as u64 + u64::from(more)).to_ne_bytes()
}

/// Where the head of a buffer goes, if the part before it ends at `end`.
fn next_head(end: usize) -> usize {
    (end + HEAD).next_multiple_of(ALIGNMENT) - HEAD
}

fn pack_by_pickle(object: &Bound<PyAny>, parcel: &mut Vec<u8>) -> Checked<()> {
    static DUMPS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let (py, buffers) = (object.py(), PyList::empty(object.py()));
    let options = [(intern!(py, "buffer_callback"), buffers.getattr(intern!(py, "append"))?)];
    let pickle =
        DUMPS.import(py, "pickle", "dumps")?.call((object, 5), Some(&options.into_py_dict(py)?));
    let pickle = pickle.map_err(|cause| Fault::during("its object will not pickle", cause))?;
    let raw =
        |buffer: Bound<PyAny>| PyUntypedBuffer::get(&buffer.call_method0(intern!(py, "raw"))?);
    let buffers = buffers.iter().map(raw).collect::<PyResult<Vec<_>>>()?;

    let contents = |buffer: &PyUntypedBuffer| match buffer.len_bytes() {
        0 => &[][..],
        // SAFETY: a raw buffer is that many adjacent bytes, which stay there while it is held.
        length => unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast::<u8>(), length) },
    };
    let pickle = pickle.cast::<PyBytes>().map_err(PyErr::from)?.as_bytes();
    let parts = || [pickle].into_iter().chain(buffers.iter().map(contents));
    let bytes = parts().map(|part| part.len() + 2 * ALIGNMENT).sum();
    reserve(parcel, bytes)
        .ok_or_else(|| fault!("it has no memory for a pickle of {bytes} bytes"))?;
    let mut copy = || {
        for (index, part) in parts().enumerate() {
            if index > 0 {
                parcel.resize(next_head(parcel.len()), 0);
            }
            parcel.extend(head(part.len(), index < buffers.len()));
            parcel.extend_from_slice(part);
        }
    };
    if bytes < 16 * LARGE {
        copy()
    } else {
        py.detach(copy)
    }
    Ok(())
}

/// Reads the objects in a parcel, one after another.
pub struct Opened<'py> {
    py: Python<'py>,
    /// Empty once the owner has them.
    bytes: Vec<u8>,
    owner: Option<Bound<'py, PyUntypedArray>>,
    start: *mut u8,
    len: usize,
    at: usize,
}

impl<'py> Opened<'py> {
    #[inline]
    pub fn new(py: Python<'py>, mut bytes: Vec<u8>) -> Self {
        Self { py, start: bytes.as_mut_ptr(), len: bytes.len(), bytes, owner: None, at: 0 }
    }

    #[inline]
    fn slice(&self, range: Range<usize>) -> &[u8] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the vector or its owner keeps the bytes. Only buffers that are never read here
        // are handed out to be written.
        unsafe { std::slice::from_raw_parts(self.start.add(range.start), range.len()) }
    }

    /// The part whose head is at `at`, and whether another follows.
    #[inline]
    fn part(&mut self, at: usize) -> PyResult<(Range<usize>, bool)> {
        let find = || {
            let start = Some(at + HEAD).filter(|&start| start <= self.len)?;
            let head = u64::from_ne_bytes(self.slice(at..start).try_into().ok()?);
            let end = start.checked_add((head / 2).try_into().ok()?)?;
            (end <= self.len).then_some((start..end, head % 2 == 1))
        };
        let (part, more) = find().ok_or_else(|| PyValueError::new_err("it is not from Python"))?;
        self.at = part.end;
        Ok((part, more))
    }

    #[inline]
    pub fn unpack(&mut self) -> PyResult<Bound<'py, PyAny>> {
        let (pickle, more) = self.part(self.at.next_multiple_of(ALIGNMENT))?;
        match express::read(self.py, self.slice(pickle.clone())).filter(|_| !more) {
            Some(object) => Ok(object),
            None => self.unpack_by_pickle(pickle, more),
        }
    }

    fn unpack_by_pickle(
        &mut self,
        pickle: Range<usize>,
        mut more: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        static LOADS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let (py, mut buffers) = (self.py, Vec::new());
        while more {
            let buffer;
            (buffer, more) = self.part(next_head(self.at))?;
            buffers.push(self.buffer(buffer)?);
        }
        let options =
            (!buffers.is_empty()).then(|| [(intern!(py, "buffers"), buffers)].into_py_dict(py));
        let pickle = self.slice(pickle);
        // SAFETY: the view is read-only, and `loads` does not keep it.
        let view = unsafe {
            let (start, len) = (pickle.as_ptr().cast_mut().cast(), pickle.len() as isize);
            Bound::from_owned_ptr_or_err(
                py,
                ffi::PyMemoryView_FromMemory(start, len, ffi::PyBUF_READ),
            )
        }?;
        LOADS.import(py, "pickle", "loads")?.call((view,), options.transpose()?.as_ref())
    }

    fn buffer(&mut self, range: Range<usize>) -> PyResult<Bound<'py, PyAny>> {
        let py = self.py;
        if range.len() < LARGE {
            return Ok(PyByteArray::new(py, self.slice(range)).into_any());
        }
        let owner = match &self.owner {
            Some(owner) => owner,
            // SAFETY: a vector's memory does not move with it.
            None => self.owner.insert(unsafe {
                Place::packed(self.start, &[self.len])
                    .wrap(numpy::dtype::<u8>(py), std::mem::take(&mut self.bytes))
            }?),
        };
        PyMemoryView::from(owner)?.get_item(crate::call::slice(py, range)?)
    }
}
