//! Arrays between two ranks.

use crate::arguments::{self, Argument};
use crate::array::Array;
use crate::errors::Checked;
use crate::express::Plain;
use crate::output::{BYTE, Output};
use crate::pending::{Pending, Started};
use crate::world::World;
use crate::{dtype, gil};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rankwise::raw::{Destination, ElementType, View};

/// The other rank of a message, and its tag.
pub fn address(name: &str, peer: &Bound<PyAny>, tag: Argument) -> Checked<(usize, u32)> {
    Ok((arguments::count(name, Some(peer))?, arguments::tag(tag)?))
}

/// The same for a receive, which is from any rank if it has no source.
pub fn origin(source: Argument, tag: Argument) -> Checked<(Option<usize>, u32)> {
    let source = source.map(|source| arguments::count("source", Some(source))).transpose()?;
    Ok((source, arguments::tag(tag)?))
}

/// What a receive returns: with the sender, if it has named no source.
pub fn receipt(
    message: Bound<'_, PyAny>,
    source: Option<usize>,
    sender: usize,
) -> PyResult<Bound<'_, PyAny>> {
    let py = message.py();
    if source.is_some() { Ok(message) } else { (message, sender).into_bound_py_any(py) }
}

#[inline]
fn expecting(output: &mut Output) -> (Destination<'_>, Option<ElementType>) {
    // An open output takes any type, whichever this is.
    let element = output.element().unwrap_or(BYTE);
    (output.destination(), Some(element))
}

impl World {
    fn receive_from<'py>(
        &self,
        py: Python<'py>,
        source: Argument,
        tag: Argument,
        out: Argument,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (source, tag) = self.alone(py, "receive", origin(source, tag))?;
        if let Some((out, plain)) = out.and_then(|out| Some((out, Plain::output(out)?))) {
            let output = (Destination::fixed(plain.view()), Some(plain.element));
            // SAFETY: the array has been checked, and the caller keeps it.
            let sender = gil::call(py, || unsafe {
                gil::release_for(plain.bytes);
                self.core().receive_untyped(output, source, tag)
            })?;
            return receipt(out.clone().unbind().into_bound(py), source, sender);
        }
        let mut output = self.alone(py, "receive", Output::given_or_open(out))?;
        let sender = gil::call(py, || {
            gil::release_for(output.bytes());
            // SAFETY: the output has been checked, and is kept.
            unsafe { self.core().receive_untyped(expecting(&mut output), source, tag) }
        })?;
        // SAFETY: it has succeeded.
        receipt(unsafe { output.finish(py) }?, source, sender)
    }

    fn start_receive_from(
        &self,
        py: Python,
        source: Argument,
        tag: Argument,
        out: Argument,
    ) -> PyResult<Pending> {
        let (source, tag) = self.alone(py, "receive", origin(source, tag))?;
        let started = Started::new(py, self.alone(py, "receive", Output::given_or_open(out))?);
        // SAFETY: the output has been checked, and is kept.
        let pending = gil::call(py, || unsafe {
            self.core().start_receive_untyped(
                started,
                |started| {
                    let (output, site) = started.parts();
                    (expecting(output), site)
                },
                source,
                tag,
            )
        })?;
        Ok(Pending::new(pending, None, move |py, (mut started, sender)| {
            // SAFETY: it has succeeded.
            receipt(unsafe { std::mem::take(started.parts().0).finish(py) }?, source, sender)
        }))
    }
}

#[pymethods]
impl World {
    /// Sends an array to rank `to`, which may be this one.
    ///
    /// It returns once the array has been copied, so two ranks may both send first. Messages with
    /// the same sender and tag arrive in order.
    #[pyo3(signature = (a, to, tag = None), text_signature = "($self, a, to, tag=0)")]
    fn send(&self, py: Python, a: &Bound<PyAny>, to: &Bound<PyAny>, tag: Argument) -> PyResult<()> {
        let (to, tag) = self.alone(py, "send", address("destination", to, tag))?;
        let send = |view: View, element, bytes| {
            // SAFETY: the array is kept.
            gil::call(py, || unsafe {
                gil::release_for(bytes);
                self.core().send_untyped((view, Some(element)), to, tag)
            })
        };
        if let Some(input) = Plain::input(a) {
            return send(input.view(), input.element, input.bytes);
        }
        let input = self.alone(py, "send", Array::input(a))?;
        send(input.view(), input.element, input.bytes())
    }

    /// Starts `send`, and gives a `Pending` for its end.
    #[pyo3(signature = (a, to, tag = None), text_signature = "($self, a, to, tag=0)")]
    fn start_send(
        &self,
        py: Python,
        a: &Bound<PyAny>,
        to: &Bound<PyAny>,
        tag: Argument,
    ) -> PyResult<Pending> {
        let (to, tag) = self.alone(py, "send", address("destination", to, tag))?;
        let started = Started::new(py, self.alone(py, "send", Array::input(a))?);
        // SAFETY: the array is kept.
        let pending = gil::call(py, || unsafe {
            self.core().start_send_untyped(
                started,
                |started| {
                    let (input, site) = started.read();
                    ((input.view(), Some(input.element)), site)
                },
                to,
                tag,
            )
        })?;
        Ok(Pending::of_nothing(pending))
    }

