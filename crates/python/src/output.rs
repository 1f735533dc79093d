//! Where a call's result goes: into the user's `out`, or into a new array.

use crate::array::{self, Array, NumPy, Place};
use crate::dtype::{self, Dtype};
use crate::errors::{Checked, fault};
use crate::gil;
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use rankwise::raw::{Destination, ElementType, Resize, View};
use smallvec::SmallVec;

/// A result of up to this size is copied into memory of NumPy's own.
const COPIED_BYTES: usize = 4 << 10;

pub const BYTE: ElementType = ElementType { kind: rankwise::raw::Kind::Unsigned, size: 1 };

/// Room for a result whose shape the peers decide. It needs no lock of Python's.
#[derive(Default)]
pub struct Storage {
    bytes: Vec<u8>,
    shape: SmallVec<[usize; 4]>,
    element: Option<ElementType>,
    /// Whether it takes an array of any type, but no pickle.
    open: bool,
}

impl Resize for Storage {
    fn resize(&mut self, shape: &[usize], element: ElementType) -> Option<View<'_>> {
        let bytes = shape.iter().try_fold(element.size, |bytes, &n| bytes.checked_mul(n))?;
        gil::release_for(bytes);
        reserve(&mut self.bytes, bytes)?;
        (self.shape, self.element) = (SmallVec::from_slice(shape), Some(element));
        Some(View::packed(self.bytes.as_mut_ptr(), &self.shape))
    }

    fn takes_any_element(&self) -> bool {
        self.open
    }
}

/// Makes room for `more` bytes. As NumPy does, it asks for huge pages.
pub fn reserve(bytes: &mut Vec<u8>, more: usize) -> Option<()> {
    if bytes.capacity() - bytes.len() < more {
        bytes.try_reserve(more).ok()?;
        rankwise::raw::prefer_huge_pages(bytes);
    }
    Some(())
}

impl Storage {
    /// Room for a list of bytes that is likely to be `guess` long. The call is quicker if it is.
    #[inline]
    pub fn expecting(&mut self, guess: usize) -> Destination<'_> {
        let Some(_) = self.resize(&[guess], BYTE) else { return Destination::fresh(Some(1), self) };
        Destination::resizable(View::list(self.bytes.as_mut_ptr(), guess), Some(1), self)
    }

    /// # Safety
    ///
    /// A call has succeeded with this as its output.
    pub unsafe fn take(&mut self) -> Vec<u8> {
        let size = self.element.map_or(0, |element| element.size);
        // SAFETY: `resize` made the room, and the call filled it.
        unsafe { self.bytes.set_len(self.shape.iter().fold(size, |bytes, n| bytes * n)) };
        std::mem::take(&mut self.bytes)
    }

    /// # Safety
    ///
    /// As for [`Storage::take`], and `dtype` is that of its elements.
    unsafe fn into_array(mut self, dtype: Dtype<'_>) -> PyResult<NumPy<'_>> {
        // SAFETY: the caller's promise, and a vector's memory does not move with it.
        unsafe {
            let mut bytes = self.take();
            match bytes.len() {
                0..=COPIED_BYTES => array::from_bytes(dtype, &self.shape, &bytes),
                _ => Place::packed(bytes.as_mut_ptr(), &self.shape).wrap(dtype, bytes),
            }
        }
    }
}

/// The output of a dry call, which learns only what the result would be like.
#[derive(Default)]
pub struct Outline {
    pub shape: Vec<usize>,
    pub element: Option<ElementType>,
}

impl Resize for Outline {
    fn resize(&mut self, shape: &[usize], element: ElementType) -> Option<View<'_>> {
        (self.shape, self.element) = (shape.into(), Some(element));
        Some(View::packed(std::ptr::dangling(), &self.shape))
    }
}

/// An array that the core writes.
pub struct Target {
    pub array: Array,
    /// The array that this one stands in for, and is copied to afterwards.
    original: Option<Py<PyUntypedArray>>,
}

impl Target {
    /// `computes` says whether a kernel is to work on it.
    #[inline]
    pub fn new(py: Python, array: Array, computes: bool) -> Checked<Self> {
        // In a view of some of a structure's fields, the gaps hold the others.
        let has_gaps = || {
            let dtype = array.bind(py).dtype();
            let ask = || dtype::helper(py)?.call_method1(intern!(py, "has_gaps"), (&dtype,));
            PyResult::Ok(dtype.has_fields() && ask()?.is_truthy()?)
        };
        if (computes && !array.is_computable(py))
            || (!array::is_number(array.element) && has_gaps()?)
        {
            let copy = if computes { array.native_copy(py) } else { array.copy(py) }?;
            return Ok(Self::standing_in(py, copy, array));
        }
        Ok(Self { array, original: None })
    }

