//! What the model is told about each tool. Names and parameters are OpenCode's, so that its clients can draw them.

use serde_json::{Map, Value, json};
use sprag_core::{ToolKind, ToolSpec};

struct Tool {
    name: &'static str,
    kind: ToolKind,
    description: &'static str,
    /// Name, JSON type and description. The first says what a call is about.
    required: &'static [[&'static str; 3]],
    optional: &'static [[&'static str; 3]],
}

const FILE_PATH: [&str; 3] = ["filePath", "string", "Absolute, or relative to the workspace"];
const SEARCH_PATH: [&str; 3] = ["path", "string", "Where to search; the workspace by default"];

const TOOLS: &[Tool] = &[
    Tool {
        name: "read",
        kind: ToolKind::Read,
        description: "Read a text file, or list a folder. Each line comes after its number and a colon, which are \
                      not part of the file.",
        required: &[FILE_PATH],
        optional: &[["offset", "integer", "First line, from 1"], ["limit", "integer", "Most lines; 2000 by default"]],
    },
    Tool {
        name: "glob",
        kind: ToolKind::Read,
        description: "Find files by name. Ignored files are left out.",
        required: &[["pattern", "string", "Such as *.rs or src/**/*.{ts,tsx}"]],
        optional: &[SEARCH_PATH],
    },
    Tool {
        name: "grep",
        kind: ToolKind::Read,
        description: "Find the lines that match a regular expression. Ignored, binary and protected files are left out.",
        required: &[["pattern", "string", "Rust regex syntax; (?i) ignores case"]],
        optional: &[SEARCH_PATH, ["include", "string", "Only files that match this glob"]],
    },
    Tool {
        name: "edit",
        kind: ToolKind::Edit,
        description: "Replace text in a file. oldString must occur exactly once, unless replaceAll is set.",
        required: &[
            FILE_PATH,
            ["oldString", "string", "Copied from the file, with its indentation"],
            ["newString", "string", "What takes its place"],
        ],
        optional: &[["replaceAll", "boolean", "Replace every occurrence"]],
    },
    Tool {
        name: "write",
        kind: ToolKind::Edit,
        description: "Create a file, with its folders, or replace all of one. Prefer edit for a file that exists.",
        required: &[FILE_PATH, ["content", "string", "The whole file"]],
        optional: &[],
    },
    Tool {
        name: "apply_patch",
        kind: ToolKind::Edit,
        description: "Change several files at once: all of them, or none. The format, without line numbers:\n\
                      *** Begin Patch\n*** Add File: a.txt\n+each line\n*** Update File: b.py\n\
                      *** Move to: c.py (optional)\n@@ def nearby(): (optional)\n context\n-old\n+new\n\
                      *** Delete File: d.txt\n*** End Patch",
        required: &[["patchText", "string", "The whole patch"]],
        optional: &[],
    },
    Tool {
        name: "bash",
        kind: ToolKind::Execute,
        description: "Run a command in a new bash, with no stdin or terminal. Returns its output and exit code. Long \
                      output is cut in the middle and saved to a file. End a command with & to leave it running.",
        required: &[["command", "string", "The command line"]],
        optional: &[
            ["timeout", "integer", "Milliseconds; 120000 by default"],
            ["workdir", "string", "The workspace by default"],
        ],
    },
];

fn find(name: &str) -> Option<&'static Tool> {
    TOOLS.iter().find(|tool| tool.name == name)
}

pub(crate) fn names() -> String {
    TOOLS.iter().map(|tool| tool.name).collect::<Vec<_>>().join(", ")
}

pub fn kind_of(name: &str) -> Option<ToolKind> {
    find(name).map(|tool| tool.kind)
}

/// What a call is about, for people: its path, pattern or command.
pub fn title_of(name: &str, arguments: &str) -> Option<String> {
    let [key, ..] = find(name)?.required.first()?;
    let arguments: Value = serde_json::from_str(arguments).ok()?;
    let title = arguments.get(key)?.as_str()?;
    if name == "apply_patch" {
        return Some(sprag_workspace::Patch::parse(title).ok()?.paths().join(", "));
    }
    Some(title.to_owned())
}

pub fn specs() -> Vec<ToolSpec> {
    let spec = |tool: &Tool| {
        let parameters = tool.required.iter().chain(tool.optional);
        let properties: Map<_, _> = parameters
            .map(|[name, kind, about]| (name.to_string(), json!({"type": kind, "description": about})))
            .collect();
        let required: Vec<_> = tool.required.iter().map(|[name, ..]| name).collect();
        ToolSpec {
            name: tool.name.into(),
            description: tool.description.into(),
            parameters: json!({"type": "object", "properties": properties, "required": required}),
        }
    };
    TOOLS.iter().map(spec).collect()
}
