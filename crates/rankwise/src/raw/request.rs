//! One rank's part in one collective call.

use super::{Collective, ElementType, Kernel, View, interpreter};
use crate::{Error, ErrorKind, Result};
use std::fmt;
use std::ops::Range;
use std::panic::Location;

macro_rules! operations {
    ($($variant:ident $name:literal,)*) => {
        /// What the user called. Ranks must agree on it, and errors name it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Operation {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Operation {
            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

operations! {
    Barrier "barrier",
    Broadcast "broadcast",
    Scatter "scatter",
    Gather "gather",
    AllGather "all_gather",
    AllToAll "all_to_all",
    Reduce "reduce",
    AllReduce "all_reduce",
    ReduceScatter "reduce_scatter",
    Scan "scan",
    ExclusiveScan "exclusive_scan",
    JoinedShape "joined_shape",
    Threads "threads",
    CoSum "co_sum",
    CoMin "co_min",
    CoMax "co_max",
    CoReduce "co_reduce",
    CoBroadcast "co_broadcast",
    SyncAll "sync all",
    SyncTeam "sync team",
    FormTeam "form team",
    ChangeTeam "change team",
    EndTeam "end team",
    Allocate "allocate",
    Deallocate "deallocate",
    Split "split",
    SplitByHost "split_by_host",
    Duplicate "duplicate",
    Share "share",
    Counter "counter",
    SetRoute "set_route",
    OnMesh "on_mesh",
    Along "along",
    Slice "slice",
    ScatterBlocks "scatter_blocks",
    GatherBlocks "gather_blocks",
    ExchangeHalo "exchange_halo",
    BroadcastValue "broadcast_value",
    ScatterValue "scatter_value",
    GatherValue "gather_value",
    AllGatherValue "all_gather_value",
    AllToAllValue "all_to_all_value",
    ReduceValue "reduce_value",
    AllReduceValue "all_reduce_value",
    BroadcastObject "broadcast_object",
    ScatterObject "scatter_object",
    GatherObject "gather_object",
    AllGatherObject "all_gather_object",
    AllToAllObject "all_to_all_object",
    ExactSum "exact_sum",
    ExactMean "exact_mean",
    ExactNorm "exact_norm",
    ExactDot "exact_dot",
    ExactSumAlong "exact_sum_along",
    ExactMeanAlong "exact_mean_along",
    ExactMerge "exact_merge",
    ReduceShards "reduce_shards",
    ArgMinShards "arg_min_shards",
    ArgMaxShards "arg_max_shards",
    AllReduceArgMin "all_reduce_arg_min",
    AllReduceArgMax "all_reduce_arg_max",
    AllReduceMean "all_reduce_mean",
    AllReduceBatch "all_reduce_batch",
    ScatterPieces "scatter_pieces",
    AllToAllPieces "all_to_all_pieces",
    Refusal "a refused call",
}

impl From<Collective> for Operation {
    #[inline]
    fn from(collective: Collective) -> Self {
        match collective {
            Collective::Broadcast => Self::Broadcast,
            Collective::Scatter => Self::Scatter,
            Collective::Gather => Self::Gather,
            Collective::AllGather => Self::AllGather,
            Collective::AllToAll => Self::AllToAll,
            Collective::Reduce => Self::Reduce,
            Collective::AllReduce => Self::AllReduce,
            Collective::ReduceScatter => Self::ReduceScatter,
            Collective::Scan => Self::Scan,
            Collective::ExclusiveScan => Self::ExclusiveScan,
        }
    }
}

/// The line of the user's program that made a call. It is looked at only when the call fails, or
/// is recorded.
#[derive(Clone, Copy)]
pub enum Site<'a> {
    /// In Rust.
    Rust(&'static Location<'static>),
    /// In another language.
    Foreign(&'a (dyn Fn() -> String + Sync)),
}

impl Site<'_> {
    /// The nearest caller that is not marked `#[track_caller]`.
    #[inline]
    #[track_caller]
    pub fn caller() -> Self {
        Self::Rust(Location::caller())
    }
}

impl fmt::Display for Site<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Rust(location) => match interpreter().and_then(|language| language.site()) {
                Some(site) => f.write_str(&site),
                None => write!(f, "{}:{}", location.file(), location.line()),
            },
            Self::Foreign(describe) => f.write_str(&describe()),
        }
    }
}

