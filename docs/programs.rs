//! The pages whose Rust is whole programs. `cargo test` runs them.

#[cfg(doctest)]
mod pages {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("browser.md")]
    struct Browser;
    #[doc = include_str!("collectives.md")]
    struct Collectives;
}
