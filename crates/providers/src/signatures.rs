//! Takes signed reasoning out of a request whose server cannot verify it, as after a change of account or of route.

use bytes::Bytes;
use serde_json::Value;

use crate::gemini::NO_SIGNATURE;
use crate::quirks::Api;

/// `None` if the body holds none.
pub(crate) fn without_signatures(api: Api, body: &[u8]) -> Option<Bytes> {
    let signed: Value = serde_json::from_slice(body).ok()?;
    let mut body = signed.clone();
    match api {
        Api::Chat => {
            for message in each(&mut body, "messages") {
                remove(message, "reasoning_details");
                let signatures = each(message, "tool_calls")
                    .filter_map(|call| call.pointer_mut("/extra_content/google/thought_signature"));
                signatures.for_each(|signature| *signature = NO_SIGNATURE.into());
            }
        }
        Api::Messages => {
            for parts in each(&mut body, "messages").filter_map(|message| message["content"].as_array_mut()) {
                parts.retain(|part| part["type"] != "thinking" && part["type"] != "redacted_thinking");
            }
            // With a budget, the turn under way would have to start with thinking.
            if body != signed && body["thinking"]["type"] == "enabled" {
                remove(&mut body, "thinking");
            }
        }
        Api::Responses => {
            body["input"].as_array_mut()?.retain(|item| item["type"] != "reasoning");
            each(&mut body, "input").for_each(|item| remove(item, "id"));
        }
        Api::Gemini => {
            let parts = each(&mut body, "contents").flat_map(|turn| each(turn, "parts"));
            let signatures = parts.filter_map(|part| part.get_mut("thoughtSignature"));
            signatures.for_each(|signature| *signature = NO_SIGNATURE.into());
        }
    }
    (body != signed).then(|| body.to_string().into())
}

fn each<'a>(object: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
}

fn remove(object: &mut Value, field: &str) {
    if let Some(fields) = object.as_object_mut() {
        fields.shift_remove(field);
    }
}
