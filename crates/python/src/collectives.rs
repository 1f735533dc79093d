//! The collectives on arrays, each in its blocking and its non-blocking form.

use crate::arguments::{self, Argument};
use crate::array::Array;
use crate::call::Arguments;
use crate::gil;
use crate::pending::{Pending, Started};
use crate::world::World;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rankwise::raw::{Collective, Operation, Request, Site};

/// Every argument is taken as it comes, so that a wrong one can fail the call on all ranks.
macro_rules! collectives {
    ($($(#[doc = $doc:literal])* $name:ident, $start:ident = $operation:ident as $collective:ident
        ($($argument:ident),*) $signature:literal;)*) => {
        #[pymethods]
        impl World {$(
            $(#[doc = $doc])*
            #[pyo3(signature = ($($argument = None),*), text_signature = $signature)]
            fn $name<'py>(&self, py: Python<'py>, $($argument: Option<&Bound<'py, PyAny>>),*) -> PyResult<Bound<'py, PyAny>> {
                let given = Arguments { $($argument,)* ..Arguments::default() };
                let call = (Operation::$operation, Collective::$collective);
                self.express(call, &given).unwrap_or_else(|| self.collective(py, call, &given))
            }

            #[doc = concat!("Starts `", stringify!($name), "`, and gives a `Pending` for its result.")]
            #[pyo3(signature = ($($argument = None),*), text_signature = $signature)]
            fn $start<'py>(&self, py: Python<'py>, $($argument: Option<&Bound<'py, PyAny>>),*) -> PyResult<Pending> {
                let given = Arguments { $($argument,)* ..Arguments::default() };
                self.start_collective(py, (Operation::$operation, Collective::$collective), &given)
            }
        )*}
    };
}

collectives! {
    /// Gives every rank the root's array. The others' `a` is ignored: they learn shape and dtype.
    ///
    /// With `out` alone, or `out=a`, it works in place.
    broadcast, start_broadcast = Broadcast as Broadcast
        (a, root, out) "($self, a=None, root=0, out=None)";

    /// Deals the root's array out along `axis`, as `numpy.array_split` would cut it.
    ///
    /// Gives this rank's piece, and the slice of the whole that it is.
    scatter, start_scatter = Scatter as Scatter
        (a, root, axis, out) "($self, a=None, root=0, axis=0, out=None)";

    /// `scatter`, with the root's `lengths` saying how long each rank's piece is.
    scatter_pieces, start_scatter_pieces = ScatterPieces as Scatter
        (a, lengths, root, axis, out) "($self, a=None, lengths=None, root=0, axis=0, out=None)";

    /// Joins the ranks' arrays along `axis`, where their lengths may differ.
    ///
    /// Gives the whole on the root, and None elsewhere.
    gather, start_gather = Gather as Gather
        (a, root, axis, out) "($self, a, root=0, axis=0, out=None)";

    /// Like `gather`, but every rank gets the whole.
    all_gather, start_all_gather = AllGather as AllGather
        (a, axis, out) "($self, a, axis=0, out=None)";

    /// Cuts `a` along `split_axis` into a piece for each rank, and joins the pieces that this rank
    /// is sent along `join_axis`.
    all_to_all, start_all_to_all = AllToAll as AllToAll
        (a, split_axis, join_axis, out) "($self, a, split_axis=0, join_axis=0, out=None)";

    /// `all_to_all` along one axis, with `lengths` saying how much goes to each rank.
    ///
    /// Gives the joined pieces, and the length of the piece from each rank. If those are not
    /// the `expected` lengths, the call fails on every rank before anything is written.
    all_to_all_pieces, start_all_to_all_pieces = AllToAllPieces as AllToAll
        (a, lengths, axis, out, expected) "($self, a, lengths, axis=0, out=None, expected=None)";

    /// Like `all_reduce`, but only the root gets the result. The others get None.
    reduce, start_reduce = Reduce as Reduce
        (a, op, root, out) "($self, a, op='sum', root=0, out=None)";

    /// Combines the ranks' arrays element by element, with the same bits on every rank.
    ///
    /// `op` is "sum", "product", "min", "max", "nan_min", "nan_max", "and", "or", "xor", a ufunc,
    /// or a function of two arrays that works element by element. With `out=a` it works in place.
    all_reduce, start_all_reduce = AllReduce as AllReduce
        (a, op, out) "($self, a, op='sum', out=None)";

    /// Combines the ranks' arrays, deals the result out along `axis`, and gives this rank's piece.
    reduce_scatter, start_reduce_scatter = ReduceScatter as ReduceScatter
        (a, op, axis, out) "($self, a, op='sum', axis=0, out=None)";

    /// Gives each rank the combination of its own array and those of the ranks before it.
    scan, start_scan = Scan as Scan
        (a, op, out) "($self, a, op='sum', out=None)";

    /// Gives each rank the combination of the arrays of the ranks before it, and rank 0 None.
    exclusive_scan, start_exclusive_scan = ExclusiveScan as ExclusiveScan
        (a, op, out) "($self, a, op='sum', out=None)";
}

#[pymethods]
impl World {
    /// Waits until every rank has come here.
    fn barrier(&self, py: Python) -> PyResult<()> {
        gil::call(py, || self.core().barrier())
    }

    /// Starts `barrier`, and gives a `Pending` for its end.
    fn start_barrier(&self, py: Python) -> PyResult<Pending> {
        let started = Started::new(py, ());
        // SAFETY: a barrier touches no memory.
        let pending = gil::call(py, || unsafe {
            self.core().start_request(started, |started| {
                Request::barrier(Operation::Barrier, started.parts().1)
            })
        })?;
        Ok(Pending::of_nothing(pending))
    }

    /// The shape that `all_gather` would give. A collective.
    #[pyo3(signature = (a, axis = None), text_signature = "($self, a, axis=0)")]
    fn joined_shape<'py>(
        &self,
        a: &Bound<'py, PyAny>,
        axis: Argument,
    ) -> PyResult<Bound<'py, PyTuple>> {
        let (py, operation) = (a.py(), Operation::JoinedShape);
        let input = self.agreed(py, operation, Array::input(a))?;
        let join_axis =
            self.agreed(py, operation, arguments::axis(axis, Some(input.shape.len())))?;
        let request = Request::new(Collective::AllGather, Site::caller());
        PyTuple::new(
            py,
            self.outline(py, Request { operation, join_axis, ..request }, Some(&input))?.0,
        )
    }
}
