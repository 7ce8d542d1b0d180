//! Takes out of a stranger's log what the engine would act on.

use std::collections::HashMap;

use sprag_core::{
    ArtifactId, Block, CallId, Event, Exit, FileChanges, MessageId, Millis, Outcome, Rewind, SessionId, ToolDetail,
};
use sprag_engine::{Error, ImportWriter, Timeline};

/// What a call says about files is dropped: undo would act on its changes, an edit would trust that a file has been
/// read, and instruction files would count as loaded. Its artifacts move from `artifacts` to the session.
pub(crate) fn sanitize_outcome(
    Outcome { status, text, media, output_artifact, files, detail }: Outcome,
    writer: &mut ImportWriter,
    session: &SessionId,
    artifacts: &mut HashMap<ArtifactId, String>,
) -> Result<Outcome, Error> {
    let mut keep = |old: Option<ArtifactId>, name: fn(&CallId) -> ArtifactId| {
        let text = old.and_then(|old| artifacts.remove(&old));
        text.map(|text| writer.add_artifact(session, name, text)).transpose()
    };
    let output_artifact = keep(output_artifact, ArtifactId::output_of)?;
    let patch_artifact = keep(files.patch_artifact, ArtifactId::patch_of)?;
    let text = if text.is_empty() { "(no output)".into() } else { text };
    let untracked = files.untracked || !files.changes.is_empty() || files.journal.is_some();
    let files = FileChanges { untracked, diff: files.diff, patch_artifact, ..FileChanges::default() };
    let detail = match detail {
        ToolDetail::Read { .. } | ToolDetail::Edit { .. } => ToolDetail::None,
        ToolDetail::Command(exit) | ToolDetail::CommandWithJob(exit) | ToolDetail::Host { exit, .. } => {
            Exit { check: None, ..exit }.into()
        }
        detail => detail,
    };
    Ok(Outcome { status, text, media, output_artifact, files, detail })
}

/// A provider's own data holds only for the account that it was made for, and would be sent back unchecked.
pub(crate) fn drop_replay(block: &mut Block) {
    match block {
        Block::Text { .. } => {}
        Block::Reasoning { replay, .. } => *replay = None,
        Block::Call(call) => call.replay = None,
    }
}

/// Marks the turns from this one on as undone, and touches no file.
pub(crate) fn undo(timeline: &mut Timeline, at: Millis, from: MessageId) {
    timeline.push((at, Event::RewindStarted(Rewind { undone_from: Some(from), ..Rewind::default() })));
    timeline.push((at, Event::RewindFinished { refusal: None }));
}
