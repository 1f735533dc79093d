//! One rank's steps.
//!
//! A plan is a small dataflow network. All its steps run at once, each a chunk at a time: a step
//! takes the next chunk from each of its sources, combines them, and gives the result to each of
//! its sinks. So a plan has no scratch buffers, and its size does not depend on the data's.

/// The streams that can run from one rank to another.
pub const LANES: usize = 32;

/// The largest [`Plan::outlet_limit`] in a group of `size`.
pub const fn most_outlets(size: usize) -> usize {
    2 * size + 64
}

/// The data that a step handles, wherever it lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Portion {
    /// In a joined output, the piece that comes from this rank. Otherwise the whole output.
    pub from: Option<usize>,
    /// In a split input, the piece that goes to this rank. Otherwise the whole input.
    pub to: Option<usize>,
    /// Of that piece's elements in row-major order, this one of [`Plan::parts`] equal parts.
    pub part: usize,
}

/// Where a step reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// This rank's input: its own, or one that it borrows.
    Input(usize),
    /// The stream at this index of [`Plan::inlets`].
    Inlet(usize),
}

/// Where a step writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    /// This rank's output: its own, or one that it borrows.
    Output(usize),
    /// The stream at this index of [`Plan::outlets`].
    Outlet(usize),
}

/// One instruction for a stack: push a source, then combine the top two values so many times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    /// What to push.
    pub source: Source,
    /// How often to combine afterwards.
    pub merges: u32,
}

/// What a step's sinks get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// All get the one value that the terms leave. With one term, that is a copy.
    Total,
    /// Sink `i` gets the stack as term `i` leaves it, combined from the top down.
    Prefixes,
}

/// A copy or a combination of one portion.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// The data.
    pub portion: Portion,
    /// The sources, in rank order.
    pub terms: Vec<Term>,
    /// What the sinks get.
    pub action: Action,
    /// The sinks.
    pub sinks: Vec<Sink>,
    /// An earlier step that must be done with each chunk first, because it reads the input that
    /// this one overwrites in an in-place call.
    pub after: Option<usize>,
}

/// The reading end of a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inlet {
    /// The rank that writes it.
    pub writer: usize,
    /// The writer's [`Outlet::number`].
    pub number: usize,
    /// The writer's [`Outlet::lane`].
    pub lane: Option<usize>,
    /// The writer's [`Outlet::partial`].
    pub partial: bool,
}

/// The writing end of a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outlet {
    /// Tells it from the rank's other outlets. Below [`Plan::outlet_limit`].
    pub number: usize,
    /// Tells it from the other streams that run from this rank to any one reader. Below [`LANES`].
    /// A stream with one reader and no twin can do without, so there can be any number of those.
    pub lane: Option<usize>,
    /// The ranks that each read all of it. A reader on another host is the only one.
    pub readers: Vec<usize>,
    /// Whether it carries partial results, which are combined further and so are not rounded.
    pub partial: bool,
    /// The inlet that comes back from its only reader, if the two are to share their buffers.
    /// One of them may be idle: no step uses it, and it only brings its buffer.
    pub twin: Option<usize>,
}

/// What one rank does in one call, after the opening exchange.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// How many parts each piece is cut into. The same on all ranks.
    pub parts: usize,
    /// Above the number of any rank's outlet. The same on all ranks.
    pub outlet_limit: usize,
    /// The steps.
    pub steps: Vec<Step>,
    /// The streams that it reads.
    pub inlets: Vec<Inlet>,
    /// The streams that it writes.
    pub outlets: Vec<Outlet>,
    /// The ranks whose buffers it touches, in order.
    pub lenders: Vec<usize>,
    /// The ranks that touch its buffers, in order.
    pub borrowers: Vec<usize>,
    /// Every rank that may wait for this one, in order.
    pub peers: Vec<usize>,
}
