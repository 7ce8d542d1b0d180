//! The user's approval or denial of a call that Sprag runs itself, as the host passes it on.

use serde::Deserialize;
use serde_json::Value;
use sprag_engine::Decision;

use crate::request::Message;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Approval {
    pub(crate) tool_call_id: String,
    approved: bool,
    reason: Option<String>,
    modified_args: Option<Value>,
}

impl Approval {
    pub(crate) fn all_in(message: &Message) -> Vec<Self> {
        sprag_core::parse_json(message.text().as_bytes()).unwrap_or_default()
    }

    pub(crate) fn decision(self) -> Decision {
        match (self.approved, self.modified_args) {
            (true, None) => Decision::AllowOnce,
            // The permission rules checked the original arguments, so the model must propose the new ones itself.
            (true, Some(arguments)) => {
                Decision::Deny { reason: Some(format!("make it with these arguments instead: {arguments}")) }
            }
            (false, _) => Decision::Deny { reason: self.reason },
        }
    }
}
