//! Answers that must fit a schema: asked for as a tool call, taken from text if need be, and sent back for repair.

use serde_json::{Value, json};
use sprag_core::{Call, CallStatus, Cause, Correction, Event, Format, Outcome, ToolSpec};

use crate::turn_log::TurnLog;
use crate::{Error, Schema};

/// A tool's arguments are an object, so any other schema goes under this key.
const WRAPPER: &str = "value";

fn is_wrapped(format: &Format) -> bool {
    format.schema["type"] != "object"
}

pub(crate) fn tool_for(format: &Format) -> ToolSpec {
    let mut parameters = format.schema.clone();
    if is_wrapped(format) {
        let mut wrapper = json!({"type": "object", "required": [WRAPPER]});
        // References start from the root, so what they point to moves there.
        for key in ["$defs", "definitions", "$schema"] {
            if let Some(moved) = parameters.as_object_mut().and_then(|schema| schema.remove(key)) {
                wrapper[key] = moved;
            }
        }
        wrapper["properties"] = json!({WRAPPER: parameters});
        parameters = wrapper;
    }
    let description = "Give your final answer. Call it once, when all other work is done; that ends the task.";
    ToolSpec { name: Format::TOOL.into(), description: description.into(), parameters }
}

/// The result of a call to the answer's tool.
pub(crate) fn take_call(format: &Format, call: &Call) -> Result<Vec<Event>, Error> {
    let schema = Schema::compile(&format.schema)?;
    let arguments = serde_json::from_str::<Value>(&call.arguments).map_err(|error| format!("it is not JSON: {error}"));
    let value = arguments.map(|mut arguments| match arguments.get_mut(WRAPPER) {
        Some(value) if is_wrapped(format) => value.take(),
        _ => arguments,
    });
    let finished = |status, text| call.close(Outcome::new(status, text));
    Ok(match value.and_then(|value| schema.check(&value).map(|()| value)) {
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
