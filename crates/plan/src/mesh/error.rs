//! What can be wrong with a mesh, or with a question about one.

/// A mesh or a tiling that cannot be made, or a rank, axis or index that a mesh lacks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what it and its fields are")]
pub enum MeshError {
    #[error("a mesh needs at least one axis")]
    NoAxes,
    #[error("axis {axis} has length 0, so the mesh has no ranks")]
    EmptyAxis { axis: usize },
    #[error("a mesh of {sizes:?} has ranks too large to count")]
    TooLarge { sizes: Vec<usize> },
    #[error("{found} {what} were given for a mesh of {axes} axes")]
    WrongCount { what: &'static str, found: usize, axes: usize },
    #[error("the axes of {sizes:?} overlap with strides {strides:?}")]
    Overlap { sizes: Vec<usize>, strides: Vec<usize> },
    #[error("{name:?} cannot name an axis: {why}")]
    BadName { name: String, why: &'static str },
    #[error("the mesh {mesh} has no axis {axis}")]
    NoSuchAxis { axis: String, mesh: String },
    #[error("rank {rank} is not in the mesh {mesh}")]
    NoSuchRank { rank: usize, mesh: String },
    #[error("axis {axis} has length {length}, so it has no index {index}")]
    NoSuchIndex { axis: usize, index: usize, length: usize },
    #[error("axis {axis} has length {length}, so {start}..{end} by {step} is no slice of it")]
    BadSlice { axis: usize, start: usize, end: usize, step: usize, length: usize },
    #[error("an array of shape {shape:?} has too few axes for a mesh of {axes}")]
    TooFewAxes { shape: Vec<usize>, axes: usize },
    #[error("all {size} ranks of the mesh have failed")]
    AllFailed { size: usize },
    #[error("rank {rank} has failed")]
    Failed { rank: usize },
    #[error("{text:?} is not {expected}")]
    Syntax { text: String, expected: &'static str },
}
