//! Reads a host's result for a call. What it says about files is ignored, since the engine checks the disk.

use std::path::Path;

use serde_json::Value;
use sprag_core::{CallStatus, ContentId, Exit, Media, Outcome, ToolDetail};
use sprag_engine::can_be_check;

use crate::request::Message;

/// A result with any of these keys is a receipt, and not a tool's own JSON.
const RECEIPT_KEYS: [&str; 8] =
    ["exit_code", "workspace", "verification", "effect", "completeness", "truncated", "host", "is_error"];

pub(crate) struct Receipt<'a> {
    message: &'a Message,
    fields: &'a Value,
    text: String,
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn is_receipt(value: &Value) -> bool {
    let Some(fields) = value.as_object() else { return false };
    fields.keys().eq(["result"]) || RECEIPT_KEYS.iter().any(|key| fields.contains_key(*key))
}

fn is_partial(fields: &Value) -> bool {
    fields["truncated"] == true || fields["completeness"] == "partial"
}

impl<'a> Receipt<'a> {
    pub(crate) fn of(message: &'a Message) -> Self {
        let (fields, result) = match &message.result {
            Some(value) if is_receipt(value) => (value, value.get("result")),
            other => (&Value::Null, other.as_ref()),
        };
        let text = result.filter(|result| !result.is_null()).map_or_else(|| message.text().into(), as_text);
        Self { message, fields, text }
    }

    /// A hash of the result's text, which is all that the host's history keeps of a receipt.
    pub(crate) fn fingerprint(&self) -> ContentId {
        ContentId::of(Some(self.message.text()).filter(|text| !text.is_empty()).unwrap_or(&self.text).as_bytes())
    }

    /// The receipt's root, if that is neither the workspace nor its repository.
    pub(crate) fn foreign_root(&self, directory: &Path) -> Option<&str> {
        let root = self.fields["workspace"]["root"].as_str()?;
        let is_ours = |root: &Path| root == directory || Some(root) == sprag_git::worktree_of(directory);
        (!Path::new(root).canonicalize().is_ok_and(|root| is_ours(&root))).then_some(root)
    }

    /// The paths that were changed against the host's rules: those that it has restored, or those that it has not.
    pub(crate) fn violations(&self, restored: bool) -> Vec<String> {
        let list = |key: &str| self.fields["workspace"][key].as_array().into_iter().flatten();
        list("policy_violations")
            .filter(|path| list("restored_paths").any(|other| other == *path) == restored)
            .map(as_text)
            .collect()
    }

    pub(crate) fn outcome(&self, arguments: &str, max_bytes: usize) -> Outcome {
        let (mut text, is_cut) = truncate_middle(&self.text, max_bytes);
        if is_cut || is_partial(self.fields) {
            text.insert_str(0, "[This result is incomplete.]\n");
        }
        if text.is_empty() {
            text = "(no output)".into();
        }
        let exit_code = self.fields["exit_code"].as_i64().and_then(|code| code.try_into().ok());
        if let Some(code) = exit_code.filter(|code| *code != 0) {
            text += &format!("\n[Exit code {code}]");
        }
        if let restored @ [_, ..] = &self.violations(true)[..] {
            text += &format!("\n[{} may not be changed, and the host has put that back.]", restored.join(", "));
        }
        let status = if self.fields["is_error"] == true { CallStatus::Failed } else { CallStatus::Completed };
        let effect = &self.fields["effect"];
        let detail = ToolDetail::Host {
            exit: Exit { code: exit_code, check: self.check(arguments, exit_code, is_cut) },
            effect: effect["changed"] == true && effect["scope"].as_str().is_some_and(|scope| scope != "workspace"),
            reported: self.fingerprint(),
        };
        Outcome { detail, media: self.media(), ..Outcome::new(status, text) }
    }

    /// `None` if the call was no check, or if nothing can be concluded from it.
    fn check(&self, arguments: &str, exit_code: Option<i32>, is_cut: bool) -> Option<bool> {
        let claim = Some(&self.fields["verification"]).filter(|claim| claim["level"] == "focused")?;
        let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
        // The command that the model asked for takes precedence over the one that the receipt names.
        if !arguments["command"]
            .as_str()
            .or(arguments["cmd"].as_str())
            .or(claim["command"].as_str())
            .is_some_and(can_be_check)
        {
            return None;
        }
        let codes = [claim["exit_code"].as_i64(), exit_code.map(Into::into)];
        if claim["status"] == "failed"
            || self.fields["is_error"] == true
            || codes.iter().flatten().any(|code| *code != 0)
        {
            return Some(false);
        }
        let is_whole = !is_cut
            && !is_partial(claim)
            && !is_partial(self.fields)
            && claim["completeness"] != "unknown"
            && claim["timed_out"] != true;
        let has_run = claim["kind"] != "test" || claim["collected_tests"].as_u64() > Some(0);
        (claim["status"] == "passed" && codes.contains(&Some(0)) && is_whole && has_run).then_some(true)
    }

    fn media(&self) -> Vec<Media> {
        let media = self.message.attachments.iter().flatten().filter_map(|attachment| {
            let base64 = attachment.url.strip_prefix("data:")?.split_once(";base64,")?.1.into();
            Some(Media { mime: attachment.mime.clone(), name: attachment.name.clone().unwrap_or_default(), base64 })
        });
        media.collect()
    }
}

/// The text within `max_bytes`, and whether it had to be cut.
pub(crate) fn truncate_middle(text: &str, max_bytes: usize) -> (String, bool) {
    if text.len() <= max_bytes {
        return (text.into(), false);
    }
    let (head, tail) = (text.floor_char_boundary(max_bytes / 2), text.ceil_char_boundary(text.len() - max_bytes / 2));
    (format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..]), true)
}
