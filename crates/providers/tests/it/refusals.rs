//! What a refusal is taken to be about, and what its repair does to the request. The wordings are those of real servers.

use serde_json::{Value, json};
use sprag_config::ModelSettings;
use sprag_core::{Cause, Prompt, Repair};
use sprag_providers::Refused;

use crate::rig::{CHAT, MESSAGES, Past, Rig, call, prompt, text, user};
use crate::server::Answer;

const RESPONSES: &str = "openai/m";
const GEMINI: &str = "google/m";

async fn rig(model: &str, options: Value) -> Rig {
    let options = options.as_object().unwrap().clone();
    let settings = ModelSettings { options, reasoning: Some(true), output_tokens: Some(32_000), ..Default::default() };
    Rig::with(model, |provider| drop(provider.models.insert("m".into(), settings))).await
}

async fn subjects(rig: &Rig, prompt: &Prompt<'_>, status: u16, error: Value) -> Vec<Refused> {
    let error = if error.is_string() { json!({ "message": error }) } else { error };
    rig.server.answer(Answer::json(status, &json!({ "error": error })));
    let error = rig.ask(prompt).await.unwrap_err();
    assert!(error.refusal.is_none() || !error.failure.retryable, "{error}");
    error.refusal.map(|refusal| refusal.subjects).unwrap_or_default()
}

#[tokio::test]
async fn a_refused_field_is_taken_out_and_nothing_else() {
    let unverified = "Your organization must be verified to generate reasoning summaries.";
    let tuned =
        json!({ "temperature": 0.5, "topP": 0.5, "parallel_tool_calls": true, "reasoningEffort": "high", "odd": 1 });
    let extra = json!({ "message": { "detail": [{ "type": "extra_forbidden", "loc": ["body", "stream_options"] }] } });
    for (model, error, pointer) in [
        (RESPONSES, json!({ "message": unverified, "param": "reasoning.summary" }), "/reasoning/summary"),
        (RESPONSES, json!(unverified), "/reasoning/summary"),
        (RESPONSES, json!("Unsupported parameter: 'reasoning.effort' is not supported"), "/reasoning/effort"),
        (
            RESPONSES,
            json!({ "message": "Encrypted content is not supported with this model.", "param": "include" }),
            "/include",
        ),
        (RESPONSES, json!("Unrecognized request argument supplied: prompt_cache_key"), "/prompt_cache_key"),
        (CHAT, extra, "/stream_options"),
        (CHAT, json!("property 'parallel_tool_calls' is unsupported"), "/parallel_tool_calls"),
        (CHAT, json!("\"m\" does not support thinking"), "/reasoning_effort"),
        (CHAT, json!("Unknown parameter: 'odd'."), "/odd"),
        (MESSAGES, json!("`temperature` may only be set to 1 when thinking is enabled"), "/temperature"),
        (GEMINI, json!("generation_config.top_p: must be positive"), "/generationConfig/topP"),
    ] {
        let (rig, mut prompt) = (rig(model, tuned.clone()).await, prompt([user("hi")]));
        let found = subjects(&rig, &prompt, 400, error.clone()).await;
        let Refused::Form(repair) = &found[0] else { panic!("{error}: {found:?}") };
        let mut expected = rig.sent(&prompt).await.body;
        let (parent, name) = pointer.rsplit_once('/').unwrap();
        expected.pointer_mut(parent).unwrap().as_object_mut().unwrap().shift_remove(name).unwrap();
        prompt.repairs.push(repair.clone());
        assert_eq!(rig.sent(&prompt).await.body, expected, "{error}");
    }
}

#[tokio::test]
async fn a_field_that_restricts_or_is_needed_is_never_taken_out() {
    let rig = rig(RESPONSES, json!({ "provider": { "data_collection": "deny" }, "region": "eu" })).await;
    for message in [
        "Unsupported parameter: 'store'",
        "The provider does not support this data_collection policy",
        "This region is not available",
        "The input must include a message",
        "Unknown model",
    ] {
        assert_eq!(subjects(&rig, &prompt([user("hi")]), 400, json!(message)).await, [Refused::Unnamed], "{message}");
    }
}

