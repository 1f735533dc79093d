//! Suites and benchmarks that need tools other than Rust.

fn main() {}
