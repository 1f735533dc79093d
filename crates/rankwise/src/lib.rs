//! Collective communication for SPMD programs.
