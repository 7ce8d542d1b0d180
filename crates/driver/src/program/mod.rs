//! Command-line agents: one process for each attempt, which prints JSON lines.
//!
//! Each program is a [`Description`]. One runner builds its command line, runs it, and folds what it says into a
//! transcript.

mod claude;
mod codex;
mod copilot;
mod grok;
mod invocation;
mod pi;
mod process;
mod project_files;
mod strict;
mod transcript;

use std::fmt;

use serde_json::Value;
use sprag_engine::Environment;
use tokio_util::sync::CancellationToken;

use self::invocation::Invocation;
pub(crate) use self::process::LINGER;
use self::project_files::ProjectFiles;
pub(crate) use self::project_files::obeyed_by_any;
pub(crate) use self::transcript::one_line;
use self::transcript::{CliEvent, Transcript};
use crate::retry::AttemptError;
use crate::{Answer, OnProgress, Progress, Task};

const DESCRIPTIONS: [&Description; 5] = [&claude::CLAUDE, &codex::CODEX, &pi::PI, &copilot::COPILOT, &grok::GROK];

/// A command-line agent, found on the `PATH` under its name.
#[derive(Clone, Copy)]
pub struct CliAgent(&'static Description);

/// Arguments. In those that carry a value, `{}` stands for it.
type Args = &'static [&'static str];

struct Description {
    name: &'static str,
    always: Args,
    /// Lets every call run without asking.
    auto: Args,
    model: Args,
    effort: Args,
    /// Comes last, so it may be a subcommand.
    session: Args,
    prompt: PromptBy,
    schema: SchemaBy,
    project_files: ProjectFiles,
    /// What one line of output says.
    read: fn(&Value) -> Vec<CliEvent<'_>>,
}

#[derive(Clone, Copy)]
enum PromptBy {
    Stdin,
    File(Args),
}

#[derive(Clone, Copy)]
enum SchemaBy {
    Prompt,
    Argument(Args),
    /// In the form that [`strict`] makes.
    StrictFile(Args),
}

impl CliAgent {
    pub(crate) fn named(name: &str) -> Option<Self> {
        DESCRIPTIONS.into_iter().find(|description| description.name == name).map(Self)
    }

    pub(crate) fn name(&self) -> &'static str {
        self.0.name
    }

    /// The answer's value is not validated here.
    pub(crate) async fn attempt(
        &self,
        task: &Task,
        env: &Environment,
        on_progress: &mut OnProgress<'_>,
        cancel: &CancellationToken,
    ) -> Result<Answer, AttemptError> {
        let mut invocation = Invocation::new(self.0, task, env)?;
        if let Some(note) = &invocation.note {
            on_progress(Progress::Note(note));
        }
        let mut transcript = Transcript::new(self.0, on_progress);
        let exit = process::run(&mut invocation.command, &mut |line| transcript.push(line), cancel).await?;
        let mut answer = transcript.finish(exit)?;
        if let Some(schema) = task.schema.as_ref().filter(|_| invocation.is_schema_strict) {
            answer.structured =
                sprag_core::parse_json(sprag_core::with_surrogates_repaired(&answer.text).as_bytes()).ok();
            answer.structured.iter_mut().for_each(|value| strict::from_strict(value, schema));
        }
        Ok(answer)
    }
}

impl fmt::Debug for CliAgent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
