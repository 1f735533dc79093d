//! A short cut for small objects of Python's plainest types.
//!
//! `pickle` takes longer to set itself up than a collective takes. So such objects are written here,
//! as a valid pickle with no memo, and a pickle that has only those opcodes is read here. On any
//! surprise `pickle` takes over, so each side may go either way.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use smallvec::SmallVec;

/// Past this `pickle` is as quick, and shares repeated strings.
const MOST_BYTES: usize = 1024;
const MOST_CONTAINERS: usize = 32;

/// As in the module `pickle`.
const PROTO_5: [u8; 2] = [0x80, 5];
const STOP: u8 = b'.';
const NONE: u8 = b'N';
const NEWTRUE: u8 = 0x88;
const NEWFALSE: u8 = 0x89;
const BININT1: u8 = b'K';
const LONG1: u8 = 0x8a;
const BINFLOAT: u8 = b'G';
const SHORT_BINUNICODE: u8 = 0x8c;
const SHORT_BINBYTES: u8 = b'C';
const MARK: u8 = b'(';
const TUPLE: u8 = b't';
const LIST: u8 = b'l';
const DICT: u8 = b'd';

struct Writer<'a> {
    bytes: &'a mut Vec<u8>,
    limit: usize,
    /// A container that occurs twice needs a memo.
    seen: SmallVec<[usize; 8]>,
}

/// Adds the object's pickle to `bytes`, or else leaves them as they were and gives false.
#[inline]
pub fn write(object: &Bound<PyAny>, bytes: &mut Vec<u8>) -> bool {
    let start = bytes.len();
    bytes.extend(PROTO_5);
    let written = Writer { bytes, limit: start + MOST_BYTES, seen: SmallVec::new() }.write(object);
    match written {
        Some(()) => bytes.push(STOP),
        None => bytes.truncate(start),
    }
    written.is_some()
}

impl Writer<'_> {
    fn write(&mut self, object: &Bound<PyAny>) -> Option<()> {
        if let Ok(text) = object.cast_exact::<PyString>() {
            self.counted(SHORT_BINUNICODE, text.to_str().ok()?.as_bytes())?;
        } else if let Ok(number) = object.cast_exact::<PyInt>() {
            let number: i64 = number.extract().ok()?;
            match u8::try_from(number) {
                Ok(byte) => self.bytes.extend([BININT1, byte]),
                Err(_) => self.counted(LONG1, &number.to_le_bytes())?,
            }
        } else if let Ok(number) = object.cast_exact::<PyFloat>() {
            self.bytes.push(BINFLOAT);
            self.bytes.extend(number.value().to_be_bytes());
        } else if let Ok(dict) = object.cast_exact::<PyDict>() {
            self.open(object)?;
            dict.iter()
                .try_for_each(|(key, value)| self.write(&key).and_then(|()| self.write(&value)))?;
            self.bytes.push(DICT);
        } else if let Ok(tuple) = object.cast_exact::<PyTuple>() {
            self.open(object)?;
            tuple.iter_borrowed().try_for_each(|item| self.write(&item))?;
            self.bytes.push(TUPLE);
        } else if let Ok(list) = object.cast_exact::<PyList>() {
            self.open(object)?;
            list.iter().try_for_each(|item| self.write(&item))?;
            self.bytes.push(LIST);
        } else if let Ok(truth) = object.cast_exact::<PyBool>() {
            self.bytes.push(if truth.is_true() { NEWTRUE } else { NEWFALSE });
        } else if let Ok(data) = object.cast_exact::<PyBytes>() {
            self.counted(SHORT_BINBYTES, data.as_bytes())?;
        } else {
            object.is_none().then(|| self.bytes.push(NONE))?;
        }
        (self.bytes.len() <= self.limit).then_some(())
    }

    fn counted(&mut self, opcode: u8, data: &[u8]) -> Option<()> {
        self.bytes.extend([opcode, data.len().try_into().ok()?]);
        self.bytes.extend_from_slice(data);
        Some(())
    }

    fn open(&mut self, container: &Bound<PyAny>) -> Option<()> {
        let address = container.as_ptr().addr();
        (self.seen.len() < MOST_CONTAINERS && !self.seen.contains(&address)).then(|| {
            self.seen.push(address);
            self.bytes.push(MARK);
        })
    }
}

/// The object in a pickle, if it has only the opcodes that [`write`] uses.
#[inline]
pub fn read<'py>(py: Python<'py>, pickle: &[u8]) -> Option<Bound<'py, PyAny>> {
    let mut rest = pickle.strip_prefix(&PROTO_5)?;
    let object = read_one(py, &mut rest, MOST_CONTAINERS)?;
    (rest == [STOP]).then_some(object)
}

fn read_one<'py>(py: Python<'py>, rest: &mut &[u8], depth: usize) -> Option<Bound<'py, PyAny>> {
    fn counted<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        let length = usize::from(*rest.split_off_first()?);
        rest.split_off(..length)
    }
    Some(match *rest.split_off_first()? {
        SHORT_BINUNICODE => PyString::from_bytes(py, counted(rest)?).ok()?.into_any(),
        BININT1 => PyInt::new(py, *rest.split_off_first()?).into_any(),
        LONG1 => PyInt::new(py, i64::from_le_bytes(counted(rest)?.try_into().ok()?)).into_any(),
        BINFLOAT => {
            PyFloat::new(py, f64::from_be_bytes(rest.split_off(..8)?.try_into().ok()?)).into_any()
        }
        SHORT_BINBYTES => PyBytes::new(py, counted(rest)?).into_any(),
        opcode @ (NEWTRUE | NEWFALSE) => PyBool::new(py, opcode == NEWTRUE).to_owned().into_any(),
        NONE => py.None().into_bound(py),
        MARK => read_container(py, rest, depth.checked_sub(1)?)?,
        _ => return None,
    })
}

fn read_container<'py>(
    py: Python<'py>,
    rest: &mut &[u8],
    depth: usize,
) -> Option<Bound<'py, PyAny>> {
    let mut items = SmallVec::<[_; 16]>::new();
    while ![TUPLE, LIST, DICT].contains(rest.first()?) {
        items.push(read_one(py, rest, depth)?);
    }
    match (*rest.split_off_first()?, items.as_chunks()) {
        (DICT, (pairs, [])) => {
            let dict = PyDict::new(py);
            pairs.iter().try_for_each(|[key, value]| dict.set_item(key, value)).ok()?;
            Some(dict.into_any())
        }
        (TUPLE, _) => Some(PyTuple::new(py, items).ok()?.into_any()),
        (LIST, _) => Some(PyList::new(py, items).ok()?.into_any()),
        _ => None,
    }
}
