"""How a trial fails, and how it waits."""

import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

# The longest wait for anything short. It only turns a hang into a failure, so it allows for a loaded machine.
PATIENCE_S = 60.0


class TrialError(Exception):
    """The program did not do what the trial asked of it."""


class UnavailableError(Exception):
    """This machine lacks what the trial needs."""


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise TrialError(complaint)


def wait_for(what: str, look: Callable[[], T | None], *, within_s: float = PATIENCE_S, every_s: float = 0.01) -> T:
    """Returns the first true value that `look` gives."""
    deadline = time.monotonic() + within_s
    while time.monotonic() < deadline:
        if found := look():
            return found
        time.sleep(every_s)
    raise TrialError(f"waited {within_s:g} s for {what}")


@contextmanager
def time_limit(process: subprocess.Popen[bytes], seconds: float = 5 * PATIENCE_S) -> Iterator[None]:
    """Kills a process that hangs. Popen's own timeouts poll, which would add to a measured time."""
    timer = threading.Timer(seconds, process.kill)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
