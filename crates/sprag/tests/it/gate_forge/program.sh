#!/bin/sh
# Stands in for gh and glab. It knows only the arguments that the real ones were seen to accept.
name=$(basename "$0")
request() { curl -sg --unix-socket "$ROOT/forge.sock" "$@"; }
case "$name $*" in
"gh auth status --hostname hub.test") request -fo /dev/null http://hub.test/api/v3/ && exit 0 || exit 1 ;;
"glab auth status --hostname lab.test") request -fo /dev/null http://lab.test/api/v4/user && exit 0 || exit 1 ;;
"gh config get git_protocol") exec echo https ;;
"gh config get user --host hub.test") exec echo me ;;
"glab config get token --host lab.test") exec echo "${GITLAB_TOKEN:-fake}" ;;
"gh auth token --hostname "*) exec printenv GH_ENTERPRISE_TOKEN ;;
"glab config get token --host "*) printenv GITLAB_TOKEN || exit 0 && exit ;;
"glab config get "*) exit 0 ;;
"gh api --hostname hub.test --method "*" --include"*) method=$5 url="http://hub.test/api/v3/$6" ;;
"glab api --hostname lab.test --method "*" --include"*) method=$5 url="http://lab.test/api/v4/$6" ;;
*) exit 1 ;;
esac
shift 7
flags="$name $*"
case "$flags" in
"$name " | "gh --allow-escape-sequences") set -- ;;
"$name --header Content-Type: application/json --input -") set -- --header "$2" --data-binary @- ;;
*) exit 1 ;;
esac
body=$(mktemp "$ROOT/answer.XXXXXX")
status=$(request -D "$body.head" -o "$body" -w '%{http_code}' -X "$method" "$@" "$url")
cat "$body.head"
if [ "$flags" = "gh " ] && grep -q "$(printf '\033')" "$body"; then
    echo "pass --allow-escape-sequences to output it anyway" >&2 && exit 1
fi
cat "$body"
case $status in
2??) ;;
*) echo "$name: HTTP $status" >&2 && exit 1 ;;
esac
