"""Which system calls are *boundaries*: those whose work a later process, or a caller, can see."""

# ruff: noqa: PTH112, PTH115, PTH118, PTH120 - Importing pathlib would slow the start of every traced run.

import os
import struct

from trials.crashes import ptrace

CLAIM = b"claimed\n"
_AT_FDCWD = -100 & 0xFFFFFFFF
_CLONE_THREAD = 0x10000
_WAL_FRAME_HEADER_BYTES = 24
_PATH_BYTES = 512


class Boundaries:
    def __init__(self) -> None:
        self._committing: set[int] = set()
        self._latest: dict[int, str] = {}

    def describe(self, thread: int) -> str | None:
        """The call that the thread is about to make, if it is a boundary. The first word is its kind."""
        name, arguments = ptrace.call(thread)
        match name:
            case "write" | "writev" | "sendmsg":
                what = self._write(thread, _target(thread, arguments[0]), *_payload(thread, name, arguments))
            case "sync" | "flock" | "truncate":
                what = f"{name} {_target(thread, arguments[0])}"
            case "fork" | "clone" | "clone3":
                flags = _words(thread, arguments[0], 1)[0] if name == "clone3" else arguments[0]
                what = "spawn" if name == "fork" or not flags & _CLONE_THREAD else None
            case _:
                what = _naming(thread, name, arguments)
        if what is None:
            return None
        # One file written in pieces, such as the database at a checkpoint, is cut at its first piece only.
        is_next_piece = what.startswith("write ") and self._latest.get(thread) == what
        self._latest[thread] = what
        return None if is_next_piece else what

    def _write(self, thread: int, file: str, start: bytes, size: int) -> str | None:
        if file.endswith("-wal"):
            # A frame is a header and then a page. The header of a transaction's last frame holds the database's size.
            commits = thread in self._committing
            self._committing.discard(thread)
            if size == _WAL_FRAME_HEADER_BYTES and any(start[4:8]):
                self._committing.add(thread)
            return "commit" if commits else None
        if file.startswith(("socket:", "pipe:")):
            line = start.partition(b"\r\n")[0]
            wakes_a_thread = size <= 1 and start != b"\n"
            # A chunk's length begins each piece of an event stream, which only repeats the log.
            is_chunk = line != start and not line.strip(b"0123456789ABCDEFabcdef")
            return None if wakes_a_thread or is_chunk else f"send {line.decode(errors='replace')!r}"
        if file.endswith(".record") and not start.startswith(b"reserved"):
            return f"{'claim' if start == CLAIM else 'status'} {file}"
        return f"write {file}" if file.startswith("/") and not file.endswith(("-shm", ".log", "/dev/null")) else None


def _naming(thread: int, name: str, arguments: list[int]) -> str | None:
    """A call that adds, moves or removes a name. One that is bound to fail is no boundary."""
    kind, is_at = name.removesuffix("at"), name.endswith("at")
    descriptor = arguments[0] & 0xFFFFFFFF if is_at else _AT_FDCWD
    folder = os.readlink(f"/proc/{thread}/cwd") if descriptor == _AT_FDCWD else _target(thread, descriptor)
    path = os.path.join(folder, os.fsdecode(ptrace.peek(thread, arguments[is_at], _PATH_BYTES).partition(b"\0")[0]))
    if kind in ("mkdir", "mkfifo"):
        counts = os.path.isdir(os.path.dirname(path)) and not os.path.lexists(path)
    else:
        # A discarded checkout's .git folder goes as one.
        counts = os.path.lexists(path) and not (kind == "unlink" and "/.git/" in path)
    return f"{kind} {path}" if counts else None


def _target(thread: int, descriptor: int) -> str:
    return os.readlink(f"/proc/{thread}/fd/{descriptor}")


def _payload(thread: int, name: str, arguments: list[int]) -> tuple[bytes, int]:
    """How the first buffer begins, and its size."""
    address, size = arguments[1:3]
    if name == "sendmsg":
        address = _words(thread, address, 3)[2]
    if name != "write":
        address, size = _words(thread, address, 2)
    return ptrace.peek(thread, address, min(size, 32)), size


def _words(thread: int, address: int, count: int) -> tuple[int, ...]:
    return struct.unpack(f"{count}Q", ptrace.peek(thread, address, 8 * count))
