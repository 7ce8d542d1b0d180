//! The sessions of tasks. Any process may add one, and record messages and answers for it. Only its worker runs it.

use std::borrow::Cow;
use std::collections::hash_map::{Entry, HashMap};
use std::path::Path;
use std::time::Duration;

use futures_util::future::BoxFuture;
use sprag_core::{
    Baseline, Contract, Delivery, Event, Intent, Invocation, Limits, Message, MessageId, MessageOptions, Mode,
    ProjectId, Session, SessionId, Setup, Summary, Task, TaskEvent, TaskId, TaskSetup, Turn,
};

use crate::handle::Scope;
use crate::hooks::TaskNews;
use crate::log::{beginning, task_key};
use crate::send::{accept, resumed};
use crate::{Engine, Error, NewMessage, SessionHandle, clock};

/// A parked task costs nothing, so it waits for as long as it takes.
const TASK_REQUEST_LIFETIME: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// What an engine does about the tasks that it is given work for. With no role, it only records that work.
#[derive(Clone, Copy)]
pub enum TaskRole {
    /// It has this function see to it that the repository's tasks get workers.
    Client(fn(Engine, ProjectId) -> BoxFuture<'static, ()>),
    Worker,
}

pub struct NewTaskSession {
    pub id: SessionId,
    /// The repository's.
    pub project: ProjectId,
    /// In the checkout, which need not exist yet.
    pub directory: String,
    pub task: TaskSetup,
    pub principal: Option<String>,
    pub baseline: Baseline,
    /// A slash command, which is expanded in the user's folder.
    pub command: Option<Invocation>,
    pub message: NewMessage,
}

impl Engine {
    pub fn set_task_role(&self, role: TaskRole) {
        *self.0.task_role.lock() = Some(role);
    }

    /// Whether the session is a cluster's, and this process is not its worker.
    pub(crate) fn is_clusters_client(&self, session: &Session) -> bool {
        session.setup.task.as_ref().is_some_and(|task| task.placement.is_some())
            && !matches!(*self.0.task_role.lock(), Some(TaskRole::Worker))
    }

    pub async fn task(&self, project: &ProjectId, id: &TaskId) -> Result<Option<Summary>, Error> {
        let Some(session) = self.0.store.session_by_key(&task_key(project, id)).await? else { return Ok(None) };
        Ok(self.0.store.summary(&session).await?)
    }

    /// Stores all of them or none, and starts nothing. An error comes with the place of the task that caused it.
    pub async fn add_tasks(&self, tasks: Vec<NewTaskSession>) -> Result<Vec<Summary>, (Option<usize>, Error)> {
        let (mut appends, mut folders) = (Vec::new(), HashMap::new());
        for (place, new) in tasks.into_iter().enumerate() {
            let begin = async {
                let NewTaskSession { id, project, directory, task, principal, baseline, command, mut message } = new;
                let folder = task.settings_folder.clone();
                let (settings, mask) = match folders.entry(folder.clone()) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert((self.settings(&folder)?, self.mask(&folder))),
                };
                if !mask.is_complete() {
                    return Err(Error::Overloaded);
                }
                let in_users_folder = self.handle_at(&id, Scope { directory: folder.clone(), principal: None });
                if let Some(command) = command {
                    message = in_users_folder.expand_command(command, message).await?;
                }
                let message =
                    NewMessage { delivery: Delivery::Acknowledged, ..in_users_folder.prepare(message).await? };
                let setup = Setup {
                    project_id: project,
                    directory,
                    mode: Mode::Build,
                    model: None,
                    baseline,
                    rules: message.rules.clone(),
                    limits: Limits::default(),
                    principal,
                    agent: None,
                    lineage: None,
                    remembered: Vec::new(),
                    interactive: false,
                    task: Some(task.into()),
                };
                let created = (clock::now(), Event::SessionCreated(setup.into()));
                let (empty, _) = beginning(&id, [created.clone()].into_iter())?;
                let message = accept(self, Some(settings), &empty, &MessageId::new(clock::id_seed()), &message)?;
                if message.route.is_some() {
                    self.check_variant(&folder, &message.model, message.options.variant.as_deref())?;
                }
                let mut accepted = Event::MessageAccepted(message.into());
                accepted.hide(|| mask);
                Ok(beginning(&id, [created, (clock::now(), accepted)].into_iter())?.1)
            };
            appends.push(begin.await.map_err(|error| (Some(place), error))?);
        }
        let summaries = appends.iter().map(|append| append.summary.clone()).collect();
        self.0.store.append_all(appends).await.map_err(|error| (None, error.into()))?;
        Ok(summaries)
    }
}

