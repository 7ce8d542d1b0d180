//! Answers that must fit a schema: asked for as a tool call, taken from text if need be, and sent back for repair.

use std::path::PathBuf;

use serde_json::{Value, json};
use sprag_core::{Call, CallStatus, Cause, ContentId, Correction, Event, Format, Outcome, ToolSpec};

use crate::turn::TurnRun;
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
    let finished = |status, text| Event::CallFinished { call: call.id.clone(), outcome: Outcome::new(status, text) };
    Ok(match value.and_then(|value| schema.check(&value).map(|()| value)) {
        Ok(value) => vec![Event::AnswerAccepted { value }, finished(CallStatus::Completed, "Accepted.".into())],
        Err(why) => vec![finished(CallStatus::Failed, correction(&why))],
    })
}

fn correction(why: &str) -> String {
    format!("The answer does not fit the schema: {why}. Call {} with a corrected one.", Format::TOOL)
}

impl TurnRun<'_> {
    pub(crate) async fn check_answer(&self) -> Result<(), Error> {
        let text = self.turn(&*self.log().lock().await?)?.answer();
        let Some(format) = &self.message.options.format else { return Ok(()) };
        match Schema::compile(&format.schema)?.find_in(&text) {
            Ok(value) => self.log().append(vec![Event::AnswerAccepted { value }]).await,
            Err(why) => self.correct(Correction { cause: Cause::Schema, text: correction(&why) }).await,
        }
    }

    pub(crate) fn may_force_tool(&self) -> bool {
        self.message.options.format.is_some() && !self.refusal_marker().exists()
    }

    /// Spares every later turn, in any process, the refused request. Failing to is only a little slower.
    pub(crate) fn remember_refusal(&self) {
        let marker = self.refusal_marker();
        let _ = marker.parent().map(std::fs::create_dir_all);
        let _ = std::fs::write(&marker, format!("{} refuses a forced tool call\n", self.model.id));
    }

    fn refusal_marker(&self) -> PathBuf {
        let name = ContentId::of(format!("{} {:?}", self.model.id, self.message.options.variant).as_bytes());
        self.session.engine.0.data_dir.join("unforced").join(name.0)
    }
}