#[tokio::test]
async fn a_repair_of_the_form_changes_the_request_as_the_server_asks() {
    let past = Past::new(1, "other/m", [text("Hm."), call("call_1", "read", "{}")]);
    let forcing = "Thinking may not be enabled when tool_choice forces tool use.";
    for (model, status, message, gone, new) in [
        (CHAT, 400, forcing, "tool_choice", ""),
        (CHAT, 400, "Thinking mode does not support this tool_choice", "tool_choice", ""),
        (MESSAGES, 400, forcing, "tool_choice", ""),
        (
            CHAT,
            400,
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.",
            "max_tokens",
            "max_completion_tokens",
        ),
        (
            MESSAGES,
            400,
            "max_tokens: 32000 > 8192, which is the maximum for m-20241022",
            "32000",
            "\"max_tokens\":8192",
        ),
        (MESSAGES, 400, "messages.1.content.0.cache_control: Extra inputs are not permitted", "cache_control", ""),
        (CHAT, 500, "System role not supported", "\"system\"", "Be brief.\\n\\nhi"),
        (CHAT, 400, "Tool call IDs should be alphanumeric strings with length 9!", "call_1", ""),
        (CHAT, 400, "reasoning_content is missing in assistant tool call message", "", "reasoning_content"),
        (CHAT, 400, "Function call is missing a thought_signature", "", "skip_thought_signature_validator"),
        (CHAT, 400, "Unexpected role 'user' after role 'tool'", "", "Waiting for more"),
        (RESPONSES, 500, "Conversation roles must alternate", "", "Waiting for more"),
    ] {
        let rig = rig(model, json!({})).await;
        let mut prompt = Prompt { force_tool: true, ..prompt([user("hi"), past.item(), user("stop")]) };
        let found = subjects(&rig, &prompt, status, json!(message)).await;
        let Refused::Form(repair) = &found[0] else { panic!("{message}: {found:?}") };
        let before = rig.sent(&prompt).await.body.to_string();
        prompt.repairs.push(repair.clone());
        let after = rig.sent(&prompt).await.body.to_string();
        assert!(gone.is_empty() || (before.contains(gone) && !after.contains(gone)), "{message}: {after}");
        assert!(new.is_empty() || (!before.contains(new) && after.contains(new)), "{message}: {after}");
    }
    let unforced = subjects(&rig(CHAT, json!({})).await, &prompt([user("hi")]), 400, json!(forcing)).await;
    assert!(!unforced.contains(&Refused::Form(Repair::Unforced)));
}

#[tokio::test]
async fn files_sizes_and_tools_are_told_apart_from_outages() {
    let read = || vec!["read".to_owned()];
    for (model, status, message, subject) in [
        (
            MESSAGES,
            400,
            "messages.1.content.0.image.source.base64.data: dimensions exceed 2000 pixels",
            Some(Refused::Media),
        ),
        (MESSAGES, 400, "Too much media: 0 document pages + 107 images > 100", Some(Refused::MediaCount)),
        (CHAT, 400, "request contains 52 images, exceeding the maximum of 50", Some(Refused::MediaCount)),
        (CHAT, 500, "image input is not supported", Some(Refused::Media)),
        (GEMINI, 400, "Request payload size exceeds the limit: 20971520 bytes.", Some(Refused::Size)),
        (MESSAGES, 400, "tools.0.custom.input_schema: JSON schema is invalid", Some(Refused::ToolSchemas(read()))),
        (CHAT, 400, "Invalid schema for function 'read': 'image' is not valid", Some(Refused::ToolSchemas(read()))),
        (
            GEMINI,
            400,
            "tools[0].function_declarations[0].name: Invalid function name",
            Some(Refused::ToolNames(read())),
        ),
        (CHAT, 500, "JSON schema conversion failed", Some(Refused::ToolSchemas(Vec::new()))),
        (
            CHAT,
            400,
            "Invalid 'tools': array too long. Expected an array with maximum length 128",
            Some(Refused::ToolCount),
        ),
        (CHAT, 500, "cannot pull the image of the worker", None),
        (CHAT, 503, "image input is overloaded", None),
        (CHAT, 429, "too many images per minute", None),
        (CHAT, 401, "no key for images", None),
    ] {
        let found = subjects(&rig(model, json!({})).await, &prompt([user("hi")]), status, json!(message)).await;
        assert_eq!(found.first(), subject.as_ref(), "{message}");
    }
    let failure = Rig::new(CHAT).await.read(Answer::json(413, &json!({}))).await.unwrap_err().failure;
    assert_eq!(failure.cause, Cause::ContextOverflow);
}