impl SessionHandle {
    /// Commits the events that `decide` returns for a task's session as it then is, and starts nothing. Returns whether
    /// there were any.
    pub async fn record_for_task(&self, mut decide: impl FnMut(&Session) -> Vec<Event>) -> Result<bool, Error> {
        let expected = decide(&*self.log().latest().await?);
        let news = Box::pin(TaskNews::prepare(self, expected)).await?;
        let mut has_events = false;
        let decide = |session: &Session| {
            let mut events = decide(session);
            has_events = !events.is_empty();
            events.extend(news.as_ref().and_then(|news| news.start_with(&events)));
            Ok(events)
        };
        self.log().record(decide).await?;
        news.into_iter().for_each(TaskNews::send);
        Ok(has_events)
    }

    /// For a task's worker: takes up whatever the session has to do, and returns at once.
    pub async fn start_work(&self) -> Result<(), Error> {
        let turns = self.inspect(|session| session.open_turns().map(|turn| turn.id().clone()).collect()).await?;
        self.submit_wanting(turns, |_| Ok(Vec::new())).await
    }

    /// The message with which a landing asks for a correction. It gets what the turn before has left of the budget.
    pub async fn landing_message(&self, text: &str) -> Result<Message, Error> {
        let session = self.log().latest().await?;
        let request = &session.last_request().ok_or(Error::NotFound("message"))?.message;
        // The landing runs the check itself, where the agent cannot have touched anything.
        let MessageOptions { agent, variant, system, .. } = request.options.clone();
        let options = MessageOptions { agent, variant, system, ..MessageOptions::default() };
        let new = NewMessage { options, mode: Some(Mode::Build), ..NewMessage::acknowledged(text) };
        let message = accept(&self.engine, None, &session, &MessageId::of_landing(session.seq), &new)?;
        let earlier = session.turns.iter().rfind(|turn| turn.message.kind.asks_model());
        let limits = earlier.map(Turn::unspent).unwrap_or_default().within(message.limits);
        // Nobody has asked for this message, so it gets no looser rules than the one before.
        Ok(Message { limits, rules: None, ..message })
    }

    pub(crate) async fn is_left_to_worker(&self) -> Result<bool, Error> {
        let is_worker = matches!(*self.engine.0.task_role.lock(), Some(TaskRole::Worker));
        // The engine never runs the turns that are meant for another agent, not even in the worker.
        Ok(self.log().lock().await?.setup.task.as_ref().is_some_and(|task| !is_worker || task.via.is_some()))
    }

    pub(crate) async fn record_for_worker(
        &self,
        mut decide: impl FnMut(&Session) -> Result<Vec<Event>, Error>,
    ) -> Result<(), Error> {
        let project = self.log().latest().await?.setup.project_id.clone();
        let decide = |session: &Session| {
            let events = decide(session)?;
            let gives_work = events.iter().any(|it| {
                matches!(
                    it,
                    Event::MessageAccepted(_) | Event::RewindStarted(_) | Event::Task(TaskEvent::RewindRequested(_))
                )
            });
            let is_landing = |task: &Task| task.landing.as_ref().is_some_and(|it| task.has_slot() || it.gate.is_some());
            if gives_work && session.task.as_deref().is_some_and(is_landing) && session.current_turn().is_none() {
                return Err(Error::invalid(
                    "the task is being landed; try again when that has ended, or cancel it first",
                ));
            }
            Ok(events)
        };
        self.log().record(decide).await?;
        let role = *self.engine.0.task_role.lock();
        if let Some(TaskRole::Client(wake)) = role {
            wake(self.engine.clone(), project).await;
        }
        Ok(())
    }

