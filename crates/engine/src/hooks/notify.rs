//! Notification hooks: they are told, once, that a person is wanted or that work has ended.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use sprag_config::{Environment, Settings};
use sprag_core::{
    Call, CallState, Ending, Event, HookEvent, HookTrigger, Mask, MessageKind, Session, SessionId, TaskEnding,
    TaskEvent, TaskSetup, Turn,
};
use sprag_shell::Shell;
use sprag_tools::{HookInput, HookOutput, title_of};
use tokio_util::sync::CancellationToken;

use super::{EXIT_WAIT, SessionHooks, TurnHooks, count_replies, only_warnings, runner_for};
use crate::{Error, SessionHandle};

/// A request that is answered sooner, as `--auto` does, has kept nobody waiting.
const ANSWER_WAIT: Duration = Duration::from_secs(2);
/// After this long without a further message, a person has most likely not seen the answer.
const IDLE_WAIT: Duration = Duration::from_secs(60);
const IDLE_WAIT_VARIABLE: &str = "SPRAG_IDLE_NOTIFICATION_MS";
const MAX_MESSAGE_CHARS: usize = 1000;

pub struct Notification {
    /// Its `notification_type`, and then the nearest of Claude Code's, which matchers may name too.
    pub types: Vec<&'static str>,
    pub title: String,
    pub message: String,
    /// The command with which a person answers, or looks.
    pub command: String,
    /// Further fields, such as a task's id.
    pub details: Value,
}

impl Notification {
    fn input(self, mask: &Mask) -> HookInput {
        let mut json = self.details;
        json["notification_type"] = json!(self.types.first());
        json["title"] = json!(self.title);
        json["message"] = json!(format!("{:.MAX_MESSAGE_CHARS$}", mask.masked(&self.message)));
        json["command"] = json!(self.command);
        HookInput::new(self.types, json)
    }
}

/// What the call asks of a person, if anything: the id of that, Claude Code's name for it, and a sentence.
fn asked_by(call: &Call) -> Option<(String, &'static str, String)> {
    let permission = |id: &dyn ToString, tool: &str, arguments: &str| {
        let text = format!("asks for {tool} {}", title_of(tool, arguments).unwrap_or_default());
        (id.to_string(), "permission_prompt", text.trim_end().to_owned())
    };
    match (&call.state, call.open_questions(), call.relayed.first()) {
        (CallState::Asking(request), ..) => Some(permission(&request.id, &call.tool, &call.arguments)),
        (_, Some((id, questions)), _) => {
            Some((id.to_string(), "elicitation_dialog", format!("asks: {}", questions.first()?.question)))
        }
        (.., ask) => ask.map(|ask| permission(&ask.request.id, &ask.tool, &ask.arguments)),
    }
}

impl TurnHooks<'_> {
    /// A subagent tells of its own requests. A task tells of them when it is parked, which an MCP server's
    /// question never leads to.
    pub(crate) async fn notify_of_waits(&self) -> Result<(), Error> {
        if !self.config.settings.hooks.has(HookEvent::Notification) {
            return Ok(());
        }
        let waits = |session: &Session, turn: &Turn| {
            let is_own = |call: &&Call| {
                call.open_elicitation().is_some() || (session.setup.task.is_none() && call.waits_until().is_some())
            };
            let own = turn.open_calls().filter(is_own);
            (session.root().clone(), Vec::from_iter(own.filter_map(asked_by)))
        };
        let (root, waits) = self.log.inspect(waits).await?;
        for (id, kind, text) in waits {
            let trigger = self.trigger(HookEvent::Notification, &id).to_async();
            if self.is_due(&trigger).await? {
                let notification = for_session(&root, kind, &text, json!({"request_id": id}));
                let still_waits = move |it: &Session| it.open_calls().filter_map(asked_by).any(|(open, ..)| open == id);
                self.hooks.notify_after(ANSWER_WAIT, trigger, notification, still_waits);
            }
        }
        Ok(())
    }

    pub(super) async fn notify_when_idle(&self, ending: &Ending) -> Result<(), Error> {
        let text = match ending {
            Ending::Answered => "waits for your next message".into(),
            Ending::Failed(failure) => format!("has stopped: {}", failure.message),
            _ => return Ok(()),
        };
        let is_wanted = self.config.settings.hooks.has(HookEvent::Notification)
            && matches!(self.log.message.kind, MessageKind::Prompt | MessageKind::Steering);
        let look = |it: &Session, turn: &Turn| {
            (is_wanted && it.setup.interactive && it.setup.lineage.is_none()).then(|| count_replies(turn))
        };
        let Some(replies) = self.log.inspect(look).await? else { return Ok(()) };
        // A turn that has failed can be resumed, and then ends a second time.
        let id = self.log.message.id.clone();
        let trigger = self.trigger(HookEvent::Notification, format!("{id} {replies}")).to_async();
        let is_as_left = move |it: &Session| {
            it.turns.last().is_some_and(|turn| *turn.id() == id && !turn.is_open() && count_replies(turn) == replies)
        };
        let notification = for_session(&self.log.id, "idle_prompt", &text, json!({}));
        let set = self.hooks.runner.env.get(IDLE_WAIT_VARIABLE).and_then(|ms| ms.parse().ok());
        self.hooks.notify_after(set.map_or(IDLE_WAIT, Duration::from_millis), trigger, notification, is_as_left);
        Ok(())
    }
}

