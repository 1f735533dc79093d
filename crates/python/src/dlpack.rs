//! Reads a DLPack tensor's memory as a NumPy array. NumPy's own import refuses bfloat16.
//!
//! The layouts are those of `dlpack.h`, version 1.

use crate::array::{NumPy, Place};
use crate::dtype;
use crate::errors::{Checked, Fault, fault};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule};
use pyo3::{ffi, intern};
use rankwise::raw::{ElementType, Kind, MAX_DIMENSIONS};
use smallvec::SmallVec;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::{NonNull, null_mut};

/// The devices whose memory is the host's: the CPU, and pages that CUDA or ROCm has pinned.
const HOST_DEVICES: [i32; 3] = [1, 3, 11];
const BFLOAT: u8 = 4;
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

#[repr(C)]
struct Tensor {
    data: *mut u8,
    device: [i32; 2],
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In elements. Null for row-major order.
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Versioned)>,
    flags: u64,
    tensor: Tensor,
}

/// The start of a type's `__dlpack_c_exchange_api__`.
#[repr(C)]
struct Exchange {
    major: u32,
    minor: u32,
    older: *const c_void,
    allocate: *const c_void,
    export: unsafe extern "C" fn(*mut ffi::PyObject, *mut *mut Versioned) -> c_int,
}

struct Exported(NonNull<Versioned>);

// SAFETY: DLPack lets any thread call the deleter, and nothing else uses the pointer.
unsafe impl Send for Exported {}
// SAFETY: as above.
unsafe impl Sync for Exported {}

impl Drop for Exported {
    fn drop(&mut self) {
        // SAFETY: the tensor is ours, and this is its last use.
        unsafe { self.0.as_ref().deleter.inspect(|delete| delete(self.0.as_ptr())) };
    }
}

fn pointer<T>(capsule: &Bound<PyAny>, name: &CStr) -> Option<NonNull<T>> {
    Some(capsule.cast::<PyCapsule>().ok()?.pointer_checked(Some(name)).ok()?.cast())
}

/// The tensor in a capsule, and its flags.
fn open(capsule: &Bound<PyAny>) -> Option<(NonNull<Tensor>, u64)> {
    let Some(mut versioned) = pointer::<Versioned>(capsule, c"dltensor_versioned") else {
        // The older structure begins with its tensor.
        return Some((pointer(capsule, c"dltensor")?, 0));
    };
    // SAFETY: a capsule of that name holds one, and the version comes first in any.
    let versioned = unsafe { versioned.as_mut() };
    (versioned.major == 1).then(|| (NonNull::from(&mut versioned.tensor), versioned.flags))
}

pub fn import<'py>(object: &Bound<'py, PyAny>) -> Checked<NumPy<'py>> {
    let py = object.py();
    let refused = |cause| Fault::during("its tensor cannot be read", cause);
    // PyTorch may put off a negation, and DLPack has no way to say so.
    for deferred in [intern!(py, "is_conj"), intern!(py, "is_neg")] {
        if let Some(method) = object.getattr_opt(deferred)?
            && method.call0()?.is_truthy()?
        {
            return Err(fault!("its tensor {deferred}(); call resolve_conj() and resolve_neg()"));
        }
    }
    if let Some(exported) = export(object).map_err(refused)? {
        // SAFETY: the tensor lives until it is dropped.
        unsafe {
            let Versioned { tensor, flags, .. } = exported.0.as_ref();
            return wrap(py, tensor, *flags, exported);
        }
    }
    let (method, options) =
        (intern!(py, "__dlpack__"), [("max_version", (1, 0))].into_py_dict(py)?);
    let capsule = match object.call_method(method, (), Some(&options)) {
        Err(error) if error.is_instance_of::<PyTypeError>(py) => object.call_method0(method),
        capsule => capsule,
    };
    let capsule = capsule.map_err(refused)?;
    let (tensor, flags) =
        open(&capsule).ok_or_else(|| fault!("its tensor is not DLPack 0 or 1"))?;
    // SAFETY: a capsule that has not been renamed keeps its tensor, and frees it in the end.
    unsafe { wrap(py, tensor.as_ref(), flags, capsule.unbind()) }
}

