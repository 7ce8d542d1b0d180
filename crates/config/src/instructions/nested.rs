//! The instructions that come with a file when the model reads or edits it.

use std::io;
use std::path::Path;

use sprag_process::shortage;

use super::reader::{Instructions, Reader};
use super::rules::{self, RuleFile};
use super::scope::{AGENTS, CLAUDE, OVERRIDE, Scope, first_of};
use crate::folders::Folders;
use crate::sources::Product;
use crate::trust::parts::Parts;
use crate::{Environment, Settings};

/// What applies to `file` beyond the workspace's own instructions: the rules whose `paths` match it, and the files in
/// the folders strictly below `workspace` on the way to it, outermost first.
///
/// One that cannot be read is left out, and so is `file` itself. So is one below the workspace that leads out of the
/// project. Fails only in a shortage of descriptors or memory.
pub fn nested_instructions(
    workspace: &Path,
    file: &Path,
    settings: &Settings,
    env: &Environment,
) -> io::Result<Vec<Instructions>> {
    shortage::check(|| read_nested(workspace, file, settings, env).unwrap_or_default())
}

fn read_nested(workspace: &Path, file: &Path, settings: &Settings, env: &Environment) -> Option<Vec<Instructions>> {
    let chain = Folders::down_to(workspace, env).ok()?;
    let (workspace, worktree, project) = (chain.directory(), &chain.all[0], chain.innermost());
    let file = workspace.join(file);
    // A task's checkout may have folders that the user's lacks.
    let folder = file.parent().map(|folder| folder.canonicalize().unwrap_or_else(|_| folder.into()))?;
    let file = folder.join(file.file_name()?);
    let applies = |rule: &RuleFile, base: &Path| file.strip_prefix(base).is_ok_and(|rest| rule.matches(rest));
    let claude_rules = |folder: &Path, is_projects| {
        let is_on = settings.sources.reads(Product::ClaudeCode, is_projects);
        is_on.then(|| rules::find(folder).ok()).flatten().unwrap_or_default()
    };

    let mut found = Vec::new();
    let users = env.claude_config_dir().map(|folder| (folder, &*project.root, None));
    let projects = chain.all.iter().filter_map(|it| Some((it.join(".claude"), &**it, Some(chain.project(it)?))));
    for (claude_folder, base, project) in users.into_iter().chain(projects) {
        for rule in claude_rules(&claude_folder, project.is_some()).iter().filter(|rule| applies(rule, base)) {
            let mut parts = Parts::new(workspace, env).ok()?;
            let files =
                Reader::new(settings, env, worktree, Some(&mut parts)).with_imports(&rule.path, project.as_ref());
            found.extend(parts.check(env).map_or(Vec::new(), |_| files));
        }
    }

    let (mut reader, mut groups) = (Reader::new(settings, env, worktree, None), Vec::new());
    for folder in folder.ancestors().take_while(|folder| folder.starts_with(workspace) && *folder != workspace) {
        let main = first_of(folder, &[OVERRIDE, AGENTS, CLAUDE], true, settings);
        let text =
            main.as_ref().filter(|path| **path != file).and_then(|path| reader.read(path, Some(&project)).ok()?);
        let mut rules = claude_rules(&folder.join(".claude"), true);
        rules.retain(|rule| rule.patterns.is_empty() || applies(rule, folder));
        let claude_folder = settings.sources.reads(Product::ClaudeCode, true).then(|| folder.join(".claude"));
        let scope = Scope { project: Some(project.clone()), main, folder: Some(folder.into()), claude_folder };
        // Reading `.claude/CLAUDE.md` or a rule must not bring it a second time.
        if !folder.ends_with(".claude") {
            groups.push(scope.around(text, &rules, &mut reader, env));
        }
    }
    found.extend(groups.into_iter().rev().flatten());
    found.retain(|instructions| instructions.path != file);
    Some(found)
}
