#!/bin/sh
# Stands in for gh and glab. It knows only the arguments that the real ones were seen to accept.
name=$(basename "$0")
case "$name $*" in
"gh auth status --hostname hub.test" | "glab auth status --hostname lab.test") exit 0 ;;
"gh api --hostname hub.test --method "*) method=$5 url="http://hub.test/api/v3/$6" ;;
"glab api --hostname lab.test --method "*) method=$5 url="http://lab.test/api/v4/$6" ;;
*) exit 1 ;;
esac
shift 6
flags="$name $*"
case "$flags" in
"$name " | "gh --allow-escape-sequences") set -- ;;
"$name --header Content-Type: application/json --input -") set -- --header "$2" --data-binary @- ;;
*) exit 1 ;;
esac
answer=$(curl -sg --unix-socket "$ROOT/forge.sock" -w '%{http_code}' -X "$method" "$@" "$url")
body=${answer%???}
status=${answer#"$body"}
case "$flags:$body" in
"gh :"*"$(printf '\033')"*) echo "pass --allow-escape-sequences to output it anyway" >&2 && exit 1 ;;
esac
printf %s "$body"
case $status in
2??) ;;
*) echo "$name: HTTP $status" >&2 && exit 1 ;;
esac
