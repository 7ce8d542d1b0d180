//! Answers that must fit a schema, whichever agent gives them.

use serde_json::Value;
use sprag_engine::Schema;

use crate::Answer;
use crate::retry::{AttemptError, Cause, Evidence};

/// The prompt for an agent that cannot be handed a schema.
pub(crate) fn in_prompt(prompt: &str, schema: &Value) -> String {
    format!(
        "{prompt}\n\nWhen the work is done, reply with one JSON value and nothing else. It must fit this JSON Schema:\n{schema}"
    )
}

/// Checks the agent's value against the schema. If it gave none, one is looked for in its text.
pub(crate) fn validate(answer: Answer, schema: Option<&Schema>) -> Result<Answer, AttemptError> {
    let value = schema.map(|schema| match answer.structured {
        // A program may also write `null` for no value.
        Some(Value::Null) if schema.check(&Value::Null).is_err() => schema.find_in(&answer.text),
        Some(value) => schema.check(&value).map(|()| value),
        None => schema.find_in(&answer.text),
    });
    let refuse = |why| {
        AttemptError::new(Cause::BadResult, Evidence::Unknown, format!("the answer does not fit the schema: {why}"))
    };
    Ok(Answer { structured: value.transpose().map_err(refuse)?, ..answer })
}
