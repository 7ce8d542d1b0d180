//! Translates between the cluster's logs and one machine.
//!
//! A log names folders, and each machine has its own. PostgreSQL gets none of them: a task's folder is stored as
//! `/cluster/SESSION`, and the repository as nothing at all.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use sprag_core::{Action, Event, Limits, ProjectId, Record, Summary, TaskSetup};

use crate::Error;

pub(crate) struct Machine {
    pub(crate) project: ProjectId,
    /// Of the clone that stands for the repository here.
    pub(crate) git_dir: PathBuf,
    pub(crate) work_tree: PathBuf,
    pub(crate) worker: Option<WorkerTerms>,
}

/// What is particular to the machine that runs the task.
pub(crate) struct WorkerTerms {
    /// The task's folder here and in PostgreSQL, as they are spelled inside a JSON string.
    local: String,
    portable: String,
    limits: Limits,
}

impl WorkerTerms {
    pub(crate) fn new(folder: &Path, portable: &Path, limits: Limits) -> Self {
        let spelled = |path: &Path| {
            let quoted = serde_json::json!(path.to_string_lossy()).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        Self { local: spelled(folder), portable: spelled(portable), limits }
    }

    /// Whoever adds a task does not get round the rules of the worker's operator.
    fn impose(&self, event: &mut Event) {
        match event {
            Event::SessionCreated(setup) => {
                setup.rules.retain(|rule| rule.action == Action::Deny);
                // Another agent would run under none of them.
                setup.task.iter_mut().for_each(|task| task.via = None);
            }
            Event::SessionAmended(amendment) => amendment.rules.retain(|rule| rule.action == Action::Deny),
            Event::MessageAccepted(message) => {
                message.limits = message.limits.within(self.limits);
                message.options.contract.iter_mut().for_each(|contract| contract.needs_permission = true);
                // A command that a person types runs without rules or sandbox.
                message.user_call.take_if(|call| call.tool != "task");
            }
            _ => {}
        }
    }
}

impl Machine {
    /// The model's own words name the folder too, and it would go on using them after a move.
    pub(crate) fn encode(&self, value: &impl Serialize) -> Result<String, Error> {
        let json = serde_json::to_string(value).map_err(|_| Error::Damaged("an event"))?;
        Ok(self.worker.as_ref().map(|terms| json.replace(&terms.local, &terms.portable)).unwrap_or(json))
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self, json: &str) -> Result<T, Error> {
        let local = self.worker.as_ref().map(|terms| json.replace(&terms.portable, &terms.local));
        // Serde's message could quote the session's content.
        serde_json::from_str(local.as_deref().unwrap_or(json)).map_err(|_| Error::Damaged("an event"))
    }

    pub(crate) fn portable_event<'a>(&self, record: &'a Record) -> Cow<'a, Event> {
        let Event::SessionCreated(setup) = &record.event else { return Cow::Borrowed(&record.event) };
        let mut setup = setup.clone();
        setup.task.as_deref_mut().into_iter().for_each(forget_folders);
        Cow::Owned(Event::SessionCreated(setup))
    }

    pub(crate) fn portable_summary(&self, summary: &Summary) -> Summary {
        let mut summary = summary.clone();
        summary.task.iter_mut().for_each(|task| forget_folders(&mut task.setup));
        summary
    }

    pub(crate) fn localize_event(&self, event: &mut Event) {
        if let Event::SessionCreated(setup) = event {
            setup.task.iter_mut().for_each(|task| self.localize(task));
        }
        self.worker.iter().for_each(|terms| terms.impose(event));
    }

    pub(crate) fn local_summary(&self, json: &str) -> Result<Summary, Error> {
        let mut summary: Summary = self.decode(json)?;
        summary.task.iter_mut().for_each(|task| self.localize(&mut task.setup));
        Ok(summary)
    }

    fn localize(&self, task: &mut TaskSetup) {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let inside = task.placement.as_ref().map_or("", |placement| &placement.folder);
        task.settings_folder = text(&sprag_tasks::folder_within(&self.work_tree, inside));
        (task.git_dir, task.work_tree) = (text(&self.git_dir), text(&self.work_tree));
        // Each machine decides for itself what it trusts.
        task.is_trusted = false;
    }
}

fn forget_folders(task: &mut TaskSetup) {
    [&mut task.git_dir, &mut task.work_tree, &mut task.settings_folder].into_iter().for_each(String::clear);
}
