//! Collectives and messages on any objects that `pickle` takes. They travel as a [`parcel`].
//!
//! A rank unpickles even what it has sent itself, so every rank has the same, and none an alias.

mod express;
mod messages;
mod parcel;
mod reducing;

use crate::arguments::{self, Argument};
use crate::call::execute;
use crate::errors::{Checked, Fault, fault};
use crate::output::{BYTE, Storage};
use crate::world::World;
use parcel::{Opened, pack};
use pyo3::prelude::*;
use pyo3::types::PyList;
use rankwise::ErrorKind;
use rankwise::raw::{Collective, Destination, Operation, Request, Site, View};
use smallvec::SmallVec;

/// Up to this size it pays to guess that all ranks' parcels are equally long.
const GUESSED_BYTES: usize = 4 << 10;

/// What a rank sends.
#[derive(Default)]
struct Outgoing {
    bytes: Vec<u8>,
    /// Of the object for each rank, if they get different ones.
    lengths: Vec<usize>,
}

impl Outgoing {
    #[inline]
    fn one(object: &Bound<PyAny>) -> Checked<Self> {
        let mut bytes = Vec::new();
        pack(object, &mut bytes).map(|_| Self { bytes, lengths: Vec::new() })
    }

    fn for_each_rank(objects: Argument, size: usize) -> Checked<Self> {
        let objects = objects.ok_or_else(|| fault!("it has no objects to send"))?;
        let objects = objects.try_iter()?.take(size + 1).collect::<PyResult<Vec<_>>>()?;
        if objects.len() != size {
            let count =
                if objects.len() > size { "more".into() } else { objects.len().to_string() };
            return Err(fault!(
                "it needs an object for each of the {size} ranks, but gives {count}"
            ));
        }
        let mut bytes = Vec::new();
        let lengths =
            objects.iter().map(|object| pack(object, &mut bytes)).collect::<Checked<_>>()?;
        Ok(Self { bytes, lengths })
    }
}

impl World {
    /// Moves the parcels that `outgoing` makes. Gives what arrives, on a rank that gets anything.
    #[inline]
    fn ship<'py>(
        &self,
        py: Python<'py>,
        (operation, collective): (Operation, Collective),
        root: Argument,
        outgoing: impl FnOnce() -> Checked<Outgoing>,
    ) -> PyResult<Option<Arrived<'_, 'py>>> {
        let (rank, size) = (self.core().rank(), self.core().size());
        let root = self.agreed(py, operation, arguments::count("root", root))?;
        let sent =
            if collective.takes_from(rank, root) { outgoing() } else { Ok(Outgoing::default()) };
        let Outgoing { mut bytes, lengths } = self.agreed(py, operation, sent)?;
        let (input, mut storage) =
            (View::list(bytes.as_mut_ptr(), bytes.len()), Storage::default());
        let in_place = collective == Collective::Broadcast && rank == root;
        let output = match collective {
            _ if in_place => Destination::fixed(input),
            Collective::Gather | Collective::AllGather if bytes.len() <= GUESSED_BYTES => {
                storage.expecting(bytes.len() * size)
            }
            _ => Destination::fresh(Some(1), &mut storage),
        };
        let mut request = Request {
            operation,
            root,
            element: Some(BYTE),
            input: Some(input),
            output,
            chosen: collective.splits(),
            lengths: &lengths,
            ..Request::new(collective, Site::caller())
        };
        execute(py, self.core(), &mut request, bytes.len())?;
        Ok(collective.gives_to(rank, root).then(|| {
            // SAFETY: the call has succeeded, and has given this rank a result.
            let parcel = Opened::new(py, if in_place { bytes } else { unsafe { storage.take() } });
            Arrived { py, world: self, parcel, root }
        }))
    }

    /// The group fails, since this rank cannot go on as its peers do.
    #[cold]
    fn cannot_unpickle(&self, py: Python, sender: usize, cause: PyErr) -> PyErr {
        let fault = Fault::during(&format!("rank {sender}'s will not unpickle"), cause);
        self.give_up(py, ErrorKind::Mismatch, "receive an object", &fault)
    }
}

struct Arrived<'a, 'py> {
    py: Python<'py>,
    world: &'a World,
    parcel: Opened<'py>,
    root: usize,
}

impl<'py> Arrived<'_, 'py> {
    #[inline]
    fn next(&mut self, sender: usize) -> PyResult<Bound<'py, PyAny>> {
        self.parcel.unpack().map_err(|cause| self.world.cannot_unpickle(self.py, sender, cause))
    }

    fn roots(mut self) -> PyResult<Bound<'py, PyAny>> {
        self.next(self.root)
    }

    #[inline]
    fn all(mut self) -> PyResult<Bound<'py, PyList>> {
        let mut objects = SmallVec::<[_; 8]>::new();
        for sender in 0..self.world.core().size() {
            objects.push(self.next(sender)?);
        }
        PyList::new(self.py, objects)
    }
}

type Object<'py> = PyResult<Option<Bound<'py, PyAny>>>;
type Objects<'py> = PyResult<Option<Bound<'py, PyList>>>;

#[pymethods]
impl World {
    /// Gives every rank a copy of the root's object. The others' `obj` is ignored.
    #[pyo3(signature = (obj = None, root = None), text_signature = "($self, obj=None, root=0)")]
    fn broadcast_object<'py>(&self, py: Python<'py>, obj: Argument, root: Argument) -> Object<'py> {
        let outgoing = || Outgoing::one(obj.unwrap_or(py.None().bind(py)));
        let call = (Operation::BroadcastObject, Collective::Broadcast);
        self.ship(py, call, root, outgoing)?.map(Arrived::roots).transpose()
    }

    /// Gives each rank its own one of the root's `objects`.
    #[pyo3(signature = (objects = None, root = None), text_signature = "($self, objects=None, root=0)")]
    fn scatter_object<'py>(
        &self,
        py: Python<'py>,
        objects: Argument,
        root: Argument,
    ) -> Object<'py> {
        let outgoing = || Outgoing::for_each_rank(objects, self.core().size());
        let call = (Operation::ScatterObject, Collective::Scatter);
        self.ship(py, call, root, outgoing)?.map(Arrived::roots).transpose()
    }

    /// Gives the root a list of the ranks' objects, and the others None.
    #[pyo3(signature = (obj, root = None), text_signature = "($self, obj, root=0)")]
    fn gather_object<'py>(&self, obj: &Bound<'py, PyAny>, root: Argument) -> Objects<'py> {
        let call = (Operation::GatherObject, Collective::Gather);
        self.ship(obj.py(), call, root, || Outgoing::one(obj))?.map(Arrived::all).transpose()
    }

    /// Gives every rank a list of the ranks' objects.
    fn all_gather_object<'py>(&self, obj: &Bound<'py, PyAny>) -> Objects<'py> {
        let call = (Operation::AllGatherObject, Collective::AllGather);
        self.ship(obj.py(), call, None, || Outgoing::one(obj))?.map(Arrived::all).transpose()
    }

    /// Sends each rank its own one of `objects`, and gives a list of those that this rank is sent.
    fn all_to_all_object<'py>(&self, objects: &Bound<'py, PyAny>) -> Objects<'py> {
        let outgoing = || Outgoing::for_each_rank(Some(objects), self.core().size());
        let call = (Operation::AllToAllObject, Collective::AllToAll);
        self.ship(objects.py(), call, None, outgoing)?.map(Arrived::all).transpose()
    }
}
