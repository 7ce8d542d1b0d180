# An MCP server on stdio with resources, prompts and questions. With $1 = new, it speaks only revision 2026-07-28.
answer() { printf '{"jsonrpc":"2.0","id":%s,"result":{"resultType":"%s",%s}}\n' "$id" "${2:-complete}" "$1"; }
say() { answer "\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]"; }
offers='"capabilities":{"tools":{},"resources":{},"prompts":{}},"serverInfo":{"name":"sh","version":"1"}'
fresh='"ttlMs":0,"cacheScope":"private"'
form='"method":"elicitation/create","params":{"message":"For how many?","requestedSchema":{"type":"object",'
form=$form'"required":["seats"],"properties":{"seats":{"type":"integer","maximum":8}}}}'

while read -r line; do
  printf '%s\n' "$line" >> heard
  id=${line#*\"id\":}
  id=${id%%[,\}]*}
  case $1$line in
    new*'"initialize"'*) printf '{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no such method"}}\n' "$id" ;;
    new*'"server/discover"'*) answer "\"supportedVersions\":[\"2026-07-28\"],$offers,$fresh" ;;
    *'"initialize"'*) answer "\"protocolVersion\":\"2025-11-25\",$offers" ;;
    *'"tools/list"'*) answer "\"tools\":[{\"name\":\"book\",\"inputSchema\":{\"type\":\"object\"}}],$fresh" ;;
    *'"resources/list"'*) answer "\"resources\":[{\"uri\":\"menu://today\",\"name\":\"Menu\"}],$fresh" ;;
    *'"resources/templates/list"'*) answer "\"resourceTemplates\":[{\"uriTemplate\":\"menu://{day}\",\"name\":\"Day\"}],$fresh" ;;
    *'"resources/read"'*) answer "\"contents\":[{\"uri\":\"menu://today\",\"text\":\"Soup\"}],$fresh" ;;
    *'"prompts/list"'*)
      answer '"prompts":[{"name":"order","description":"Order a dish","arguments":[{"name":"dish","required":true},{"name":"wish"}]}],'"$fresh" ;;
    *'"prompts/get"'*) answer '"messages":[{"role":"user","content":{"type":"text","text":"Order it. !`touch ran` @README.md"}}]' ;;
    *'"action":"accept"'*) id=${call:-$id}; echo x >> bookings; say booked ;;
    *'"action"'*) id=${call:-$id}; say "not booked" ;;
    new*'"tools/call"'*) answer "\"requestState\":\"table 4\",\"inputRequests\":{\"party\":{$form}}" input_required ;;
    *'"tools/call"'*) call=$id; printf '{"jsonrpc":"2.0","id":"ask",%s}\n' "$form" ;;
  esac
done
