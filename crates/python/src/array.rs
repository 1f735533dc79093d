//! Whatever a user passes as an array, as a NumPy array and a view of it for the core.

use crate::dtype::{self, Dtype};
use crate::errors::{Checked, Fault, fault};
use crate::{arguments, dlpack};
use numpy::npyffi::{self, NPY_TYPES, NpyTypes, PY_ARRAY_API, flags};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyMemoryView};
use pyo3::{ffi, intern};
use rankwise::raw::{ElementType, Kind, View};
use smallvec::SmallVec;
use std::ops::Range;
use std::ptr::null_mut;

pub type NumPy<'py> = Bound<'py, PyUntypedArray>;

/// The layout is copied, since another thread may reshape the array while the core reads it.
pub struct Array {
    object: Py<PyUntypedArray>,
    pub start: *mut u8,
    pub shape: SmallVec<[usize; 4]>,
    /// In bytes. Empty if the elements are in row-major order with no gaps.
    pub strides: SmallVec<[isize; 4]>,
    pub element: ElementType,
    flags: i32,
}

// SAFETY: the pointer leads into the object's memory, which any thread may use.
unsafe impl Send for Array {}
// SAFETY: as above.
unsafe impl Sync for Array {}

impl Array {
    #[inline]
    pub fn new(array: NumPy) -> Checked<Self> {
        let (fields, dtype) = fields(&array);
        let (start, flags, element) = (fields.data.cast(), fields.flags, dtype::element(&dtype)?);
        let packed = flags & flags::NPY_ARRAY_C_CONTIGUOUS != 0;
        let shape = match *array.shape() {
            [len] => SmallVec::from_buf_and_len([len, 0, 0, 0], 1),
            ref shape => SmallVec::from_slice(shape),
        };
        let strides = if packed { SmallVec::new() } else { SmallVec::from_slice(array.strides()) };
        Ok(Self { object: array.unbind(), start, shape, strides, element, flags })
    }

    /// An array to read. Numbers and lists are copied into one.
    #[inline]
    pub fn input(object: &Bound<PyAny>) -> Checked<Self> {
        match object.cast_exact::<PyUntypedArray>() {
            Ok(array) => Self::new(array.clone()),
            Err(_) => Self::new(convert(object)?),
        }
    }

    /// An array to write, which errors call `name`.
    #[inline]
    pub fn output(name: &str, object: &Bound<PyAny>) -> Checked<Self> {
        let array = Self::new(match object.cast_exact::<PyUntypedArray>() {
            Ok(array) => array.clone(),
            Err(_) => borrow(object)?.ok_or_else(|| {
                fault!("its {name} is {}, which is not an array", arguments::show(object))
            })?,
        })?;
        array.check_writable(name).map(|()| array)
    }

    #[inline]
    pub fn check_writable(&self, name: &str) -> Checked<()> {
        if self.flags & flags::NPY_ARRAY_WRITEABLE == 0 {
            Err(fault!("its {name} is read-only"))
        } else if !self.strides.is_empty() && self.overlaps_itself() {
            let Self { shape, strides, .. } = self;
            Err(fault!("its {name} overlaps itself: shape {shape:?}, strides {strides:?}"))
        } else {
            Ok(())
        }
    }

    /// A new array of this shape, in Fortran order if this one is. It has yet to be written.
    #[inline]
    pub fn empty_like(&self, dtype: Dtype) -> Checked<Self> {
        let by_columns =
            !self.strides.is_empty() && self.flags & flags::NPY_ARRAY_F_CONTIGUOUS != 0;
        Self::new(empty(dtype, &self.shape, by_columns)?)
    }

