#!/usr/bin/env bash
# package.sh FOLDER PLATFORM OUTPUT: packs each of the two programs in FOLDER, under the name that the action downloads.
set -euo pipefail
folder=$1 platform=$2 output=$3
mkdir -p "$output"
for program in checkpost checkpost-server; do
  file=$program
  [[ $platform != windows-* ]] || file=$program.exe
  tar -czf "$output/$program-$platform.tar.gz" -C "$(dirname "$0")/.." LICENSE -C "$(cd "$folder" && pwd)" "$file"
done
