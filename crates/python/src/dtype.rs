//! Between NumPy's dtypes and the core's element types.

use crate::errors::{Checked, fault};
use numpy::npyffi::{NPY_TYPES, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use rankwise::raw::{ElementType, Kind, Name};

pub type Dtype<'py> = Bound<'py, PyArrayDescr>;

pub const BFLOAT16: ElementType = ElementType { kind: Kind::BrainFloat, size: 2 };

/// The Python half of this module.
pub fn helper(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("rankwise._dtypes").map(Bound::unbind))?.bind(py))
}

#[inline]
pub fn element(dtype: &Bound<PyArrayDescr>) -> Checked<ElementType> {
    number(dtype).map_or_else(|| unusual(dtype), Ok)
}

/// `None` unless it is one of NumPy's own numbers, in this machine's byte order.
#[inline(always)]
pub fn number(dtype: &Bound<PyArrayDescr>) -> Option<ElementType> {
    if dtype.num() > NPY_TYPES::NPY_HALF as i32 || dtype.is_native_byteorder() == Some(false) {
        return None;
    }
    let kind = match dtype.kind() {
        b'f' => Kind::Float,
        b'i' => Kind::Signed,
        b'u' => Kind::Unsigned,
        b'c' => Kind::Complex,
        b'b' => Kind::Bool,
        _ => return None,
    };
    Some(ElementType { kind, size: dtype.itemsize() })
}

fn unusual(dtype: &Bound<PyArrayDescr>) -> Checked<ElementType> {
    if dtype.has_object() {
        return Err(fault!(
            "its array has dtype {dtype}, which holds references to objects; the calls whose names \
             end in _object take those"
        ));
    }
    let (py, size) = (dtype.py(), dtype.itemsize());
    let name = helper(py)?.call_method1(intern!(py, "name"), (dtype,))?;
    match name.extract::<&str>()? {
        "bfloat16" => Ok(BFLOAT16),
        "" => Ok(ElementType { kind: Kind::Opaque, size }),
        name => Name::new(name)
            .map(|name| ElementType { kind: Kind::Named(name), size })
            .ok_or_else(|| {
                fault!(
                    "its dtype takes {} bytes to describe, and the limit is {}",
                    name.len(),
                    Name::MAX_BYTES
                )
            }),
    }
}

#[inline]
pub fn builtin(py: Python<'_>, number: NPY_TYPES) -> Dtype<'_> {
    // SAFETY: it gives a new reference to a dtype that always exists.
    unsafe {
        let dtype = PY_ARRAY_API.PyArray_DescrFromType(py, number as i32);
        Bound::from_owned_ptr(py, dtype.cast()).cast_into_unchecked()
    }
}

/// The dtype of an array that has arrived.
pub fn of(py: Python<'_>, element: ElementType) -> PyResult<Dtype<'_>> {
    use NPY_TYPES::*;
    let size = element.size;
    let number = match (element.kind, size) {
        (Kind::Float, 8) => NPY_DOUBLE,
        (Kind::Float, 4) => NPY_FLOAT,
        (Kind::Signed, 4) => NPY_INT,
        (Kind::Signed, _) if size == size_of::<std::ffi::c_long>() => NPY_LONG,
        (Kind::Unsigned, 1) => NPY_UBYTE,
        (Kind::Bool, _) => NPY_BOOL,
        (kind, _) => {
            let name = match kind {
                Kind::Float => format!("f{size}"),
                Kind::Signed => format!("i{size}"),
                Kind::Unsigned => format!("u{size}"),
                Kind::Complex => format!("c{size}"),
                Kind::BrainFloat => "bfloat16".into(),
                Kind::Named(name) => name.text().into(),
                Kind::Bool | Kind::Opaque => format!("V{size}"),
            };
            return Ok(helper(py)?
                .call_method1(intern!(py, "named"), (name, size))?
                .cast_into()?);
        }
    };
    Ok(builtin(py, number))
}
