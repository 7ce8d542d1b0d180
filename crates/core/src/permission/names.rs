//! The names by which rules know tools and permissions.

/// The permission to reach outside the workspace.
pub const EXTERNAL: &str = "external_directory";
/// The permission to fetch from an address that is not known to be on the public internet.
pub const PRIVATE_NETWORK: &str = "private_network";
/// The permission to read a file of credentials, or to be given a variable that holds one.
pub const CREDENTIALS: &str = "credentials";
/// The permission to overwrite or delete history on a git remote.
pub const FORCE_PUSH: &str = "force_push";
/// The permission to run a command that the sandbox cannot keep from the user's own files.
pub const UNCONFINED: &str = "unconfined";
/// The permission to start a command as a job. Only a rule that names it counts.
pub const BACKGROUND: &str = "background";
/// What a request is for when a hook has asked for it. No rule grants it.
pub const HOOK: &str = "hook";
/// The permission to make the same calls yet again.
pub const DOOM_LOOP: &str = "doom_loop";

/// The permissions of Sprag's tools, and of OpenCode's `list`. An agent that lists its tools is denied those that it
/// leaves out.
pub const TOOL_PERMISSIONS: [&str; 13] = [
    "read",
    "edit",
    "glob",
    "grep",
    "list",
    "bash",
    "task",
    "todowrite",
    "question",
    "skill",
    "webfetch",
    "websearch",
    "lsp",
];

/// The tools that need the permission `edit`, besides the one of that name.
pub const EDITING_TOOLS: [&str; 2] = ["write", "apply_patch"];

pub fn permission_of(tool: &str) -> &str {
    match tool {
        // It stands in for commands, so an agent that is denied them all does not get it.
        "git" => "bash",
        _ if EDITING_TOOLS.contains(&tool) => "edit",
        _ => tool,
    }
}
