//! The seccomp program that chooses which calls are reported.

use std::mem::offset_of;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};

use super::decode::{CALLS, Call, Flags};
use super::{Level, WRITING};

/// `AUDIT_ARCH_*`. Other architectures, and 32-bit programs on these, number their calls otherwise.
const ARCHITECTURE: u32 = if cfg!(target_arch = "aarch64") { 0xc000_00b7 } else { 0xc000_003e };

pub(super) const ALLOW: sock_filter = statement(BPF_RET, libc::SECCOMP_RET_ALLOW);
const NOTIFY: sock_filter = statement(BPF_RET, libc::SECCOMP_RET_USER_NOTIF);

pub(super) fn program(level: Level) -> Vec<sock_filter> {
    let mut program = vec![load(offset_of!(seccomp_data, arch)), jump(BPF_JEQ, ARCHITECTURE, 1, 0), ALLOW];
    program.push(load(offset_of!(seccomp_data, nr)));
    let mut on = |number: libc::c_long, body: &[sock_filter]| {
        program.push(jump(BPF_JEQ, number as u32, 0, body.len() as u8));
        program.extend(body);
    };
    for (number, call) in CALLS {
        match call {
            Call::Open(_, Flags::In(index)) if level != Level::AllReads => {
                let plain = if level == Level::PlainReads { NOTIFY } else { ALLOW };
                let writes = jump(BPF_JSET, WRITING as u32, 0, 1);
                on(*number, &[load_argument(*index), writes, NOTIFY, jump(BPF_JEQ, 0, 0, 1), plain, ALLOW]);
            }
            Call::SetAttribute(..) if level < Level::Attributes => {}
            _ => on(*number, &[NOTIFY]),
        }
    }
    // With io_uring a program opens files without a system call. Those that use it fall back when it is missing.
    on(libc::SYS_io_uring_setup, &[fail(libc::ENOSYS)]);
    // Refused this way, a program opens its new terminal by name, which the supervisor intercepts.
    on(libc::SYS_ioctl, &[load_argument(1), jump(BPF_JEQ, libc::TIOCGPTPEER as u32, 0, 1), fail(libc::EPERM), ALLOW]);
    program.push(ALLOW);
    program
}

const fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

/// Skips `if_so` instructions if the test holds, and otherwise `if_not`.
fn jump(test: u32, k: u32, if_so: u8, if_not: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | test) as u16, jt: if_so, jf: if_not, k }
}

fn load(offset: usize) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset as u32)
}

/// Its lower half.
fn load_argument(index: usize) -> sock_filter {
    load(offset_of!(seccomp_data, args) + 8 * index)
}

fn fail(errno: i32) -> sock_filter {
    statement(BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32)
}
