//! An outcome as the log spells it: one flat object, without the fields that are unset.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{CallStatus, Exit, FileChanges, Outcome, Seen, Todo, ToolDetail};
use crate::{ArtifactId, Change, ContentId, JournalId, Media, Millis, Spend, is_default};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    status: CallStatus,
    text: String,
    #[serde(skip_serializing_if = "is_default")]
    changes: Vec<Change>,
    #[serde(skip_serializing_if = "is_default")]
    journal: Option<JournalId>,
    #[serde(skip_serializing_if = "is_default")]
    unlisted: u64,
    #[serde(skip_serializing_if = "is_default")]
    branch: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    switched: bool,
    #[serde(skip_serializing_if = "is_default")]
    unstashed: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    untracked: bool,
    #[serde(skip_serializing_if = "is_default")]
    changed_at: Vec<Millis>,
    #[serde(skip_serializing_if = "is_default")]
    spend: Option<Spend>,
    #[serde(skip_serializing_if = "is_default")]
    check: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    effect: bool,
    #[serde(skip_serializing_if = "is_default")]
    job: bool,
    #[serde(skip_serializing_if = "is_default")]
    reported: Option<ContentId>,
    #[serde(skip_serializing_if = "is_default")]
    diff: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    patch_artifact: Option<ArtifactId>,
    #[serde(skip_serializing_if = "is_default")]
    output_artifact: Option<ArtifactId>,
    #[serde(skip_serializing_if = "is_default")]
    exit_code: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    found: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    seen: Option<Seen>,
    #[serde(skip_serializing_if = "is_default")]
    loaded: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    media: Vec<Media>,
    #[serde(skip_serializing_if = "is_default")]
    todos: Option<Vec<Todo>>,
    #[serde(skip_serializing_if = "is_default")]
    answers: Option<Vec<Vec<String>>>,
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { status, text, media, output_artifact, files, detail } = self.clone();
        let Exit { code: exit_code, check } = self.exit();
        let rest = match detail {
            ToolDetail::None | ToolDetail::Command(_) => Stored::default(),
            ToolDetail::Job | ToolDetail::CommandWithJob(_) => Stored { job: true, ..Stored::default() },
            ToolDetail::Read { seen, loaded } => Stored { seen: Some(seen), loaded, ..Stored::default() },
            ToolDetail::Edit { loaded } => Stored { loaded, ..Stored::default() },
            ToolDetail::Search { found } => Stored { found: Some(found), ..Stored::default() },
            ToolDetail::Subagent(spend) => Stored { spend: Some(spend), ..Stored::default() },
            ToolDetail::Todos(todos) => Stored { todos: Some(todos), ..Stored::default() },
            ToolDetail::Answers(answers) => Stored { answers: Some(answers), ..Stored::default() },
            ToolDetail::Host { effect, reported, .. } => {
                Stored { effect, reported: Some(reported), ..Stored::default() }
            }
        };
        Stored {
            status,
            text,
            media,
            output_artifact,
            exit_code,
            check,
            changes: files.changes,
            changed_at: files.changed_at,
            journal: files.journal,
            unlisted: files.unlisted,
            untracked: files.untracked,
            diff: files.diff,
            patch_artifact: files.patch_artifact,
            branch: files.branch,
            switched: files.switched,
            unstashed: files.unstashed,
            ..rest
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Outcome {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = Stored::deserialize(deserializer)?;
        let exit = Exit { code: stored.exit_code, check: stored.check };
        let detail = match stored {
            Stored { reported: Some(reported), effect, .. } => ToolDetail::Host { exit, effect, reported },
            Stored { seen: Some(seen), loaded, .. } => ToolDetail::Read { seen, loaded },
            Stored { loaded, .. } if !loaded.is_empty() => ToolDetail::Edit { loaded },
            Stored { spend: Some(spend), .. } => ToolDetail::Subagent(spend),
            Stored { todos: Some(todos), .. } => ToolDetail::Todos(todos),
            Stored { answers: Some(answers), .. } => ToolDetail::Answers(answers),
            Stored { found: Some(found), exit_code: None, .. } => ToolDetail::Search { found },
            Stored { job: true, exit_code: Some(_), .. } => ToolDetail::CommandWithJob(exit),
            Stored { job: true, .. } => ToolDetail::Job,
            _ => exit.into(),
        };
        let files = FileChanges {
            changes: stored.changes,
            changed_at: stored.changed_at,
            journal: stored.journal,
            unlisted: stored.unlisted,
            untracked: stored.untracked,
            diff: stored.diff,
            patch_artifact: stored.patch_artifact,
            branch: stored.branch,
            switched: stored.switched,
            unstashed: stored.unstashed,
        };
        let Stored { status, text, media, output_artifact, .. } = stored;
        Ok(Self { status, text, media, output_artifact, files, detail })
    }
}
