//! Finds the commands in a line that only read their files, so that a change to one need not end the trust.

const READERS: &str = "[ basename cat cmp column cut diff dirname du echo egrep fgrep file find git grep head jq ls \
    md5sum nl printf realpath rg sed sha256sum sort stat tac tail test tr tree true uniq wc yq";
/// With an argument that starts like this, the program runs something.
const RUNNING: [(&str, &str); 5] = [
    ("find", "-exec -ok"),
    ("git", "-c -x --exec --upload-pack bisect difftool filter-branch foreach mergetool"),
    ("rg", "--pre"),
    ("sed", "-f --file"),
    ("sort", "--compress"),
];
/// These send output to no file that a later command could run.
const DISCARDS: [&str; 4] = ["2>&1", ">&2", ">/dev/null", "> /dev/null"];

/// Leaves out each pipeline that is made of readers alone. `cat setup.sh | sh` stays.
pub(super) fn without_readers(line: &str) -> String {
    let bare = DISCARDS.iter().fold(without_quoted(line), |bare, it| bare.replace(it, &" ".repeat(it.len())));
    // What a group or a substitution prints can go anywhere in the line.
    let is_nested =
        bare.contains(['(', '{', '`']) || bare.split([' ', '\n', ';']).any(|it| matches!(it, "done" | "fi"));
    let ends = if is_nested { bare.clone() } else { bare.replace("&&", ";;").replace("||", ";;").replace("|\n", "| ") };
    let (mut kept, mut start) = (String::new(), 0);
    for pipeline in ends.split_inclusive(|c| !is_nested && matches!(c, ';' | '\n')) {
        if pipeline.contains(['>', '`']) || !pipeline.split(['|', '&', ';', '\n', '(', ')']).all(only_reads) {
            kept += &line[start..start + pipeline.len()];
        }
        start += pipeline.len();
    }
    kept
}

fn only_reads(command: &str) -> bool {
    let mut words = command.split_whitespace().filter(|word| *word != "\"");
    let Some(program) = words.next() else { return true };
    let running = RUNNING.iter().filter(|(name, _)| *name == program).flat_map(|(_, starts)| starts.split(' '));
    READERS.split(' ').any(|reader| reader == program)
        && !words.any(|word| running.clone().any(|start| word.starts_with(start)))
}

/// Replaces quoted text by underscores, unless it runs a command. Offsets do not change.
fn without_quoted(line: &str) -> String {
    let (mut bare, mut rest) = (String::new(), line);
    while let Some(at) = rest.find(['"', '\''])
        && let Some(length) = rest[at + 1..].find(&rest[at..=at])
    {
        let quoted = &rest[at..at + length + 2];
        let runs = quoted.starts_with('"') && (quoted.contains("$(") || quoted.contains('`'));
        bare += &rest[..at];
        bare += &if runs { quoted.into() } else { "_".repeat(quoted.len()) };
        rest = &rest[at + quoted.len()..];
    }
    bare + rest
}
