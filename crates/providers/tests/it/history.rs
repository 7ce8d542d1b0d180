//! A history stays acceptable, whichever models wrote it, and only ever grows.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::rig::{CHAT, MESSAGES, Past, Rig, call, prompt, text, user};

/// Every string under a key, at any depth.
fn strings<'a>(value: &'a Value, key: &str) -> Vec<&'a str> {
    match value {
        Value::Array(items) => items.iter().flat_map(|item| strings(item, key)).collect(),
        Value::Object(fields) => {
            value[key].as_str().into_iter().chain(fields.values().flat_map(|field| strings(field, key))).collect()
        }
        _ => Vec::new(),
    }
}

fn awkward_history() -> Vec<Past> {
    let long = "x".repeat(70);
    let steps = [["functions.read:0", "abcDEF123"], ["functions.read:0", ""], ["", &long], ["abcDEF123", "a b"]];
    let step = |(step, ids): (usize, [&str; 2])| Past::new(step, CHAT, ids.map(|id| call(id, "read", "{}")));
    steps.into_iter().enumerate().map(step).collect()
}

#[tokio::test]
async fn call_ids_are_valid_for_the_vendor_unique_and_paired() {
    fn plain(id: &str) -> bool {
        id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    }
    let vendors = [
        (CHAT, (|id| id.len() <= 40) as fn(&str) -> bool),
        (MESSAGES, plain),
        ("openrouter/anthropic/claude-sonnet-5.5", plain),
        ("mistral/m", |id| id.len() == 9 && id.chars().all(char::is_alphanumeric)),
        ("vllm/Devstral-Small", |id| id.len() == 9),
    ];
    let history = awkward_history();
    for (model, valid) in vendors {
        let items = [user("hi")].into_iter().chain(history.iter().map(Past::item));
        let body = Rig::new(model).await.sent(&prompt(items)).await.body;
        let ids = strings(&body, "id");
        assert!(ids.iter().all(|id| !id.is_empty() && valid(id)), "{model}: {ids:?}");
        assert_eq!((ids.iter().collect::<HashSet<_>>().len(), ids[1]), (8, "abcDEF123"), "{model}");
        assert_eq!([strings(&body, "tool_call_id"), strings(&body, "tool_use_id")].concat(), ids, "{model}");
    }
}

#[tokio::test]
async fn kimi_keeps_its_own_ids_and_gets_new_ones_in_its_own_form() {
    let past = Past::new(1, CHAT, ["functions.read:1", "", "functions.read:1"].map(|id| call(id, "read", "{}")));
    let message = past.as_sent(&Rig::new("groq/moonshotai/kimi-k2-instruct").await).await;
    assert_eq!(strings(&message, "id"), ["functions.read:1", "functions.read:2", "functions.read:3"]);
}

#[tokio::test]
async fn each_request_extends_the_last_apart_from_cache_marks() {
    let (history, mark) = (awkward_history(), r#","cache_control":{"type":"ephemeral"}"#);
    let mut items = vec![user("hi")];
    items.extend(
        history.iter().enumerate().flat_map(|(n, past)| [past.item()].into_iter().chain(vec![user("more"); n % 3])),
    );
    for (model, marks) in [(CHAT, 0), ("mistral/m", 0), (MESSAGES, 3), ("openrouter/anthropic/claude-sonnet-5.5", 3)] {
        let (rig, mut before) = (Rig::new(model).await, String::new());
        for length in 1..=items.len() {
            let body = rig.sent(&prompt(items[..length].to_vec())).await.body.to_string();
            assert!(length == 1 || body.matches(mark).count() == marks, "{model}: {body}");
            let body = body.replace(mark, "");
            assert!(body.starts_with(&before), "{model}:\n{before}\n{body}");
            before = body.strip_suffix("]}").unwrap().into();
        }
    }
}

#[tokio::test]
async fn a_malformed_call_is_replayed_in_a_form_that_servers_accept() {
    let (chat, messages) = (Rig::new(CHAT).await, Rig::new(MESSAGES).await);
    for arguments in ["", "{\"n", "[1]", "null", "{}{}", r#"{"n":"\ud800"}"#] {
        let past = Past::new(1, CHAT, [call("a", "multi.tool use", arguments)]);
        let function = &past.as_sent(&chat).await["tool_calls"][0]["function"];
        assert_eq!(function, &json!({ "name": "multi_tool_use", "arguments": "{}" }));
        assert_eq!(past.as_sent(&messages).await["content"][0]["input"], json!({}));
    }
}

#[tokio::test]
async fn nothing_empty_is_sent() {
    let past = Past::new(1, CHAT, [text("")]);
    for model in [CHAT, MESSAGES] {
        let body = Rig::new(model).await.sent(&prompt([user(""), past.item(), user("hi")])).await.body;
        assert!(!strings(&body, "role").contains(&"assistant") && !body.to_string().contains("\"\""), "{body}");
    }
}
