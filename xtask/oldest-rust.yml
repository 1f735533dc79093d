# The workspace's `rust-version`, with the standard library of each target that is checked.
channels: [conda-forge, nodefaults]
dependencies:
  - rust=1.94.0
  - rust-std-x86_64-unknown-linux-gnu=1.94.0
  - rust-std-aarch64-unknown-linux-gnu=1.94.0
  - rust-std-aarch64-apple-darwin=1.94.0
  - rust-std-x86_64-pc-windows-msvc=1.94.0
  - rust-std-wasm32-unknown-unknown=1.94.0
