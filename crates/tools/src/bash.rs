//! The `bash` tool.

use std::time::{Duration, UNIX_EPOCH};

use serde::Deserialize;
use sprag_core::{
    ArtifactId, Author, BACKGROUND, CallId, CallStatus, Exit, FileChanges, Intent, JOB_LIFETIME, MAX_JOBS, Need,
    Outcome, ToolDetail,
};
use sprag_shell::{Background, CommandResult, End, Escapes, ShellError};
use tokio_util::sync::CancellationToken;

use crate::access::or_workspace;
use crate::grants::RequestedGrants;
use crate::job_end::last_output;
use crate::tracking::{Tracking, compare};
use crate::{CallContext, Script, ToolError, Tools, advice, check, repeats};

pub(crate) const DEFAULT_TIMEOUT_MS: u64 = 2 * 60 * 1000;
/// Replaces the default, as it does in Claude Code.
const DEFAULT_TIMEOUT_VARIABLE: &str = "BASH_DEFAULT_TIMEOUT_MS";
pub(crate) const MAX_TIMEOUT_MS: u64 = 6 * 60 * 60 * 1000;
const INTERRUPTED: &str = "Stopped before it finished, because Sprag was interrupted. Background processes were ended \
    too. It may have had some of its effect, and was not run again. Check the state of things before you repeat it.";

#[derive(Default, Deserialize)]
pub(crate) struct Bash {
    pub(crate) command: String,
    timeout: Option<u64>,
    pub(crate) workdir: Option<String>,
    background: Option<bool>,
    terminal: Option<bool>,
    #[serde(flatten)]
    requested: RequestedGrants,
}

impl Bash {
    pub(crate) fn of_line(command: &str) -> Self {
        Self { command: command.into(), ..Self::default() }
    }

    fn asked_timeout(&self) -> Option<Duration> {
        self.timeout.filter(|ms| *ms > 0).map(Duration::from_millis)
    }

    fn starts_as_job(&self) -> bool {
        self.background == Some(true) || self.terminal == Some(true)
    }

    fn may_outlast_call(&self) -> bool {
        self.starts_as_job() || self.asked_timeout().is_none()
    }

    /// A job that has more to do after its `&` ends when that is done, as `server & run-tests` does.
    fn follows_children(&self) -> bool {
        let is_wanted =
            !self.starts_as_job() || (self.terminal != Some(true) && self.command.trim_end().ends_with('&'));
        is_wanted && sprag_shell::leaves_children(&self.command)
    }

    /// When the command is ended, and when it goes to the background if it may become a job.
    fn timing(&self, tools: &Tools, may_become_job: bool) -> (Duration, Option<Background>) {
        // Unlike the process's own environment, this one has the variables of Claude Code's settings.
        let variable = tools.secrets.user_env().into_iter().find(|(name, _)| name == DEFAULT_TIMEOUT_VARIABLE);
        let set = variable.and_then(|(_, ms)| ms.parse().ok());
        let default =
            Duration::from_millis(set.filter(|ms| (1..=MAX_TIMEOUT_MS).contains(ms)).unwrap_or(DEFAULT_TIMEOUT_MS));
        if !may_become_job {
            return (self.asked_timeout().unwrap_or(default), None);
        }
        let after = self.may_outlast_call().then(|| if self.starts_as_job() { Duration::ZERO } else { default });
        (
            self.asked_timeout().unwrap_or(JOB_LIFETIME),
            Some(Background {
                after,
                follows_children: self.follows_children(),
                has_terminal: self.terminal == Some(true),
            }),
        )
    }

    pub(crate) fn needs(&self, tools: &Tools) -> Result<Vec<Need>, ToolError> {
        if self.command.trim().is_empty() {
            return Err(ToolError::new("Not run: the command is empty."));
        }
        if self.timeout > Some(MAX_TIMEOUT_MS) {
            return Err(ToolError::new(format!("Not run: timeout is in milliseconds, and at most {MAX_TIMEOUT_MS}.")));
        }
        let folder = tools.locate(or_workspace(&self.workdir))?;
        tools.refuse_users_repository(folder.absolute())?;
        let of_folder = tools.external_need(&folder).into_iter().chain(tools.credentials_need(folder.absolute()));
        let of_commands = sprag_shell::needs_of(&self.command);
        let unconfined = of_commands.last().and_then(|commands| tools.unconfined_need(commands));
        let of_aliases = of_commands.last().map(|commands| tools.alias_needs(commands)).unwrap_or_default();
        let of_background = self.starts_as_job().then(|| tools.need_if_named(BACKGROUND, &self.command)).flatten();
        let mut needs = Vec::new();
        for need in of_folder
            .chain(self.requested.needs(tools)?)
            .chain(of_background)
            .chain(unconfined)
            .chain(of_aliases)
            .chain(of_commands)
        {
            needs.extend(Some(need).filter(|need| !needs.contains(need)));
        }
        Ok(needs)
    }

