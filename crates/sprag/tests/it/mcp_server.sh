# An MCP server on stdio. It keeps its process id, its starts and all that it is sent in files named after $1.
echo $$ > "$1.pid"
echo x >> "$1.starts"
if [ -e "$1.broken" ]; then echo "no database at $DB_TOKEN" >&2; exit 3; fi
if [ -e "$1.mute" ]; then trap '' TERM; exec sleep 600; fi
echo "a banner that is not JSON"

answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
say() { answer "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}],\"isError\":${2:-false}}"; }
tools() {
  for name; do
    case $name in odata) fields=',"properties":{"$filter":{"type":"string"}}' ;; *) fields= ;; esac
    printf '{"name":"%s","description":"Does %s","inputSchema":{"type":"object"%s}}\n' "$name" "$name" "$fields"
  done | paste -sd, -
}

typed='{"tools":[{"name":"rows","inputSchema":{"properties":{"limit":{"type":"integer"},"id":{"type":"string"}}}}]}'

while read -r line; do
  printf '%s\n' "$line" >> "$1.heard"
  id=${line#*\"id\":}
  id=${id%%[,\}]*}
  case $line in
    *'"initialize"'*)
      answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}' ;;
    *'"ping"'*) answer '{}' ;;
    *'"cursor"'*) answer "{\"tools\":[$(tools hang deaf die $(cat "$1.more" 2> /dev/null))]}" ;;
    *'"name":"shot"'*) answer "$(cat "$1.shot")" ;;
    *'"name":"rows"'*)
      answer '{"content":[{"type":"text","text":"\u001b[1mFound 2 rows."}],"structuredContent":{"rows":[1,2]}}' ;;
    *'"tools/list"'*) [ -e "$1.typed" ] && answer "$typed" || answer "{\"tools\":[$(tools say.env big fail grow)],\"nextCursor\":\"2\"}" ;;
    *'"name":"say.env"'*) say "token=$DB_TOKEN key=$LOCAL_KEY" ;;
    *'"name":"big"'*) say "$(seq 40000 | paste -sd' ' -)" ;;
    *'"name":"fail"'*) say "no such row" true ;;
    *'"name":"grow"'*)
      echo late > "$1.more"
      echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'
      say grown ;;
    *'"name":"ask"'*) cat "$1.request"; read -r reply; printf '%s\n' "$reply" > "$1.reply"; say asked ;;
    *'"name":"hang"'*) echo x >> count ;;
    *'"name":"deaf"'*) echo x >> count; trap '' TERM; exec sleep 600 ;;
    *'"name":"die"'*) echo "out of memory" >&2; exit 7 ;;
    *'"tools/call"'*) say "done by $1" ;;
  esac
done
