//! What a call can fail with.

use std::fmt;
use std::sync::Arc;

/// The result of a call that communicates.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in general.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The ranks did not all make the same call, or their arrays do not fit together.
    Mismatch,
    /// A rank's arguments are wrong in themselves.
    InvalidArgument,
    /// A rank that the call needs has panicked, returned, or been killed.
    RankFailed,
    /// Ranks wait for each other, and none of them can ever go on.
    Deadlock,
    /// A call took longer than [`World::set_timeout`](crate::World::set_timeout) allows.
    Timeout,
    /// The process could not join the job that started it.
    Launch,
    /// The system refused memory or a thread.
    Resources,
    /// A rank has called [`World::recover`](crate::World::recover), though nothing had failed.
    Revoked,
}

impl ErrorKind {
    const ALL: [Self; 8] = [
        Self::Mismatch,
        Self::InvalidArgument,
        Self::RankFailed,
        Self::Deadlock,
        Self::Timeout,
        Self::Launch,
        Self::Resources,
        Self::Revoked,
    ];

    /// The inverse of `kind as u32`.
    pub(crate) fn from_code(code: u32) -> Self {
        Self::ALL.into_iter().find(|&kind| kind as u32 == code).unwrap_or(Self::RankFailed)
    }
}

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    rank: Option<usize>,
    call: Option<u64>,
    cause: String,
    /// What this rank was doing, where the cause does not say.
    context: Option<String>,
}

/// Why a call failed. It sticks to its group: later calls there fail at once with the same error.
#[derive(Clone)]
pub struct Error(Arc<Details>);

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, rank: Option<usize>, cause: impl Into<String>) -> Self {
        let mut cause = cause.into();
        // A peer's error that is passed on has its limits already.
        if kind == ErrorKind::Resources && !cause.contains("ulimit") {
            cause += &rankwise_transport::platform::memory_limits();
        }
        Self(Arc::new(Details { kind, rank, call: None, cause, context: None }))
    }

    pub(crate) fn in_call(mut self, call: u64) -> Self {
        Arc::make_mut(&mut self.0).call = Some(call);
        self
    }

    pub(crate) fn while_in(mut self, context: String) -> Self {
        Arc::make_mut(&mut self.0).context = Some(context);
        self
    }

    /// The same error, with a line about what came of it.
    pub(crate) fn followed_by(&self, sequel: &str) -> Self {
        Self(Arc::new(Details { cause: format!("{self}\n{sequel}"), context: None, ..*self.0 }))
    }

    /// The part of the message that is the same on every rank.
    pub(crate) fn cause(&self) -> &str {
        &self.0.cause
    }

    /// What went wrong, in general.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The rank at fault, in the group where the call was made.
    pub fn rank(&self) -> Option<usize> {
        self.0.rank
    }

    /// Which of the group's collective calls failed on this rank, counting from 1.
    pub fn call(&self) -> Option<u64> {
        self.0.call
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.cause)?;
        self.0.context.iter().try_for_each(|context| write!(f, " (seen in {context})"))
    }
}

/// Readable, since this is what `unwrap` and a `main` that returns an error print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {}

/// An [`ErrorKind::InvalidArgument`]. No call was made, so it sticks to no group.
impl From<crate::plan::MeshError> for Error {
    fn from(fault: crate::plan::MeshError) -> Self {
        Self::new(ErrorKind::InvalidArgument, None, fault.to_string())
    }
}