    /// Receives an array from rank `source`: a new one, or into `out`, which must have the shape
    /// and dtype that were sent.
    #[pyo3(signature = (source, tag = None, out = None), text_signature = "($self, source, tag=0, out=None)")]
    fn receive<'py>(
        &self,
        source: &Bound<'py, PyAny>,
        tag: Argument,
        out: Argument,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.receive_from(source.py(), Some(source), tag, out)
    }

    /// Starts `receive`, and gives a `Pending` for its result.
    #[pyo3(signature = (source, tag = None, out = None), text_signature = "($self, source, tag=0, out=None)")]
    fn start_receive(
        &self,
        source: &Bound<PyAny>,
        tag: Argument,
        out: Argument,
    ) -> PyResult<Pending> {
        self.start_receive_from(source.py(), Some(source), tag, out)
    }

    /// `receive` from whichever rank has sent a message with `tag`. Gives the array and its sender.
    #[pyo3(signature = (tag = None, out = None), text_signature = "($self, tag=0, out=None)")]
    fn receive_any<'py>(
        &self,
        py: Python<'py>,
        tag: Argument,
        out: Argument,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.receive_from(py, None, tag, out)
    }

    /// Starts `receive_any`, and gives a `Pending` for its result.
    #[pyo3(signature = (tag = None, out = None), text_signature = "($self, tag=0, out=None)")]
    fn start_receive_any(&self, py: Python, tag: Argument, out: Argument) -> PyResult<Pending> {
        self.start_receive_from(py, None, tag, out)
    }

    /// Sends `a` to rank `to` while it receives from rank `source`, and gives what it receives.
    #[pyo3(signature = (a, to, source, tag = None, out = None), text_signature = "($self, a, to, source, tag=0, out=None)")]
    fn send_receive<'py>(
        &self,
        a: &Bound<'py, PyAny>,
        to: &Bound<PyAny>,
        source: &Bound<PyAny>,
        tag: Argument,
        out: Argument,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = a.py();
        let (to, tag) = self.alone(py, "send", address("destination", to, tag))?;
        let source = self.alone(py, "receive", arguments::count("source", Some(source)))?;
        let exchange = |input: (View, _), output: (Destination, _), bytes| {
            // SAFETY: the arrays have been checked, lie apart, and are kept.
            gil::call(py, || unsafe {
                gil::release_for(bytes);
                self.core().send_receive_untyped(input, to, output, source, tag)
            })
        };
        if let Some(out) = out
            && let (Some(input), Some(output)) = (Plain::input(a), Plain::output(out))
            && output.lies_apart_from(&input)
        {
            let into = (Destination::fixed(output.view()), Some(output.element));
            exchange((input.view(), Some(input.element)), into, input.bytes.max(output.bytes))?;
            return Ok(out.clone().unbind().into_bound(py));
        }
        let check = || {
            let (mut input, output) = (Array::input(a)?, Output::given_or_open(out)?);
            output.protect(py, &mut input, false).map(|()| (input, output))
        };
        let (input, mut output) = self.alone(py, "send_receive", check())?;
        let bytes = input.bytes().max(output.bytes());
        exchange((input.view(), Some(input.element)), expecting(&mut output), bytes)?;
        // SAFETY: it has succeeded.
        unsafe { output.finish(py) }
    }

    /// Waits for a message with `tag` from `source`, or from any rank if that is None, and tells of
    /// it without receiving it.
    #[pyo3(signature = (source = None, tag = None), text_signature = "($self, source=None, tag=0)")]
    fn probe(&self, py: Python, source: Argument, tag: Argument) -> PyResult<Envelope> {
        let (source, tag) = self.alone(py, "probe", origin(source, tag))?;
        gil::call(py, || self.core().probe(source, tag)).map(Envelope)
    }

    /// `probe` without waiting: None if there is no such message yet.
    #[pyo3(signature = (source = None, tag = None), text_signature = "($self, source=None, tag=0)")]
    fn try_probe(&self, py: Python, source: Argument, tag: Argument) -> PyResult<Option<Envelope>> {
        let (source, tag) = self.alone(py, "probe", origin(source, tag))?;
        Ok(gil::call(py, || self.core().try_probe(source, tag))?.map(Envelope))
    }
}

/// What `World.probe` tells of a message.
#[pyclass(frozen, module = "rankwise")]
pub struct Envelope(rankwise::Envelope);

#[pymethods]
impl Envelope {
    /// The rank that sent it.
    #[getter]
    fn sender(&self) -> usize {
        self.0.sender()
    }

    /// The array's shape, or None if the message is an object.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        self.0.shape().map(|shape| PyTuple::new(py, shape)).transpose()
    }

    /// The array's dtype, or None if the message is an object.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Option<dtype::Dtype<'py>>> {
        self.0.element().map(|element| dtype::of(py, element)).transpose()
    }

    /// The size of its data.
    #[getter]
    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    fn __repr__(&self) -> String {
        format!("<rankwise.Envelope: {} from rank {}>", self.0, self.0.sender())
    }
}
