#!/usr/bin/env bash
# Turns the action's inputs into arguments.
set -euo pipefail
shopt -s nocasematch
arguments=(check)

option() { [ -z "$2" ] || arguments+=("$1$2"); }

is_true() {
  case $2 in
    true) return 0 ;;
    false) return 1 ;;
    *) echo "::error::The input \"$1\" must be true or false."; exit 2 ;;
  esac
}

if is_true probe "${CHECKPOST_STEP_PROBE:-false}"; then
  exec "$CHECKPOST_STEP_BINARY" probe "--server=$CHECKPOST_STEP_SERVER" -- "${CHECKPOST_STEP_DIRECTORY:-.}"
fi

while read -r glob; do option --report= "${glob%$'\r'}"; done <<<"$CHECKPOST_STEP_REPORTS"
option --base= "$CHECKPOST_STEP_BASE"
option --baseline= "$CHECKPOST_STEP_BASELINE"
option --server= "$CHECKPOST_STEP_SERVER"
option --suite= "$CHECKPOST_STEP_SUITE"
option --output=sarif= "$CHECKPOST_STEP_SARIF_FILE"
if is_true comment "${CHECKPOST_STEP_COMMENT:-false}"; then arguments+=(--comment); fi
is_true fail-on-upload-error "${CHECKPOST_STEP_FAIL_ON_UPLOAD_ERROR:-true}" || arguments+=(--upload-optional)
exec "$CHECKPOST_STEP_BINARY" "${arguments[@]}" -- "${CHECKPOST_STEP_DIRECTORY:-.}"