fn for_session(id: &SessionId, kind: &'static str, text: &str, details: Value) -> Notification {
    let (message, command) = (format!("Sprag {text}"), format!("sprag -s {id}"));
    Notification { types: vec![kind], title: "Sprag waits for you".into(), message, command, details }
}

impl SessionHooks {
    fn notify_after(
        &self,
        wait: Duration,
        trigger: HookTrigger,
        notification: Notification,
        is_still_true: impl Fn(&Session) -> bool + Send + Sync + 'static,
    ) {
        let hooks = self.clone();
        self.in_background(EXIT_WAIT, async move {
            let waited = hooks.session.engine.0.stopping.run_until_cancelled(tokio::time::sleep(wait)).await;
            if waited.is_some() && hooks.session.inspect(&is_still_true).await? {
                let mut inputs = [notification.input(&hooks.runner.secrets.mask(&hooks.runner.directory))];
                if !hooks.start(&trigger, &mut inputs).await?.is_empty() {
                    hooks.collect(&trigger).await?;
                }
            }
            Ok(())
        });
    }

    /// They run in the user's folder, since the task's checkout may be gone.
    fn of_task(session: &SessionHandle, task: &TaskSetup) -> Option<Self> {
        let folder = crate::settings_folder(session.directory(), Some(task));
        let mut env = session.engine.env().clone().with(Environment::PROJECT_DIR, &folder);
        if task.is_trusted {
            env = env.with(Environment::TRUST, "1");
        }
        let settings = settings_to_notify(folder.as_ref(), &env)?;
        Some(Self::new(session, &settings, &folder, None))
    }
}

/// Work may have failed because of the project's settings, and the user's own hooks must still hear of that.
fn settings_to_notify(directory: &Path, env: &Environment) -> Option<Settings> {
    let users = || Settings::load("/".as_ref(), &env.clone().with(Environment::PROJECT_DIR, "/"));
    Settings::load_or_users(directory, env).or_else(|_| users()).ok()
}

/// The start of the hooks that are told of a task's events. It is committed with those, so that a kill cannot lose it.
pub(crate) struct TaskNews {
    hooks: SessionHooks,
    trigger: HookTrigger,
    about: Vec<Event>,
    started: Event,
}

impl TaskNews {
    /// `None` unless `events` are news to a person, and some hook wants to hear it.
    pub(crate) async fn prepare(handle: &SessionHandle, events: Vec<Event>) -> Result<Option<Self>, Error> {
        let found = {
            let session = handle.log().lock().await?;
            let task = session.setup.task.clone();
            task.and_then(|task| Some((for_task(&session, &task, &events)?, task, session.seq)))
        };
        let Some((notification, task, seq)) = found else { return Ok(None) };
        let Some(hooks) = SessionHooks::of_task(handle, &task) else { return Ok(None) };
        let trigger = HookTrigger::new(HookEvent::Notification, seq).to_async();
        let mut inputs = [notification.input(&hooks.runner.secrets.mask(&hooks.runner.directory))];
        let started = hooks.prepare(&trigger, &mut inputs).await?;
        Ok(started.map(|started| Self { hooks, trigger, about: events, started }))
    }

    /// The event to add, if the commit is still the one that this is about.
    pub(crate) fn start_with(&self, events: &[Event]) -> Option<Event> {
        (self.about == events).then(|| self.started.clone())
    }

