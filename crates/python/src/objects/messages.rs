//! Objects between two ranks.

use super::Outgoing;
use super::parcel::Opened;
use crate::arguments::Argument;
use crate::gil;
use crate::messages::{address, origin, receipt};
use crate::output::Storage;
use crate::pending::{Pending, Started};
use crate::world::World;
use pyo3::prelude::*;
use rankwise::raw::{Destination, View};

impl World {
    fn outgoing(
        &self,
        obj: &Bound<PyAny>,
        to: &Bound<PyAny>,
        tag: Argument,
    ) -> PyResult<(Vec<u8>, usize, u32)> {
        let (to, tag) = self.alone(obj.py(), "send", address("destination", to, tag))?;
        Ok((self.alone(obj.py(), "send", Outgoing::one(obj))?.bytes, to, tag))
    }

    /// # Safety
    ///
    /// A receive from `sender` has succeeded with `storage` as its output.
    unsafe fn incoming<'py>(
        &self,
        py: Python<'py>,
        storage: &mut Storage,
        sender: usize,
    ) -> PyResult<Bound<'py, PyAny>> {
        // SAFETY: the caller's promise.
        let mut parcel = Opened::new(py, unsafe { storage.take() });
        parcel.unpack().map_err(|cause| self.cannot_unpickle(py, sender, cause))
    }

    fn receive_object_from<'py>(
        &self,
        py: Python<'py>,
        source: Argument,
        tag: Argument,
    ) -> PyResult<Bound<'py, PyAny>> {
        let ((source, tag), mut storage) =
            (self.alone(py, "receive", origin(source, tag))?, Storage::default());
        // SAFETY: the storage is this call's own, and is read only if that succeeds.
        unsafe {
            let output = (Destination::fresh(Some(1), &mut storage), None);
            let sender = gil::call(py, || self.core().receive_untyped(output, source, tag))?;
            receipt(self.incoming(py, &mut storage, sender)?, source, sender)
        }
    }
}

#[pymethods]
impl World {
    /// `send` for any object that `pickle` takes.
    #[pyo3(signature = (obj, to, tag = None), text_signature = "($self, obj, to, tag=0)")]
    fn send_object(&self, obj: &Bound<PyAny>, to: &Bound<PyAny>, tag: Argument) -> PyResult<()> {
        let (bytes, to, tag) = self.outgoing(obj, to, tag)?;
        gil::call(obj.py(), || {
            gil::release_for(bytes.len());
            // SAFETY: the bytes are this call's own.
            unsafe {
                self.core().send_untyped((View::list(bytes.as_ptr(), bytes.len()), None), to, tag)
            }
        })
    }

    /// Starts `send_object`, and gives a `Pending` for its end. The object is pickled at once.
    #[pyo3(signature = (obj, to, tag = None), text_signature = "($self, obj, to, tag=0)")]
    fn start_send_object(
        &self,
        obj: &Bound<PyAny>,
        to: &Bound<PyAny>,
        tag: Argument,
    ) -> PyResult<Pending> {
        let (bytes, to, tag) = self.outgoing(obj, to, tag)?;
        let started = Started::new(obj.py(), bytes);
        // SAFETY: the bytes are this call's own.
        let pending = gil::call(obj.py(), || unsafe {
            self.core().start_send_untyped(
                started,
                |started| {
                    let (bytes, site) = started.read();
                    ((View::list(bytes.as_ptr(), bytes.len()), None), site)
                },
                to,
                tag,
            )
        })?;
        Ok(Pending::of_nothing(pending))
    }

    /// Receives what `send_object` sent.
    #[pyo3(signature = (source, tag = None), text_signature = "($self, source, tag=0)")]
    fn receive_object<'py>(
        &self,
        source: &Bound<'py, PyAny>,
        tag: Argument,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.receive_object_from(source.py(), Some(source), tag)
    }

    /// `receive_object` from whichever rank has sent one with `tag`. Gives it and its sender.
    #[pyo3(signature = (tag = None), text_signature = "($self, tag=0)")]
    fn receive_any_object<'py>(
        &self,
        py: Python<'py>,
        tag: Argument,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.receive_object_from(py, None, tag)
    }

    /// Starts `receive_object`, and gives a `Pending` for its result.
    #[pyo3(signature = (source, tag = None), text_signature = "($self, source, tag=0)")]
    fn start_receive_object(
        this: Py<Self>,
        source: &Bound<PyAny>,
        tag: Argument,
    ) -> PyResult<Pending> {
        let (py, world) = (source.py(), this.get());
        let (source, tag) = world.alone(py, "receive", address("source", source, tag))?;
        let started = Started::new(py, Storage::default());
        // SAFETY: the storage is this call's own.
        let pending = gil::call(py, || unsafe {
            world.core().start_receive_untyped(
                started,
                |started| {
                    let (storage, site) = started.parts();
                    ((Destination::fresh(Some(1), storage), None), site)
                },
                Some(source),
                tag,
            )
        })?;
        // SAFETY: it has succeeded.
        Ok(Pending::new(pending, None, move |py, (mut started, sender)| unsafe {
            this.get().incoming(py, started.parts().0, sender)
        }))
    }
}
