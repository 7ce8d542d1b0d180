//! How a call, its changes and its todos look in an editor.

use std::path::Path;

use agent_client_protocol::v1::schema::{
    ContentBlock, Diff, ImageContent, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, ToolCall, ToolCallContent,
    ToolCallLocation, ToolCallStatus, ToolCallUpdateFields, ToolKind,
};
use serde_json::Value;
use sprag_core::{CallId, CallStatus, Change, Media, Outcome, Todo};
use sprag_engine::{SessionHandle, kind_of, title_of};

/// A call that has not started yet.
pub(crate) fn proposed(session: &SessionHandle, id: &CallId, tool: &str, arguments: &str) -> ToolCall {
    let input: Value = serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into());
    // The title is never shortened, because it is what the user reads when approving a command.
    let title = match title_of(tool, arguments) {
        Some(command) if tool == "bash" => command,
        Some(about) => format!("{tool} {about}"),
        None => tool.into(),
    };
    let kind = match (tool, kind_of(tool)) {
        ("glob" | "grep", _) => ToolKind::Search,
        (_, Some(sprag_core::ToolKind::Read)) => ToolKind::Read,
        (_, Some(sprag_core::ToolKind::Edit)) => ToolKind::Edit,
        (_, Some(sprag_core::ToolKind::Execute)) => ToolKind::Execute,
        (_, Some(sprag_core::ToolKind::Network)) => ToolKind::Fetch,
        (_, Some(sprag_core::ToolKind::Delegate | sprag_core::ToolKind::Internal)) => ToolKind::Think,
        _ => ToolKind::Other,
    };
    let line = input["offset"].as_u64().and_then(|line| u32::try_from(line).ok());
    let path = input["filePath"].as_str().or(input["path"].as_str()).filter(|_| kind != ToolKind::Other);
    let locations = path.map(|path| location(session, path).line(line)).into_iter().collect();
    ToolCall::new(id.to_string(), title).kind(kind).locations(locations).raw_input(input)
}

pub(crate) async fn finished(session: &SessionHandle, outcome: &Outcome) -> ToolCallUpdateFields {
    let has_succeeded = outcome.status == CallStatus::Completed && outcome.exit().code.is_none_or(|code| code == 0);
    let mut content = diffs(session, &outcome.files.changes, outcome.files.diff.as_deref()).await;
    content.push(code_block("", &outcome.text));
    content.extend(images(&outcome.media).map(Into::into));
    let locations: Vec<_> = outcome.files.changes.iter().map(|change| location(session, &change.path)).collect();
    ToolCallUpdateFields::new()
        .status(if has_succeeded { ToolCallStatus::Completed } else { ToolCallStatus::Failed })
        .content(content)
        .locations(Some(locations).filter(|locations| !locations.is_empty()))
}

/// Each file's text before and after. If any file is binary or too large, the unified diff is sent instead.
pub(crate) async fn diffs(session: &SessionHandle, changes: &[Change], unified: Option<&str>) -> Vec<ToolCallContent> {
    let Ok(Some(texts)) = session.texts(changes).await else {
        return unified.map(|diff| code_block("diff", diff)).into_iter().collect();
    };
    let diff = |(change, [before, after]): (&Change, [Option<String>; 2])| {
        Diff::new(location(session, &change.path).path, after.unwrap_or_default()).old_text(before).into()
    };
    changes.iter().zip(texts).map(diff).collect()
}

/// Editors render text as Markdown, so it goes in a fence longer than any run of backticks in it.
pub(crate) fn code_block(language: &str, text: &str) -> ToolCallContent {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end()).into()
}

pub(crate) fn images(media: &[Media]) -> impl Iterator<Item = ContentBlock> {
    let images = media.iter().filter(|media| media.is_image());
    images.map(|image| ContentBlock::Image(ImageContent::new(&image.base64, &image.mime)))
}

/// The protocol has no status for a cancelled entry, so those are left out.
pub(crate) fn plan(todos: &[Todo]) -> Plan {
    let entries = todos.iter().filter(|todo| todo.status != "cancelled").map(|todo| {
        let priority = match &*todo.priority {
            "high" => PlanEntryPriority::High,
            "low" => PlanEntryPriority::Low,
            _ => PlanEntryPriority::Medium,
        };
        let status = match &*todo.status {
            "in_progress" => PlanEntryStatus::InProgress,
            "completed" => PlanEntryStatus::Completed,
            _ => PlanEntryStatus::Pending,
        };
        PlanEntry::new(&todo.content, priority, status)
    });
    Plan::new(entries.collect())
}

fn location(session: &SessionHandle, path: &str) -> ToolCallLocation {
    ToolCallLocation::new(Path::new(session.directory()).join(path))
}
