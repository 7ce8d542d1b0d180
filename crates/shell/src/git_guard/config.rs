//! Takes back the changes to a git settings file that could run a program, and keeps the others, such as a new remote.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::Path;

use sprag_git::Git;

/// Sections in which any key may name a program, or bring in more settings.
const SECTIONS: [&str; 17] = [
    "alias",
    "browser",
    "credential",
    "difftool",
    "filter",
    "guitool",
    "hook",
    "imap",
    "include",
    "includeif",
    "instaweb",
    "man",
    "mergetool",
    "pager",
    "protocol",
    "sendemail",
    "safe",
];
/// How the names of such keys end in other sections.
const ENDINGS: [&str; 28] = [
    "command",
    "cmd",
    "program",
    "helper",
    "editor",
    "pager",
    "browser",
    "viewer",
    "tool",
    "driver",
    "textconv",
    "external",
    "difffilter",
    "askpass",
    "fsmonitor",
    "hook",
    "hookspath",
    "attributesfile",
    "templatedir",
    "gitproxy",
    "uploadpack",
    "receivepack",
    "vcs",
    // It makes every later push a forced one.
    ".mirror",
    // Git LFS runs these, for an extension or a transfer agent.
    ".clean",
    ".smudge",
    ".path",
    ".args",
];

/// Each key that can run a program, with its values in order.
type Programs = BTreeMap<String, Vec<String>>;

/// Returns the keys that it changed. `search_path` is where to find git.
pub(super) fn put_back(file: &Path, earlier: &[u8], search_path: &str) -> Result<Vec<String>, sprag_git::Error> {
    let runner = Git::new("/".as_ref(), [("PATH", search_path)]);
    let git = |file: &Path, arguments: &[&str], input: &[u8]| {
        let config = ["config", "--no-includes", "--file"].map(OsStr::new).into_iter().chain([file.as_os_str()]);
        let arguments: Vec<_> = config.chain(arguments.iter().map(OsStr::new)).collect();
        runner.run_blocking(&arguments, input).map(|output| String::from_utf8_lossy(&output).into_owned())
    };
    let before = programs_in(&git("-".as_ref(), &["--null", "--list"], earlier)?);
    let now = programs_in(&git(file, &["--null", "--list"], b"")?);
    let changed: BTreeSet<_> =
        before.keys().chain(now.keys()).filter(|key| before.get(*key) != now.get(*key)).collect();
    for &key in &changed {
        if now.contains_key(key) {
            git(file, &["--unset-all", "--", key], b"")?;
        }
        for value in before.get(key).into_iter().flatten() {
            git(file, &["--add", "--", key, value], b"")?;
        }
    }
    Ok(changed.into_iter().cloned().collect())
}

fn programs_in(listing: &str) -> Programs {
    let mut programs = Programs::new();
    for entry in listing.split_terminator('\0') {
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        let section = key.split('.').next().unwrap_or(key);
        let is_shell_line = section == "submodule" && value.starts_with('!');
        let forces_pushes = section == "remote" && key.ends_with(".push") && value.starts_with(['+', ':']);
        if SECTIONS.contains(&section)
            || ENDINGS.iter().any(|ending| key.ends_with(ending))
            || is_shell_line
            || forces_pushes
        {
            programs.entry(key.into()).or_default().push(value.into());
        }
    }
    programs
}
