//! Reads the small arguments of calls. A wrong one is a [`Fault`](crate::errors::Fault).

use crate::errors::{Checked, fault};
use pyo3::prelude::*;

/// An argument as it was passed. `None` stands for its default.
pub type Argument<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

/// As `repr` does, but short, and without failing.
pub fn show(value: &Bound<PyAny>) -> String {
    const SHOWN: usize = 80;
    let text = value.repr().map_or("an object".into(), |text| text.to_string());
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{}..", &text[..end]),
        None => text,
    }
}

/// Zero by default.
#[inline]
pub fn integer(name: &str, value: Argument) -> Checked<i64> {
    value.map_or(Ok(0), |value| {
        value.extract().map_err(|_| fault!("its {name} is {}, not a 64-bit integer", show(value)))
    })
}

#[inline]
pub fn count(name: &str, value: Argument) -> Checked<usize> {
    let value = integer(name, value)?;
    value.try_into().map_err(|_| fault!("its {name} is {value}, which is negative"))
}

pub fn counts(name: &str, values: &Bound<PyAny>) -> Checked<Vec<usize>> {
    values.try_iter()?.map(|value| count(name, Some(&value?))).collect()
}

/// A sequence of counts, or one alone.
pub fn shape(name: &str, values: &Bound<PyAny>) -> Checked<Vec<usize>> {
    match values.try_iter() {
        Ok(_) => counts(name, values),
        Err(_) => Ok(vec![count(name, Some(values))?]),
    }
}

#[inline]
pub fn tag(value: Argument) -> Checked<u32> {
    let tag = integer("tag", value)?;
    tag.try_into().map_err(|_| fault!("its tag is {tag}, but tags run from 0 to {}", u32::MAX))
}

/// An axis of an array with `ndim` axes, which counts from the last if it is negative.
#[inline]
pub fn axis(value: Argument, ndim: Option<usize>) -> Checked<usize> {
    let axis = integer("axis", value)?;
    usize::try_from(axis).or_else(|_| {
        let ndim =
            ndim.ok_or_else(|| fault!("it has no array from whose end to count axis {axis}"))?;
        ndim.checked_add_signed(axis as isize)
            .ok_or_else(|| fault!("its array has no axis {axis}, as it has {ndim} axes"))
    })
}

/// A name as people type it: in any case, and with or without a break between its words.
pub fn word(text: &str) -> String {
    text.to_lowercase().replace(|c: char| c.is_whitespace() || "_-".contains(c), "")
}
