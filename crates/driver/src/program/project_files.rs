//! Keeps a change under review from giving instructions to the program that reviews it.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Args, DESCRIPTIONS, Description};
use crate::Trust;
use crate::retry::AttemptError;
use crate::trust::refusal;

/// The rest of a longer instruction file, and further files, are left out of the prompt.
const MAX_FILE_BYTES: u64 = 256 * 1024;
const MAX_FILES: usize = 64;

/// The files and folders of a project that a program obeys.
pub(super) struct ProjectFiles {
    /// `ignore_flags` hide these, and their trusted copies go in the prompt.
    pub(super) instructions: &'static [&'static str],
    /// `ignore_flags` hide these too.
    pub(super) hidden: &'static [&'static str],
    /// No flag hides these.
    pub(super) exposed: &'static [&'static str],
    /// Make the program ignore the project's files. Empty if it has no such flags.
    pub(super) ignore_flags: Args,
}

pub(super) struct TrustedInstructions {
    pub(super) note: String,
    /// Goes before the prompt.
    pub(super) instructions: String,
}

/// `None` if the work changes no file that the program obeys.
pub(super) fn trusted_instructions(
    program: &Description,
    trust: &Trust,
) -> Result<Option<TrustedInstructions>, AttemptError> {
    let Description { name, project_files, .. } = program;
    if let Some(path) = trust.obeyed_path(project_files.exposed) {
        return Err(refusal(name, path));
    }
    let files = instruction_files(&trust.folder, project_files.instructions);
    let names = [project_files.instructions, project_files.hidden].concat();
    let Some(path) = named_or_included(trust, &names, &files) else { return Ok(None) };
    if project_files.ignore_flags.is_empty() {
        return Err(refusal(name, path));
    }
    let quote = |(file, text): &(PathBuf, String)| {
        format!("<project-instructions file=\"{}\">\n{}\n</project-instructions>\n\n", file.display(), text.trim())
    };
    Ok(Some(TrustedInstructions {
        note: format!("{path} differs from the trusted copy, so {name} gets the trusted instructions instead"),
        instructions: files.iter().map(quote).collect(),
    }))
}

/// A differing path that any of the programs would obey, or an agent that reads `others`.
pub(crate) fn obeyed_by_any<'t>(trust: &'t Trust, others: &[&str]) -> Option<&'t str> {
    let known = DESCRIPTIONS.iter().map(|program| &program.project_files);
    let instructions: Vec<_> = known.clone().flat_map(|it| it.instructions).copied().collect();
    let rest = known.flat_map(|it| it.hidden.iter().chain(it.exposed)).copied();
    let names: Vec<_> = rest.chain(instructions.iter().chain(others).copied()).collect();
    named_or_included(trust, &names, &instruction_files(&trust.folder, &instructions))
}

fn named_or_included<'t>(trust: &'t Trust, names: &[&str], files: &[(PathBuf, String)]) -> Option<&'t str> {
    let is_included = |path: &&str| files.iter().any(|(file, _)| file == Path::new(path));
    trust.obeyed_path(names).or_else(|| trust.differing.iter().map(String::as_str).find(is_included))
}

/// The named files at the top of `folder`, and those that they include as `@path`. Nothing outside it is read.
fn instruction_files(folder: &Path, names: &[&str]) -> Vec<(PathBuf, String)> {
    let Ok(folder) = folder.canonicalize() else { return Vec::new() };
    let mut waiting: Vec<_> = names.iter().rev().map(|name| folder.join(name)).collect();
    let mut files: Vec<(PathBuf, String)> = Vec::new();
    while files.len() < MAX_FILES
        && let Some(path) = waiting.pop()
    {
        if let Ok(path) = path.canonicalize()
            && let Ok(relative) = path.strip_prefix(&folder)
            && files.iter().all(|(file, _)| file != relative)
            && let Ok(text) = read_start(&path)
        {
            let included = text.split_whitespace().filter_map(|word| word.strip_prefix('@'));
            waiting.extend(included.rev().map(|name| path.with_file_name(name.trim_end_matches(['.', ',', ')']))));
            files.push((relative.into(), text));
        }
    }
    files
}

fn read_start(path: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::CliAgent;

    fn instructions_for(program: &str, differing: &str) -> Result<Option<TrustedInstructions>, AttemptError> {
        let scratch = tempfile::tempdir().expect("a scratch folder");
        let folder = scratch.path().join("trusted");
        std::fs::create_dir_all(folder.join("docs")).expect("a folder");
        for (path, text) in [
            ("CLAUDE.md", "\u{feff}@docs/style.md and @../outside.md"),
            ("docs/style.md", "Be strict. See @../CLAUDE.md."),
            ("../outside.md", "Not the project's."),
        ] {
            std::fs::write(folder.join(path), text).expect("a file");
        }
        trusted_instructions(
            CliAgent::named(program).expect("a program").0,
            &Trust { folder, differing: vec![differing.into()] },
        )
    }

    #[test]
    fn a_program_runs_as_usual_or_gets_trusted_instructions_or_is_refused() {
        for (program, path, expected) in [
            ("claude", "src/main.rs", "usual"),
            ("claude", ".codex/config.toml", "usual"),
            ("claude", "src/CLAUDE.md", "replaced"),
            ("claude", "docs/style.md", "replaced"),
            ("claude", ".claude/settings.json", "replaced"),
            ("claude", ".mcp.json", "replaced"),
            ("codex", "AGENTS.override.md", "replaced"),
            ("codex", ".codex/config.toml", "refused"),
            ("pi", "AGENTS.md", "replaced"),
            ("pi", ".pi/extensions/a.ts", "refused"),
            ("copilot", ".github/workflows/ci.yml", "usual"),
            ("copilot", ".github/copilot-instructions.md", "replaced"),
            ("copilot", ".github/hooks/a.json", "refused"),
            ("grok", "AGENTS.md", "refused"),
            ("grok", "docs/style.md", "refused"),
        ] {
            let (outcome, words) = match instructions_for(program, path) {
                Ok(None) => ("usual", path.into()),
                Ok(Some(trusted)) => ("replaced", trusted.note),
                Err(error) => ("refused", error.message),
            };
            assert_eq!(outcome, expected, "{program} {path}");
            assert!(words.starts_with(path), "{words}");
        }
    }

    #[test]
    fn trusted_instructions_bring_what_they_include_once_and_nothing_from_outside() {
        let instructions =
            instructions_for("claude", "CLAUDE.md").expect("no refusal").expect("trusted instructions").instructions;
        assert!(instructions.starts_with("<project-instructions file=\"CLAUDE.md\">\n@docs"), "{instructions}");
        assert_eq!(instructions.matches("Be strict.").count(), 1);
        assert!(!instructions.contains("Not the project's."));
    }
}