/// The way that runs no Python code, if the object's type offers it.
fn export(object: &Bound<PyAny>) -> PyResult<Option<Exported>> {
    let py = object.py();
    let capsule = object.get_type().getattr_opt(intern!(py, "__dlpack_c_exchange_api__"))?;
    let table = capsule.and_then(|capsule| pointer::<Exchange>(&capsule, c"dlpack_exchange_api"));
    // SAFETY: such a table lives for ever, and the version comes first in any.
    let Some(table) = table.map(|table| unsafe { table.as_ref() }).filter(|table| table.major == 1)
    else {
        return Ok(None);
    };
    let mut exported = null_mut();
    // SAFETY: the object has the table's type, and the lock is held.
    match unsafe { (table.export)(object.as_ptr(), &mut exported) } {
        0 => Ok(NonNull::new(exported).map(Exported)),
        _ => Err(PyErr::fetch(py)),
    }
}

/// # Safety
///
/// The tensor is valid for as long as `owner` lives.
unsafe fn wrap<'py>(
    py: Python<'py>,
    tensor: &Tensor,
    flags: u64,
    owner: impl Send + Sync + 'static,
) -> Checked<NumPy<'py>> {
    let &Tensor { data, device: [device, _], ndim, code, bits, lanes, byte_offset, .. } = tensor;
    if !HOST_DEVICES.contains(&device) {
        return Err(fault!("its tensor is not on the CPU (its DLPack device type is {device})"));
    }
    let kind = match (code, bits, lanes) {
        (0, 8 | 16 | 32 | 64, 1) => Kind::Signed,
        (1, 8 | 16 | 32 | 64, 1) => Kind::Unsigned,
        (2, 16 | 32 | 64, 1) => Kind::Float,
        (BFLOAT, 16, 1) => Kind::BrainFloat,
        (5, 64 | 128, 1) => Kind::Complex,
        (6, 8, 1) => Kind::Bool,
        _ => {
            return Err(fault!(
                "NumPy has no dtype for its tensor (DLPack type {code}, {bits} bits)"
            ));
        }
    };
    let (size, ndim) = (usize::from(bits / 8), ndim as usize);
    if ndim > MAX_DIMENSIONS {
        return Err(fault!("its tensor has {ndim} axes, and the limit is {MAX_DIMENSIONS}"));
    }
    // SAFETY: each list has an entry for each axis.
    let read = |list: *const i64| (0..ndim).map(move |axis| unsafe { list.add(axis).read() });
    let shape: SmallVec<[usize; 4]> = read(tensor.shape).map(|extent| extent as usize).collect();
    let strides: Option<SmallVec<[isize; 4]>> = (!tensor.strides.is_null())
        .then(|| read(tensor.strides).map(|stride| stride as isize * size as isize).collect());
    if data.is_null() && !shape.contains(&0) {
        return Err(fault!("its tensor has no memory"));
    }
    let place = Place {
        start: if data.is_null() { data } else { data.wrapping_add(byte_offset as usize) },
        shape: &shape,
        strides: strides.as_deref().filter(|_| !data.is_null()),
        // To write a copy would be to lose the result.
        writable: flags & (READ_ONLY | IS_COPIED) == 0,
    };
    // SAFETY: the caller's promise.
    Ok(unsafe { place.wrap(dtype::of(py, ElementType { kind, size })?, owner) }?)
}

/// Makes a new DLPack capsule of 16-bit integers say that they are bfloat16.
#[pyfunction]
pub fn mark_bfloat16(capsule: &Bound<PyAny>) -> PyResult<()> {
    // SAFETY: the capsule has not been consumed, so nothing else refers to its tensor.
    let tensor = open(capsule).map(|(mut tensor, _)| unsafe { tensor.as_mut() });
    let tensor = tensor.filter(|tensor| tensor.bits == 16);
    tensor.ok_or_else(|| PyValueError::new_err("not a tensor of 16-bit elements"))?.code = BFLOAT;
    Ok(())
}
