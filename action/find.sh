#!/usr/bin/env bash
# Sets the output `binary` to the runner's path, and `cache-key` too if it has yet to be built.
set -euo pipefail

use() {
  [[ $1 != *$'\n'* ]] || { echo '::error::The input "binary" must be one line.'; exit 2; }
  echo "binary=$1" >>"$GITHUB_OUTPUT"
}

if [ -n "$BINARY" ]; then
  use "$BINARY"
  exit
fi

platform=$(tr '[:upper:]' '[:lower:]' <<<"$RUNNER_OS-$RUNNER_ARCH")
sources=$(bash "$GITHUB_ACTION_PATH/action/sources.sh")
folder=${RUNNER_TEMP//\\//}/checkpost-$sources
binary=$folder/checkpost
[ "$RUNNER_OS" != Windows ] || binary=$binary.exe
mkdir -p "$folder"
cd "$folder"
use "$binary"

# By its sources and not by the ref's name, so that a branch or a pinned commit gets the release just when it is the same.
archive=checkpost-$platform.tar.gz
pinned=$(awk -v name="$archive" '$2 == name { print $1 }' <<<"$RELEASE_CHECKSUMS")
if [ "$sources" = "$RELEASE_SOURCES" ] && [ -n "$pinned" ]; then
  url=$GITHUB_SERVER_URL/${ACTION_REPOSITORY:-$GITHUB_REPOSITORY}/releases/download/$RELEASE/$archive
  if curl --fail --silent --show-error --location --retry 3 --max-time 300 --output "$archive" "$url"; then
    actual=$({ sha256sum || shasum -a 256; } <"$archive" 2>/dev/null | cut -c1-64)
    if [ "$actual" != "$pinned" ]; then
      echo "::error::$archive of $RELEASE does not have the checksum that the action pins."
      exit 2
    fi
    tar -xzf "$archive"
    exit
  fi
  echo "The release could not be downloaded, so the runner is built."
fi
# A build may need the C library of the image that made it.
echo "cache-key=checkpost-$platform-${ImageOS:-other}-$sources" >>"$GITHUB_OUTPUT"
