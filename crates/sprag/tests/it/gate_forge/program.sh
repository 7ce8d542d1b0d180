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
body=$(mktemp "$ROOT/answer.XXXXXX")
status=$(curl -sg --unix-socket "$ROOT/forge.sock" -o "$body" -w '%{http_code}' -X "$method" "$@" "$url")
if [ "$flags" = "gh " ] && grep -q "$(printf '\033')" "$body"; then
    echo "pass --allow-escape-sequences to output it anyway" >&2 && exit 1
fi
cat "$body"
case $status in
2??) ;;
*) echo "$name: HTTP $status" >&2 && exit 1 ;;
esac
