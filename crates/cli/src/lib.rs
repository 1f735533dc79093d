//! The `rankwise` command, as a library that other front ends can embed.