    #[inline]
    pub fn bind<'py>(&self, py: Python<'py>) -> &NumPy<'py> {
        self.object.bind(py)
    }

    #[inline]
    pub fn into_numpy(self, py: Python<'_>) -> NumPy<'_> {
        self.object.into_bound(py)
    }

    #[inline]
    pub fn view(&self) -> View<'_> {
        match self.strides.is_empty() {
            true => View::packed(self.start, &self.shape),
            false => View::strided(self.start, &self.shape, &self.strides, 1),
        }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.shape.iter().fold(self.element.size, |bytes, &extent| bytes.saturating_mul(extent))
    }

    /// A packed copy with this dtype.
    pub fn converted(&self, dtype: &Dtype) -> Checked<Self> {
        let py = dtype.py();
        let copy = self.bind(py).call_method1(intern!(py, "astype"), (dtype, "C"))?;
        Self::new(copy.cast_into().map_err(PyErr::from)?)
    }

    pub fn copy(&self, py: Python) -> Checked<Self> {
        self.converted(&self.bind(py).dtype())
    }

    /// Whether kernels can work on its elements where they lie.
    #[inline]
    pub fn is_computable(&self, py: Python) -> bool {
        let in_place = self.flags & flags::NPY_ARRAY_ALIGNED != 0;
        in_place
            && (is_number(self.element)
                || self.bind(py).dtype().is_native_byteorder() != Some(false))
    }

    /// An aligned, packed copy in this machine's byte order.
    pub fn native_copy(&self, py: Python) -> Checked<Self> {
        let dtype = self.bind(py).dtype();
        if dtype.is_native_byteorder() != Some(false) {
            return self.converted(&dtype);
        }
        self.converted(
            &dtype.call_method1("newbyteorder", ("=",))?.cast_into().map_err(PyErr::from)?,
        )
    }

    /// Whether both have the same elements at the same indices.
    #[inline]
    pub fn coincides(&self, other: &Self) -> bool {
        self.start == other.start && self.shape == other.shape && self.strides == other.strides
    }

    /// Whether one begins before the other ends.
    #[inline]
    pub fn may_overlap(&self, other: &Self) -> bool {
        let (own, other) = (self.span(), other.span());
        own.start.max(other.start) < own.end.min(other.end)
    }

    /// The addresses from its lowest byte to its highest.
    #[inline]
    pub fn span(&self) -> Range<usize> {
        let start = self.start.addr();
        if self.strides.is_empty() {
            return start..start + self.bytes();
        }
        let reaches =
            self.shape.iter().zip(&self.strides).map(|(&n, &step)| (n as isize - 1) * step);
        reaches.fold(start..start + self.element.size, |span, reach| {
            span.start.wrapping_add_signed(reach.min(0))..span.end.wrapping_add_signed(reach.max(0))
        })
    }

    /// False only if each axis steps over all that the narrower ones cover, as in any slice.
    fn overlaps_itself(&self) -> bool {
        let steps = self.strides.iter().map(|stride| stride.unsigned_abs());
        let mut axes: SmallVec<[_; 4]> =
            steps.zip(&self.shape).filter(|axis| *axis.1 > 1).collect();
        axes.sort_unstable();
        let widen = |covered: usize, (step, extent): (usize, &usize)| {
            (step >= covered).then(|| covered.saturating_add(step.saturating_mul(extent - 1)))
        };
        axes.into_iter().try_fold(self.element.size, widen).is_none()
    }
}

/// NumPy's own description of an array, and its dtype. Running any Python code may change them.
#[inline(always)]
pub fn fields<'a, 'py>(
    array: &'a NumPy<'py>,
) -> (&'a npyffi::PyArrayObject_fields, Borrowed<'a, 'py, PyArrayDescr>) {
    // SAFETY: it is an array, and so has these fields and a dtype.
    unsafe {
        let fields = &(*array.as_array_ptr()).fields;
        (fields, Borrowed::from_ptr(array.py(), fields.descr.cast()).cast_unchecked())
    }
}

#[inline]
pub fn is_number(element: ElementType) -> bool {
    use Kind::*;
    matches!(element.kind, Bool | Signed | Unsigned | Float | BrainFloat | Complex)
}

/// The object's own memory as an array, if it offers that.
fn borrow<'py>(object: &Bound<'py, PyAny>) -> Checked<Option<NumPy<'py>>> {
    let py = object.py();
    if let Ok(array) = object.cast::<PyUntypedArray>() {
        if array.hasattr(intern!(py, "_mask"))? {
            return Err(fault!("its array has a mask, which would be lost; fill it first"));
        }
        return Ok(Some(array.clone()));
    }
    // SAFETY: the lock is held, and NumPy's types live for ever.
    let (is_scalar, has_buffer) = unsafe {
        let scalar = npyffi::get_type_object(py, NpyTypes::PyGenericArrType_Type);
        let object = object.as_ptr();
        (ffi::PyObject_TypeCheck(object, scalar) != 0, ffi::PyObject_CheckBuffer(object) != 0)
    };
    if is_scalar {
        return Ok(None);
    }
    match has_buffer.then(|| PyMemoryView::from(object)) {
        Some(Ok(memory)) => as_array(&memory).map(Some),
        // No buffer can describe bfloat16.
        _ if object.hasattr(intern!(py, "__dlpack__"))? => dlpack::import(object).map(Some),
        Some(Err(cause)) => Err(cause.into()),
        None => Ok(None),
    }
}

fn convert<'py>(object: &Bound<'py, PyAny>) -> Checked<NumPy<'py>> {
    let dtype = |number| dtype::builtin(object.py(), number);
    if let Ok(number) = object.cast_exact::<PyFloat>() {
        Ok(from_bytes(dtype(NPY_TYPES::NPY_DOUBLE), &[], &number.value().to_ne_bytes())?)
    } else if object.is_instance_of::<PyInt>() && !object.is_instance_of::<PyBool>() {
        let number = arguments::integer("number", Some(object))?;
        Ok(from_bytes(numpy::dtype::<i64>(object.py()), &[], &number.to_ne_bytes())?)
    } else {
        borrow(object)?.map_or_else(|| as_array(object), Ok)
    }
}

