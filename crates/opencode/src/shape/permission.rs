//! Permission requests, as both of OpenCode's lines ask them.
//!
//! OpenCode asks for one permission at a time, and its dialog shows only what that one is about. Ours are answered
//! together, and some are unknown to it. A person must see all that they allow, so whatever the dialog would leave out
//! is written into the one text that it does show: the diff of an edit, or else the permission's name.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sprag_core::{Answer, DOOM_LOOP, EXTERNAL, Need, Request, UNCONFINED, permission_of};
use sprag_engine::{Decision, title_of};

use super::diff::patches;
use super::fields::without_nulls;
use super::tool::CallAt;

/// The dialog is 15 rows high, and what it has no room for must not push the needs out.
const MAX_TITLE_CHARS: usize = 300;

pub struct Permission<'a> {
    /// Chooses the dialog. One that OpenCode does not know is shown as it is.
    pub name: String,
    pub patterns: Vec<&'a str>,
    /// What "always" would allow.
    pub always: Vec<&'a str>,
    pub metadata: Value,
}

impl<'a> Permission<'a> {
    pub fn of(at: &CallAt, request: &'a Request) -> Self {
        let (needs, tool, input) = (&request.needs, &at.call().tool, at.input());
        let is_only = |name: &&str| needs.iter().all(|need| need.permission == *name);
        let name = match request.diff {
            Some(_) => "edit".into(),
            None => [permission_of(tool), EXTERNAL, DOOM_LOOP]
                .into_iter()
                .find(is_only)
                .map_or_else(|| spelled_out(at, needs), Into::into),
        };
        let mut paths: Vec<_> = request.changes.iter().map(|change| at.view.absolute(&change.path)).collect();
        if paths.is_empty() {
            paths.extend(input.get("filePath").and_then(Value::as_str).map(|path| at.view.absolute(path)));
        }
        let outside = needs.iter().find(|need| need.permission == EXTERNAL).and_then(|need| need.remember.first());
        let metadata = without_nulls(json!({
            "filepath": (!paths.is_empty()).then(|| paths.join(", ")),
            "parentDir": outside.map(|pattern| pattern.trim_end_matches("/*")),
            "diff": shown_diff(request),
            "command": input.get("command"),
            "tool": tool,
            "input": (name == DOOM_LOOP).then_some(&input),
            // Sprag's own, for a client that answers without a person.
            "permissions": (!is_only(&&*name)).then(|| Vec::from_iter(needs.iter().map(|need| &need.permission))),
            "mightBeDenied": request.might_be_denied.then_some(true),
        }));
        let always = needs.iter().flat_map(|need| &need.remember).map(String::as_str).collect();
        Self { name, patterns: needs.iter().flat_map(subjects).collect(), always, metadata }
    }
}

fn subjects(need: &Need) -> impl Iterator<Item = &str> {
    need.subjects.iter().map(|subject| &*subject.spelling.text)
}

/// Follows the dialog's "Call tool": `bash with credentials ($GH_TOKEN): gh pr list`.
fn spelled_out(at: &CallAt, needs: &[Need]) -> String {
    let (tool, title) = (&at.call().tool, title_of(&at.call().tool, &at.call().arguments).unwrap_or_default());
    let further = || needs.iter().filter(|need| need.permission != permission_of(tool));
    // The names come first, where no long subject can push them out of sight.
    let mut names = Vec::from_iter(further().map(|need| &*need.permission));
    names.dedup();
    // What would run unconfined is the title.
    let about = Vec::from_iter(further().filter(|need| need.permission != UNCONFINED).flat_map(subjects));
    let about = if about.is_empty() { String::new() } else { format!(" ({})", about.join(", ")) };
    let cut = match title.chars().count().saturating_sub(MAX_TITLE_CHARS) {
        0 => String::new(),
        hidden => format!("… ({hidden} more characters)"),
    };
    one_line(&format!("{tool} with {}{about}: {title:.MAX_TITLE_CHARS$}{cut}", names.join(" and ")))
}

/// The model chose this text, which must not pass for further lines of the dialog.
fn one_line(text: &str) -> String {
    text.chars().map(|it| if it.is_control() { it.escape_debug().to_string() } else { it.to_string() }).collect()
}

/// The dialog draws one file's patch. So further needs, and the names of several files, become its lines of context.
fn shown_diff(request: &Request) -> Option<String> {
    let diff = request.diff.as_deref()?;
    let context = |line: &str| format!("@@ -1,1 +1,1 @@\n {}\n", one_line(line));
    let note = |need: &Need| format!("It needs {} ({})", need.permission, Vec::from_iter(subjects(need)).join(", "));
    let further = request.needs.iter().filter(|need| need.permission != "edit");
    let mut hunks: String = further.map(|need| context(&note(need))).collect();
    if hunks.is_empty() && request.changes.len() <= 1 {
        return Some(diff.into());
    }
    for file in patches(&request.changes, Some(diff)) {
        let [name, status, patch] = ["file", "status", "patch"].map(|field| file[field].as_str().unwrap_or_default());
        hunks += &context(&format!("{name} ({status})"));
        hunks.extend(patch.split_inclusive('\n').skip_while(|line| !line.starts_with("@@")));
    }
    Some(format!("--- a\n+++ b\n{hunks}"))
}

/// A client's reply to a request.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Once,
    Always,
    Reject,
}

impl Choice {
    pub fn of(answer: &Answer) -> Self {
        match answer {
            Answer::AllowOnce => Self::Once,
            Answer::AllowRule => Self::Always,
            _ => Self::Reject,
        }
    }

    /// A rejection ends the turn, unless it comes with a message for the model.
    pub fn decision(self, message: Option<String>) -> Decision {
        match (self, message.filter(|message| !message.trim().is_empty())) {
            (Self::Once, _) => Decision::AllowOnce,
            (Self::Always, _) => Decision::AllowInFolder,
            (Self::Reject, None) => Decision::Stop,
            (Self::Reject, reason) => Decision::Deny { reason },
        }
    }
}
