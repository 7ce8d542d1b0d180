//! Reads a call's arguments. Whatever is wrong with them goes back to the model.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use sprag_core::Call;
use sprag_workspace::Patch;

use crate::bash::Bash;
use crate::git::GitView;
use crate::glob::Glob;
use crate::grep::Grep;
use crate::lsp::Lsp;
use crate::read::Read;
use crate::webfetch::WebFetch;
use crate::{ToolError, edit, session};

pub(crate) enum Input {
    Read(Read),
    Glob(Glob),
    Grep(Grep),
    Git(GitView),
    Lsp(Lsp),
    Edit(edit::Edit),
    Bash(Bash),
    Job(crate::JobCall),
    WebFetch(WebFetch),
    WebSearch(crate::WebSearch),
    Task(session::Task),
    TodoWrite(session::TodoWrite),
    Questions(session::Questions),
    Skill(session::Skill),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ApplyPatch {
    patch_text: String,
}

impl Input {
    pub(crate) fn of(call: &Call) -> Result<Self, ToolError> {
        Ok(match &*call.tool {
            "read" => Self::Read(parse(call)?),
            "glob" => Self::Glob(parse(call)?),
            "grep" => Self::Grep(parse(call)?),
            "git" => Self::Git(parse(call)?),
            "lsp" => Self::Lsp(parse(call)?),
            "edit" => Self::Edit(edit::Edit::Replace(parse(call)?)),
            "write" => Self::Edit(edit::Edit::Write(parse(call)?)),
            "apply_patch" => Self::Edit(edit::Edit::Patch(Patch::parse(&parse::<ApplyPatch>(call)?.patch_text)?)),
            "bash" => Self::Bash(parse(call)?),
            "job" => Self::Job(parse(call)?),
            "webfetch" => Self::WebFetch(parse(call)?),
            "websearch" => Self::WebSearch(parse(call)?),
            "task" => Self::Task(parse(call)?),
            "todowrite" => Self::TodoWrite(parse(call)?),
            "question" => Self::Questions(parse(call)?),
            "skill" => Self::Skill(parse(call)?),
            other => return Err(ToolError::new(format!("There is no tool {other:.80}."))),
        })
    }
}

pub(crate) fn parse<T: DeserializeOwned>(call: &Call) -> Result<T, ToolError> {
    let tool = &call.tool;
    let text = Some(call.arguments.trim()).filter(|text| !text.is_empty()).unwrap_or("{}");
    let object: Map<String, Value> = serde_json::from_str(text).map_err(|error| {
        let advice = if error.is_eof() { "They were cut short: send less at a time" } else { "Call it again" };
        ToolError::caused_by(
            format!("Not run: the arguments of {tool} are not a JSON object ({:.200}). {advice}.", error.to_string()),
            error,
        )
    })?;
    serde_path_to_error::deserialize(Value::Object(object)).map_err(|error| {
        ToolError::caused_by(
            format!("Not run: bad arguments for {tool}: {:.200}. Correct them and call it again.", error.to_string()),
            error,
        )
    })
}
