//! What each key means.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use sprag_config::{Secret, read_json};

use crate::machine::Machine;

#[test]
fn objects_merge_key_by_key_and_lists_are_replaced() -> Result<()> {
    let mut machine = Machine::with_sprag_json(
        r#"{ "enabled_providers": ["p"], "provider": { "p": {
            "options": { "headers": { "x-team": "b" }, "timeout": false },
            "models": { "m.1": { "limit": { "output": 8e3 }, "options": { "thinking": { "budget": 2 }, "stop": ["b"] } } }
        } } }"#,
    )?;
    machine.set(
        "OPENCODE_CONFIG_CONTENT",
        r#"{ "enabled_providers": ["q"], "disabled_providers": ["r"], "provider": { "p": {
            "npm": "@ai-sdk/anthropic", "env": ["P_KEY"],
            "options": { "baseURL": "http://localhost:1/v1", "headers": { "X-Team": "a" }, "chunkTimeout": 1500 },
            "models": { "m.1": { "id": "wire", "reasoning": true, "limit": { "context": 100, "output": 1 },
                                 "options": { "thinking": { "type": "on", "budget": 1 }, "stop": ["a"] } } }
        } } }"#,
    );
    let settings = machine.load()?;
    assert_eq!((settings.enabled_providers, settings.disabled_providers), (Some(vec!["p".into()]), vec!["r".into()]));
    let provider = &settings.providers["p"];
    assert_eq!((provider.npm.as_deref(), &*provider.env), (Some("@ai-sdk/anthropic"), &["P_KEY".to_owned()][..]));
    assert_eq!(provider.base_url.as_deref(), Some("http://localhost:1/v1"));
    assert_eq!(provider.headers, [("x-team".into(), Secret::new("b"))].into());
    assert_eq!(provider.timeout, Some(Duration::from_secs(86_400)));
    assert_eq!(provider.chunk_timeout, Some(Duration::from_millis(1500)));
    let model = &provider.models["m.1"];
    assert_eq!((model.id.as_deref(), model.reasoning), (Some("wire"), Some(true)));
    assert_eq!((model.context_tokens, model.output_tokens), (Some(100), Some(8000)));
    assert_eq!(serde_json::to_string(&model.options)?, r#"{"thinking":{"type":"on","budget":2},"stop":["b"]}"#);
    assert!(settings.warnings.is_empty(), "{:?}", settings.warnings);
    Ok(())
}

#[test]
fn what_is_substituted_stays_text() -> Result<()> {
    const AWKWARD: &str = r#"a", "model": "x\y {file:key} {env:HOME}"#;
    for (template, key) in [
        ("{env:AWKWARD}", Some(AWKWARD)),
        ("{file:key}", Some("beside")),
        ("{file:~/key}", Some("at home")),
        ("{{env:N}}-{env:UNSET}{env:N} {other} {env:", Some("{7}-7 {other} {env:")),
        ("{env:UNSET}", None),
    ] {
        let settings = json!({ "provider": { "p": { "options": { "apiKey": template, "timeout": "{env:N}" } } } });
        let mut machine = Machine::with_sprag_json(settings.to_string())?;
        machine.set("AWKWARD", AWKWARD);
        machine.set("N", "7");
        machine.write("repo/key", "\u{feff}beside\r\n")?;
        machine.write("home/key", "at home\n")?;
        let provider = &machine.load()?.providers["p"];
        assert_eq!(provider.api_key.as_ref().map(Secret::expose), key);
        assert_eq!(provider.timeout, Some(Duration::from_millis(7)));
    }
    Ok(())
}

#[test]
fn permissions_keep_their_order_after_tool_switches_and_before_native_rules() -> Result<()> {
    let machine = Machine::with_sprag_json(
        r#"{ "rules": [{ "tool": "bash", "pattern": "git *", "action": "ask" }, { "tool": "execute", "action": "deny" }],
             "permission": { "read": { "~/z": "deny", "$HOME/*": "ask", "~x": "ask", "*": "allow" }, "edit": "ask" },
             "tools": { "write": false } }"#,
    )?;
    machine.write(
        "home/.config/sprag/sprag.json",
        r#"{ "permission": "allow", "rules": [{ "tool": "write", "pattern": "~/a/long/path", "action": "deny" },
                                              { "tool": "*", "action": "ask", "scope": "session" }] }"#,
    )?;
    let expected = [
        "Deny edit *",
        "Allow * *",
        "Deny read home/z",
        "Ask read home/*",
        "Ask read ~x",
        "Allow read *",
        "Ask edit *",
        "Deny edit home/a/long/path",
        "Deny bash *",
        "Ask bash git *",
        "Ask * *",
    ];
    assert_eq!(machine.rules()?, expected);
    Ok(())
}

#[test]
fn a_later_source_can_replace_a_token() -> Result<()> {
    let mut machine = Machine::with_sprag_json(r#"{ "server": { "tokens": { "ci": "same", "bot": "same" } } }"#)?;
    machine.set_path("SPRAG_CONFIG", "repo/sprag.json");
    machine.set("SPRAG_CONFIG_CONTENT", r#"{ "server": { "tokens": { "bot": "other" } } }"#);
    assert_eq!(
        machine.load()?.tokens,
        [("ci".into(), Secret::new("same")), ("bot".into(), Secret::new("other"))].into()
    );
    Ok(())
}

#[test]
fn other_keys_in_opencode_s_files_are_not_looked_at() -> Result<()> {
    let machine = Machine::new()?;
    machine.write(
        "repo/opencode.json",
        r#"{ "modle": 1, "rules": 2, "server": { "port": 3, "tokens": 4 }, "agent": { "a": { "prompt": "{file:gone}" } } }"#,
    )?;
    let mut settings = machine.load()?;
    assert!(settings.warnings.pop().unwrap().contains(":1: server: "));
    let plain = Machine::new()?.load()?;
    (settings.library, settings.safeguards) = (plain.library.clone(), plain.safeguards.clone());
    assert_eq!(format!("{settings:?}"), format!("{plain:?}"));
    Ok(())
}

#[test]
fn an_ordinary_file_reads_like_a_clean_one() -> Result<()> {
    for (text, model) in [
        ("\u{feff}{\"model\": \"a/b\"}", Some("a/b")),
        ("// one\r\n{\r\n\t/* two */ \"model\": \"a/b\", // three\r\n}\r\n", Some("a/b")),
        ("// one\r{\"model\": \"a/b\"}\r", Some("a/b")),
        ("", None),
        ("\u{feff} // nothing yet\n", None),
    ] {
        let machine = Machine::with_sprag_json(text)?;
        assert_eq!(machine.load()?.model.map(String::from).as_deref(), model, "{text:?}");
        let value = model.map_or(Value::Null, |model| json!({ "model": model }));
        assert_eq!(read_json(&machine.path("repo/sprag.json"))?, value, "{text:?}");
    }
    Ok(())
}

#[test]
fn the_examples_in_the_manual_load_without_a_warning() -> Result<()> {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/settings.md"))?;
    let examples: Vec<_> = manual.split("```").filter_map(|block| block.strip_prefix("jsonc")).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let mut machine = Machine::with_sprag_json(example)?;
        machine.set_path("SPRAG_CONFIG", "repo/sprag.json");
        machine.set("CI_TOKEN", "one");
        machine.write("home/.secrets/bot-token", "two")?;
        assert_eq!(machine.load()?.warnings, [""; 0], "{example}");
    }
    Ok(())
}
