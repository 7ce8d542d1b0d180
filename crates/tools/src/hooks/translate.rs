//! Calls in Claude Code's terms, and back, so that a hook which was written for it sees what it expects.

use std::path::{Component, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value, json};
use sprag_config::Hook;
use sprag_core::{Action, Baseline, Call, MASK, Mode, Need, Policy, Rule};
use sprag_workspace::{Patch, PatchedFile};

use crate::git::GitView;
use crate::input::parse;
use crate::spec::{MCP_CALL, MCP_SEARCH};
use crate::{Tools, specs};

/// Sprag's name for a tool, and Claude Code's names.
const TOOLS: [(&str, &[&str]); 13] = [
    ("bash", &["Bash"]),
    ("read", &["Read"]),
    ("edit", &["Edit", "MultiEdit"]),
    ("write", &["Write"]),
    ("glob", &["Glob"]),
    ("grep", &["Grep"]),
    ("lsp", &["LSP"]),
    ("webfetch", &["WebFetch"]),
    ("websearch", &["WebSearch"]),
    ("task", &["Agent", "Task"]),
    ("todowrite", &["TodoWrite"]),
    ("question", &["AskUserQuestion"]),
    ("skill", &["Skill"]),
];
/// A tool, Sprag's name for one of its arguments, and Claude Code's.
const ARGUMENTS: [(&str, &str, &str); 9] = [
    ("read", "filePath", "file_path"),
    ("write", "filePath", "file_path"),
    ("edit", "filePath", "file_path"),
    ("edit", "oldString", "old_string"),
    ("edit", "newString", "new_string"),
    ("edit", "replaceAll", "replace_all"),
    ("grep", "include", "glob"),
    ("bash", "background", "run_in_background"),
    ("skill", "name", "skill"),
];
/// The arguments of `bash` that Claude Code lacks, so that a hook which leaves them out does not mean to drop them.
const OWN_ARGUMENTS: [&str; 5] = ["workdir", "terminal", "writable", "readable", "env"];
const AGENTS: [(&str, &str); 2] = [("general", "general-purpose"), ("explore", "Explore")];

/// A call as Claude Code would have made it.
pub struct ToolUse {
    /// Claude Code's first.
    pub names: Vec<String>,
    pub input: Value,
    /// Set if a command runs elsewhere than in the workspace's root.
    pub cwd: Option<PathBuf>,
}

impl ToolUse {
    /// Claude Code's name for an agent.
    pub fn agent_type(agent: &str) -> &str {
        AGENTS.iter().find(|(ours, _)| *ours == agent).map_or(agent, |(_, theirs)| theirs)
    }

    /// The name and the input of a call, for a transcript. Paths stay as they were written.
    pub fn plain(call: &Call) -> (&str, Value) {
        let arguments = renamed(&call.tool, parse(call).unwrap_or_default());
        (names_of(&call.tool).first().copied().unwrap_or(&call.tool), arguments.into())
    }

    fn new(names: &[&str], call: &Call, input: Value) -> Self {
        Self { names: names.iter().map(|name| (*name).into()).chain([call.tool.clone()]).collect(), input, cwd: None }
    }
}

impl Tools {
    /// One for each file of a patch. A guard is shown a path through a link both as it is written and where it leads.
    /// Empty if the arguments are not a JSON object, since such a call never runs. Blocks.
    pub fn uses_of(&self, call: &Call, for_guard: bool) -> Vec<ToolUse> {
        let Ok(arguments) = parse::<Map<String, Value>>(call) else { return Vec::new() };
        let mut uses = Vec::new();
        for mut one in self.translate(call, arguments, for_guard) {
            let is_builtin = !one.names[0].starts_with("mcp__");
            let Some(path) = one.input["file_path"].as_str().filter(|_| is_builtin) else {
                uses.push(one);
                continue;
            };
            let written: PathBuf = self.workspace.absolute(path).components().collect();
            let real = self.locate(path).map_or_else(|_| written.clone(), |it| it.absolute().into());
            let is_link = written != real && written.components().all(|part| part != Component::ParentDir);
            let mut as_written = one.input.clone();
            (one.input["file_path"], as_written["file_path"]) = (json!(real), json!(written));
            let as_written = ToolUse { names: one.names.clone(), input: as_written, cwd: None };
            uses.extend([one].into_iter().chain((for_guard && is_link).then_some(as_written)));
        }
        uses
    }