    /// Has a failed task tried again. Returns the turns that go on.
    pub(crate) async fn resume_task(&self) -> Result<Vec<MessageId>, Error> {
        let resume = |session: &Session| {
            if !session.task.as_ref().is_some_and(|task| task.has_failed() || task.hold.is_some()) {
                return Ok(Vec::new());
            }
            if !session.can_resume_task() {
                return Err(Error::invalid("trying again would not help this task; send it a message instead"));
            }
            let resumed = session.resumable_turns().into_iter().map(|turn| resumed(turn, Delivery::Acknowledged));
            Ok(resumed.chain([Event::Task(TaskEvent::Resumed)]).collect())
        };
        self.submit(resume).await?;
        self.inspect(|session| session.open_turns().map(|turn| turn.id().clone()).collect()).await
    }

    /// Tells the sessions above a task's subagent what it still asks, since a parked task has no process to do that.
    pub(crate) async fn relay_to_parked_task(&self) -> Result<(), Error> {
        let mut child = self.clone();
        let above = |it: &Session| Some((it.setup.task.as_ref().and(it.setup.lineage.clone())?.parent, it.asks()));
        while let Some((parent, asks)) = child.inspect(above).await? {
            let parent = self.engine.session(&parent).await?;
            let relay = |session: &Session| {
                let call =
                    session.open_calls().find(|call| call.subagent() == Some(child.id()) && call.relayed != asks);
                let relayed = |call| Event::AsksRelayed { call, asks: asks.clone(), waiting: None };
                Vec::from_iter(call.map(|call| relayed(call.id.clone())))
            };
            parent.record_for_task(relay).await?;
            child = parent;
        }
        Ok(())
    }
}

/// A further message to a task gets the terms of the one before, unless it brings its own.
pub(crate) fn follow_up<'a>(session: &Session, new: &'a NewMessage) -> Cow<'a, NewMessage> {
    let (Some(task), Some(request)) = (&session.task, session.last_request()) else { return Cow::Borrowed(new) };
    let (earlier, mut new) = (&request.message, NewMessage { delivery: Delivery::Acknowledged, ..new.clone() });
    if !new.kind.asks_model() {
        return Cow::Owned(new);
    }
    let options = &mut new.options;
    // Whether there is a change is judged for the whole task.
    let contract = earlier.options.contract.clone().map(|contract| Contract { require_change: false, ..contract });
    options.contract = options.contract.take().or(contract);
    options.format = options.format.take().or(earlier.options.format.clone());
    options.agent = options.agent.take().or(earlier.options.agent.clone());
    options.variant = options.variant.take().or(earlier.options.variant.clone());
    options.system = options.system.take().or(earlier.options.system.clone());
    if new.limits == Limits::default() {
        new.limits = earlier.limits;
    }
    if session.current_turn().is_none() && !session.turns.iter().any(Turn::is_started) {
        options.notes.push(format!("<note>The task that this refers to:</note>\n{}", session.turns[0].message.text));
    }
    if let Some(held_back) = &task.held_back {
        options.notes.push(format!(
            "<note>Your work could not be landed: {}\nThe files are as they were before that attempt. To bring them up \
             to date, rebase on the branch that it lands on.</note>",
            held_back.reason
        ));
    }
    Cow::Owned(new)
}

/// If the event asks a person, it gets no deadline to speak of.
pub(crate) fn never_expire(event: &mut Event) {
    let expires_at = match event {
        Event::PermissionAsked(request) => &mut request.expires_at,
        Event::CallStarted { intent: Intent::Question { expires_at, .. }, .. } => expires_at,
        _ => return,
    };
    *expires_at = clock::now().plus(TASK_REQUEST_LIFETIME);
}

/// The folder whose settings apply to a session. If a task's has gone, as with its branch or its work tree, the nearest
/// of the user's that is left stands in. Its turns still run under no looser rules than they were accepted under.
pub fn settings_folder(directory: &str, task: Option<&TaskSetup>) -> String {
    let Some(task) = task else { return directory.into() };
    let above = Path::new(&task.settings_folder).ancestors().take_while(|folder| folder.starts_with(&task.work_tree));
    let main_work_tree = Path::new(&task.git_dir).parent().filter(|_| task.git_dir.ends_with("/.git"));
    let mut folders = [Path::new(&task.settings_folder)].into_iter().chain(above).chain(main_work_tree);
    folders.find(|folder| folder.is_dir()).map_or(task.settings_folder.clone(), |it| it.to_string_lossy().into())
}
