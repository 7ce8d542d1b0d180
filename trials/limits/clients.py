"""What users, editors and hosts give to the command line and the terminal interface."""

import json
import subprocess

from trials.limits.case import GIB, MIB, Case, crowd, sprag, text
from trials.script import DONE, Reply
from trials.terminal import ENTER, Terminal
from trials.world import World

_IDLE = r"\A(?!.*esc cancels)(?!.*Working)"


def pipe(world: World, command: str, source: str) -> str:
    """Pipes the output of the shell script `source` to a command of Sprag's."""
    with subprocess.Popen(["sh", "-c", source], stdout=subprocess.PIPE) as producer:
        return sprag(world, command, stdin=producer.stdout)


def long_line(size: int) -> str:
    return f"head -c {size} /dev/zero | tr '\\0' x; echo"


def send_lines(world: World, *arguments: str, lines: list[object]) -> str:
    """Its input stays open for a moment, so that the last line is answered."""
    path = world.root / "lines"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    with subprocess.Popen(["sh", "-c", 'cat "$0"; sleep 2', path], stdout=subprocess.PIPE) as producer:
        return sprag(world, *arguments, stdin=producer.stdout)


def initialize_acp(world: World, *extras: object) -> str:
    request = {"jsonrpc": "2.0", "method": "initialize"}
    params = [{"protocolVersion": 1, "_meta": {"x": extra}} for extra in extras]
    return send_lines(world, "acp", lines=[{**request, "id": n, "params": it} for n, it in enumerate(params)])


def bridge_call(world: World, arguments: object) -> str:
    call = {"id": "1", "name": "bash", "arguments": json.dumps(arguments)}
    messages = [{"role": "assistant", "tool_calls": [call]}, {"role": "user", "content": "Go on"}]
    return send_lines(world, "bridge", lines=[{"type": "chat", "protocol": {"version": "1.2"}, "messages": messages}])


def import_export(world: World, turns: int, message: str = "Hello", size: int = 0) -> str:
    """An export as OpenCode writes it. A hole at its end fills it up to `size`."""
    time = {"created": 1_700_000_000_000}
    parts = [{"type": "text", "text": message}]
    messages = [{"info": {"role": "user", "id": f"msg_{n}", "time": time}, "parts": parts} for n in range(turns)]
    path = world.root / "export.json"
    with path.open("w") as file:
        json.dump({"info": {"id": "ses_past", "title": "Past", "time": time}, "messages": messages}, file)
        file.truncate(max(size, file.tell()))
    return sprag(world, "session", "import", str(path))


def import_calls(world: World, calls: int, metadata: object) -> str:
    """One turn, with a reply for each call."""
    time = {"created": 1_700_000_000_000}
    call = {"type": "tool", "tool": "edit", "callID": "1", "state": {"status": "completed", "metadata": metadata}}
    messages: list[object] = [{"info": {"role": "user", "id": "msg", "time": time}, "parts": []}]
    messages += [{"info": {"role": "assistant", "id": f"m{n}", "time": time}, "parts": [call]} for n in range(calls)]
    return import_file(world, {"info": {"id": "ses_past", "time": time}, "messages": messages})


def import_answers(world: World, is_sprags: bool) -> str:
    """Ten structured answers, none of which is too large alone."""
    answer, time = [0] * 900_000, {"created": 1}
    event = {"seq": 1, "created_at": 1, "type": "answer_accepted", "payload": {"value": answer}}
    logs = [{"id": "ses_past", "artifacts": {}, "events": [event] * 2}] * 5
    turn: list[dict[str, object]] = [{"role": "user"}, {"role": "assistant", "structured": answer}]
    messages = [{"info": {"id": f"msg_{n}", "time": time, **it}, "parts": []} for n, it in enumerate(turn * 10)]
    sprags = {"format": "sprag-export", "version": 1, "sessions": logs}
    return import_file(world, sprags if is_sprags else {"info": {"id": "ses_past", "time": time}, "messages": messages})


