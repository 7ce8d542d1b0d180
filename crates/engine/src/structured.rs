//! Answers that must fit a schema: asked for as a tool call, taken from text if need be, and sent back for repair.

use serde_json::Value;
use sprag_core::{Call, CallStatus, Cause, Correction, Event, Format, Outcome, ToolSpec};

use crate::turn_log::TurnLog;
use crate::wrapped_schema::{WRAPPER, needs_wrapping, wrap};
use crate::{Error, Schema};

pub(crate) fn tool_for(Format { schema, .. }: &Format) -> ToolSpec {
    let parameters = if needs_wrapping(schema) { wrap(schema) } else { schema.clone() };
    let description = "Give your final answer. Call it once, when all other work is done; that ends the task.";
    ToolSpec { name: Format::TOOL.into(), description: description.into(), parameters }
}

/// The result of a call to the answer's tool.
pub(crate) fn take_call(format: &Format, call: &Call) -> Result<Vec<Event>, Error> {
    let schema = Schema::compile(&format.schema)?;
    let arguments = serde_json::from_str::<Value>(&call.arguments).map_err(|error| format!("it is not JSON: {error}"));
    let value =
        arguments.and_then(|arguments| match arguments.get(WRAPPER).filter(|_| needs_wrapping(&format.schema)) {
            // An answer that was not wrapped may have a property of that name itself.
            Some(value) => match schema.check(value) {
                Ok(()) => Ok(value.clone()),
                Err(why) if arguments.as_object().is_some_and(|fields| fields.len() == 1) => Err(why),
                Err(why) => schema.check(&arguments).map(|()| arguments.clone()).map_err(|_| why),
            },
            None => schema.check(&arguments).map(|()| arguments),
        });
    let finished = |status, text| call.close(Outcome::new(status, text));
    Ok(match value {
        Ok(value) => vec![Event::AnswerAccepted { value }, finished(CallStatus::Completed, "Accepted.".into())],
        Err(why) => vec![finished(CallStatus::Failed, correction(&why))],
    })
}

fn correction(why: &str) -> String {
    format!("The answer does not fit the schema: {why}. Call {} with a corrected one.", Format::TOOL)
}

/// The answer in the text of the turn's last reply, or else what to tell the model.
pub(crate) async fn find_answer(log: TurnLog<'_>) -> Result<Result<Value, Correction>, Error> {
    let text = log.inspect(|_, turn| turn.answer()).await?;
    let format = log.message.options.format.as_ref().ok_or(Error::NotFound("schema"))?;
    let found = Schema::compile(&format.schema)?.find_in(&text);
    Ok(found.map_err(|why| Correction { cause: Cause::Schema, text: correction(&why) }))
}
