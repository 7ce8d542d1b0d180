//! The steps that run the project's own commands: test and lint. Without a command, the agent names one.

use sprag_engine::Settings;
use sprag_git::Checkout;
use sprag_shell::{CommandResult, End};
use sprag_tools::{Runner, Script};

use super::blocked::refusal_of;
use crate::commits::Change;
use crate::transition::StepResult;
use crate::worker::{Worker, id_in, obstacle, session_of};
use crate::{Action, Error, FindingDetails, Source, Step};

const FOLLOW_UP: &str = "Sprag has run the command below on this commit, and it passed, so do not run it again. Check \
    what else is asked for here, and report what fails as findings. Change no file.";
const BLOCKED: &str = "The sandbox may have blocked it. Allow more with sandbox.writable, sandbox.readable or \
    sandbox.env in your settings.";
const TAIL_BYTES: usize = 16 << 10;

pub(crate) struct Command<'a> {
    /// For the log and for messages.
    pub(crate) name: &'a str,
    pub(crate) text: &'a str,
    pub(crate) env: Vec<(String, String)>,
}

impl Worker<'_> {
    pub(crate) async fn test(&mut self) -> Result<StepResult, Error> {
        self.check(Step::Test, self.settings.test.clone(), self.settings.test_instructions.clone()).await
    }

    pub(crate) async fn lint(&mut self) -> Result<StepResult, Error> {
        if let Some(format) = self.settings.format.clone()
            && self.run.worker_state.formatted.as_ref() != Some(&self.run.head)
        {
            match self.execute(Step::Lint, &format).await? {
                StepResult::Passed(_) => return self.draft(Step::Lint, Change::Format).await,
                _ => self.log(Step::Lint, "warning: the format command failed, and its changes were dropped"),
            }
            self.run.worker_state.formatted = Some(self.run.head.clone());
            return Ok(StepResult::Unfinished);
        }
        self.check(Step::Lint, self.settings.lint.clone(), None).await
    }

    /// Only the command's exit status can pass the step. An agent that follows `instructions` can only add findings.
    async fn check(
        &mut self,
        step: Step,
        configured: Option<String>,
        instructions: Option<String>,
    ) -> Result<StepResult, Error> {
        let instructions = instructions.map(|it| format!("The project's instructions:\n{it}")).unwrap_or_default();
        let named = self.run.worker_state.named_commands.get(&step).filter(|_| configured.is_none()).cloned();
        let note = named.as_ref().map(|command| format!("`{command}`, named by the agent"));
        let Some(command) = configured.or(named) else { return self.name_command(step, &instructions).await };
        let this = Some((step, self.run.head.clone()));
        if self.run.worker_state.command_passed.take() != this {
            let has_opinions = self.run.open_findings(step).any(|finding| finding.source == Source::Agent);
            return Ok(match self.execute(step, &command).await? {
                StepResult::Passed(_) if note.is_some() && !self.is_known_check(step, &command).await? => {
                    obstacle(format!(
                        "the agent named `{command}`, which exits with 0, but Sprag does not know it as a {step} command. \
                         Answer approve if it is one, or retry for another. `gate.commands.{step}` on the default \
                         branch settles it for good"
                    ))
                }
                StepResult::Passed(_) if instructions.is_empty() && !has_opinions => StepResult::Passed(note),
                StepResult::Passed(_) => {
                    self.run.worker_state.command_passed = this;
                    StepResult::Unfinished
                }
                outcome => outcome,
            });
        }
        let fork = self.fork_point().await?;
        let files = Self::describe_files(&fork, &self.gate.git.differing(&fork, &self.run.head).await?);
        let mut outcome = self.ask_for_findings(step, &[FOLLOW_UP, &command, &instructions, &files]).await?;
        if let StepResult::Reviewed { summary, .. } = &mut outcome {
            *summary = note.or(summary.take());
        }
        Ok(outcome)
    }

    fn runner(&self, checkout: &Checkout) -> Result<Runner, Error> {
        let trusted = self.claim.folder.trusted();
        let (sandbox, secrets) =
            (Settings::load(&trusted, self.env)?.sandbox, sprag_engine::secrets_in(&trusted, self.env));
        Ok(Runner::new(self.shell.clone(), checkout.path(), sandbox, secrets, self.env).also_masking(self.mask()))
    }

    pub(super) async fn execute(&self, step: Step, command: &str) -> Result<StepResult, Error> {
        let key = self.key();
        match self.reserve_command(step, &key, &self.run.head).await? {
            Some(stop) => Ok(stop),
            None => self.run_command(&self.command_checkout, step, &key, command, Vec::new()).await,
        }
    }

    /// Gets the commands' checkout ready at `commit`. Returns what stands in the way, if anything does.
    pub(crate) async fn reserve_command(
        &self,
        step: Step,
        key: &str,
        commit: &str,
    ) -> Result<Option<StepResult>, Error> {
        let checkout = &self.command_checkout;
        // The checkout's note of the reset outlasts a lost record, so the command cannot start a second time.
        if !checkout.was_reset_for(key)? {
            if let Some(stop) = self.set_up(checkout, commit, step, key).await? {
                return Ok(Some(stop));
            }
            if let Err(error) = self.shell.reserve(&session_of(self.run)?, &id_in(self.run, key)?).await {
                return Ok(Some(obstacle(error)));
            }
            checkout.begin(key)?;
        }
        Ok(None)
    }

    /// Runs the command that was reserved under `key`. Its supervisor outlives the worker, so the next worker collects the
    /// result instead of running it again.
    pub(crate) async fn run_script(
        &self,
        checkout: &Checkout,
        step: Step,
        key: &str,
        command: Command<'_>,
    ) -> Result<Result<CommandResult, StepResult>, Error> {
        let Command { name, text, env } = command;
        let (session, call) = (session_of(self.run)?, id_in(self.run, key)?);
        let number = key.trim_start_matches(&self.run.worker_state.name).trim_start_matches('_');
        let artifact = self.claim.folder.path.join(format!("{step}-{number}.out"));
        let runner = self.runner(checkout)?;
        if let Some(why) = runner.why_unconfined() {
            return Ok(Err(obstacle(format!(
                "`{name}` would run without the sandbox: {why}. To accept that, put \"sandbox\": false in your settings"
            ))));
        }
        let script = Script {
            session: session.clone(),
            call,
            text: text.into(),
            directory: checkout.path().into(),
            timeout: self.settings.command_timeout,
            artifact: artifact.clone(),
            env,
            readable: None,
            journal: None,
        };
        self.log(step, &format!("$ {name}"));
        let mut logged_bytes = 0;
        let mut log = |text: &str| {
            logged_bytes += text.len();
            self.claim.folder.log(step, text);
        };
        let report = match runner.run(script, &runner.usual_grants(), &mut log, self.cancel).await {
            Ok(report) => report,
            Err(error) => return Ok(Err(obstacle(error))),
        };
        self.shell.end_processes(&[session]).await;
        if logged_bytes as u64 != report.total_bytes {
            // Live output has a limit, and a failure shows at the end.
            let tail =
                &report.output[report.output.ceil_char_boundary(report.output.len().saturating_sub(TAIL_BYTES))..];
            self.log(step, &format!("\n[The output goes on. It ends:]\n{}", tail.trim_end()));
        }
        if report.cut {
            self.log(step, &format!("\nMore of the output is in {}", artifact.display()));
        }
        if report.blocked && report.end != End::Exited(0) {
            self.log(step, &refusal_of(&report).map_or(BLOCKED.into(), |why| format!("warning: {why}")));
        }
        Ok(Ok(report))
    }

    /// Runs the command that was reserved under `key`, as a check.
    pub(crate) async fn run_command(
        &self,
        checkout: &Checkout,
        step: Step,
        key: &str,
        command: &str,
        env: Vec<(String, String)>,
    ) -> Result<StepResult, Error> {
        let report = match self.run_script(checkout, step, key, Command { name: command, text: command, env }).await? {
            Ok(report) => report,
            Err(stop) => return Ok(stop),
        };
        let ending = match report.end {
            End::Exited(0) => return Ok(StepResult::Passed(None)),
            End::Exited(code) => format!("Exit code {code}"),
            End::Signalled(signal) => format!("Killed by signal {signal}"),
            End::TimedOut => format!("Stopped after {} seconds", self.settings.command_timeout.as_secs_f64()),
            End::Cancelled | End::NotStarted | End::Unknown => {
                return Ok(obstacle(format!("`{command}` was interrupted, and is not run again unasked")));
            }
        };
        self.log(step, &format!("[{ending}]"));
        let output = Some(format!("{}\n[{ending}]", report.output.trim_end()));
        let details = match self.outside_cause(&report).await? {
            Some(cause) => FindingDetails::new(Action::AskUser, format!("`{command}` fails, and {cause}")),
            None => FindingDetails::new(Action::AutoFix, format!("`{command}` fails")),
        };
        Ok(StepResult::Failed(vec![FindingDetails { output, ..details }]))
    }
}
