"""Measure the terminal interface: its first frame, its cost when idle, and the delay of a key."""

import argparse
import re
from contextlib import closing
from statistics import median

from trials import proc
from trials.checks import require, wait_for
from trials.options import scaled
from trials.report import Figures, number, percentile, print_table, progress
from trials.script import Reply
from trials.server import Server
from trials.terminal import CTRL_C, CTRL_D, ENTER, Terminal
from trials.turns import new_session, perform
from trials.world import World

_PLACEHOLDER = "Ask for a change"
_LAST_WORDS = "That is all for today."
# Narrow letters that nothing else draws, each typed once: a frame that holds one is that key's echo.
_KEYS = [chr(code) for code in range(0x100, 0x100 + 300)]
_KEY_GAP_S = 0.03
_SETTLE_S = 1.0

_ANSWER = """\
## The parser

The loop in `parse` stops **one byte early**, so the last field is lost. There are two ways to mend it:

1. Compare with `<=`, as [the format](https://example.com/format) describes.
2. Split the line, which is *shorter* and cannot go wrong in this way.

```rust
fn parse(line: &str) -> Result<Vec<u32>, ParseIntError> {
    // An empty line has no fields.
    line.split(',').filter(|field| !field.is_empty()).map(str::parse).collect()
}
```

| Input | Before | After |
|---|---|---|
| `1,2` | one field | two fields |

"""


def configure(parser: argparse.ArgumentParser) -> None:
    """The common options are enough."""


def run(options: argparse.Namespace) -> None:
    scale: float = options.scale
    turns, starts, keys = scaled(500, scale), scaled(20, scale), _KEYS[: scaled(len(_KEYS), scale)]
    with World(options.bin) as world:
        progress(f"making a session of {2 * turns:,} messages")
        reopen = ["-s", _long_session(world, turns)]
        figures: Figures = {}
        for name, arguments in {"New session": [], f"{2 * turns:,} messages": reopen}.items():
            progress(name)
            marks = {"first frame, ms": _PLACEHOLDER} | ({"history drawn, ms": _LAST_WORDS} if arguments else {})
            samples = [_start(world, arguments, marks) for _ in range(starts)]
            measured = {label: median(sample[label] for sample in samples) for label in marks}
            with closing(Terminal(world, *arguments)) as terminal:
                terminal.frames_with(*marks.values())
                terminal.watch(_SETTLE_S)
                measured |= _idle(terminal, 10 * scale)
                if arguments:
                    measured |= _typing(terminal, keys, "when idle")
                    measured |= _typing_under_a_reply(world, terminal, keys, turns)
                    measured["peak memory, MiB"] = proc.peak_mib(terminal.pid)
                terminal.process.kill()
            figures |= {f"{name}: {label}": figure for label, figure in measured.items()}
    print_table(["", "Sprag"], [[label, number(figure)] for label, figure in figures.items()], scale)


def _long_session(world: World, turns: int) -> str:
    server = Server(world)
    session = new_session(server)
    for answer in [*[_ANSWER] * (turns - 1), _ANSWER + _LAST_WORDS]:
        perform(server, session, world.model.stage(Reply(tokens=[answer])))
    stored = len(server.client.get(f"/session/{session}/message"))
    require(stored == 2 * turns, f"the session has {stored} messages, not {2 * turns}")
    server.stop()
    return session


def _start(world: World, arguments: list[str], marks: dict[str, str]) -> Figures:
    """The time from the spawn until each mark's text is drawn."""
    with closing(Terminal(world, *arguments)) as terminal:
        times = terminal.frames_with(*marks.values())
        terminal.press(CTRL_D)
        status = terminal.exit_status()
    require(status == 0, f"Ctrl-D ended the program with {status}")
    return {label: (drawn - terminal.spawned) * 1000 for label, drawn in zip(marks, times, strict=True)}


def _idle(terminal: Terminal, seconds: float) -> Figures:
    ticks, switches = proc.cpu_ticks(terminal.pid), proc.switches(terminal.pid)
    frames = terminal.watch(seconds)
    require(terminal.process.poll() is None, "the program exited while idle")
    return {
        f"CPU ticks in {seconds:g} idle seconds": proc.cpu_ticks(terminal.pid) - ticks,
        f"context switches in {seconds:g} idle seconds": proc.switches_since(terminal.pid, switches),
        f"frames in {seconds:g} idle seconds": frames,
        "memory, MiB": proc.memory_mib(terminal.pid),
    }


def _typing(terminal: Terminal, keys: list[str], when: str) -> Figures:
    delays_ms = []
    for key in keys:
        pressed = terminal.press(key)
        delays_ms.append((terminal.frame_with(key) - pressed) * 1000)
        terminal.watch(_KEY_GAP_S)
    terminal.press(CTRL_C)
    terminal.watch(_KEY_GAP_S)
    return {f"key to frame {when}, p{percent}, ms": percentile(delays_ms, percent) for percent in (50, 99)}


def _typing_under_a_reply(world: World, terminal: Terminal, keys: list[str], turns: int) -> Figures:
    opening = "Ω"
    # 200 tokens a second, for minutes longer than the typing takes.
    tokens = [f"{opening}\n\n", *re.findall(r"\S+\s*", _ANSWER) * 1_000]
    play = world.model.stage(Reply(tokens=tokens, pace_s=0.005))
    terminal.press(play.prompt)
    terminal.watch(_KEY_GAP_S)
    terminal.press(ENTER)
    terminal.frame_with(opening)
    require(play.requests[-1].size > turns * len(_ANSWER), "the prompt did not go to the long session")

    sent = play.requests[-1].tokens_sent
    figures = _typing(terminal, keys, "while a reply streams")
    sent_by_then = len(sent)
    wait_for("the reply to go on after the typing", lambda: len(sent) > sent_by_then)
    return figures
