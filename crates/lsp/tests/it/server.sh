# A language server for which the word BUG is an error. Its argument says how it behaves.
LC_ALL=C
manner=$1
echo $$ >>starts

send() { printf 'Content-Length: %d\r\n\r\n{"jsonrpc":"2.0",%s}' $((${#1} + 18)) "$1"; }
reply() { send "\"id\":$id,\"result\":$1"; }
push() { send "\"method\":\"textDocument/publishDiagnostics\",\"params\":{\"uri\":\"$uri\",$1}"; }
range() { echo "\"range\":{\"start\":{\"line\":$1,\"character\":2},\"end\":{\"line\":$1,\"character\":3}}"; }
finding() { echo "{$(range 0),\"severity\":$1,\"message\":\"$2\"}"; }
load() { sleep 1 && : >loaded && send "\"method\":\"$1\",\"params\":{$2}"; }
field() { [[ $body =~ \"$1\":\"?([^\",\}]*) ]] && echo "${BASH_REMATCH[1]}"; }

case $manner in
mute) trap '' TERM && while :; do sleep 1; done ;;
crash) echo 'no such component' >&2 && exit 1 ;;
huge) printf 'Content-Length: 99999999999999\r\n\r\n' && exec sleep 600 ;;
flood) exec yes "$(printf 'Content-Length: 31\r\n\r\n{"jsonrpc":"2.0","method":"x"}')" ;;
esac

while IFS=$': \r' read -r _ length _ && read -r _ && IFS= read -r -d '' -n "$length" body; do
    id=$(field id) uri=$(field uri)
    [[ $uri ]] && last=$uri
    if [[ $manner == *ing && ! -e loaded && $id && $(field method) == textDocument/* ]]; then reply '[]' && continue; fi
    case $(field method) in
    initialize)
        # One that pushes offers pulls too, and ignores them.
        if [[ $manner == versioned ]]; then pulls=false; else pulls={}; fi
        [[ $manner == loading ]] && name=rust-analyzer
        reply "{\"serverInfo\":{\"name\":\"$name\"},\"capabilities\":{\"diagnosticProvider\":$pulls}}"
        ;;
    initialized)
        case $manner in
        loading) load experimental/serverStatus '"quiescent":true,"health":"warning","message":"no sysroot"' & ;;
        indexing)
            send '"method":"$/progress","params":{"token":1,"value":{"kind":"begin"}}'
            load '$/progress' '"token":1,"value":{"kind":"end"}' &
            ;;
        esac
        ;;
    textDocument/didOpen | textDocument/didChange)
        found=$(finding 2 'only a warning')
        [[ $body == *BUG* ]] && found+=,$(finding 1 "a bug$LOCAL_KEY")
        case $manner in
        push) push "\"diagnostics\":[$found]" ;;
        versioned)
            push "\"version\":$(($(field version) - 1)),\"diagnostics\":[$(finding 1 stale)]"
            sleep 0.4
            push "\"version\":$(field version),\"diagnostics\":[$found]"
            ;;
        esac
        ;;
    textDocument/didClose) push '"diagnostics":[]' ;;
    textDocument/diagnostic) [[ $manner == pull || $manner == loading ]] && reply "{\"kind\":\"full\",\"items\":[$found]}" ;;
    textDocument/definition) reply "{\"uri\":\"$uri\",$(range "$(field character)")}" ;;
    textDocument/references) reply "[{\"uri\":\"$uri\",$(range 0)},{\"uri\":\"${uri%/*}/.env\",$(range 0)}]" ;;
    textDocument/documentSymbol) reply "[{\"name\":\"a\",$(range 0),\"children\":[{\"name\":\"b\",$(range 1)}]}]" ;;
    workspace/symbol)
        symbol() { echo "{\"name\":\"$(field query)\",\"kind\":12,\"location\":{\"uri\":\"$1\",$(range 0)}}"; }
        reply "[$(symbol "$last"),$(symbol "${last%/*}/.env")]"
        ;;
    esac
done
