#!/usr/bin/env bash
# try.sh ARCHIVE... or try.sh FOLDER: runs `init` and `quickstart` with those programs, on a project outside the checkout.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for source in "$@"; do
  if [ -d "$source" ]; then cp "$source"/checkpost* "$scratch"; else tar -xzf - -C "$scratch" <"$source"; fi
done
cp -R "$(dirname "$0")/../examples/shop" "$scratch"
cd "$scratch"
rm -rf shop/checkpost.toml shop/target
./checkpost init shop

# The shop is flawed, so its gate fails. The address is never called.
code=0
./checkpost-server quickstart shop --once --data-dir data --github-url http://127.0.0.1:1 || code=$?
[ "$code" = 1 ] || { echo "quickstart exited with $code, and not with 1" >&2; exit 1; }
./checkpost-server run list --data-dir data --json | grep -q '"decision":"fail"'
