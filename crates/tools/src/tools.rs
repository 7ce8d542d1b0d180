//! Takes a call through its three stages.

use std::path::PathBuf;
use std::sync::Arc;

use sprag_core::{Call, CallStatus, ContentId, Intent, Need, Outcome, Permit, Policy, SessionId};
use sprag_shell::Shell;
use sprag_workspace::Workspace;
use tokio_util::sync::CancellationToken;

use crate::input::Input;

/// A failure that the model can act on. It ends the call, never the turn.
#[derive(Debug)]
pub struct ToolError(pub(crate) String);

impl<E: std::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Self(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
    }
}

impl From<ToolError> for Outcome {
    fn from(error: ToolError) -> Self {
        Self::new(CallStatus::Failed, error.0)
    }
}

/// All that the tools of one turn work with.
pub struct Surroundings {
    pub session: SessionId,
    pub workspace: Arc<Workspace>,
    pub shell: Arc<Shell>,
    pub policy: Policy,
    /// The whole environment of commands.
    pub env: Vec<(String, String)>,
    /// Absolute and without symlinks, like `artifact_dir`.
    pub data_dir: PathBuf,
    pub artifact_dir: PathBuf,
}

#[derive(Clone)]
pub struct Tools(Arc<Surroundings>);

impl std::ops::Deref for Tools {
    type Target = Surroundings;

    fn deref(&self) -> &Surroundings {
        &self.0
    }
}

impl Tools {
    pub fn new(surroundings: Surroundings) -> Self {
        Self(Arc::new(surroundings))
    }

    /// What must be permitted. Opens no file, so that a denied call learns nothing. Blocks.
    pub fn needs(&self, call: &Call) -> Result<Vec<Need>, ToolError> {
        match Input::of(call)? {
            Input::Read(read) => self.read_needs(&read.file_path),
            Input::Glob(glob) => self.search_needs("glob", &glob.pattern, glob.start()),
            Input::Grep(grep) => self.search_needs("grep", &grep.pattern, grep.start()),
            Input::Edit(edit) => edit.needs(self),
            Input::Bash(bash) => bash.needs(self),
        }
    }

    /// Fixes what the call will do, without doing it. `seen` gives a file as the model last saw it. Blocks.
    pub fn intend(&self, call: &Call, seen: impl Fn(&str) -> Option<ContentId>) -> Result<Intent, ToolError> {
        let read = |path: &str| Ok(Intent::Read { path: self.locate(path)?.name().into() });
        match Input::of(call)? {
            Input::Read(input) => read(&input.file_path),
            Input::Glob(glob) => read(glob.start()),
            Input::Grep(grep) => read(grep.start()),
            Input::Edit(edit) => edit.intend(self, seen),
            Input::Bash(bash) => bash.intend(self),
        }
    }

    /// Brings a started call to its outcome. With `cancel` fired, a command that has not begun never will.
    pub async fn run(
        &self,
        permit: Permit<'_>,
        on_output: &mut (dyn FnMut(&str) + Send),
        cancel: &CancellationToken,
    ) -> Outcome {
        let (call, intent) = (permit.call(), permit.intent().clone());
        let (id, cancelled) = (call.id.clone(), cancel.clone());
        let outcome = match (Input::of(call), intent) {
            (Ok(Input::Bash(bash)), Intent::Command { mark }) => bash.run(self, id, mark, on_output, cancel).await,
            (_, Intent::Edit { changes, note }) => self.blocking(move |tools| tools.apply(&id, changes, note)).await,
            (Ok(Input::Read(read)), Intent::Read { path }) => self.blocking(move |tools| read.run(tools, &path)).await,
            (Ok(Input::Glob(glob)), Intent::Read { path }) => {
                self.blocking(move |tools| glob.run(tools, &path, &cancelled)).await
            }
            (Ok(Input::Grep(grep)), Intent::Read { path }) => {
                self.blocking(move |tools| grep.run(tools, &path, &cancelled)).await
            }
            // Only a version with other tools can have recorded this.
            _ => Ok(Outcome::unknown()),
        };
        outcome.unwrap_or_else(Outcome::from)
    }

    /// Runs file work off the runtime's threads. A panic in it costs one call.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let tools = self.clone();
        tokio::task::spawn_blocking(move || work(&tools)).await?
    }
}
