"""One huge input, and what must come of it."""

import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass

from trials.checks import PATIENCE_S, time_limit
from trials.world import Stream, World

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
CUT = r"\A(?!.*END).*xxx"
"""Matches an outcome that has the start of a `text`, but not its end."""


@dataclass(frozen=True)
class Case:
    name: str
    expected: str
    """A pattern that the outcome must match."""
    run: Callable[[World], str]
    """Gives the input to Sprag, and returns the outcome as text."""


def text(size: int, filler: str = "x") -> str:
    """Its last word shows whether it was cut."""
    return (filler * (size // len(filler) + 1))[: size - 3] + "END"


def nested(depth: int) -> str:
    return "[" * depth + "]" * depth


def crowd(count: int) -> list[object]:
    """Objects that take a few bytes each in JSON, and hundreds once parsed."""
    return [{"": 0}] * count


def sprag(world: World, *arguments: str, stdin: Stream = subprocess.DEVNULL) -> str:
    """Runs the binary. Returns its exit status, and then all that it printed."""
    with tempfile.TemporaryFile(dir=world.root) as output:
        process = world.spawn(*arguments, stdin=stdin, stdout=output, stderr=output)
        with time_limit(process, PATIENCE_S):
            process.wait()
        output.seek(0)
        return f"exit {process.returncode}: {output.read().decode(errors='replace')}"
