//! Tells a sandboxed process from others, so that a server can refuse to act for it.
//!
//! Linux does not show who is under Landlock. So each sandbox lowers the hard limit on file locks, which the kernel
//! has not enforced since 2.4.25. Children inherit it, anybody can read it, and only `CAP_SYS_RESOURCE` can raise it.

use std::io;

#[cfg(target_os = "linux")]
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Marks this process and all that it starts. It runs between fork and exec.
#[cfg(target_os = "linux")]
pub(super) fn mark() -> io::Result<()> {
    use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

    // Some programs read limits into 32 bits.
    let lower = own_limit().min(i32::MAX as u64).saturating_sub(1);
    let current = getrlimit(Resource::Locks).current.map_or(lower, |soft| soft.min(lower));
    setrlimit(Resource::Locks, Rlimit { current: Some(current), maximum: Some(lower) })?;
    // Landlock and seccomp both set `no_new_privs`, so root does not get this back at `exec`.
    let mut sets = capabilities(None)?;
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        set.remove(CapabilitySet::SYS_RESOURCE);
    }
    Ok(set_capabilities(None, sets)?)
}

/// Whether the process is inside more sandboxes than this one is.
#[cfg(target_os = "linux")]
pub fn is_in_deeper_sandbox(pid: u32) -> io::Result<bool> {
    let own = own_limit();
    if own == 0 {
        return Err(io::Error::other("the hard limit on file locks is 0, so sandboxes cannot be marked"));
    }
    let limits = std::fs::read_to_string(format!("/proc/{pid}/limits"))?;
    let hard = limits.lines().find_map(|line| line.strip_prefix("Max file locks")?.split_whitespace().nth(1));
    match hard.ok_or_else(|| io::Error::other(format!("process {pid} shows no limit on file locks")))? {
        "unlimited" => Ok(false),
        number => Ok(number.parse::<u64>().map_err(io::Error::other)? < own),
    }
}

#[cfg(target_os = "linux")]
fn own_limit() -> u64 {
    getrlimit(Resource::Locks).maximum.unwrap_or(u64::MAX)
}

/// Whether the process is in a sandbox, and this one is not. Seatbelt's sandboxes do not nest.
#[cfg(target_os = "macos")]
#[expect(unsafe_code, reason = "no crate wraps `sandbox_check`")]
pub fn is_in_deeper_sandbox(pid: u32) -> io::Result<bool> {
    unsafe extern "C" {
        fn sandbox_check(pid: libc::pid_t, operation: *const libc::c_char, filter: libc::c_int, ...) -> libc::c_int;
    }
    // SAFETY: with no operation and no filter, the call takes no more arguments, and says whether there is a sandbox.
    let is_sandboxed = |pid: u32| match unsafe { sandbox_check(pid.cast_signed(), std::ptr::null(), 0) } {
        ..0 => Err(io::Error::last_os_error()),
        answer => Ok(answer > 0),
    };
    Ok(is_sandboxed(pid)? && !is_sandboxed(std::process::id())?)
}

/// Sprag has no sandbox on this system.
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn is_in_deeper_sandbox(_pid: u32) -> io::Result<bool> {
    Ok(false)
}
