#!/usr/bin/env bash
# The steps of action.yml: `name`, `run` and `pack`.
#
# An attempt hands the folder `saved` to the next. It holds the attempt's number, the task's pack unless no task was
# added, and a file `done` once the task is. Only the latest pack knows all that the task has done, so an attempt
# refuses to go on without the folder of the one just before it.
set -euo pipefail

fail() {
  echo "::error::$*"
  exit 1
}

output() { echo "$1=$2" >>"$GITHUB_OUTPUT"; }

name() {
  hash git jq || fail "This action needs git and jq."
  local digest
  digest=$(printf '%s\0' "$GITHUB_JOB" "$TASK_MATRIX" "$TASK_IDENTITY" | git hash-object --stdin)
  output key "sprag-$GITHUB_RUN_ID-${digest:0:12}"
  output folder "$RUNNER_TEMP/sprag-${digest:0:12}"
}

check_last_attempt() {
  local last=$((GITHUB_RUN_ATTEMPT - 1))
  [[ $last == 0 || -f $saved/done || $(cat "$saved/attempt" 2>/dev/null) == "$last" ]] ||
    fail "Attempt $last saved nothing for this task, or its cache is gone, so going on could repeat what it did." \
      "To begin afresh, start a new run of the workflow."
}

add_or_unpack() {
  if [[ -f $saved/task.pack ]]; then
    sprag task unpack --id "$id" "$saved/task.pack"
    if [[ $(sprag task show --format json "$id" | jq .can_resume) == true ]]; then sprag task resume "$id"; fi
    return
  fi
  local arguments=(--id "$id") flag
  [[ -z $verify ]] || arguments+=("--verify=$verify")
  while read -r flag; do
    [[ -z $flag ]] && continue
    # Anything else would silently become part of the prompt.
    [[ $flag == --?* ]] || fail "Each line of flags must have the form --flag or --flag=value."
    arguments+=("$flag")
  done <<<"$flags"
  sprag task add "${arguments[@]}" -- "$prompt" </dev/null
}

run() {
  local prompt=$TASK_PROMPT verify=$TASK_VERIFY model=$TASK_MODEL flags=$TASK_FLAGS seconds=$TASK_SECONDS status=0
  # A task keeps the variables of the shell that adds it.
  unset TASK_FOLDER TASK_PROMPT TASK_VERIFY TASK_MODEL TASK_FLAGS TASK_SECONDS
  # With a trap, the shell lets `add` finish before it exits, so no task can appear after `pack` has looked.
  trap 'exit 130' INT TERM

  check_last_attempt
  mkdir -p "$saved"
  touch "$folder/admitted"
  [[ $seconds =~ ^[1-9][0-9]*$ ]] || fail "timeout-seconds must be a whole number above 0."
  # As a setting, since `unpack` drops a --model that is not of the settings' provider.
  if [[ -n $model ]]; then
    SPRAG_CONFIG_CONTENT=$(jq --arg model "$model" '.model = $model' <<<"${SPRAG_CONFIG_CONTENT:-"{}"}")
    export SPRAG_CONFIG_CONTENT
  fi
  add_or_unpack

  # What the model writes must not be taken for commands to the runner.
  token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
  echo "::stop-commands::$token"
  sprag task watch "$id" 2>&1 &
  watcher=$!
  trap 'kill "$watcher" 2>/dev/null && wait "$watcher" || true; printf "\n::%s::\n" "$token"' EXIT
  local deadline=$((SECONDS + seconds))
  while kill -0 "$watcher" 2>/dev/null; do
    if ((SECONDS > deadline)); then
      echo "The time is up. Re-run the job to go on."
      exit 124
    fi
    sleep 0.2
  done
  wait "$watcher" || status=$?
  exit "$status"
}

pack() {
  [[ -f $folder/admitted ]] || return 0
  local tasks state
  tasks=$(sprag task list --format json)
  if [[ $tasks == *"\"$id\""* ]]; then
    sprag task show --format json "$id" >"$folder/result.json"
    sprag task pack "$id" "$saved/task.pack"
    state=$(jq -r .state "$folder/result.json")
    output state "$state"
    output result "$folder/result.json"
    if [[ $state == "done" ]]; then
      touch "$saved/done"
      output commit "$(jq -r '.commit // empty' "$folder/result.json")"
    fi
  fi
  echo "$GITHUB_RUN_ATTEMPT" >"$saved/attempt"
  output packed true
}

if [[ $1 != name ]]; then
  folder=$TASK_FOLDER
  saved=$folder/saved
  # A runner that is used again still has the tasks of earlier runs and attempts.
  id=${folder##*/}-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT
fi
"$1"
