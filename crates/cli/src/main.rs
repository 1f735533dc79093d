//! The `rankwise` command.

fn main() {}
