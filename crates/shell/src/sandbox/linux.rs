//! Confines a command on Linux: its files with Landlock, and its network with seccomp.
//!
//! Both are prepared in the supervisor and take hold in its child, so the supervisor itself stays free.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError,
    path_beneath_rules,
};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// What programs print, in lower case, when Landlock refuses.
pub(super) const WRITE_REFUSALS: &[&str] = &["permission denied", "eacces", "accessdeniedexception"];
/// On x86-64 every system call has a second number, with this bit set.
const X32: i64 = 0x4000_0000;

pub(super) fn problem() -> Option<String> {
    // The first Landlock refuses every move between folders, which no build survives.
    let probe = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::Refer);
    let problem = "Landlock is missing, too old or turned off; it takes Linux 5.19 or later, with `landlock` in the \
                   `lsm=` boot parameter, and a container must let its system calls through";
    probe.and_then(Ruleset::create).is_err().then(|| problem.into())
}

/// Without `writable`, files are left alone.
#[expect(unsafe_code, reason = "nothing else runs between fork and exec")]
pub(super) fn command(shell: &Path, writable: Option<&[&Path]>, network: bool) -> io::Result<Command> {
    let mut rules = writable.map(file_rules).transpose().map_err(|error| {
        io::Error::other(format!("cannot confine its files: {error}; set `sandbox` to false to run without that"))
    })?;
    let filter = (!network).then(network_filter).transpose()?;
    let confine = move || {
        // Only the number of an error reaches the supervisor.
        super::marker::mark()?;
        if let Some(rules) = rules.take() {
            rules.restrict_self().map_err(|_| io::Error::last_os_error())?;
            give_up_inspection()?;
        }
        filter.as_deref().map_or(Ok(()), seccompiler::apply_filter).map_err(|_| io::Error::last_os_error())
    };
    let mut command = Command::new(shell);
    // SAFETY: a supervisor has one thread, so its child inherits no lock that is held.
    unsafe { command.pre_exec(confine) };
    Ok(command)
}

/// What an older kernel lacks is left out: the check of truncation before 6.2. Signals are not confined,
/// because a command must be able to stop the server that an earlier one started.
fn file_rules(writable: &[&Path]) -> Result<RulesetCreated, RulesetError> {
    let writes = AccessFs::from_write(ABI::V3);
    // With a disk's device in the workspace, root could write anywhere.
    let granted = writes & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    Ruleset::default().handle_access(writes)?.create()?.add_rules(path_beneath_rules(writable, granted))
}

/// Landlock hides the environment of processes outside, but not from a holder of either of these capabilities.
/// It also sets `no_new_privs`, so that root does not get them back at `exec`.
fn give_up_inspection() -> io::Result<()> {
    let mut sets = capabilities(None)?;
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        set.remove(CapabilitySet::SYS_ADMIN | CapabilitySet::PERFMON);
    }
    Ok(set_capabilities(None, sets)?)
}

fn network_filter() -> io::Result<BpfProgram> {
    let cannot = |reason: String| {
        io::Error::other(format!("cannot cut it off from the network: {reason}; allow `sandbox.network` to run it"))
    };
    rustix::thread::secure_computing_mode().map_err(|error| cannot(format!("the kernel has no seccomp ({error})")))?;
    compile_network_filter().map_err(|error| cannot(error.to_string()))
}

/// Refuses every socket that could leave the machine, and io_uring, which makes sockets without a system call.
fn compile_network_filter() -> Result<BpfProgram, BackendError> {
    // Netlink talks only to the kernel, and is how programs list interfaces.
    let is_not = |family: i32| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64);
    let outward = SeccompRule::new(vec![is_not(libc::AF_UNIX)?, is_not(libc::AF_NETLINK)?])?;
    let mut rules = BTreeMap::new();
    for (call, when) in [(libc::SYS_socket, vec![outward]), (libc::SYS_io_uring_setup, vec![])] {
        if cfg!(target_arch = "x86_64") {
            rules.insert(call | X32, when.clone());
        }
        rules.insert(call, when);
    }
    let refusal = SeccompAction::Errno(libc::ENETUNREACH as u32);
    SeccompFilter::new(rules, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
}
