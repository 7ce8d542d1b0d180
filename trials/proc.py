"""What Linux tells about a process."""

import contextlib
import os
import time
from pathlib import Path


def stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the state on. The name before them may hold spaces."""
    return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()


def cpu_ticks(pid: int) -> int:
    return sum(map(int, stat(pid)[11:13]))


def own_cpu_s(pid: int) -> float:
    """To the nanosecond."""
    clock = ~pid << 3 | 2  # What clock_getcpuclockid(3) returns; Python does not wrap it.
    return time.clock_gettime(clock)


def cpu_s(pid: int) -> float:
    """The CPU time of the process, plus that of the children it has collected, in whole ticks."""
    return own_cpu_s(pid) + sum(map(int, stat(pid)[13:15])) / os.sysconf("SC_CLK_TCK")


def memory_mib(pid: int) -> float:
    return _status(Path(f"/proc/{pid}"), "VmRSS") / 1024


def peak_mib(pid: int) -> float:
    return _status(Path(f"/proc/{pid}"), "VmHWM") / 1024


def descriptors(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def switches(pid: int) -> dict[str, int]:
    """Context switches by thread. They are not summed here, because a thread takes its count away when it ends."""
    counts = {}
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            counts[thread.name] = _status(thread, "voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")
    return counts


def switches_since(pid: int, before: dict[str, int]) -> int:
    """A thread that has ended meanwhile counts as one."""
    now = switches(pid)
    return sum(count - before.get(thread, 0) for thread, count in now.items()) + len(before.keys() - now.keys())


def _status(folder: Path, *names: str) -> int:
    fields = (line.partition(":") for line in (folder / "status").read_text(errors="replace").splitlines())
    return sum(int(value.split()[0]) for name, _, value in fields if name in names)