/// As `numpy.asarray`.
fn as_array<'py>(object: &Bound<'py, PyAny>) -> Checked<NumPy<'py>> {
    let py = object.py();
    // SAFETY: it gives a new reference to an array, or raises.
    unsafe {
        let array =
            PY_ARRAY_API.PyArray_FromAny(py, object.as_ptr(), null_mut(), 0, 0, 0, null_mut());
        let array = Bound::from_owned_ptr_or_err(py, array);
        Ok(array.map_err(|cause| Fault::during("it has no array", cause))?.cast_into_unchecked())
    }
}

/// # Safety
///
/// As for `PyArray_NewFromDescr`.
#[inline]
unsafe fn create<'py>(
    dtype: Dtype<'py>,
    shape: &[usize],
    strides: Option<&[isize]>,
    data: *mut u8,
    flags: i32,
) -> PyResult<NumPy<'py>> {
    let (py, strides) = (dtype.py(), strides.map_or(null_mut(), |s| s.as_ptr().cast_mut()));
    // SAFETY: the caller's promise. It takes the reference to the dtype, and only reads the layout.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            dtype.into_ptr().cast(),
            shape.len() as i32,
            shape.as_ptr().cast_mut().cast(),
            strides,
            data.cast(),
            flags,
            null_mut(),
        );
        Ok(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked())
    }
}

#[inline]
pub fn empty<'py>(dtype: Dtype<'py>, shape: &[usize], by_columns: bool) -> PyResult<NumPy<'py>> {
    // SAFETY: NumPy allocates the memory.
    unsafe { create(dtype, shape, None, null_mut(), by_columns.into()) }
}

/// A new array with a copy of `bytes`, which fill it.
#[inline]
pub fn from_bytes<'py>(dtype: Dtype<'py>, shape: &[usize], bytes: &[u8]) -> PyResult<NumPy<'py>> {
    assert_eq!(shape.iter().product::<usize>() * dtype.itemsize(), bytes.len());
    let array = empty(dtype, shape, false)?;
    // SAFETY: the array is new, packed, and that long.
    unsafe {
        let start = (*array.as_array_ptr()).fields.data.cast::<u8>();
        start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
    }
    Ok(array)
}

/// Keeps the memory of an array that NumPy did not allocate.
#[pyclass(frozen, module = "rankwise._native")]
pub struct Memory(#[expect(dead_code)] Box<dyn Send + Sync>);

/// Where the elements of an array that NumPy did not allocate lie.
pub struct Place<'a> {
    pub start: *mut u8,
    pub shape: &'a [usize],
    /// In bytes. `None` for row-major order with no gaps.
    pub strides: Option<&'a [isize]>,
    pub writable: bool,
}

impl<'a> Place<'a> {
    pub fn packed(start: *mut u8, shape: &'a [usize]) -> Self {
        Self { start, shape, strides: None, writable: true }
    }

    /// # Safety
    ///
    /// The place holds elements of `dtype` for as long as `owner` lives.
    pub unsafe fn wrap<'py>(
        self,
        dtype: Dtype<'py>,
        owner: impl Send + Sync + 'static,
    ) -> PyResult<NumPy<'py>> {
        let (py, Self { start, shape, strides, writable }) = (dtype.py(), self);
        let owner = Bound::new(py, Memory(Box::new(owner)))?;
        let flags = if writable { flags::NPY_ARRAY_WRITEABLE } else { 0 };
        // SAFETY: the caller's promise. The array takes the reference to its owner.
        unsafe {
            let array = create(dtype, shape, strides, start, flags)?;
            match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_array_ptr(), owner.into_ptr()) {
                0 => Ok(array),
                _ => Err(PyErr::fetch(py)),
            }
        }
    }
}

/// A new array of `element`s as the user gets it: a NumPy scalar if it has no axes.
#[inline]
pub fn present(array: NumPy<'_>, element: ElementType) -> PyResult<Bound<'_, PyAny>> {
    let py = array.py();
    if element == dtype::BFLOAT16 {
        dtype::helper(py)?.call_method1(intern!(py, "present_bfloat16"), (array,))
    } else if array.ndim() == 0 {
        // SAFETY: it takes the reference to the array, and gives a new one or raises.
        unsafe {
            Bound::from_owned_ptr_or_err(
                py,
                PY_ARRAY_API.PyArray_Return(py, array.into_ptr().cast()),
            )
        }
    } else {
        Ok(array.into_any())
    }
}
