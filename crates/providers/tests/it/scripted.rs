//! The scripted model.

use std::path::Path;

use serde_json::json;
use sprag_config::{Environment, Settings};
use sprag_core::{Cause, Channel, Reply, Usage};
use sprag_providers::{Catalog, Client, ProviderError};

use crate::rig::{CHAT, Past, ask, calls, prompt, text, user};

/// Nothing is shared between two calls, as after a restart.
async fn play(script: &Path, replies: usize) -> Result<Reply, ProviderError> {
    let id = format!("scripted/{}", script.display()).parse().unwrap();
    let model = Catalog::new(&Settings::default(), &Environment::default()).resolve(&id).unwrap();
    let past = Past::new(1, CHAT, [text("earlier")]);
    ask(&Client::default(), &model, &prompt([user("hi")].into_iter().chain(vec![past.item(); replies]))).await
}

#[tokio::test]
async fn the_number_of_replies_picks_the_step() {
    let script = tempfile::NamedTempFile::new().unwrap();
    let steps = json!([
        { "reasoning": "let me see", "calls": [{ "tool": "read", "arguments": { "n": 1 } }, { "tool": "x", "arguments": "{" }] },
        { "text": "all done now", "delay_ms": 1, "usage": { "input": 9 } },
    ]);
    std::fs::write(&script, format!("\u{feff}{steps}")).unwrap();
    let second = play(script.path(), 1).await.unwrap();
    assert_eq!(second.written(Channel::Text), "all done now");
    assert_eq!(second.usage, Usage { input: 9, ..Usage::default() });
    let first = play(script.path(), 0).await.unwrap();
    assert_eq!(calls(&first), [["", "read", r#"{"n":1}"#], ["", "x", "{"]]);
    assert_eq!(first.written(Channel::Reasoning), "let me see");
    let past_the_end = play(script.path(), 2).await.unwrap_err().failure;
    assert!(!past_the_end.retryable && past_the_end.message.contains("no step 3"), "{past_the_end}");
}

#[tokio::test]
async fn a_bad_script_is_named_with_its_mistake() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("typo"), "[\n{\"txt\": \"a\"}]").unwrap();
    std::fs::write(folder.path().join("blank"), "[{}]").unwrap();
    for (name, mistake) in [("typo", "line 2"), ("blank", "empty reply"), ("missing", "No such"), (".", "not a file")] {
        let path = folder.path().join(name);
        let failure = play(&path, 0).await.unwrap_err().failure;
        assert_eq!(failure.cause, Cause::Setup);
        assert!(failure.message.contains(mistake) && failure.message.contains(path.to_str().unwrap()), "{failure}");
    }
}
