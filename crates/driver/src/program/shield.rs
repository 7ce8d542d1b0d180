//! Keeps work that is being judged from steering the program that judges it.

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
pub(super) struct Steering {
    /// `shield` hides these, and their trusted copies go in the prompt.
    pub(super) instructions: &'static [&'static str],
    /// `shield` hides these too.
    pub(super) hidden: &'static [&'static str],
    /// No flag hides these.
    pub(super) exposed: &'static [&'static str],
    /// Empty if the program has none.
    pub(super) shield: Args,
}

pub(super) struct Shield {
    pub(super) note: String,
    /// Goes before the prompt.
    pub(super) instructions: String,
}

/// `None` if the program needs no shield for this work.
pub(super) fn raise(program: &Description, trust: &Trust) -> Result<Option<Shield>, AttemptError> {
    let Description { name, steering, .. } = program;
    if let Some(path) = trust.steering(steering.exposed).first() {
        return Err(refusal(name, path));
    }
    let files = instruction_files(&trust.folder, steering.instructions);
    let is_included = |path: &&str| files.iter().any(|(file, _)| file == Path::new(path));
    let named = trust.steering(&[steering.instructions, steering.hidden].concat());
    let Some(path) = named.first().copied().or_else(|| trust.differing.iter().map(String::as_str).find(is_included))
    else {
        return Ok(None);
    };
    if steering.shield.is_empty() {
        return Err(refusal(name, path));
    }
    let quote = |(file, text): &(PathBuf, String)| {
        format!("<project-instructions file=\"{}\">\n{}\n</project-instructions>\n\n", file.display(), text.trim())
    };
    Ok(Some(Shield {
        note: format!("{path} differs from the trusted copy, so {name} gets the trusted instructions instead"),
        instructions: files.iter().map(quote).collect(),
    }))
}

/// A differing path that any of the programs would obey, or an agent that reads `others`.
pub(crate) fn steering_any<'t>(trust: &'t Trust, others: &[&str]) -> Option<&'t str> {
    let known = DESCRIPTIONS.iter().map(|program| &program.steering);
    let instructions: Vec<_> = known.clone().flat_map(|it| it.instructions).copied().collect();
    let rest = known.flat_map(|it| it.hidden.iter().chain(it.exposed)).copied();
    let names: Vec<_> = rest.chain(instructions.iter().chain(others).copied()).collect();
    let files = instruction_files(&trust.folder, &instructions);
    let is_included = |path: &&str| files.iter().any(|(file, _)| file == Path::new(path));
    trust.steering(&names).first().copied().or_else(|| trust.differing.iter().map(String::as_str).find(is_included))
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
    use crate::program::Program;

    fn raised(program: &str, differing: &str) -> Result<Option<Shield>, AttemptError> {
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
        raise(Program::named(program).expect("a program").0, &Trust { folder, differing: vec![differing.into()] })
    }

    #[test]
    fn a_program_runs_as_usual_or_is_shielded_or_is_refused() {
        for (program, path, expected) in [
            ("claude", "src/main.rs", "usual"),
            ("claude", ".codex/config.toml", "usual"),
            ("claude", "src/CLAUDE.md", "shielded"),
            ("claude", "docs/style.md", "shielded"),
            ("claude", ".claude/settings.json", "shielded"),
            ("claude", ".mcp.json", "shielded"),
            ("codex", "AGENTS.override.md", "shielded"),
            ("codex", ".codex/config.toml", "refused"),
            ("pi", "AGENTS.md", "shielded"),
            ("pi", ".pi/extensions/a.ts", "refused"),
            ("copilot", ".github/workflows/ci.yml", "usual"),
            ("copilot", ".github/copilot-instructions.md", "shielded"),
            ("copilot", ".github/hooks/a.json", "refused"),
            ("grok", "AGENTS.md", "refused"),
            ("grok", "docs/style.md", "refused"),
        ] {
            let (outcome, words) = match raised(program, path) {
                Ok(None) => ("usual", path.into()),
                Ok(Some(shield)) => ("shielded", shield.note),
                Err(error) => ("refused", error.message),
            };
            assert_eq!(outcome, expected, "{program} {path}");
            assert!(words.starts_with(path), "{words}");
        }
    }

    #[test]
    fn trusted_instructions_bring_what_they_include_once_and_nothing_from_outside() {
        let instructions = raised("claude", "CLAUDE.md").expect("no refusal").expect("a shield").instructions;
        assert!(instructions.starts_with("<project-instructions file=\"CLAUDE.md\">\n@docs"), "{instructions}");
        assert_eq!(instructions.matches("Be strict.").count(), 1);
        assert!(!instructions.contains("Not the project's."));
    }
}
