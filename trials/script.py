"""What the scripted model is to say."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Mapping[str, object]
    shows: str = ""
    """Text that the result must hold, as proof that the tool ran."""


@dataclass(frozen=True)
class Reply:
    """One step of a script. The turn ends with the first reply that has no calls."""

    tokens: Sequence[str] = ()
    calls: Sequence[Call] = ()
    delay_s: float = 0
    """Silence before the first byte."""
    pace_s: float = 0
    """Silence before each token."""
    stall: threading.Event | None = None
    """After its tokens, the reply stays open and silent until this is set."""
    refusals: Sequence[int] = ()
    """HTTP statuses for the first attempts at this step."""
    on_request: Callable[[], object] | None = None
    """Runs at each attempt, while the program is known to be waiting for this reply."""


DONE = Reply(tokens=["Done."])


def use(tool: str, shows: str = "", **arguments: object) -> Reply:
    return Reply(calls=[Call(tool, arguments, shows)])


def shell(command: str, shows: str = "") -> Reply:
    return use("bash", shows, command=command, description="Run a command")


def read(path: Path, shows: str = "") -> Reply:
    return use("read", shows, filePath=str(path))


def write(path: Path, content: str) -> Reply:
    return use("write", filePath=str(path), content=content)