    pub(crate) fn send(self) {
        self.hooks.collect_in_background(self.trigger);
    }
}

impl SessionHandle {
    /// Sends the notifications of a task whose process has died before it could.
    pub async fn finish_notifications(&self) -> Result<(), Error> {
        let open = |it: &Session| {
            let open = it.hooks.iter().filter(|started| started.is_open_notification());
            (it.setup.task.clone(), Vec::from_iter(open.map(|started| started.trigger.clone())))
        };
        let (task, triggers) = self.inspect(open).await?;
        if let Some(hooks) = task.and_then(|task| SessionHooks::of_task(self, &task)) {
            triggers.into_iter().for_each(|trigger| hooks.collect_in_background(trigger));
        }
        Ok(())
    }
}

/// Only the last of a commit's events counts, so a task that is done and goes on to land is no news yet.
fn for_task(session: &Session, task: &TaskSetup, events: &[Event]) -> Option<Notification> {
    let Event::Task(event) = events.last()? else { return None };
    let id = &task.id;
    let (show, ended) = (format!("sprag task show {id}"), "agent_completed");
    let (types, state, why, command) = match event {
        TaskEvent::Parked => {
            let (_, kind, text) = session.open_calls().find_map(asked_by)?;
            let answer = if kind == "permission_prompt" { "allow|always|deny" } else { "ANSWER" };
            let types = vec!["task_waiting", kind, "agent_needs_input"];
            (types, "waits for you", Some(format!("it {text}")), format!("sprag task answer {id} {answer}"))
        }
        TaskEvent::Held { reason } => {
            (vec!["task_waiting", "agent_needs_input"], "waits for you", Some(reason.clone()), show)
        }
        TaskEvent::Finished { ending: TaskEnding::Done, .. } => (vec!["task_done", ended], "is done", None, show),
        TaskEvent::Finished { ending: TaskEnding::Failed { reason }, .. } => {
            (vec!["task_failed", ended], "has failed", Some(reason.clone()), show)
        }
        TaskEvent::Finished { ending: TaskEnding::Cancelled, .. } => {
            (vec!["task_cancelled"], "was cancelled", None, show)
        }
        TaskEvent::Finished { ending: TaskEnding::Landed, .. } | TaskEvent::Landed | TaskEvent::GatePassed(_) => {
            (vec!["task_landed", ended], "has landed", None, show)
        }
        TaskEvent::HeldBack(why) => {
            (vec!["task_held_back", "agent_needs_input"], "was held back", Some(why.reason.clone()), show)
        }
        _ => return None,
    };
    let title = format!("Task {id} {state}");
    let message = why.map_or_else(|| title.clone(), |why| format!("{title}: {why}"));
    Some(Notification { types, title, message, command, details: json!({"task_id": id}) })
}

/// For work that has no session's log, such as a gate run. It runs the Notification hooks that apply in `directory`, at
/// most once for each `key`, whose records stay in `folder`. Returns their warnings.
pub async fn notify_once(
    env: &Environment,
    directory: &Path,
    folder: &Path,
    (session, key): (SessionId, &str),
    notification: Notification,
) -> Vec<String> {
    let settings = settings_to_notify(directory, env).filter(|it| it.hooks.has(HookEvent::Notification));
    let Some(settings) = settings else { return Vec::new() };
    let shell = Shell::new(folder.join("spool"), Shell::this_program()).into();
    let runner = runner_for(&settings, env, shell, session, directory, folder.into());
    let trigger = HookTrigger::new(HookEvent::Notification, key);
    let mask = runner.secrets.mask(directory);
    let mut inputs = [notification.input(&mask)];
    inputs[0].json["hook_event_name"] = json!(trigger.event);
    inputs[0].json["session_id"] = json!(runner.session);
    inputs[0].json["transcript_path"] = json!("/dev/null");

    let (runs, cancel) = (runner.choose(&trigger, &inputs), CancellationToken::new());
    runner.prepare(&runs, &inputs).await;
    let all =
        futures_util::future::join_all(runs.iter().map(|run| runner.run(trigger.event, run, None, None, &cancel)));
    let outputs = tokio::time::timeout(EXIT_WAIT, all).await.unwrap_or_default();
    only_warnings(&trigger, HookOutput::join(&outputs)).warnings.iter().map(|warning| mask.masked(warning)).collect()
}
