//! The pattern that "remember" adds for a command.
//!
//! Any program might be an interpreter, so only those listed here get a pattern with free arguments. The rest are
//! remembered word for word.

use sprag_core::Subject;

use super::command::Command;

/// Programs whose arguments are data.
const PROGRAMS: &str = "[ basename cat cd chmod cmp comm cp cut date df diff dirname du echo false file grep head \
                        jq ln ls md5sum mkdir mktemp mv nl printf ps pwd pytest readlink realpath rm rmdir seq \
                        sha256sum sleep stat tail tee test touch tr tree true tsc uname uniq wc which whoami";

/// Programs that are remembered together with one of these subcommands.
const SUBCOMMANDS: &[(&str, &str)] = &[
    (
        "git",
        "add blame branch checkout commit diff log ls-files merge mv restore rev-parse rm show stash status switch tag",
    ),
    ("cargo", "bench build check clippy doc fmt metadata nextest test tree"),
    ("go", "build fmt list mod test vet"),
    ("npm", "ci ls outdated test"),
    ("pnpm", "ls outdated test"),
    ("yarn", "test"),
    ("bun", "test"),
    ("dotnet", "build test"),
    ("docker", "images inspect logs ps"),
    ("kubectl", "describe get logs"),
];

/// Programs that are remembered together with `run` and the name of a project's script.
const SCRIPT_RUNNERS: &str = "npm pnpm yarn";

/// Patterns have no way to escape these.
const WILDCARDS: [char; 2] = ['*', '?'];

/// A pattern for this subject and no other, if there is one.
pub(super) fn word_for_word(subject: &Subject) -> Option<String> {
    let spelling = &subject.spelling;
    (spelling.stem.is_none() && !spelling.text.contains(WILDCARDS)).then(|| spelling.text.clone())
}

/// A pattern of the leading words that say what kind of thing the command does.
pub(super) fn family(command: &Command) -> Option<String> {
    let among = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let known = command.words.iter().take(3).take_while(|word| word.is_known() && !word.text.starts_with(['-', '~']));
    let words: Vec<&str> = known.map(|word| word.text.as_str()).collect();
    let length = match words[..] {
        _ if !command.assignments.is_empty() => return None,
        [program, ..] if among(PROGRAMS, program) => 1,
        [program, "run", _] if among(SCRIPT_RUNNERS, program) => 3,
        [program, verb, ..] if SUBCOMMANDS.iter().any(|(name, verbs)| *name == program && among(verbs, verb)) => 2,
        _ => return None,
    };
    let leading = words[..length].join(" ");
    (!leading.contains(WILDCARDS)).then(|| leading + " *")
}
