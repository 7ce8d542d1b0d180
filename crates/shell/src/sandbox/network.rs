//! Cuts a command off from the network on Linux, with seccomp.

use std::collections::BTreeMap;
use std::io;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// On x86-64 every system call has a second number, with this bit set.
const X32: i64 = 0x4000_0000;

pub(super) fn filter() -> io::Result<BpfProgram> {
    let cannot = |reason: String| {
        io::Error::other(format!("cannot cut it off from the network: {reason}; allow `sandbox.network` to run it"))
    };
    rustix::thread::secure_computing_mode().map_err(|error| cannot(format!("the kernel has no seccomp ({error})")))?;
    compile().map_err(|error| cannot(error.to_string()))
}

/// Refuses every socket that could leave the machine, and io_uring, which makes sockets without a system call.
fn compile() -> Result<BpfProgram, BackendError> {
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
