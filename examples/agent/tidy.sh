#!/bin/sh
# An agent with no model: it applies Ruff's fixes and formatting, and says what is left.
set -eu

ruff check --no-cache --quiet --fix-only .
ruff format --no-cache --quiet .

if ruff check --no-cache --quiet . >/dev/null; then
  status=success summary="Ruff has nothing more to say."
else
  status=partial summary="Some of Ruff's findings have no safe fix."
fi
printf '{"status": "%s", "title": "Apply the fixes and formatting of Ruff", "summary": "%s"}\n' \
  "$status" "$summary" >"$CHECKPOST_ENVELOPE"