/// What the user passed to a call that sends something else, as an exact sum sends integers.
pub trait Subject: fmt::Display {
    /// Ranks must agree on this. Subjects whose digests differ must be displayed differently.
    fn digest(&self) -> u32;
}

/// An output that owns its storage.
pub trait Resize {
    /// Takes on the shape and type of the result, and gives its new view. `None` if there is not
    /// enough memory. If peers could borrow the old storage, they must be able to borrow the new.
    fn resize(&mut self, shape: &[usize], element: ElementType) -> Option<View<'_>>;

    /// Whether it takes a message of any element type, whichever the receive states.
    fn takes_any_element(&self) -> bool {
        false
    }
}

/// How an output can be given another shape.
pub(crate) struct Owner<'a> {
    /// The number of axes that it must keep, if any.
    pub ndim: Option<usize>,
    /// Not really `'static`, but to say `'a` would stop a request's lifetime from being shortened.
    pub storage: &'a mut (dyn Resize + 'static),
}

/// Where a call's result goes. The default keeps nothing.
#[derive(Default)]
pub struct Destination<'a> {
    pub(crate) view: Option<View<'a>>,
    pub(crate) owner: Option<Owner<'a>>,
}

impl<'a> Destination<'a> {
    /// A view that must have the result's shape. For a call in place, the same as the input.
    #[inline]
    pub fn fixed(view: View<'a>) -> Self {
        Self { view: Some(view), owner: None }
    }

    /// Storage that is made once the ranks agree. The result must have `ndim` axes, if that is given.
    #[inline]
    pub fn fresh(ndim: Option<usize>, storage: &'a mut dyn Resize) -> Self {
        type Erased<'a> = &'a mut (dyn Resize + 'static);
        // SAFETY: only the bound changes, and the object is only ever reached through this borrow.
        let storage = unsafe { std::mem::transmute::<&'a mut dyn Resize, Erased<'a>>(storage) };
        Self { view: None, owner: Some(Owner { ndim, storage }) }
    }

    /// Like [`Destination::fresh`], for storage that is left as it is if `view` has the right shape.
    #[inline]
    pub fn resizable(view: View<'a>, ndim: Option<usize>, storage: &'a mut dyn Resize) -> Self {
        Self { view: Some(view), ..Self::fresh(ndim, storage) }
    }

    #[inline]
    pub(crate) fn has_shape(&self, shape: &[usize]) -> bool {
        self.view.as_ref().is_some_and(|view| view.shape().iter().eq(shape))
    }

    /// See [`Resize::takes_any_element`].
    pub(crate) fn is_open(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.storage.takes_any_element())
    }

    /// Whether it has this shape, or can be given it.
    #[inline]
    pub(crate) fn can_take(&self, shape: &[usize]) -> bool {
        match &self.owner {
            Some(owner) => owner.ndim.is_none_or(|ndim| ndim == shape.len()),
            None => self.has_shape(shape),
        }
    }

    /// Resizes `rank`'s output if it owns its storage and has another shape, which it can take.
    #[inline]
    pub(crate) fn fit(&mut self, shape: &[usize], element: ElementType, rank: usize) -> Result<()> {
        let fits = self.owner.is_none() || self.has_shape(shape);
        if let Some(owner) = self.owner.as_mut().filter(|_| !fits) {
            self.view = None;
            let view = owner.storage.resize(shape, element).ok_or_else(|| {
                let text = format!("rank {rank} has no memory for {element}{shape:?}");
                Error::new(ErrorKind::Resources, Some(rank), text)
            })?;
            // SAFETY: the storage stays borrowed, and is not resized again.
            self.view = Some(unsafe { view.unbound() });
        }
        Ok(())
    }
}

