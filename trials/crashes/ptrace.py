"""As much of ptrace(2) and seccomp(2) as the tracers need. It takes Linux 5.3, on x86-64 or aarch64."""

import ctypes
import os
import struct

# By the family that each belongs to. Aarch64 has only the newer forms.
_X86_64 = {
    **{1: "write", 18: "write", 44: "write", 20: "writev", 46: "sendmsg", 74: "sync", 75: "sync", 73: "flock"},
    **{77: "truncate", 82: "rename", 264: "renameat", 316: "renameat", 84: "unlink", 87: "unlink", 263: "unlinkat"},
    **{83: "mkdir", 258: "mkdirat", 133: "mkfifo", 259: "mkfifoat", 56: "clone", 435: "clone3", 57: "fork", 58: "fork"},
}
_AARCH64 = {
    **{64: "write", 68: "write", 206: "write", 66: "writev", 211: "sendmsg", 82: "sync", 83: "sync", 32: "flock"},
    **{46: "truncate", 38: "renameat", 276: "renameat", 35: "unlinkat"},
    **{34: "mkdirat", 33: "mkfifoat", 220: "clone", 435: "clone3"},
}
CALLS = {"x86_64": _X86_64, "aarch64": _AARCH64}.get(os.uname().machine, {})

EVENT_EXEC, EVENT_SECCOMP = 4, 7
RETURN_STOP = 0x85
WAIT_FOR_THREADS = 0x40000000

_CONT, _GETREGS, _SETREGS, _SYSCALL, _SEIZE, _GET_SYSCALL_INFO = 7, 12, 13, 24, 0x4206, 0x420E
_X86_64_REGISTERS, _RIP = 27, 16
# TRACESYSGOOD, TRACEFORK, TRACEVFORK, TRACECLONE, TRACEEXEC and TRACESECCOMP.
_OPTIONS = 0x9F
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _PR_SET_PTRACER = 22, 38, 0x59616D61
_SECCOMP_MODE_FILTER, _TRACE, _ALLOW = 2, 0x7FF00000, 0x7FFF0000
_BPF_LOAD, _BPF_JUMP_IF_EQUAL, _BPF_RETURN = 0x20, 0x15, 0x06

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = _libc.prctl.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 4]


def allow_tracer(pid: int) -> None:
    """For Yama, which otherwise lets only an ancestor trace. Without Yama this fails, and is not needed."""
    _libc.prctl(_PR_SET_PTRACER, pid, 0, 0, 0)


def stop_at_calls() -> None:
    """From now on this process and its descendants stop at `CALLS`, and make all others at full speed."""
    jumps = [(_BPF_JUMP_IF_EQUAL, len(CALLS) - index, 0, number) for index, number in enumerate(CALLS)]
    program = [(_BPF_LOAD, 0, 0, 0), *jumps, (_BPF_RETURN, 0, 0, _ALLOW), (_BPF_RETURN, 0, 0, _TRACE)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    _checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    _checked(_libc.prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, header, 0, 0))


def seize(pid: int) -> None:
    """Its threads and descendants are traced too."""
    _checked(_libc.ptrace(_SEIZE, pid, 0, _OPTIONS, 0))


def resume(thread: int, signal: int, *, until_return: bool) -> None:
    """Does nothing to a thread that has been killed meanwhile."""
    _libc.ptrace(_SYSCALL if until_return else _CONT, thread, 0, signal, 0)


def call(thread: int) -> tuple[str, list[int]]:
    """The name and the arguments of the call that a thread is about to make."""
    info = ctypes.create_string_buffer(88)
    _checked(_libc.ptrace(_GET_SYSCALL_INFO, thread, len(info), info, 0))
    number, *arguments = struct.unpack_from("7Q", info, 24)
    return CALLS[number], arguments


def peek(thread: int, address: int, size: int) -> bytes:
    """Fewer bytes, if the mapping ends first."""
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(memory, size, address)
    finally:
        os.close(memory)


def poke(thread: int, address: int, data: bytes) -> None:
    memory = os.open(f"/proc/{thread}/mem", os.O_WRONLY)
    try:
        os.pwrite(memory, data, address)
    finally:
        os.close(memory)


def step_back(thread: int) -> int:
    """Moves a thread on x86-64 back to the breakpoint that has stopped it, and returns that address."""
    registers = (ctypes.c_uint64 * _X86_64_REGISTERS)()
    _checked(_libc.ptrace(_GETREGS, thread, 0, registers, 0))
    registers[_RIP] -= 1
    _checked(_libc.ptrace(_SETREGS, thread, 0, registers, 0))
    return int(registers[_RIP])


def _checked(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
