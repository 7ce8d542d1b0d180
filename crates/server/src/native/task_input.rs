//! What the routes for tasks accept.

use std::num::NonZeroU64;

use serde::Deserialize;
use sprag_core::{ModelId, NativeRule};
use sprag_engine::{Attachment, Error, NewMessage, SessionHandle};
use sprag_tasks::{NewBatch, NewTask, TaskId};
use utoipa::{IntoParams, ToSchema};

use super::enums::{Baseline, Mode};
use super::input::{Contract, Decision, Limits, Rule, SendMessage};
use crate::error::ApiError;

/// As many as a session takes.
const MAX_RULES: usize = 10_000;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AddTasks {
    #[schema(min_items = 1, max_items = 5000)]
    tasks: Vec<AddTask>,
    /// `read_only` by default.
    baseline: Option<Baseline>,
    /// For all of these tasks together.
    #[schema(exclusive_minimum = 0)]
    max_cost_usd: Option<f64>,
    /// For all of these tasks together.
    #[schema(value_type = Option<u64>, minimum = 1, format = "uint64", maximum = 18446744073709551615u64)]
    max_tokens: Option<NonZeroU64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct AddTask {
    #[schema(pattern = r"\S")]
    prompt: String,
    /// Its name, and an idempotency key. By default one is made from the prompt.
    #[schema(value_type = Option<String>, pattern = r"^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$", max_length = 64)]
    id: Option<TaskId>,
    /// The branch, tag or commit to start from; `HEAD` by default.
    #[schema(max_length = 1024)]
    from: Option<String>,
    /// The task whose result it starts from, instead.
    #[schema(value_type = Option<String>, pattern = r"^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$", max_length = 64)]
    after: Option<TaskId>,
    /// Land it as soon as it is done.
    land: Option<bool>,
    /// Approve the requests that stay inside its checkout and the sandbox.
    auto: Option<bool>,
    /// `build` by default.
    mode: Option<Mode>,
    #[schema(value_type = Option<String>, pattern = "^[^/]+/.+")]
    model: Option<ModelId>,
    agent: Option<String>,
    variant: Option<String>,
    /// A JSON Schema that the answer must fit. The answer is then the task's `structured`.
    schema: Option<serde_json::Value>,
    #[schema(max_items = 10000)]
    rules: Option<Vec<Rule>>,
    limits: Option<Limits>,
    contract: Option<Contract>,
    #[schema(max_items = 100)]
    attachments: Option<Vec<Upload>>,
}

/// Text, an image or a PDF. It cannot name a file of the server's, which would be read without permission.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Upload {
    name: String,
    #[schema(content_encoding = "base64")]
    base64: String,
}

impl TryFrom<AddTasks> for NewBatch {
    type Error = ApiError;

    fn try_from(AddTasks { tasks, baseline, max_cost_usd, max_tokens }: AddTasks) -> Result<Self, ApiError> {
        if tasks.is_empty() {
            return Err(ApiError::invalid(r#"tasks is empty; list at least one, such as {"prompt": "…"}"#));
        }
        if max_cost_usd.is_some_and(|max| max <= 0.0) {
            return Err(ApiError::invalid("max_cost_usd must be above zero"));
        }
        let checked = |(place, task): (usize, AddTask)| match task.fault() {
            Some(fault) => Err(ApiError::invalid(format!("tasks[{place}]: {fault}. No task was added"))),
            None => Ok(task.into()),
        };
        let tasks = tasks.into_iter().enumerate().map(checked).collect::<Result<_, _>>()?;
        Ok(Self {
            baseline: baseline.map(Into::into).unwrap_or_default(),
            max_cost_usd,
            max_tokens: max_tokens.map(Into::into),
            ..Self::of(tasks)
        })
    }
}

impl AddTask {
    /// What the engine and the tasks do not check.
    fn fault(&self) -> Option<String> {
        if self.rules.as_ref().is_some_and(|rules| rules.len() > MAX_RULES) {
            return Some(format!("a task takes at most {MAX_RULES} rules; use wider patterns"));
        }
        if self.prompt.trim().is_empty() {
            return Some("the prompt is empty; say what should be done".into());
        }
        let is_no_name = |from: &String| from.chars().count() > 1024 || from.contains('\0');
        self.from.as_ref().is_some_and(is_no_name).then(|| "`from` is no commit; name a branch, tag or id".into())
    }
}

impl From<AddTask> for NewTask {
    fn from(task: AddTask) -> Self {
        let AddTask { prompt: text, model, agent, variant, schema, limits, contract, .. } = task;
        let mode = task.mode.or(Some(Mode::Build));
        let attach = |Upload { name, base64 }| Attachment {
            url: format!("data:;base64,{base64}"),
            mime: "text/plain".into(),
            name: Some(name),
            span: None,
        };
        let message = NewMessage {
            rules: NativeRule::into_ordered(task.rules.into_iter().flatten().map(Into::into).collect()),
            attachments: task.attachments.into_iter().flatten().map(attach).collect(),
            ..SendMessage { text, id: None, mode, model, schema, agent, variant, limits, contract, steer: None }.into()
        };
        Self {
            id: task.id,
            from: task.from,
            after: task.after,
            lands: task.land == Some(true),
            auto: task.auto == Some(true),
            max_corrections: message.options.contract.clone().unwrap_or_default().max_corrections,
            ..Self::new(message)
        }
    }
}

/// It names what it answers, so that sending it again cannot approve the next request unseen.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "send {request_id, decision: allow_once|allow_rule|deny, reason?} or {question_id, answers}")]
pub(super) enum AnswerTask {
    Request {
        request_id: String,
        decision: Decision,
        /// With `deny`: passed on to the model.
        reason: Option<String>,
    },
    Question {
        question_id: String,
        /// For each question, the chosen labels or any text.
        answers: Vec<Vec<String>>,
    },
}

impl AnswerTask {
    pub(super) async fn give_to(self, session: &SessionHandle) -> Result<(), Error> {
        match self {
            Self::Request { request_id, decision, reason } => {
                let request = request_id.parse().map_err(|_| Error::NotFound("permission request"))?;
                session.answer(&request, decision.with(reason)).await
            }
            Self::Question { question_id, answers } => {
                let question = question_id.parse().map_err(|_| Error::NotFound("question"))?;
                session.answer_question(&question, Some(answers)).await
            }
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct RemoveTask {
    /// Remove it even if it is running, or has work that is not landed.
    pub(super) force: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct LandTask {
    /// Deliver it through the gate to origin, instead of moving a branch. A token may not.
    pub(super) gate: Option<bool>,
}
