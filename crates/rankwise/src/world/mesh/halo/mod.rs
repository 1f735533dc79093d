//! Filling the rim of each rank's block with its neighbours' elements.
//!
//! Each part of a halo comes straight from the rank that owns it, corners too, as a [`plan`] sets
//! out. An [`exchange`] sends each neighbour the call's [`terms`] and its [`parts`], through
//! [`channels`] that last as long as the mesh. Large parts may go by [`lending`] instead.

mod channels;
mod exchange;
mod lending;
mod parts;
mod plan;
mod terms;

use super::MeshWorld;
use crate::group::lock;
use crate::raw::{ElementType, Operation, Site, View};
use crate::{Boundary, Error, ErrorKind, Output, Result};
use channels::Channels;
use exchange::Exchange;
use plan::Plan;
use smallvec::SmallVec;

/// A program has a few kinds of array, and exchanges them in turn.
const PLANS_KEPT: usize = 16;

/// The rim of a block that [`MeshWorld::exchange_halo`] fills. Unless it is told otherwise, it has
/// no corners and the mesh's edges are open.
///
/// ```
/// use rankwise::{Boundary::{Open, Periodic}, Halo};
///
/// let five_point = Halo::width(1);
/// let torus = Halo::width(2).with_corners().periodic();
/// let channel = Halo::widths([1, 3]).boundaries([Open, Periodic]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Halo {
    widths: PerAxis<usize>,
    boundaries: PerAxis<Boundary>,
    corners: bool,
}

impl Halo {
    /// `width` elements on both sides of each of the mesh's axes.
    pub const fn width(width: usize) -> Self {
        Self {
            widths: PerAxis::All(width),
            boundaries: PerAxis::All(Boundary::Open),
            corners: false,
        }
    }

    /// A width for each of the mesh's axes. Any may be zero.
    pub fn widths(widths: impl IntoIterator<Item = usize>) -> Self {
        Self { widths: PerAxis::Each(widths.into_iter().collect()), ..Self::width(0) }
    }

    /// Also fills the elements that lie outside the block along several axes at once.
    #[must_use]
    pub fn with_corners(self) -> Self {
        Self { corners: true, ..self }
    }

    /// Wraps every axis round.
    #[must_use]
    pub fn periodic(self) -> Self {
        Self { boundaries: PerAxis::All(Boundary::Periodic), ..self }
    }

    /// A boundary for each of the mesh's axes.
    #[must_use]
    pub fn boundaries(self, boundaries: impl IntoIterator<Item = Boundary>) -> Self {
        Self { boundaries: PerAxis::Each(boundaries.into_iter().collect()), ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum PerAxis<T> {
    All(T),
    Each(SmallVec<[T; 4]>),
}

impl<T: Copy> PerAxis<T> {
    fn for_axes(&self, axes: usize, what: &'static str) -> Result<Vec<T>, String> {
        match self {
            Self::All(value) => Ok(vec![*value; axes]),
            Self::Each(values) if values.len() == axes => Ok(values.to_vec()),
            Self::Each(values) => {
                let found = values.len();
                Err(crate::plan::MeshError::WrongCount { what, found, axes }.to_string())
            }
        }
    }
}

/// What a rank keeps between its exchanges.
#[derive(Default)]
pub(super) struct Halos {
    /// The latest, oldest first.
    plans: Vec<Plan>,
    channels: Channels,
}

impl MeshWorld {
    /// Fills the `halo` of `array` from the neighbouring ranks. The array is this rank's block
    /// together with its halo, on both sides of each of the mesh's axes; further axes have none.
    /// Whatever lies past an open edge of the mesh, or in a dead member's block, is left untouched.
    ///
    /// Every rank must call it, but each waits only for its neighbours. Neighbours that differ in
    /// the halo, the type of element or the shape of the face between them get
    /// [`Mismatch`](ErrorKind::Mismatch), with their arrays unchanged. A block that is thinner than
    /// a halo which it has to fill is an [`InvalidArgument`](ErrorKind::InvalidArgument). The other
    /// ranks get the same error from the first call in which they need one that has it.
    ///
    /// ```
    /// use rankwise::Halo;
    ///
    /// # rankwise::threads(3, |world| {
    /// let line = world.on_balanced_mesh(1)?;
    /// let first = 10 * line.rank() as i32;
    /// let mut cells = [-1, first, first + 1, -1];
    /// line.exchange_halo(&mut cells, &Halo::width(1))?;
    /// assert_eq!(cells, [[-1, 0, 1, 10], [1, 10, 11, 20], [11, 20, 21, -1]][line.rank()]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn exchange_halo<A: Output + ?Sized>(&self, array: &mut A, halo: &Halo) -> Result<()> {
        let element = ElementType::of::<A::Element>();
        // SAFETY: the view comes from a sealed trait, under a unique borrow.
        unsafe { self.exchange_halo_untyped(array.as_raw_mut(), element, halo) }
    }

    /// [`exchange_halo`](MeshWorld::exchange_halo) for a front end.
    ///
    /// # Safety
    ///
    /// The view describes distinct elements of that type, which nothing else touches meanwhile.
    #[track_caller]
    pub unsafe fn exchange_halo_untyped(
        &self,
        array: View,
        element: ElementType,
        halo: &Halo,
    ) -> Result<()> {
        let site = Site::caller();
        self.group.enter().check()?;
        let Halos { plans, channels } = &mut *lock(&self.halos);
        let index = match plans.iter().position(|plan| plan.serves(&array, element, halo)) {
            Some(index) => index,
            None => {
                let plan = Plan::new(self, &array, element, halo, channels).map_err(|fault| {
                    let rank = self.rank();
                    let text = format!("rank {rank} cannot exchange its halo at {site}: {fault}");
                    self.fail(Error::new(ErrorKind::InvalidArgument, Some(rank), text))
                })?;
                plans.drain(..plans.len().saturating_sub(PLANS_KEPT - 1));
                plans.push(plan);
                plans.len() - 1
            }
        };
        let (plan, name) = (&mut plans[index], Operation::ExchangeHalo.name());
        let bytes = plan.bytes_out;
        // SAFETY: the caller's promise, and the plan serves the array.
        unsafe {
            let mut exchange = Exchange::new(self, plan, channels, array.start, site);
            // The wait is the user's group's, so it has that one's time-out and ends with its errors.
            self.group.attend(name, site, &mut exchange, |_| bytes)?;
            plan.wrap(array.start);
        }
        Ok(())
    }
}