def import_file(world: World, export: object) -> str:
    path = world.root / "export.json"
    path.write_text(json.dumps(export))
    return sprag(world, "session", "import", str(path))


def import_largest(world: World) -> str:
    # An export that is still accepted is about as large as the usual cap.
    world.through = ["prlimit", f"--data={2 * GIB}"]
    return import_export(world, turns=500, message=text(MIB))


def converse(world: World, reply: Reply = DONE, paste: str = "") -> str:
    """The screen after one turn in the terminal interface."""
    terminal, play = Terminal(world), world.model.stage(reply)
    world.held.callback(terminal.close)
    terminal.see("trial/scripted")
    terminal.enter(f"{play.prompt} ")
    terminal.see(play.prompt)
    if paste:
        terminal.paste(paste)
        terminal.see(r"\[paste")
    terminal.enter(ENTER)
    return terminal.see(_IDLE + r".*Done\.")


def draw(world: World, markdown: str) -> str:
    return converse(world, Reply([markdown, "\n\nDone."]))


# fmt: off
CASES = [
    Case("`run`: 1 GiB of piped input", "exit 2.*MiB", lambda world: pipe(world, "run", long_line(GIB))),
    Case("`acp`: a line of 1 GiB", "exit 1.*MiB", lambda world: pipe(world, "acp", long_line(GIB))),
    Case("`bridge`: a line of 1 GiB, and then another", "frame_too_large.*invalid_json",
         lambda world: pipe(world, "bridge", f"{long_line(GIB)}; echo x")),
    Case("`bridge`: a line of 30 million values", "frame_too_large",
         lambda world: pipe(world, "bridge", r"printf [; yes 0, | head -n 30000000 | tr -d '\n'; echo 0]")),
    Case("Import: 4 GiB", r"over \d+ MiB", lambda world: import_export(world, turns=1, size=4 * GIB)),
    Case("Import: 500 MiB, within 2 GiB of memory", "exit 0: Imported", import_largest),
    Case("Import: 200,000 turns", r"over \d+ turns", lambda world: import_export(world, turns=200_000)),
    Case("Import: 4 million values in one message", "exit [12].*JSON values",
         lambda world: import_calls(world, 1, crowd(2_000_000))),
    Case("Import: 4 million values in 1,000 messages", "exit 0: Imported",
         lambda world: import_calls(world, 1000, crowd(2000))),
    Case("Import: 9 million values in Sprag's answers", "JSON values", lambda world: import_answers(world, True)),
    Case("Import: 9 million values in OpenCode's answers", "JSON values", lambda world: import_answers(world, False)),
    Case("`acp`: a request of 4 million values, and then others", "exit 0.*JSON values(.*agentCapabilities){2}",
         lambda world: initialize_acp(world, crowd(2_000_000), crowd(249_000), None)),
    Case("`bridge`: 4 million values in a call's text", "JSON values",
         lambda world: bridge_call(world, crowd(2_000_000))),
    Case("`task add`: a list of 4 million values", "exit 2.*JSON values",
         lambda world: send_lines(world, "task", "add", "--file=-", lines=[crowd(2_000_000)])),
    Case("Terminal: a paste of a million lines", "more lines", lambda world: converse(world, paste="x\n" * 1_000_000)),
    Case("Terminal: 200,000 lines of code", "let last",
         lambda world: draw(world, "```rust\n" + "x;\n" * 200_000 + "let last = 1;\n```")),
    Case("Terminal: a line of code of 15 MiB", "let last",
         lambda world: draw(world, f"```rust\n{text(15 * MIB)};\nlet last = 1;\n```")),
    Case("Terminal: quotes nested 100,000 deep", "│ inner", lambda world: draw(world, ">" * 100_000 + " inner")),
    Case("Terminal: lists nested 10,000 deep", "- inner", lambda world: draw(world, "- " * 10_000 + "inner")),
]
# fmt: on
