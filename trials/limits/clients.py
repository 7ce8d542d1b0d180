"""What users, editors and hosts give to the command line and the terminal interface."""

import json
import subprocess

from trials.limits.case import GIB, MIB, Case, sprag, text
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
    Case("Terminal: a paste of a million lines", "more lines", lambda world: converse(world, paste="x\n" * 1_000_000)),
    Case("Terminal: 200,000 lines of code", "let last",
         lambda world: draw(world, "```rust\n" + "x;\n" * 200_000 + "let last = 1;\n```")),
    Case("Terminal: a line of code of 15 MiB", "let last",
         lambda world: draw(world, f"```rust\n{text(15 * MIB)};\nlet last = 1;\n```")),
    Case("Terminal: quotes nested 100,000 deep", "│ inner", lambda world: draw(world, ">" * 100_000 + " inner")),
    Case("Terminal: lists nested 10,000 deep", "- inner", lambda world: draw(world, "- " * 10_000 + "inner")),
]
# fmt: on
