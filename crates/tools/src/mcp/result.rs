//! Makes a bounded outcome of what a server answered.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use sprag_core::{ArtifactId, CallId, CallStatus, Media, Outcome};
use sprag_mcp::{McpError, Part, Reply};

use crate::read::media_type;
use crate::{MAX_MEDIA_BYTES, Tools};

/// Longer text is cut, and kept whole as an artifact.
const MAX_TEXT_BYTES: usize = 50 * 1024;
const MAX_ATTACHMENTS: usize = 8;

/// Blocks.
pub(super) fn of_reply(reply: Reply, tools: &Tools, call: &CallId) -> Outcome {
    let (mut lines, mut media) = (Vec::new(), Vec::new());
    for part in reply.parts {
        lines.push(match part {
            Part::Text(text) => text,
            Part::Binary { mime, base64 } => match attachment(base64, media.len() + 1, tools) {
                Ok(attached) => {
                    let line = format!("({} is attached.)", attached.name);
                    media.push(attached);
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

/// Judged by its bytes, because an attachment that a vendor refuses would fail every later request.
fn attachment(base64: String, number: usize, tools: &Tools) -> Result<Media, &'static str> {
    let bytes = BASE64_STANDARD.decode(&base64).map_err(|_| "it is not valid base64")?;
    match media_type(&bytes) {
        None => Err("models do not take this format"),
        Some(_) if !tools.takes_images => Err("this model is not known to see images"),
        Some(_) if bytes.len() > MAX_MEDIA_BYTES => Err("it is too large"),
        Some(_) if number > MAX_ATTACHMENTS => Err("the result has too many"),
        Some(mime) => {
            let extension = mime.rsplit('/').next().unwrap_or_default();
            Ok(Media { mime: mime.into(), name: format!("result-{number}.{extension}"), base64 })
        }
    }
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
