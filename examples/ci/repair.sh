#!/usr/bin/env bash
# If a check fails, has Sprag repair the checkout, and leaves `report.json` and `repair.patch` in a folder outside it.
#
#     examples/ci/repair.sh "cargo test" /tmp/repair
#
# It exits with 0 only if the check passes: at once, or when Sprag itself ran it after the repair.
set -euo pipefail

check=${1:?give the command that must pass}
out=${2:?give a folder for the results}
mkdir -p "$out"

if bash -c "$check" >"$out/check.log" 2>&1; then
  echo "The check passes; there is nothing to repair."
  exit
fi

# Piped input joins the task. With a schema, stdout is the value and nothing else.
tail -n 200 "$out/check.log" | sprag run \
  --verify "$check" --require-change \
  --schema "$(dirname "$0")/report.schema.json" \
  --max-steps 60 --max-seconds 1200 \
  "This check fails: $check. Repair the cause, and leave the tests as they are. Its output ends with:" \
  >"$out/report.json"

git add --intent-to-add .
git diff --binary HEAD >"$out/repair.patch"
jq . "$out/report.json"