    pub(crate) fn intend(&self, tools: &Tools, context: &CallContext) -> Result<Intent, ToolError> {
        let folder = tools.locate(or_workspace(&self.workdir))?;
        if !folder.absolute().is_dir() {
            let (name, others) = (folder.absolute().display(), tools.lookalikes(folder.absolute()));
            return Err(ToolError::new(format!("Not run: the folder {name} does not exist.{others}")));
        }
        let mut grants = match context.author {
            Author::User => tools.runner.user_grants(),
            _ => self.requested.added_to(tools.default_grants(&context.remembered), tools)?,
        };
        if let Some(writable) = grants.writable.as_mut().filter(|_| !folder.is_inside()) {
            // Working in a folder outside has just been permitted, like the paths that were asked for.
            writable.push(folder.absolute().to_string_lossy().into_owned());
        }
        let Tracking { journals, compares } = Tracking::of(&self.command, &grants);
        let wants_job = self.starts_as_job()
            || (context.author == Author::Model && (self.may_outlast_call() || self.follows_children()));
        let job = context.next_job.filter(|_| wants_job);
        if self.starts_as_job() && job.is_none() {
            return Err(ToolError::new(format!(
                "Not run: {MAX_JOBS} jobs are running already. Wait for one, or stop one."
            )));
        }
        // A workspace that cannot be compared still runs commands; their outcome says so. Nor is it compared for a job,
        // since all that is done beside one would count as its work.
        let mark = (compares && !self.starts_as_job()).then(|| tools.workspace.mark().ok()).flatten();
        let (stashes, branch) = (tools.workspace.stashes(), tools.workspace.branch());
        let untracked = compares && mark.is_none();
        Ok(Intent::Command { mark, journaled: Some(journals), untracked, stashes, branch, job, grants })
    }

