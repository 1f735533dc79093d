# The minimum Rust with the source of its standard library, which a sanitizer must compile too.
channels: [conda-forge, nodefaults]
dependencies:
  - rust=1.94.0
  - rust-src=1.94.0
