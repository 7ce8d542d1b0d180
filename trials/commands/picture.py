"""Draws the README's picture: the terminal interface in tmux, with a scripted model and real tools."""

import argparse
import html
import re
import subprocess
from pathlib import Path

from trials.checks import wait_for
from trials.script import DONE, Call, Reply, read, shell, use
from trials.world import World

COLUMNS, ROWS = 92, 40
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 19, 20
COLOURS = {"31": "#f47067", "32": "#6bc46d", "35": "#dcbdfb", "36": "#56d4dd", "39": "#d1d7e0"}

CODE = """def median(values):
    ordered = sorted(values)
    return ordered[len(ordered) // 2]
"""
TEST = (
    "from stats import median\n\nassert median([3, 1, 2]) == 2\nassert median([1, 2, 3, 4]) == 2.5\nprint('2 passed')\n"
)
FIX = "    middle = len(ordered) // 2\n    return (ordered[middle] + ordered[~middle]) / 2"
ANSWER = """`median` took the **upper** of the two middle values. It now averages them:

```python
median([1, 2, 3, 4])  # 2.5, not 3
```"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("docs/terminal.svg"), help="default: %(default)s")


def run(options: argparse.Namespace) -> None:
    with World(options.bin) as world:
        options.out.write_text(svg(capture(world)))


def capture(world: World) -> list[str]:
    code = world.repo / "stats.py"
    code.write_text(CODE)
    (world.repo / "test.py").write_text(TEST)
    (world.repo / ".gitignore").write_text("__pycache__\n")
    play = world.model.stage(
        read(code),
        use("edit", filePath=str(code), oldString="    return ordered[len(ordered) // 2]", newString=FIX),
        shell("python3 test.py"),
        Reply(tokens=[ANSWER], calls=[Call("bash", {"command": "git commit -am 'Average the two middle values'"})]),
        DONE,
    )
    # The script's cue goes where the screen does not show it.
    (world.repo / "AGENTS.md").write_text(play.prompt)
    world.settings["permission"] = {"bash": {"*": "allow", "git commit *": "ask"}}
    environment = {**world.environment(), "HOME": str(world.root)}

    def tmux(*words: str) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", str(world.root / "tmux"), *words]
        return subprocess.check_output(command, cwd=world.repo, env=environment, text=True)

    tmux("new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), str(world.binary))
    wait_for("the editor", lambda: "Ask for a change" in tmux("capture-pane", "-p"))
    tmux("send-keys", "the median test fails; fix it and commit", "Enter")
    wait_for("the request", lambda: "enter confirms" in tmux("capture-pane", "-p"))
    return tmux("capture-pane", "-p", "-e").rstrip().split("\n")


def svg(lines: list[str]) -> str:
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, len(lines) * CELL_HEIGHT + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {height}" width="{width:.0f}"',
        ' font-family="ui-monospace,Menlo,Consolas,DejaVu Sans Mono,monospace" font-size="14">\n',
        '<rect width="100%" height="100%" rx="8" fill="#1c2128"/>\n',
    ]
    # tmux carries a style on from one line to the next.
    colour, marks = "39", set[str]()
    for row, line in enumerate(lines):
        parts.append(f'<text x="{MARGIN}" y="{MARGIN + row * CELL_HEIGHT + 14}" xml:space="preserve">')
        for codes, text in re.findall(r"\x1b\[([\d;]*)m|([^\x1b]+)", line):
            for code in codes.split(";") if codes else []:
                colour = code if code in COLOURS else "39" if code == "0" else colour
                marks = set() if code == "0" else marks | {code}
            if text:
                looks = {"1": ' font-weight="bold"', "2": ' fill-opacity=".6"', "3": ' font-style="italic"'}
                style = "".join(look for code, look in looks.items() if code in marks)
                parts.append(f'<tspan fill="{COLOURS[colour]}"{style}>{html.escape(text)}</tspan>')
        parts.append("</text>\n")
    return "".join(parts) + "</svg>\n"
