//! Commands that need a permission of their own, because the sandbox cannot stop what they do.

use sprag_core::{CREDENTIALS, FORCE_PUSH};

use super::command::{Command, GIT_OPTIONS};
use super::word::Word;

/// Options of `git push` that overwrite or delete. Git also takes any unambiguous beginning of one.
const DESTRUCTIVE_OPTIONS: [&str; 5] = ["force", "force-with-lease", "delete", "mirror", "prune"];
/// Options of `git push` whose value is the next word.
const OPTIONS_WITH_VALUE: [&str; 5] = ["-o", "--push-option", "--repo", "--receive-pack", "--exec"];

/// The permission that a command needs besides `bash`.
pub(super) fn permission(command: &Command) -> Option<&'static str> {
    match command.name() {
        "git" if is_destructive_push(command.arguments()) => Some(FORCE_PUSH),
        // The agent that signs commits also hands its keys to whoever asks.
        "gpg" | "gpg2" if command.arguments().iter().any(|word| word.text.starts_with("--export-secret")) => {
            Some(CREDENTIALS)
        }
        _ => None,
    }
}

fn is_destructive_push(arguments: &[Word]) -> bool {
    let Some(split) = GIT_OPTIONS.split(arguments) else {
        // Where git's own options end is not known, as in `git -C $folder push -f`.
        return arguments.iter().position(|word| word.text == "push").is_some_and(|at| destroys(&arguments[at + 1..]));
    };
    let Some((verb, rest)) = split.operands.split_first() else { return false };
    let mut settings = split.values("c").map(|setting| setting.text.to_ascii_lowercase());
    if matches!(&*verb.text, "push" | "send-pack") {
        destroys(rest) || settings.any(|it| it.contains(".mirror") || it.contains(".push=+") || it.contains(".push=:"))
    } else {
        settings.any(|setting| setting.starts_with("alias.") && setting.contains("push"))
    }
}

/// Only what is written counts: `git push origin $branch` is ordinary work.
fn destroys(arguments: &[Word]) -> bool {
    let (mut words, mut destroys) = (arguments.iter().map(|word| word.text.as_str()), false);
    while let Some(word) = words.next() {
        if OPTIONS_WITH_VALUE.contains(&word) {
            words.next();
        } else if let Some(long) = word.strip_prefix("--") {
            let name = long.split('=').next().unwrap_or(long);
            destroys |= !name.is_empty() && DESTRUCTIVE_OPTIONS.iter().any(|option| option.starts_with(name));
        } else if let Some(flags) = word.strip_prefix('-') {
            destroys |= flags.split('o').next().is_some_and(|flags| flags.contains(['f', 'd']));
        } else {
            destroys |= word.starts_with('+') || (word.starts_with(':') && word != ":");
        }
    }
    destroys
}