    fn translate(&self, call: &Call, mut arguments: Map<String, Value>, for_guard: bool) -> Vec<ToolUse> {
        let text = |key: &str| arguments.get(key).and_then(Value::as_str);
        if let Some(patch) =
            text("patchText").filter(|_| call.tool == "apply_patch").and_then(|it| Patch::parse(it).ok())
        {
            let files = patch.files().into_iter().filter(|file| for_guard || !file.is_removed);
            return files.map(|file| use_of_patched(call, &file)).collect();
        }
        let command = match &*call.tool {
            "job" if text("action") == Some("type") => text("text").map(String::from),
            "git" => parse::<GitView>(call).ok().map(|view| view.command_line()),
            _ => None,
        };
        if let Some(command) = command {
            return vec![ToolUse::new(&["Bash", "bash"], call, json!({"command": command}))];
        }
        if let Some(name) = self.mcp_name(call) {
            let server =
                self.owners(&name).first().map(|server| sprag_mcp::prefix_of(server.name())).unwrap_or_default();
            let theirs = format!("mcp__{server}_{}", &name[server.len()..]);
            let input = if call.tool == MCP_CALL { arguments.remove("arguments") } else { Some(arguments.into()) };
            return vec![ToolUse::new(&[&theirs, &name], call, input.unwrap_or_else(|| json!({})))];
        }

        let cwd = text("workdir").filter(|_| call.tool == "bash").and_then(|folder| self.locate(folder).ok());
        let mut arguments = renamed(&call.tool, arguments);
        if let Some(Value::String(agent)) = arguments.get_mut("subagent_type") {
            *agent = ToolUse::agent_type(agent).into();
        }
        if let Some(Value::String(path)) = arguments.get_mut("path").filter(|_| matches!(&*call.tool, "glob" | "grep"))
            && let Ok(located) = self.locate(path)
        {
            *path = located.absolute().to_string_lossy().into();
        }
        vec![ToolUse {
            cwd: cwd.map(|it| it.absolute().into()),
            ..ToolUse::new(names_of(&call.tool), call, arguments.into())
        }]
    }

    /// The name of the server's tool that the call is for, however it is made.
    fn mcp_name(&self, call: &Call) -> Option<String> {
        let named = || Some(parse::<Value>(call).ok()?["name"].as_str()?.to_owned());
        let name = if call.tool == MCP_CALL { named()? } else { call.tool.clone() };
        (crate::kind_of(&name).is_none() && !self.owners(&name).is_empty()).then_some(name)
    }

