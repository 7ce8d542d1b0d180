"""Small disks in memory, which only this process and its descendants see."""

import ctypes
import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trials.checks import UnavailableError

_CLONE_NEWNS, _CLONE_NEWUSER, _MNT_DETACH = 0x20000, 0x10000000, 2
_CAPABILITY_VERSION_3, _CAP_SYS_PTRACE, _PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE = 0x20080522, 19, 47, 2
# Any but root's, so that the programs that we start obey file modes.
_USER = 1000
_libc = ctypes.CDLL(None, use_errno=True)


def enter_namespace() -> None:
    """Must come before the first thread. Where it is not allowed, `small_disk` says so."""
    user, group = os.getuid(), os.getgid()
    if _may_unshare():
        _unshare(user, group)
        _let_children_inspect()


def _let_children_inspect() -> None:
    """A server refuses a client that it cannot look into, and this process has capabilities that its children lack."""
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    _libc.capget(header, sets)
    # The third is the inheritable set.
    sets[2] |= 1 << _CAP_SYS_PTRACE
    raised = map(ctypes.c_ulong, (_PR_CAP_AMBIENT_RAISE, _CAP_SYS_PTRACE, 0, 0))
    if _libc.capset(header, sets) != 0 or _libc.prctl(_PR_CAP_AMBIENT, *raised) != 0:
        raise OSError(ctypes.get_errno(), "cannot pass a capability on")


def _unshare(user: int, group: int) -> None:
    if _libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a namespace")
    for name, text in [("setgroups", "deny"), ("uid_map", f"{_USER} {user} 1"), ("gid_map", f"{_USER} {group} 1")]:
        Path("/proc/self", name).write_text(text)


def _may_unshare() -> bool:
    """Tried in a child, because some systems refuse only half way, and there is no way back."""
    if (child := os.fork()) == 0:
        try:
            _unshare(os.getuid(), os.getgid())
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


class Disk:
    def __init__(self, folder: Path) -> None:
        self._ballast = folder / "ballast"

    def fill(self, but_bytes: int = 0) -> None:
        with self._ballast.open("ab", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            ballast.truncate(ballast.tell() - but_bytes)

    def free(self) -> None:
        self._ballast.unlink()


@contextmanager
def small_disk(folder: Path) -> Iterator[Disk]:
    folder.mkdir(parents=True, exist_ok=True)
    is_ours = Path("/proc/self/uid_map").read_text().split()[::2] == [str(_USER), "1"]
    if not is_ours or _libc.mount(b"tmpfs", bytes(folder), b"tmpfs", ctypes.c_ulong(0), b"size=24m") != 0:
        raise UnavailableError("a tmpfs cannot be mounted in a user namespace")
    try:
        yield Disk(folder)
    finally:
        _libc.umount2(bytes(folder), _MNT_DETACH)
