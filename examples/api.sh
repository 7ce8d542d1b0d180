#!/usr/bin/env bash
# Runs one task in the current folder through the native API. You approve each call, and then keep or undo the changes.
#
#     sprag serve &
#     examples/api.sh "fix the spelling in README.md"
#
# It needs curl 7.76 and jq. SPRAG_URL names a server at another address.
set -euo pipefail

task=${1:?give the task as an argument}
url=${SPRAG_URL:-http://127.0.0.1:4096}

# call PATH [CURL_OPTION...] prints the answer, or fails with the server's error.
call() {
  local answer
  if ! answer=$(curl --silent --show-error --fail-with-body "$url$1" "${@:2}"); then
    echo "$answer" >&2
    return 1
  fi
  echo "$answer"
}

# post PATH [JQ_OPTION...] FILTER sends the body that jq builds, so that no text needs quoting by hand.
post() {
  jq --null-input "${@:2}" | call "$1" --header 'Content-Type: application/json' --data-binary @-
}

confirm() {
  local reply
  read -r -p "$1 [y/N] " reply && [[ $reply == [yY]* ]]
}

# shellcheck disable=SC2016 # The variables in single quotes are jq's.
main() {
  project=$(post /projects/open --arg path "$PWD" '{$path}' | jq -r .id)
  # With no subagents, every request is one of this session's own events.
  session=/sessions/$(post /sessions --arg project_id "$project" \
    '{$project_id, mode: "build", rules: [{tool: "task", action: "deny"}]}' | jq -r .id)

  # An id is accepted once in a session, so this request is safe to repeat if its answer gets lost.
  post "$session/messages" --arg text "$task" '{id: "task-1", $text}' >/dev/null

  # The stream starts with the history, so nothing is missed by opening it only now.
  exec 3< <(exec curl --silent --show-error --fail --no-buffer "$url$session/events")
  trap 'kill $! 2>/dev/null || true' EXIT
  ending=
  while [[ -z $ending ]] && read -r -u 3 field event; do
    [[ $field == data: ]] || continue
    case $(jq -r .type <<<"$event") in
      permission_asked)
        request=$(jq -r .payload.id <<<"$event")
        call "$session" | jq --arg id "$request" '.pending_permissions[] | select(.id == $id) | {tool, input}' >&2
        if confirm "Allow it?"; then decision=allow_once; else decision=deny; fi
        post "/permissions/$request/respond" --arg decision "$decision" '{$decision}' >/dev/null
        ;;
      turn_finished) ending=$(jq -c .payload.ending <<<"$event") ;;
    esac
  done

  if [[ $(jq -r .kind <<<"$ending") != answered ]]; then
    echo "No answer: ${ending:-the stream broke off}" >&2
    exit 1
  fi
  call "$session" | jq -r '.messages[-1].text'

  if confirm "Undo the changes?"; then
    post "$session/undo" '{}' | jq '{undone: .files}' >&2
  fi
}

main
