#!/usr/bin/env bash
# Prints one digest of all that the runner is built from.
set -euo pipefail
cd "$(dirname "$0")/.."
find Cargo.toml Cargo.lock crates runner src -type f -print0 | LC_ALL=C sort -z | xargs -0 cat |
  { sha256sum 2>/dev/null || shasum -a 256; } | cut -c1-64