    /// The arguments that a hook's `updatedInput` stands for. The error says why there are none.
    pub fn arguments_for(&self, call: &Call, updated: &Value) -> Result<String, &'static str> {
        let mut input = updated.as_object().cloned().ok_or("its updatedInput is not an object")?;
        let mut original = parse::<Map<String, Value>>(call).unwrap_or_default();
        if updated.to_string().matches(MASK).count() > call.arguments.matches(MASK).count() {
            return Err("its updatedInput holds a secret, which Sprag does not store");
        }
        if call.tool == "apply_patch" {
            return Err("a hook cannot rewrite a patch; use edit or write instead");
        }
        if call.tool == MCP_CALL {
            original.insert("arguments".into(), input.into());
            return Ok(Value::from(original).to_string());
        }
        // It runs no command line, so a hook that wraps commands, as to shorten their output, has nothing to change.
        if call.tool == "git" {
            return Ok(call.arguments.clone());
        }
        if call.tool == "job" && original.get("action").is_some_and(|action| action == "type") {
            original.insert("text".into(), input.remove("command").ok_or("its updatedInput lacks the command")?);
            return Ok(Value::from(original).to_string());
        }
        for (_, ours, theirs) in ARGUMENTS.iter().filter(|(tool, ..)| *tool == call.tool) {
            if let Some(value) = input.remove(*theirs) {
                input.insert((*ours).into(), value);
            }
        }
        if let Some(spec) = specs().iter().find(|spec| spec.name == call.tool) {
            input.retain(|key, _| spec.parameters["properties"].get(key).is_some());
            for (key, value) in original.into_iter().filter(|(key, _)| OWN_ARGUMENTS.contains(&key.as_str())) {
                input.entry(key).or_insert(value);
            }
            if let Some(Value::String(agent)) = input.get_mut("subagent_type")
                && let Some((ours, _)) = AGENTS.iter().find(|(_, theirs)| theirs == agent)
            {
                *agent = (*ours).into();
            }
        }
        Ok(Value::from(input).to_string())
    }

    /// Those of the hooks whose `if` the call surely does not meet. Blocks.
    pub fn unmet_conditions(&self, call: &Call, one: &ToolUse, hooks: &[Arc<Hook>]) -> Vec<Arc<Hook>> {
        if hooks.iter().all(|hook| hook.condition.is_none()) {
            return Vec::new();
        }
        let needs = match (&*one.names[0], one.input["command"].as_str(), one.input["file_path"].as_str()) {
            ("Bash", Some(command), _) => Ok(sprag_shell::needs_of(command)),
            ("Edit" | "Write", _, Some(path)) => self.locate(path).map(|located| {
                vec![Need {
                    permission: "edit".into(),
                    subjects: vec![self.subject(path, &located)],
                    remember: Vec::new(),
                }]
            }),
            _ => self.needs(call),
        };
        let Ok(mut needs) = needs else { return Vec::new() };
        needs.extend(self.mcp_name(call).map(|name| Need::new("mcp", name, "")));
        let is_met = |rules: &Vec<Rule>| {
            let rules = [Rule::new("*", "*", Action::Allow)].into_iter().chain(rules.iter().cloned());
            let policy = Policy::new(Mode::Build, Baseline::ReadOnly, rules);
            needs
                .iter()
                .any(|need| need.subjects.iter().any(|it| policy.action(&need.permission, it, &[]) != Action::Allow))
        };
        hooks.iter().filter(|hook| hook.condition.as_ref().is_some_and(|rules| !is_met(rules))).cloned().collect()
    }
}

/// Whether the hook's matcher fits one of Sprag's tools, or may fit one of the MCP `servers`', which are not asked.
pub fn fits_some_tool<'a>(hook: &Hook, servers: impl IntoIterator<Item = &'a String>) -> bool {
    let fits = |names: &[&str]| hook.matcher.matches(&Vec::from_iter(names.iter().map(|name| (*name).to_owned())));
    let mut own = specs().iter().map(|spec| &*spec.name).chain([MCP_CALL, MCP_SEARCH]);
    let may_be_of = |server: &String| {
        let (prefix, text) = (sprag_mcp::prefix_of(server), &hook.matcher.text);
        let is_for_any_server = ["mcp__.", "mcp__[", "mcp__\\", "mcp__("].iter().any(|start| text.contains(start));
        is_for_any_server || text.contains(prefix.trim_end_matches('_')) || fits(&[&format!("mcp__{prefix}_tool")])
    };
    own.any(|tool| fits(&[names_of(tool), &[tool]].concat())) || servers.into_iter().any(may_be_of)
}

fn names_of(tool: &str) -> &'static [&'static str] {
    TOOLS.iter().find(|(ours, _)| *ours == tool).map_or(&[], |(_, theirs)| theirs)
}

fn renamed(tool: &str, mut arguments: Map<String, Value>) -> Map<String, Value> {
    for (_, ours, theirs) in ARGUMENTS.iter().filter(|(of, ..)| *of == tool) {
        // The tool ignores the foreign spelling, so a guard must not be misled by it.
        arguments.remove(*theirs);
        if let Some(value) = arguments.remove(*ours) {
            arguments.insert((*theirs).into(), value);
        }
    }
    arguments
}

/// Claude Code has no tool that deletes or moves, so either is shown to the guards of both of its tools.
fn use_of_patched(call: &Call, file: &PatchedFile) -> ToolUse {
    let Some(old) = &file.old else {
        return ToolUse::new(&["Write", "write"], call, json!({"file_path": file.path, "content": file.new}));
    };
    let names = ["Edit", "MultiEdit", "edit", "Write", "write"];
    let input = json!({"file_path": file.path, "old_string": old, "new_string": file.new});
    ToolUse::new(if file.is_removed || file.is_moved_here { &names } else { &names[..3] }, call, input)
}