    pub(crate) async fn run(
        self,
        tools: &Tools,
        call: CallId,
        intent: Intent,
        on_output: &mut (dyn FnMut(&str) + Send),
        cancel: &CancellationToken,
    ) -> Result<Outcome, ToolError> {
        let Intent::Command { mark, journaled, untracked, mut stashes, branch, job, grants } = intent else {
            return Ok(Outcome::unknown());
        };
        let (is_format_1, journaled) = (journaled.is_none(), journaled == Some(true));
        let (timeout, background) = self.timing(tools, job.is_some());
        let artifact = ArtifactId::output_of(&call);
        let artifact_path = tools.artifact_dir.join(artifact.as_str());
        let script = Script {
            session: tools.session.clone(),
            call: call.clone(),
            text: self.command.clone(),
            directory: tools.workspace.absolute(or_workspace(&self.workdir)),
            timeout,
            artifact: artifact_path.clone(),
            env: Vec::new(),
            readable: Some(tools.artifact_dir.clone()),
            journal: journaled.then(|| tools.workspace.journal_target(tools.journal_of(&call))),
        };
        // Front ends drop the escapes, which would join the pieces of a secret after it has been looked for.
        let mut escapes = Escapes::default();
        let on_output = &mut |piece: &str| on_output(&escapes.strip(piece));
        let report = match tools.runner.run_or_leave(script, &grants, background, on_output, cancel).await {
            Err(error @ ShellError::File { .. }) => {
                let text = format!("{}\n({error})", Outcome::unknown().text);
                let files = FileChanges { untracked: true, ..FileChanges::default() };
                let files = tools.blocking(move |tools| Ok(tools.with_journal(&call, files))).await?;
                return Ok(Outcome { text, files, ..Outcome::unknown() });
            }
            report => report?,
        };
        let Some(report) = report else {
            let (job, waited) = (job.unwrap_or_default(), background.and_then(|it| it.after).unwrap_or_default());
            return tools.blocking(move |tools| Ok(became_job(tools, &call, job, waited, mark))).await;
        };
        let mut outcome = outcome_of(&report, timeout, cancel.is_cancelled());
        let code = if let End::Exited(code) = report.end { Some(code) } else { None };
        let is_check = check::is_known_check(&self.command);
        // Of a file or a diff, which any unknown command may print, the model needs every line in its place.
        if is_check && !check::may_print_file(&self.command) {
            outcome.text = repeats::fold(&outcome.text);
        }
        outcome.detail = Exit { code, check: is_check.then_some(code == Some(0)) }.into();
        let mut withheld = tools.secrets.withheld();
        withheld.retain(|name| !grants.env.iter().any(|passed| passed == name));
        outcome.text += &advice::after(&report, &self.command, &grants, &withheld, &tools.worktree);
        if let Some(job) = job.filter(|_| code.is_some() && tools.runner.shell.follows_children(&tools.session, &call))
        {
            outcome.detail = ToolDetail::CommandWithJob(outcome.exit());
            outcome.text += &format!(
                "\n[What `&` started is job {job}. You will be told if it fails. If your answer depends on it, wait for \
                 it with the job tool.]"
            );
        } else if code == Some(0) && sprag_shell::leaves_children(&self.command) {
            outcome.text += "\nYou will not be told if what `&` started fails. To be told, use `background` instead.";
        }
        if report.cut {
            outcome.text += &format!("\nMore of the output is in {}", artifact_path.display());
            outcome.output_artifact = Some(artifact);
        }
        // After a power cut a journal may lack its end.
        let untracked =
            untracked || report.end == End::Unknown || report.journal_failed || (is_format_1 && mark.is_none());
        let finish = move |tools: &Tools| {
            if !stashes.is_empty() {
                let left = tools.workspace.stashes();
                stashes.retain(|commit| !left.contains(commit));
            }
            let mut files =
                FileChanges { untracked, unstashed: stashes, switched: !journaled, ..FileChanges::default() };
            let files = match (mark, report.ended_at) {
                (None, _) => tools.with_journal(&call, files),
                // Its changes cannot be told from the user's later ones, so the comparison only closes the mark.
                (Some(mark), None) => {
                    let _ = tools.workspace.changes_since(&mark, UNIX_EPOCH);
                    tools.with_journal(&call, files)
                }
                (Some(mark), Some(ended)) if is_format_1 => match tools.workspace.changes_since(&mark, ended) {
                    Ok(changes) => tools.with_changes(&call, files, changes),
                    Err(_) => FileChanges { untracked: true, ..files },
                },
                (Some(mark), Some(ended)) => {
                    let changes = compare(&tools.workspace, &tools.journal_of(&call), &mark, ended, &mut files);
                    tools.with_changes(&call, files, changes)
                }
            };
            // A branch that somebody else has switched to meanwhile does not have the changes.
            let branch = if files.switched { tools.workspace.branch() } else { branch };
            Ok(Outcome { files: FileChanges { branch, ..files }, ..outcome })
        };
        tools.blocking(finish).await
    }
}

/// Blocks.
fn became_job(tools: &Tools, call: &CallId, job: u32, waited: Duration, mark: Option<String>) -> Outcome {
    // This only closes the mark.
    let _ = mark.map(|mark| tools.workspace.changes_since(&mark, UNIX_EPOCH));
    let next = "You will be told when it ends. Meanwhile go on, or use the job tool.";
    let text = if waited.is_zero() {
        format!("[Started as job {job}. {next}]")
    } else {
        let output = last_output(&tools.runner.shell.output_so_far(&tools.session, call, &tools.mask()));
        format!("{output}[Still running, so it goes on as job {job}. {next}]")
    };
    Outcome { detail: ToolDetail::Job, ..Outcome::new(CallStatus::Completed, text) }
}

/// A command that was stopped although its turn goes on was stopped by the process that ran that turn before.
fn outcome_of(report: &CommandResult, timeout: Duration, is_turn_ending: bool) -> Outcome {
    let (status, ending) = match report.end {
        End::Exited(code) => (CallStatus::Completed, format!("Exit code {code}")),
        End::Signalled(signal) => (CallStatus::Completed, format!("Killed by signal {signal}")),
        End::TimedOut => {
            let ms = timeout.as_millis();
            (
                CallStatus::Completed,
                format!("Timed out after {ms} ms and was stopped. Raise timeout if it needs longer."),
            )
        }
        End::Cancelled if !is_turn_ending => (CallStatus::Cancelled, INTERRUPTED.into()),
        End::NotStarted if !is_turn_ending => (CallStatus::Cancelled, "Not run: Sprag was interrupted first.".into()),
        End::Cancelled => (CallStatus::Cancelled, "Stopped before it finished, because the turn ended.".into()),
        End::NotStarted => return Outcome::not_run(),
        End::Unknown => (CallStatus::Unknown, Outcome::unknown().text),
    };
    let gap = if report.output.is_empty() || report.output.ends_with('\n') { "" } else { "\n" };
    Outcome::new(status, format!("{}{gap}[{ending}]", report.output))
}
