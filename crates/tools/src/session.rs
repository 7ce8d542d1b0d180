//! The tools that touch only the session: `task`, `todowrite`, `question` and `skill`.

use serde::Deserialize;
use sprag_config::{Agent, Role};
use sprag_core::{
    Action, Author, CallStatus, Intent, Need, Outcome, Question, QuestionId, REQUEST_LIFETIME, SessionId, Spelling,
    Subject, Todo, ToolDetail,
};

use crate::{CallContext, ToolError, Tools};

const MAX_TODOS: usize = 200;
const MAX_QUESTIONS: usize = 20;

impl Tools {
    pub fn subagents(&self) -> impl Iterator<Item = &Agent> {
        self.library.agents.iter().filter(|agent| agent.role != Role::Primary)
    }

    fn not_denied<'a>(&self, permission: &str, names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        names.filter(|name| self.policy.action(permission, &Subject::exact(*name), &[]) != Action::Deny).collect()
    }
}

#[derive(Deserialize)]
pub(crate) struct Task {
    #[serde(default)]
    description: String,
    prompt: String,
    subagent_type: String,
    task_id: Option<String>,
}

impl Task {
    /// A rule against the name as it was written holds too.
    pub(crate) fn need(&self, tools: &Tools) -> Need {
        let agent = tools.library.subagent_name(&self.subagent_type);
        let aliases = Vec::from_iter((agent != self.subagent_type).then(|| Spelling::exact(&self.subagent_type)));
        Need { subjects: vec![Subject { aliases, ..Subject::exact(agent) }], ..Need::new("task", agent, agent) }
    }

    pub(crate) fn intend(self, tools: &Tools, context: &CallContext) -> Result<Intent, ToolError> {
        let names = tools.not_denied("task", tools.subagents().map(|agent| &*agent.name));
        let agent = tools.library.subagent_name(&self.subagent_type);
        // A user's command may hand its work to any agent.
        if !names.contains(&agent) && context.author != Author::User {
            return Err(ToolError::new(format!("There is no such subagent. Use one of: {}.", names.join(", "))));
        }
        let earlier = context.subagents.iter().find(|session| Some(session.as_str()) == self.task_id.as_deref());
        let session = earlier.cloned().unwrap_or_else(|| SessionId::new(context.seed));
        Ok(Intent::Task { session, agent: agent.into(), title: self.description, prompt: self.prompt })
    }
}

#[derive(Deserialize)]
pub(crate) struct TodoWrite {
    todos: Vec<Todo>,
}

impl TodoWrite {
    pub(crate) fn run(self) -> Result<Outcome, ToolError> {
        if self.todos.len() > MAX_TODOS {
            return Err(ToolError::new(format!("The list takes at most {MAX_TODOS} items. Make them coarser.")));
        }
        let open = self.todos.iter().filter(|todo| todo.is_open()).count();
        let text = format!("Saved. {open} of {} are open.", self.todos.len());
        Ok(Outcome { detail: ToolDetail::Todos(self.todos), ..Outcome::new(CallStatus::Completed, text) })
    }
}

#[derive(Deserialize)]
pub(crate) struct Questions {
    questions: Vec<Question>,
}

impl Questions {
    pub(crate) fn intend(self, context: &CallContext) -> Result<Intent, ToolError> {
        if !(1..=MAX_QUESTIONS).contains(&self.questions.len()) {
            return Err(ToolError::new(format!("Ask from 1 to {MAX_QUESTIONS} questions.")));
        }
        let (id, expires_at) = (QuestionId::new(context.seed), context.seed.at.plus(REQUEST_LIFETIME));
        Ok(Intent::Question { id, questions: self.questions, expires_at })
    }
}

#[derive(Deserialize)]
pub(crate) struct Skill {
    pub(crate) name: String,
}

impl Skill {
    pub(crate) fn run(&self, tools: &Tools) -> Result<Outcome, ToolError> {
        let Some(skill) = tools.library.skill(&self.name) else {
            let names: Vec<_> = tools.not_denied("skill", tools.library.skills.iter().map(|skill| &*skill.name));
            let others = if names.is_empty() { "none".into() } else { names.join(", ") };
            return Err(ToolError::new(format!("There is no such skill. These exist: {others}.")));
        };
        Ok(Outcome::new(CallStatus::Completed, skill.instructions(tools.workspace.root())))
    }
}
