//! A trial as a non-blocking call.

use crate::oracle::rows;
use crate::{Sample, Trial};
use rankwise::ndarray::{ArrayD, ArrayRef, IxDyn};
use rankwise::raw::Collective::*;
use rankwise::{Axis, Output, Pending, Result, World};
use std::ops::Deref;

/// A call that has been started, and the check of its result.
pub struct Started(Box<dyn FnOnce() -> Result<()>>);

impl Started {
    pub fn new<R: 'static>(pending: Pending<R>, check: impl FnOnce(R) + 'static) -> Self {
        Self(Box::new(|| pending.wait().map(check)))
    }

    pub fn wait(self) -> Result<()> {
        self.0()
    }
}

impl Trial {
    /// Starts the call, from which this rank should get `expected`.
    pub fn start<T: Sample>(&self, world: &World, expected: Option<ArrayD<T>>) -> Result<Started> {
        let own = self.input::<T>(world.rank());
        if self.part(world.rank()).input.shared {
            let mut shared = world.alloc::<T, _>(own.shape())?;
            shared.assign(&own);
            self.start_on(world, shared, expected)
        } else if (self.seed + world.rank()).is_multiple_of(2) {
            self.start_on(
                world,
                own.t().as_standard_layout().into_owned().reversed_axes(),
                expected,
            )
        } else {
            self.start_on(world, own, expected)
        }
    }

    fn start_on<T: Sample, A>(
        &self,
        world: &World,
        array: A,
        expected: Option<ArrayD<T>>,
    ) -> Result<Started>
    where
        A: Output<Element = T, Owned = ArrayD<T>>
            + Deref<Target = ArrayRef<T, IxDyn>>
            + Send
            + 'static,
    {
        let (split, join, root, op) = (Axis(self.split), Axis(self.join), self.root, T::operator());
        let (trial, rank, size) = (self.clone(), world.rank(), world.size());
        let expected = match self.collective {
            Reduce => expected.or_else(|| Some(array.to_owned())),
            _ => expected,
        };
        let check = move |found: Option<ArrayD<T>>| {
            assert!(
                found == expected,
                "rank {rank} has a wrong result from a started call\n{trial:?}"
            );
        };
        let in_place = match self.collective {
            Broadcast => world.start_broadcast(array, root),
            Reduce => world.start_reduce(array, op, root),
            AllReduce => world.start_all_reduce(array, op),
            Scan => world.start_scan(array, op),
            Scatter => {
                let own_rows = rows(self.shapes[root][self.split], size, rank);
                let pending = world.start_scatter((rank == root).then_some(array), split, root)?;
                return Ok(Started::new(pending, move |(piece, found_rows)| {
                    assert_eq!(found_rows, own_rows);
                    check(Some(piece));
                }));
            }
            Gather => return Ok(Started::new(world.start_gather(array, join, root)?, check)),
            ExclusiveScan => {
                return Ok(Started::new(world.start_exclusive_scan(array, op)?, check));
            }
            AllGather | AllToAll | ReduceScatter => {
                let pending = match self.collective {
                    AllGather => world.start_all_gather(array, join),
                    AllToAll => world.start_all_to_all(array, split, join),
                    _ => world.start_reduce_scatter(array, op, split),
                };
                return Ok(Started::new(pending?, move |found| check(Some(found))));
            }
        };
        Ok(Started::new(in_place?, move |array| check(Some(array.to_owned()))))
    }
}