    pub fn standing_in(py: Python, array: Array, original: Array) -> Self {
        Self { array, original: Some(original.into_numpy(py).unbind()) }
    }

    /// Once the call has succeeded, gives the array with the result in it.
    #[inline]
    pub fn finish(self, py: Python<'_>) -> PyResult<NumPy<'_>> {
        let written = self.array.into_numpy(py);
        let Some(original) = self.original else { return Ok(written) };
        original.bind(py).set_item(py.Ellipsis(), written).map(|()| original.into_bound(py))
    }
}

#[derive(Default)]
pub enum Output {
    /// This rank gets no result.
    #[default]
    Nothing,
    /// The user's `out`.
    Given(Target, Py<PyAny>),
    New(Target),
    /// With the dtype that the result is to have, if this rank has a say in it.
    Open(Storage, Option<Py<PyArrayDescr>>),
}

impl Output {
    #[inline]
    pub fn given(out: &Bound<PyAny>, computes: bool) -> Checked<Self> {
        let target = Target::new(out.py(), Array::output("out", out)?, computes)?;
        Ok(Self::Given(target, out.clone().unbind()))
    }

    pub fn open(dtype: Option<Dtype>) -> Self {
        Self::Open(Storage { open: true, ..Storage::default() }, dtype.map(Bound::unbind))
    }

    pub fn given_or_open(out: Option<&Bound<PyAny>>) -> Checked<Self> {
        out.map_or_else(|| Ok(Self::open(None)), |out| Self::given(out, false))
    }

    #[inline]
    pub fn array(&self) -> Option<&Array> {
        match self {
            Self::Given(target, _) | Self::New(target) => Some(&target.array),
            _ => None,
        }
    }

    #[inline]
    pub fn element(&self) -> Option<ElementType> {
        self.array().map(|array| array.element)
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.array().map_or(0, Array::bytes)
    }

    #[inline]
    pub fn destination(&mut self) -> Destination<'_> {
        match self {
            Self::Nothing => Destination::default(),
            Self::Given(target, _) | Self::New(target) => Destination::fixed(target.array.view()),
            Self::Open(storage, _) => Destination::fresh(None, storage),
        }
    }

    /// Checks that the user's `out` can take elements of `input`'s type.
    #[inline]
    pub fn check_type(&self, py: Python, input: &Array) -> Checked<()> {
        match self.array().filter(|out| out.element != input.element) {
            None => Ok(()),
            Some(out) => {
                let [out, input] = [out, input].map(|array| array.bind(py).dtype());
                Err(fault!("its out has dtype {out}, but its array has {input}"))
            }
        }
    }

    /// [`Output::check_type`], and then [`Output::protect`].
    #[inline]
    pub fn accept(&self, py: Python, input: &mut Array, works_in_place: bool) -> Checked<()> {
        self.check_type(py, input).and_then(|()| self.protect(py, input, works_in_place))
    }

    /// Copies `input` if the call could overwrite it before reading it.
    #[inline]
    pub fn protect(&self, py: Python, input: &mut Array, works_in_place: bool) -> Checked<()> {
        if let Self::Given(Target { array: out, .. }, _) = self
            && !(works_in_place && out.coincides(input))
            && out.may_overlap(input)
        {
            *input = input.copy(py)?;
        }
        Ok(())
    }

    /// What the call returns.
    ///
    /// # Safety
    ///
    /// A call has succeeded with this as its output.
    #[inline]
    pub unsafe fn finish(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        match self {
            Self::Nothing => Ok(py.None().into_bound(py)),
            Self::Given(target, out) => target.finish(py).map(|_| out.into_bound(py)),
            Self::New(target) => {
                let element = target.array.element;
                array::present(target.finish(py)?, element)
            }
            Self::Open(storage, wanted) => {
                let element = storage.element.expect("the call has sized it");
                let wanted = wanted.map(|dtype| dtype.into_bound(py));
                // A reduction works in this machine's byte order, whichever its input has.
                let fits = |dtype: &&Dtype| dtype::element(dtype).is_ok_and(|own| own == element);
                let array = match wanted.as_ref().filter(fits) {
                    // SAFETY: the caller's promise.
                    Some(dtype) => unsafe { storage.into_array(dtype.clone()) }?,
                    None => {
                        // SAFETY: as above.
                        let array = unsafe { storage.into_array(dtype::of(py, element)?) }?;
                        match wanted {
                            Some(dtype) => array.call_method1("astype", (dtype,))?.cast_into()?,
                            None => array,
                        }
                    }
                };
                array::present(array, element)
            }
        }
    }
}
