#!/usr/bin/env bash
# Builds the runner as $BINARY.
set -euo pipefail
if ! command -v cargo >/dev/null; then
  echo '::error::Checkpost has no release for this ref and platform, and there is no Rust to build it. Install Rust, or give the input "binary".'
  exit 2
fi
# From the action's own folder, so that the project's toolchain file and cargo settings do not apply.
cd "$GITHUB_ACTION_PATH"
unset CARGO_BUILD_TARGET RUSTFLAGS RUSTUP_TOOLCHAIN
target=$(dirname "$BINARY")/target
cargo build --locked --no-default-features --release --bin checkpost --target-dir "$target"
mv "$target/release/$(basename "$BINARY")" "$BINARY"
rm -rf "$target"
