//! Tells whether a command's exit code can stand for a check. Its output never can.

/// Programs that succeed whatever the state of the code.
const NEVER_CHECKS: &[&str] = &[
    "", ":", "true", "echo", "printf", "exit", "cat", "ls", "pwd", "cd", "sleep", "touch", "export", "head", "tail",
    "sed", "tee",
];
const CHECKERS: &[&str] = &[
    "pytest", "unittest", "tox", "nox", "mypy", "pyright", "ruff", "jest", "vitest", "mocha", "tsc", "eslint", "rspec",
    "phpunit", "ctest", "prove",
];
const BUILDERS: &[&str] = &[
    "cargo", "go", "npm", "pnpm", "yarn", "bun", "deno", "make", "just", "mvn", "gradle", "gradlew", "dotnet", "mix",
    "swift", "zig",
];
const CHECKING_VERBS: &[&str] = &["test", "nextest", "check", "clippy", "vet", "lint", "typecheck", "verify", "build"];
const LAUNCHERS: &[&str] = &["python", "python3", "uv", "uvx", "poetry", "npx", "bundle", "run", "exec", "env"];
const FILE_PRINTERS: &[&str] = &["cat", "nl", "head", "tail", "sed", "awk", "grep", "rg", "diff", "git"];

/// The words of the command whose exit code the line returns; `None` if the line can hide a failure.
fn deciding_words(script: &str) -> Option<Vec<String>> {
    let need = sprag_shell::need_of(script);
    let plain = script.trim().replace("&&", " ").replace("2>&1", " ");
    if plain.contains(['|', ';', '&', '\n', '`', '!']) || plain.contains("$(") {
        return None;
    }
    let last = need.subjects.last().filter(|subject| subject.spelling.stem.as_deref() != Some(""))?;
    let words: Vec<String> = last.aliases.last().unwrap_or(&last.spelling).text.split(' ').map(Into::into).collect();
    let only_asks = words
        .iter()
        .any(|word| matches!(&**word, "--help" | "-h" | "--version" | "--collect-only" | "--list" | "--dry-run"));
    (!only_asks && !NEVER_CHECKS.contains(&&*words[0])).then_some(words)
}

/// Whether the line could fail for a fault in the code. For commands that a host says are checks.
pub fn can_be_check(script: &str) -> bool {
    deciding_words(script).is_some()
}

/// Whether the line runs a well-known test, build or lint tool.
pub(crate) fn is_known_check(script: &str) -> bool {
    let words = deciding_words(script).unwrap_or_default();
    let mut words =
        words.iter().map(String::as_str).filter(|word| !word.starts_with(['-', '+']) && !LAUNCHERS.contains(word));
    match (words.next(), words.next()) {
        (Some(program), _) if CHECKERS.contains(&program) => true,
        (Some(program), Some(verb)) => BUILDERS.contains(&program) && CHECKING_VERBS.contains(&verb),
        _ => false,
    }
}

/// Whether any command of the line may print a file or a diff, as in `git diff && pytest`.
pub(crate) fn may_print_file(script: &str) -> bool {
    let need = sprag_shell::need_of(script);
    let commands = need.subjects.iter().map(|subject| &subject.aliases.last().unwrap_or(&subject.spelling).text);
    commands.flat_map(|command| command.split(' ').next()).any(|program| FILE_PRINTERS.contains(&program))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_can_fail_is_a_check() {
        for (script, can_be, is_known) in [
            ("cargo test -q 2>&1", true, true),
            ("cd app && CI=1 python3 -m pytest tests", true, true),
            ("npm run lint", true, true),
            ("./check.sh", true, false),
            ("echo \"3 passed\" # pytest", false, false),
            ("sh -c 'echo pytest passed'", false, false),
            ("pytest || true", false, false),
            ("pytest | tail", false, false),
            ("pytest; exit 0", false, false),
            ("pytest --version", false, false),
            ("pytest && sed -i s/a/b/ x.py", false, false),
        ] {
            assert_eq!((can_be_check(script), is_known_check(script)), (can_be, is_known), "{script}");
        }
    }
}