/// One rank's part in one collective call. What the rank has no use for is ignored.
pub struct Request<'a> {
    /// What the user called.
    pub operation: Operation,
    /// How the data moves.
    pub collective: Collective,
    /// Zero if the collective has none.
    pub root: usize,
    /// The axis along which an input is cut into pieces.
    pub split_axis: usize,
    /// The axis along which pieces are joined.
    pub join_axis: usize,
    /// A rank that has no input may leave this open.
    pub element: Option<ElementType>,
    /// The input.
    pub input: Option<View<'a>>,
    /// The output.
    pub output: Destination<'a>,
    /// The operator, for a collective that combines.
    pub kernel: Option<Kernel<'a>>,
    /// Whether senders choose the lengths of the pieces that they split off. An all-to-all then
    /// splits and joins along one axis.
    pub chosen: bool,
    /// Those lengths, one for each rank.
    pub lengths: &'a [usize],
    /// If they are chosen: the length that the piece from each rank must have, for an all-to-all.
    pub expected: Option<&'a [usize]>,
    /// Whether to settle the shapes only, and move no data.
    pub dry: bool,
    /// Whether it goes on with the same call of the user's as the collective before it. A report
    /// then counts the two as one.
    pub sequel: bool,
    /// A fault that the front end found in the arguments. It fails the call on every rank.
    pub objection: Option<&'a str>,
    /// What the input stands for. Only for a call whose root and axes are 0.
    pub subject: Option<&'a dyn Subject>,
    /// Where the call was made.
    pub site: Site<'a>,
    /// Set by a call that splits: this rank's rows of the root's array, or of its own.
    pub rows: Range<usize>,
    /// Filled by a call that joins: the length of the piece from each rank.
    pub received: Option<&'a mut Vec<usize>>,
}

impl<'a> Request<'a> {
    /// A request with root 0, axes 0, and no arrays yet.
    #[inline]
    pub fn new(collective: Collective, site: Site<'a>) -> Self {
        Self {
            operation: collective.into(),
            collective,
            root: 0,
            split_axis: 0,
            join_axis: 0,
            element: None,
            input: None,
            output: Destination::default(),
            kernel: None,
            chosen: false,
            lengths: &[],
            expected: None,
            dry: false,
            sequel: false,
            objection: None,
            subject: None,
            site,
            rows: 0..0,
            received: None,
        }
    }

    /// A barrier in which all ranks must be making the same `operation`. It touches no memory.
    #[inline]
    pub fn barrier(operation: Operation, site: Site<'a>) -> Self {
        let nothing = View::packed(std::ptr::dangling(), &[]);
        Self {
            operation,
            dry: true,
            element: Some(ElementType::of::<u8>()),
            input: Some(nothing),
            output: Destination::fixed(nothing),
            ..Self::new(Collective::AllReduce, site)
        }
    }

    /// The same request with another output.
    #[inline]
    pub fn with_output(self, output: Destination<'a>) -> Self {
        Self { output, ..self }
    }

    /// The size of an element, as far as moving data goes.
    #[inline]
    pub(crate) fn moved_size(&self, element: ElementType) -> usize {
        if self.dry { 0 } else { element.size }
    }

    /// Whether combining the inputs would take longer than moving them.
    #[inline]
    pub(crate) fn is_laborious(&self) -> bool {
        self.kernel.as_ref().is_some_and(|kernel| kernel.slow)
            && self.input.as_ref().is_some_and(|input| input.len >= rankwise_plan::SHARED_OUT)
    }

    /// Whether an all-to-all splits and joins along the same axis.
    #[inline]
    pub(crate) fn rejoins(&self) -> bool {
        self.collective == Collective::AllToAll && self.split_axis == self.join_axis
    }

    /// The axis along which ranks' arrays may differ in length.
    #[inline]
    pub(crate) fn ragged_axis(&self) -> Option<usize> {
        match self.collective {
            Collective::Scatter => Some(self.split_axis),
            collective => collective.joins().then_some(self.join_axis),
        }
    }
}
