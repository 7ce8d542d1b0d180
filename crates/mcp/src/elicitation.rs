//! Puts a server's request for input to the user, as questions.

use futures_util::future::{BoxFuture, FutureExt, ready};
use rmcp::model::{ElicitResult, ElicitationAction};
use serde_json::{Map, Value};
use sprag_core::{ElicitationAnswer, Question, shortened};
use tokio_util::sync::CancellationToken;

use crate::form::{self, Field, choice};

pub(crate) const METHOD: &str = "elicitation/create";
const ACCEPT: &str = "Accept";
const DECLINE: &str = "Decline";
const MAX_MESSAGE_CHARS: usize = 4000;
/// A longer address cannot be shown whole, so it is not shown at all.
const MAX_URL_BYTES: usize = 8000;
/// How often a field is asked for, while its answers do not fit.
const MAX_TRIES: usize = 3;

/// Whoever can reach the user of a call.
pub trait Asker: Sync {
    /// Gives up when `withdrawn` fires.
    fn ask<'a>(
        &'a self,
        questions: Vec<Question>,
        withdrawn: &'a CancellationToken,
    ) -> BoxFuture<'a, ElicitationAnswer>;
}

pub(crate) struct Nobody;

impl Asker for Nobody {
    fn ask<'a>(&'a self, _: Vec<Question>, _: &'a CancellationToken) -> BoxFuture<'a, ElicitationAnswer> {
        ready(ElicitationAnswer::Declined).boxed()
    }
}

pub(crate) async fn answer(
    server: &str,
    params: &Value,
    asker: &dyn Asker,
    withdrawn: &CancellationToken,
) -> ElicitResult {
    let message = shortened(params["message"].as_str().unwrap_or_default(), MAX_MESSAGE_CHARS);
    let request = Request { heading: format!("The MCP server {server} asks: {message}"), asker, withdrawn };
    let outcome = match (params["url"].as_str(), form::fields(&params["requestedSchema"])) {
        // It is shown and never opened, so that the user sees where it leads.
        (Some(url), _) if url.len() <= MAX_URL_BYTES => request
            .confirm(&format!("\nOpen this in a browser if you trust it, and then accept: {url}"))
            .await
            .map(|()| None),
        (None, Some(fields)) if fields.is_empty() => request.confirm("").await.map(|()| Some(Map::new())),
        (None, Some(fields)) => request.fill(fields).await.map(Some),
        _ => Err(ElicitationAction::Cancel),
    };
    match outcome {
        Ok(Some(content)) => ElicitResult::new(ElicitationAction::Accept).with_content(content.into()),
        Ok(None) => ElicitResult::new(ElicitationAction::Accept),
        Err(action) => ElicitResult::new(action),
    }
}

struct Request<'a> {
    heading: String,
    asker: &'a dyn Asker,
    withdrawn: &'a CancellationToken,
}

impl Request<'_> {
    async fn confirm(&self, more: &str) -> Result<(), ElicitationAction> {
        let (question, options) = (format!("{}{more}", self.heading), vec![choice(ACCEPT, ""), choice(DECLINE, "")]);
        let answers = self.ask(vec![Question { question, header: "Confirm".into(), options, multiple: false }]).await?;
        let accepts =
            |text: &String| text.trim().eq_ignore_ascii_case(ACCEPT) || form::boolean(text.trim()) == Some(true);
        if answers.iter().flatten().next().is_some_and(accepts) { Ok(()) } else { Err(ElicitationAction::Decline) }
    }

    /// Each field is a question. The first carries the server's message, and the way to decline.
    async fn fill(&self, fields: Vec<Field<'_>>) -> Result<Map<String, Value>, ElicitationAction> {
        let (mut content, mut open) = (Map::new(), Vec::from_iter(fields.into_iter().map(|it| (it, String::new()))));
        for _ in 0..MAX_TRIES {
            let mut questions: Vec<_> = open.iter().map(|(field, mistake)| field.question(mistake)).collect();
            let offers_decline = questions[0].options.iter().all(|option| !option.label.eq_ignore_ascii_case(DECLINE));
            questions[0].question = format!("{}\n{}", self.heading, questions[0].question);
            questions[0].options.extend(offers_decline.then(|| choice(DECLINE, "Send the server nothing")));
            let mut answers = self.ask(questions).await?.into_iter().peekable();
            let declines = |first: &Vec<String>| first.iter().any(|text| text.trim().eq_ignore_ascii_case(DECLINE));
            if offers_decline && answers.peek().is_some_and(declines) {
                return Err(ElicitationAction::Decline);
            }
            for (field, _) in std::mem::take(&mut open) {
                match field.value(&answers.next().unwrap_or_default()) {
                    Ok(value) => content.extend(value.map(|value| (field.key.to_owned(), value))),
                    Err(mistake) => open.push((field, mistake)),
                }
            }
            if open.is_empty() {
                return Ok(content);
            }
        }
        Err(ElicitationAction::Cancel)
    }

    async fn ask(&self, questions: Vec<Question>) -> Result<Vec<Vec<String>>, ElicitationAction> {
        match self.asker.ask(questions, self.withdrawn).await {
            ElicitationAnswer::Answered { answers } => Ok(answers),
            ElicitationAnswer::Declined => Err(ElicitationAction::Decline),
            ElicitationAnswer::Withdrawn => Err(ElicitationAction::Cancel),
        }
    }
}
