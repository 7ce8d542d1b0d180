//! Makes a bounded outcome of what a server answered.

use sprag_core::{ArtifactId, CallId, CallStatus, Outcome};
use sprag_mcp::{McpError, Part, Reply};

use crate::{CheckedMedia, Tools};

/// Longer text is cut, and kept whole as an artifact.
const MAX_TEXT_BYTES: usize = 50 * 1024;
const MAX_ATTACHMENTS: usize = 8;

/// Blocks.
pub(super) fn of_reply(reply: Reply, tools: &Tools, call: &CallId) -> Outcome {
    let (mut lines, mut media) = (Vec::new(), Vec::new());
    for part in reply.parts {
        lines.push(match part {
            // A server that runs commands passes on what they drew.
            Part::Text(text) if text.contains('\x1b') => {
                String::from_utf8_lossy(&sprag_shell::fold_terminal_output(text.as_bytes(), &tools.mask())).into()
            }
            Part::Text(text) => text,
            Part::Binary { mime, base64 } => match attachment(&base64, media.len() + 1, tools) {
                Ok(attached) => {
                    let line = format!("({})", attached.announcement(&attached.media.name));
                    media.push(attached.media);
                    line
                }
                Err(why) => format!("(Content of type {mime:.100} was left out: {why}.)"),
            },
        });
    }
    let text = Some(lines.join("\n")).filter(|text| !text.trim().is_empty()).unwrap_or_else(|| "(No output.)".into());
    let status = if reply.is_error { CallStatus::Failed } else { CallStatus::Completed };
    bound(Outcome { media, ..Outcome::new(status, text) }, tools, call)
}

pub(super) fn of_error(error: &McpError) -> Outcome {
    let warning = "The call may have had all, some or none of its effect. Check before you repeat it.";
    match error {
        McpError::Unavailable { .. } | McpError::Refused { .. } => {
            Outcome::new(CallStatus::Failed, format!("Failed: {error}"))
        }
        McpError::Unanswered { .. } => {
            Outcome::new(CallStatus::Unknown, format!("The outcome is unknown: {error}\n{warning}"))
        }
        McpError::Cancelled { .. } => Outcome::new(CallStatus::Cancelled, format!("Stopped: {error}.\n{warning}")),
    }
}

fn attachment(base64: &str, number: usize, tools: &Tools) -> Result<CheckedMedia, String> {
    if !tools.takes_images {
        return Err("this model is not known to see images".into());
    }
    if number > MAX_ATTACHMENTS {
        return Err("the result has too many".into());
    }
    let mut checked = CheckedMedia::from_base64("", base64).map_err(|error| error.to_string())?;
    let extension = checked.media.mime.rsplit('/').next().unwrap_or_default();
    checked.media.name = format!("result-{number}.{extension}");
    Ok(checked)
}

fn bound(mut outcome: Outcome, tools: &Tools, call: &CallId) -> Outcome {
    let total = outcome.text.len();
    if total > MAX_TEXT_BYTES {
        let id = ArtifactId::output_of(call);
        let path = tools.artifact_dir.join(id.as_str());
        let saved = std::fs::create_dir_all(&tools.artifact_dir).and_then(|()| std::fs::write(&path, &outcome.text));
        outcome.text.truncate(outcome.text.floor_char_boundary(MAX_TEXT_BYTES));
        outcome.text += &match &saved {
            Ok(()) => format!("\n[Cut. All {total} bytes are in {}]", path.display()),
            Err(error) => format!("\n[Cut. All {total} bytes could not be saved: {error}]"),
        };
        outcome.output_artifact = saved.is_ok().then_some(id);
    }
    outcome
}
