"""The processes that this one has started, directly or not. No other process is ever signalled."""

import contextlib
import ctypes
import os
import signal
from collections import defaultdict
from pathlib import Path

from trials import proc

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Keeps a supervisor in the family when its server is killed."""
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def states() -> dict[int, str]:
    """By process id. A zombie's is `Z`."""
    children = defaultdict(list)
    found = {}
    for pid in (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit()):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            found[pid], parent, *_ = proc.stat(pid)
            children[int(parent)].append(pid)
    family = list(children[os.getpid()])
    for pid in family:
        family.extend(children[pid])
    return {pid: found[pid] for pid in family}


def living() -> list[int]:
    return [pid for pid, state in states().items() if state != "Z"]


def signal_all(number: signal.Signals) -> None:
    for pid in living():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def end_all() -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            signal_all(signal.SIGKILL)
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
